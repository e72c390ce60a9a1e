//! Source text, and ranges of it.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

/// The largest source file. Compiling takes some fifty times its size, and offsets must fit 32 bits.
const MAX_BYTES: u64 = 64 << 20;

/// A range of bytes in [`Source::text`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The offset of the first byte.
    pub start: u32,
    /// The offset just past the last byte.
    pub end: u32,
}

impl Span {
    /// The span of the bytes `start..end`.
    pub fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    /// The span from the start of `self` to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    /// The span as an index into the text.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A program's text, without a byte-order mark and with every line ending made `\n`.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// A source that errors will call `name`.
    pub fn new(name: impl Into<String>, text: &str) -> Source {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Source { name: name.into(), text: text.replace("\r\n", "\n").replace('\r', "\n") }
    }

    /// Reads a UTF-8 file.
    pub fn load(path: &Path) -> Result<Source, LoadError> {
        let name = path.display().to_string();
        let failure = |cause: &dyn fmt::Display| LoadError(format!("cannot read {name}: {cause}"));

        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| failure(&cause))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(failure(&format_args!("a source file may hold at most {} MiB", MAX_BYTES >> 20)));
        }
        let text = str::from_utf8(&bytes).map_err(|cause| {
            let line = bytes[..cause.valid_up_to()].split(|&byte| byte == b'\n').count();
            failure(&format_args!("line {line} is not valid UTF-8; save the file in that encoding"))
        })?;
        Ok(Source::new(&name, text))
    }

    /// What errors call this source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text that spans index.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line and column where `span` starts. Both count from 1, and columns count characters.
    pub fn position(&self, span: Span) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(span.start as usize)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
    }
}

/// Why a file could not be loaded. It displays as a whole message, like a rendered [`crate::Error`].
#[derive(Debug)]
pub struct LoadError(String);

impl fmt::Display for LoadError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "error: {}", self.0)
    }
}

impl std::error::Error for LoadError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_mark_and_line_endings_are_normalised() {
        assert_eq!(Source::new("x", "\u{feff}a\r\nb\rc\n").text(), "a\nb\nc\n");
    }

    #[test]
    fn columns_count_characters() {
        assert_eq!(Source::new("x", "a\n\té b").position(Span::new(6, 7)), (2, 4));
    }

    #[test]
    fn a_missing_file_is_named() {
        let message = Source::load(Path::new("no-such.na")).unwrap_err().to_string();
        assert!(message.starts_with("error: cannot read no-such.na: "), "{message}");
    }
}
