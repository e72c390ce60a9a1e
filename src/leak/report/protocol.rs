//! The words of a record that both its ends must know. `tidemark-report` compiles this file too.

#![allow(dead_code, reason = "each end uses only some")]

use core::fmt;

/// How a record begins. Its token follows.
pub const HEADER: &str = "tidemark-record 1 ";

/// Why a process sent a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    /// It has loaded the library.
    #[default]
    Start,
    /// It was forked.
    Fork,
    /// It is about to become another program, and waits to hear whether that one can take the library.
    Exec,
    /// It did not become the other program after all.
    ExecFailed,
    /// It is about to spawn a program, and waits to hear whether that one can take the library.
    Spawn,
    /// It has spawned the process with this ID.
    Spawned(i32),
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

    /// Whether the record only tells of the start of a process or program, and holds no findings.
    pub fn is_lifecycle(self) -> bool {
        matches!(
            self,
            Self::Start | Self::Fork | Self::Exec | Self::ExecFailed | Self::Spawn | Self::Spawned(_)
        )
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        use Reason::*;
        let plain = [Start, Fork, Exec, ExecFailed, Spawn, Exit, Request, Call, Error, Why];
        match name.split_once('-') {
            Some(("signal", number)) => number.parse().ok().map(Signal),
            Some(("spawned", number)) => number.parse().ok().map(Spawned),
            _ => plain.into_iter().find(|reason| reason.word() == name),
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Fork => "fork",
            Self::Exec => "exec",
            Self::ExecFailed => "resume",
            Self::Spawn => "spawn",
            Self::Spawned(_) => "spawned",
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
        if let Self::Signal(number) | Self::Spawned(number) = self { write!(f, "-{number}") } else { Ok(()) }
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

/// LeakSanitizer's options that turn the check at exit off when they are false.
pub const LSAN_SWITCHES: [&str; 2] = ["detect_leaks", "leak_check_at_exit"];

/// The names and values in a sanitizer's options, such as `a=1:b="x y",c=3`.
pub fn lsan_options(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_separator = |c: char| matches!(c, ':' | ',') || c.is_ascii_whitespace();
    core::iter::from_fn(move || {
        text = text.trim_start_matches(is_separator);
        if text.is_empty() {
            return None;
        }
        let (name, rest) = text.split_at(text.find(|c| c == '=' || is_separator(c)).unwrap_or(text.len()));
        let rest = rest.strip_prefix('=').unwrap_or(rest);
        let (value, rest) = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote).unwrap_or((&rest[1..], "")),
            _ => rest.split_once(is_separator).unwrap_or((rest, "")),
        };
        text = rest;
        Some((name, value))
    })
}

/// The value of a sanitizer's boolean option.
pub fn lsan_flag(value: &str) -> Option<bool> {
    match value {
        "0" | "no" | "false" => Some(false),
        "1" | "yes" | "true" => Some(true),
        _ => None,
    }
}
