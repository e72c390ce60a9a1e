//! Writes values as text.
//!
//! Data may be cyclic, or deeper than any stack, so both passes keep their work in a `Vec`. The
//! collector cannot see into it, which is safe because printing allocates nothing from the collector.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::{self, Write};

use crate::reader::ESCAPES;
use crate::value::Value;

/// How many bytes of a value an error message shows.
const BRIEF_BYTES: usize = 60;

/// The label of each pair that closes a cycle: `None` until the pair has been written.
type Labels = HashMap<Value, Option<usize>>;

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write_value(out, *self, find_cycles(*self, usize::MAX))
    }
}

/// The start of a value's text, for an error message.
pub fn brief(value: Value) -> String {
    struct Brief(String);
    impl Write for Brief {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let fitting = text.floor_char_boundary(BRIEF_BYTES - self.0.len());
            self.0.push_str(&text[..fitting]);
            if fitting == text.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }
    let mut brief = Brief(String::new());
    // Each pair takes at least a byte, so later ones cannot matter.
    match write_value(&mut brief, value, find_cycles(value, BRIEF_BYTES)) {
        Ok(()) => brief.0,
        Err(_) => brief.0 + "...",
    }
}

/// Searches depth first, through at most `limit` pairs, for those that are reached from inside
/// themselves. Every cycle has one.
fn find_cycles(root: Value, limit: usize) -> Labels {
    enum Task {
        Enter(Value),
        Leave(Value),
    }
    let mut labels = Labels::new();
    let mut is_on_path = HashMap::new();
    let mut tasks = vec![Task::Enter(root)];
    while is_on_path.len() < limit
        && let Some(task) = tasks.pop()
    {
        match task {
            Task::Leave(value) => _ = is_on_path.insert(value, false),
            Task::Enter(value) => {
                let Some(pair) = value.as_pair() else { continue };
                match is_on_path.entry(value) {
                    Entry::Occupied(seen) if *seen.get() => _ = labels.insert(value, None),
                    Entry::Occupied(_) => {}
                    Entry::Vacant(unseen) => {
                        unseen.insert(true);
                        tasks.push(Task::Leave(value));
                        tasks.extend([pair.cdr.get(), pair.car.get()].map(Task::Enter));
                    }
                }
            }
        }
    }
    labels
}

fn write_value(out: &mut impl Write, root: Value, mut labels: Labels) -> fmt::Result {
    enum Task {
        Whole(Value),
        /// The rest of a list whose first item has been written.
        Rest(Value),
    }
    let mut numbers = 0..;
    let mut tasks = vec![Task::Whole(root)];
    while let Some(task) = tasks.pop() {
        let (Task::Whole(value) | Task::Rest(value)) = task;
        let pair = match (task, value.as_pair(), labels.get_mut(&value)) {
            (Task::Whole(_), None, _) => {
                write_atom(out, value)?;
                continue;
            }
            (Task::Whole(_), _, Some(Some(number))) => {
                write!(out, "#{number}#")?;
                continue;
            }
            (Task::Whole(_), Some(pair), label) => {
                if let Some((label, number)) = label.and_then(|label| Some((label, numbers.next()?))) {
                    write!(out, "#{}=", label.insert(number))?;
                }
                out.write_char('(')?;
                pair
            }
            (Task::Rest(_), Some(pair), None) => {
                out.write_char(' ')?;
                pair
            }
            (Task::Rest(_), ..) if value.is_nil() => {
                out.write_char(')')?;
                continue;
            }
            (Task::Rest(_), ..) => {
                out.write_str(" . ")?;
                tasks.extend([Task::Rest(Value::NIL), Task::Whole(value)]);
                continue;
            }
        };
        tasks.extend([Task::Rest(pair.cdr.get()), Task::Whole(pair.car.get())]);
    }
    Ok(())
}

fn write_atom(out: &mut impl Write, value: Value) -> fmt::Result {
    if let Some(number) = value.as_fixnum() {
        write!(out, "{number}")
    } else if let Some(symbol) = value.as_symbol() {
        out.write_str(symbol.name())
    } else if let Some(text) = value.as_string() {
        write_string(out, text)
    } else if let Some(primitive) = value.as_primitive() {
        write!(out, "#<primitive {}>", primitive.name)
    } else if let Some(closure) = value.as_closure() {
        match closure.lambda().name {
            Some(name) => write!(out, "#<closure {name}>"),
            None => out.write_str("#<closure>"),
        }
    } else {
        out.write_str(if value.is_nil() { "nil" } else { "t" })
    }
}

fn write_string(out: &mut impl Write, text: &str) -> fmt::Result {
    out.write_char('"')?;
    for character in text.chars() {
        match ESCAPES.iter().find(|escape| escape.1 == character) {
            Some((letter, _)) => write!(out, "\\{letter}")?,
            None => out.write_char(character)?,
        }
    }
    out.write_char('"')
}
