//! Giving memory back where `malloc` runs without collections, whose ends would otherwise be the occasion.
//!
//! Time is cut into *periods* of at least [`QUIET_TIME`], each ended by an allocation that takes the lock.

use super::pacing::HeapSize;
use super::pacing::constants::{KIB, MIB, QUIET_TIME, Share};
use crate::heap::PAGE;
use crate::heap::usage::USAGE;
use crate::lock::{LockCell, Locked};
use crate::settings::Settings;
use crate::sys;
use crate::threads::cache::Reclaim;
use core::time::Duration;

/// The free bytes that always stay resident, so that a trickle of allocations takes no faults.
const SPARE: usize = 256 * KIB;
/// A period is quiet if no more than this part of the heap, or this many bytes, were taken from it and returned.
const QUIET_TRAFFIC: Share = Share(1, 16);
const LEAST_TRAFFIC: usize = MIB;
/// Spans are searched for free system pages once this part of them, and this many bytes, have been freed and lie unused.
const SPARSE_SHARE: Share = Share(1, 4);
const LEAST_SPARSE: usize = 4 * MIB;
/// The pages that are searched at the end of one period, which takes some tens of milliseconds at most.
const PAGES_PER_SEARCH: usize = 256 * MIB / PAGE;

struct Decay {
    /// When the period began, and the bytes that had been taken and returned by then.
    began: Duration,
    traffic: usize,
    /// When an allocation last took the lock.
    last_call: Duration,
    /// The most bytes that have been in spans in this period.
    most_in_spans: usize,
    /// The bytes that had been returned when the last search of the spans ended, and the page where the next goes on.
    searched_at: usize,
    search_from: usize,
}

static DECAY: LockCell<Decay> = LockCell::new(Decay {
    began: Duration::ZERO,
    traffic: 0,
    last_call: Duration::ZERO,
    most_in_spans: 0,
    searched_at: 0,
    search_from: 0,
});

impl Locked {
    /// Gives back the memory that the program has not needed for a while. Allocations call it when they take the lock.
    #[inline]
    pub(super) fn decay(&self, heap: HeapSize) {
        let (mut decay, now) = (DECAY.borrow_mut(self), Duration::from_nanos(sys::coarse_now()));
        decay.most_in_spans = decay.most_in_spans.max(heap.in_spans);
        if now.saturating_sub(decay.began) > QUIET_TIME {
            decay.end_period(self, heap, now);
        }
        decay.last_call = now;
    }
}

impl Decay {
    #[cold]
    fn end_period(&mut self, locked: &Locked, size: HeapSize, now: Duration) {
        let _errno = sys::SavedErrno::save();
        let is_quiet = now.saturating_sub(self.last_call) > QUIET_TIME
            || USAGE.traffic() - self.traffic <= QUIET_TRAFFIC.of(size.in_spans).max(LEAST_TRAFFIC);
        // The default least heap is there to put collections off, and none are coming.
        let least_heap = match locked.least_heap() {
            bytes if bytes == Settings::DEFAULT.least_heap => 0,
            bytes => bytes,
        };
        let (threads, mut heap) = (locked.threads(), locked.heap());
        let mut needed = self.most_in_spans;
        if is_quiet {
            threads.flush_large_caches(&mut heap);
            threads.reclaim_caches(&mut heap, Reclaim::Idle);
            needed = USAGE.span_pages.get() * PAGE;
        }
        heap.release_beyond((needed + SPARE).max(least_heap) / PAGE);

        let unused = size.in_spans.saturating_sub(size.in_use).min(USAGE.returned.get() - self.searched_at);
        let is_sparse = unused >= SPARSE_SHARE.of(size.in_spans).max(LEAST_SPARSE);
        if is_quiet && is_sparse && size.in_spans > least_heap && heap.pages.least_idle == 0 {
            heap.release_free_slots(self.search_from..self.search_from + PAGES_PER_SEARCH);
            self.search_from += PAGES_PER_SEARCH;
            if heap.next_span(self.search_from).is_none() {
                self.search_from = 0;
                self.searched_at = USAGE.returned.get();
            }
        }
        self.began = now;
        self.traffic = USAGE.traffic();
        self.most_in_spans = USAGE.span_pages.get() * PAGE;
    }
}
