//! What a marker has to tell the leader, besides the marks that it sets.

use super::Work;
use crate::array::Array;
use crate::heap::entry::MarkStackEntry;

/// What a marker has done, and what it has left undone.
pub struct Report {
    pub(super) work: Work,
    /// Marked objects that need a tracing function or a system call that the marker was not permitted.
    pub(super) deferred: Array<MarkStackEntry>,
    /// Whether an object was marked, and then dropped for lack of memory.
    pub(super) overflowed: bool,
}

impl Report {
    pub const fn new() -> Self {
        Self { work: Work::ZERO, deferred: Array::new(), overflowed: false }
    }

    pub fn defer(&mut self, entry: MarkStackEntry) {
        if self.deferred.push(entry).is_err() {
            self.overflowed = true;
        }
    }

    /// Adds another report to this one, and leaves the other empty.
    pub fn absorb(&mut self, other: &mut Self) {
        self.work += core::mem::take(&mut other.work);
        self.overflowed |= core::mem::take(&mut other.overflowed);
        self.absorb_deferred(other);
    }

    /// Moves another report's deferred entries to this one.
    pub fn absorb_deferred(&mut self, other: &mut Self) {
        while let Some(entry) = other.deferred.pop() {
            self.defer(entry);
        }
    }
}
