//! A buffer of new finalizers, which threads add to without the collector's lock, and the lock's holder empties.
//!
//! Nobody waits for anybody. A thread *posts* in a transaction that fails if the inbox is closed meanwhile, and it
//! then takes the lock instead. So a thread may be stopped, or vanish in a fork, at any instruction of a post.

use super::record::{Record, Words};
use crate::sys::futex::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The bits of the state: the number of records, whether posts are accepted, and whether one is under way.
const COUNT: usize = 0xff;
const OPEN: usize = 1 << 8;
const POSTING: usize = 1 << 9;

/// All zeros is a closed inbox.
#[repr(C, align(64))]
pub struct Inbox<const CAPACITY: usize> {
    pub(super) state: AtomicUsize,
    pub(super) records: [Record; CAPACITY],
}

impl<const CAPACITY: usize> Inbox<CAPACITY> {
    /// Adds a record, unless the inbox is closed, full or in use, has one for the object, or `is_allowed` refuses.
    /// `is_allowed` gets the number of records, and sees all that was done before the inbox last opened.
    #[inline]
    pub fn post(&self, words: Words, is_allowed: impl FnOnce(usize) -> bool) -> bool {
        const { assert!(CAPACITY <= COUNT) };
        let state = self.state.load(Relaxed);
        let count = state & COUNT;
        if state != OPEN | count
            || count == CAPACITY
            || self.state.compare_exchange(state, state | POSTING, Acquire, Relaxed).is_err()
        {
            return false;
        }
        if is_allowed(count) && self.records[..count].iter().all(|record| record.object() != words[0]) {
            self.records[count].store(words);
            if self.state.compare_exchange(state | POSTING, state + 1, Release, Relaxed).is_ok() {
                return true;
            }
        }
        self.state.fetch_and(!POSTING, Release);
        false
    }

    pub fn is_empty(&self) -> bool {
        self.state.load(Relaxed) & COUNT == 0
    }

    /// Refuses posts from now on, the one that is under way too, and hands over the records.
    /// Only one thread at a time may close or open inboxes.
    #[inline]
    pub fn close(&self, mut file: impl FnMut(Words)) {
        let count = self.state.fetch_and(POSTING, Acquire) & COUNT;
        for record in &self.records[..count] {
            file(record.load());
        }
    }

    /// Accepts posts again. While a refused one is still under way the inbox stays closed, or that might succeed.
    #[inline]
    pub fn open(&self) {
        let _ = self.state.compare_exchange(0, OPEN, Release, Relaxed);
    }
}
