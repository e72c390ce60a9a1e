//! Why a pause could not do its work.

use crate::sys::memory::OutOfMemory;
use core::fmt;

/// Why the world could not be stopped, or its roots not all be found. Nothing may be freed after either.
/// A number is the system's id for a thread.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Postponed {
    /// A thread was told to stop, and has not.
    SlowThread(i32),
    /// The system has no room at present for the signal that stops a thread.
    SignalQueueFull(i32),
    /// The system forbids every way of signalling a thread.
    SignalForbidden(i32),
    /// Threads start or end too fast to be listed, or the list cannot be read.
    UnlistedThreads,
    /// The C library has no list of threads, and the system keeps its own out of reach.
    NoThreadList,
    /// The calling thread has stopped the world already.
    AlreadyStopped,
    /// A thread runs on an undeclared stack whose end cannot be found.
    UnknownStack(i32),
    /// The program headers of a loaded library cannot be found.
    UnreadableModule,
    /// The process's mappings cannot be listed or opened for reading.
    UnreadableMappings,
    /// There is no memory for the list of threads or of roots.
    OutOfMemory,
}

impl Postponed {
    /// Whether the cause can pass while the calling thread only waits.
    pub fn waiting_can_help(self) -> bool {
        match self {
            Self::SlowThread(_)
            | Self::SignalQueueFull(_)
            | Self::UnlistedThreads
            | Self::UnreadableModule => true,
            Self::SignalForbidden(_)
            | Self::NoThreadList
            | Self::AlreadyStopped
            | Self::UnknownStack(_)
            | Self::UnreadableMappings
            | Self::OutOfMemory => false,
        }
    }
}

impl From<OutOfMemory> for Postponed {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

impl fmt::Display for Postponed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SlowThread(id) => {
                write!(
                    out,
                    "thread {id} has not stopped: it is in an uninterruptible call, or blocks the stop signal"
                )
            }
            Self::SignalQueueFull(id) => {
                write!(out, "thread {id} cannot be signalled: the user's queue of signals is full")
            }
            Self::SignalForbidden(id) => {
                write!(out, "thread {id} cannot be signalled: the system forbids it")
            }
            Self::UnlistedThreads => out.write_str("the process's threads could not be listed"),
            Self::NoThreadList => out.write_str("the system's list of the process's threads is out of reach"),
            Self::AlreadyStopped => out.write_str("the program has stopped the world itself"),
            Self::UnknownStack(id) => {
                write!(out, "thread {id} runs on an undeclared stack whose end could not be found")
            }
            Self::UnreadableModule => out.write_str("a library's program headers could not be read"),
            Self::UnreadableMappings => out.write_str("the process's mappings could not be listed"),
            Self::OutOfMemory => out.write_str("there is no memory to list the threads and roots"),
        }
    }
}

impl core::error::Error for Postponed {}
