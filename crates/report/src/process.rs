//! The processes of a run: how they are named, and why one may have escaped the check.

use std::fmt::{self, Display};
use std::rc::Rc;

/// How many characters of a command line are shown in text. JSON has all that the process sent.
const LONGEST_COMMAND: usize = 200;

/// A process, as a report names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process {
    /// Its ID.
    pub pid: u32,
    /// The path of its program.
    pub program: String,
    /// The arguments that it started with. Empty if they are not known.
    pub command: Vec<String>,
}

impl Process {
    /// The last part of the program's path.
    pub(crate) fn program_name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    /// The command line, quoted as for a shell, and cut short if it is long.
    pub(crate) fn command_line(&self) -> String {
        let words: Vec<String> = self.command.iter().map(|word| quoted(word)).collect();
        let mut line = if words.is_empty() { self.program.clone() } else { words.join(" ") };
        if let Some((end, _)) = line.char_indices().nth(LONGEST_COMMAND) {
            line.replace_range(end.., "...");
        }
        line
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

impl Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (process {})", self.command_line(), self.pid)
    }
}

/// How much of a process's heap escaped the check.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// No search was made.
    Whole,
    /// A search was made, but it may have missed leaks.
    Part,
}

/// A process that may have leaks which the report lacks.
#[derive(Debug)]
pub struct Unchecked {
    /// Which process it is.
    pub process: Rc<Process>,
    /// How much of it escaped.
    pub extent: Extent,
    /// The reason, as a clause.
    pub why: String,
    /// Whether this fails the run.
    pub is_error: bool,
}

impl Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fully = if self.extent == Extent::Part { " fully" } else { "" };
        write!(f, "{} was not{fully} checked: {}", self.process, self.why)
    }
}
