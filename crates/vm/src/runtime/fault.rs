//! The ways in which a running program fails.

use std::{fmt, io};

use tidemark::OutOfMemory;

use super::stack::MAX_CALL_DEPTH;
use super::string;

pub type Result<T> = std::result::Result<T, Fault>;

pub enum Fault {
    Overflow,
    DivisionByZero,
    BadShift(i64),
    NotAnInt(f64),
    OutOfBounds { index: i64, length: u32 },
    EmptyArray,
    Nil,
    UndefinedGlobal,
    TooManyCalls,
    StackTooLarge,
    StringTooLong,
    OutOfMemory,
    Output(io::Error),
}

impl Fault {
    /// Checks that `index` is below `length`.
    #[inline(always)]
    pub fn check_index(index: i64, length: u32) -> Result<usize> {
        if (index as u64) < length.into() {
            Ok(index as usize)
        } else {
            Err(Fault::OutOfBounds { index, length })
        }
    }
}

impl From<OutOfMemory> for Fault {
    fn from(_: OutOfMemory) -> Fault {
        Fault::OutOfMemory
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Fault::Overflow => write!(out, "integer overflow"),
            Fault::DivisionByZero => write!(out, "division by zero"),
            Fault::BadShift(bits) => write!(out, "cannot shift by {bits} bits; the range is 0 to 63"),
            Fault::NotAnInt(value) => write!(out, "integer overflow: {value:?} does not fit in an `int`"),
            Fault::OutOfBounds { index, length } => {
                write!(out, "index {index} is out of bounds: the length is {length}")
            }
            Fault::EmptyArray => write!(out, "cannot pop from an empty array"),
            Fault::Nil => write!(out, "`nil` has no fields or methods, and cannot be called"),
            Fault::UndefinedGlobal => write!(out, "this variable is used before its `let` has run"),
            Fault::TooManyCalls => {
                write!(out, "stack overflow: recursion is more than {MAX_CALL_DEPTH} calls deep")
            }
            Fault::StackTooLarge => write!(out, "stack overflow: out of memory for deeper recursion"),
            Fault::StringTooLong => {
                write!(out, "out of memory: a string may hold at most {} GiB", string::MAX_BYTES >> 30)
            }
            Fault::OutOfMemory => {
                write!(out, "out of memory: the heap is exhausted (--max-heap sets its limit)")
            }
            Fault::Output(cause) => cause.fmt(out),
        }
    }
}
