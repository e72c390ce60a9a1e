//! Words and numbers as every form of the report shows them.

use std::fmt::{self, Display, Write};

use crate::protocol::ErrorKind;
use crate::report::{Amount, Group, HeapError, Place, Stack};

/// Text from the checked program, with all that could steer a terminal or break a document escaped.
pub struct Visible<'a>(pub &'a str);

impl Display for Visible<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            let invalid_in_xml = matches!(c, '\u{fffe}' | '\u{ffff}');
            if c.is_control() || reorders || invalid_in_xml {
                c.escape_default().fmt(f)
            } else {
                f.write_char(c)
            }
        })
    }
}

/// Text from the checked program, as it may stand in an element or an attribute.
pub(crate) struct Xml<'a>(pub &'a str);

impl Display for Xml<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for c in Visible(self.0).to_string().chars() {
            match c {
                '&' => f.write_str("&amp;")?,
                '<' => f.write_str("&lt;")?,
                '>' => f.write_str("&gt;")?,
                '"' => f.write_str("&quot;")?,
                _ => f.write_char(c)?,
            }
        }
        Ok(())
    }
}

/// The processes that have blocks of `group`: the first few by name, and the rest by their number.
pub(crate) fn places(group: &Group) -> String {
    const NAMED: usize = 5;
    let mut names: Vec<String> =
        group.owners.iter().take(NAMED).map(|(process, _)| process.to_string()).collect();
    if group.owners.len() > NAMED {
        names.push(counted((group.owners.len() - NAMED) as u64, "more process"));
    }
    names.join(", ")
}

/// `31,968`.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 block`, `2 blocks`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(number))
}

impl Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in {}", counted(self.bytes, "byte"), counted(self.blocks, "block"))
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let distance = self.offset.unsigned_abs();
        match distance.checked_sub(self.size) {
            _ if self.offset < 0 => write!(f, "{} before", counted(distance, "byte"))?,
            Some(0) => f.write_str("just past the end of")?,
            Some(beyond) => write!(f, "{} past the end of", counted(beyond, "byte"))?,
            None => write!(f, "at offset {} in", grouped(distance))?,
        }
        write!(f, " a block of {}", counted(self.size, "byte"))
    }
}

impl HeapError {
    /// What went wrong, in a sentence.
    pub(crate) fn message(&self) -> String {
        let called = |stack: &Option<Stack>| {
            stack.as_ref().and_then(|stack| stack.called.clone()).unwrap_or_else(|| "another function".into())
        };
        let block = self
            .place
            .map_or("a block".into(), |place| format!("a block of {}", counted(place.size, "byte")));
        let place = self.place.map_or("in no block of the heap".into(), |place| place.to_string());
        match self.kind {
            ErrorKind::DoubleFree => format!("{block} was freed twice"),
            ErrorKind::InvalidFree => format!("the pointer {:#x} is {place}", self.address),
            ErrorKind::MismatchedFree => {
                format!("{block} from {} was given to {}", called(&self.allocated), called(&self.detected))
            }
            ErrorKind::Overflow => format!("a write landed {place}"),
            ErrorKind::WriteAfterFree => format!("a write landed {place}, after it was freed"),
        }
    }
}
