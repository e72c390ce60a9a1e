//! A ring of due finalizers, which the holder of the collector's lock fills, and threads take from without it.
//!
//! A thread reads the first record, and then claims it by advancing the position. So a finalizer is either in the
//! tray or in its taker's registers, wherever that thread stops.

use super::record::{Record, Words};
use crate::sys::futex::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// All zeros is an empty tray. The positions only grow.
#[repr(C, align(64))]
pub struct Tray<const CAPACITY: usize> {
    pub(super) first: AtomicUsize,
    pub(super) end: AtomicUsize,
    pub(super) records: [Record; CAPACITY],
}

impl<const CAPACITY: usize> Tray<CAPACITY> {
    #[inline]
    pub fn take(&self) -> Option<Words> {
        loop {
            let first = self.first.load(Relaxed);
            if first >= self.end.load(Acquire) {
                return None;
            }
            let words = self.records[first % CAPACITY].load();
            if self.first.compare_exchange(first, first + 1, Release, Relaxed).is_ok() && words[0] != 0 {
                return Some(words);
            }
        }
    }

    /// Adds records from `next` until that has no more, or the tray is full. Only one thread at a time may do so.
    pub fn fill(&self, mut next: impl FnMut() -> Option<Words>) {
        let mut end = self.end.load(Relaxed);
        let limit = self.first.load(Acquire) + CAPACITY;
        while end < limit
            && let Some(words) = next()
        {
            self.records[end % CAPACITY].store(words);
            end += 1;
        }
        self.end.store(end, Release);
    }

    /// The records that wait, for the thread that fills the tray. They include withdrawn ones, which takers pass over.
    pub fn waiting(&self) -> impl Iterator<Item = &Record> {
        (self.first.load(Acquire)..self.end.load(Relaxed)).map(|position| &self.records[position % CAPACITY])
    }
}
