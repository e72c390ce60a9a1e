//! The words of a record that both its ends must know. `tidemark-report` compiles this file too.

#![allow(dead_code, reason = "only the reader turns names back into values")]

use core::fmt;

/// How a record begins. Its token follows.
pub const HEADER: &str = "tidemark-record 1 ";

/// Why a process sent a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    /// It has started, or was forked.
    #[default]
    Start,
    /// It is about to exit.
    Exit,
    /// It is about to die of this signal.
    Signal(i32),
    /// Another process asked for a check.
    Request,
    /// The program asked for a check.
    Call,
    /// It met a heap error.
    Error,
    /// The program asked why a block is alive.
    Why,
}

impl Reason {
    /// Whether this is the last record of its process.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Exit | Self::Signal(_))
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let plain = [Self::Start, Self::Exit, Self::Request, Self::Call, Self::Error, Self::Why];
        match name.split_once('-') {
            Some(("signal", number)) => number.parse().ok().map(Self::Signal),
            _ => plain.into_iter().find(|reason| reason.word() == name),
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Exit => "exit",
            Self::Signal(_) => "signal",
            Self::Request => "request",
            Self::Call => "call",
            Self::Error => "error",
            Self::Why => "why",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.word())?;
        if let Self::Signal(number) = self { write!(f, "-{number}") } else { Ok(()) }
    }
}

/// A way to misuse the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorKind {
    DoubleFree,
    InvalidFree,
    MismatchedFree,
    Overflow,
    WriteAfterFree,
}

impl ErrorKind {
    pub const ALL: [Self; 5] =
        [Self::DoubleFree, Self::InvalidFree, Self::MismatchedFree, Self::Overflow, Self::WriteAfterFree];

    pub fn name(self) -> &'static str {
        match self {
            Self::DoubleFree => "double-free",
            Self::InvalidFree => "invalid-free",
            Self::MismatchedFree => "mismatched-free",
            Self::Overflow => "overflow",
            Self::WriteAfterFree => "write-after-free",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}
