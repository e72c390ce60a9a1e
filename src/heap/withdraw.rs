//! Taking spans out of the heap while their blocks stay valid, for a client that looks after them from then on.
//!
//! A *withdrawn* page is neither free nor part of a span, and counts in no total. The heap never touches its
//! memory. Markers treat it as they do a free page: a pointer to it leaves a mark, and leads nowhere.

use super::mark_bytes::{FREE, NEW};
use super::sets::Set;
use super::space::SPACE;
use super::usage::USAGE;
use super::{Heap, Kind, Reuse, SpanId};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

impl Heap {
    /// Counts the marked and the unmarked objects of a span.
    pub fn count_marks(&self, span: SpanId) -> (usize, usize) {
        let marked = span.mark_bytes().count(self.epoch.marked());
        (marked, span.used() - marked)
    }

    /// Marks every object of the `wanted` kinds, so that the coming sweep frees none of them.
    pub fn mark_all(&mut self, wanted: impl Fn(Kind) -> bool) {
        for span in self.spans().filter(|span| wanted(span.bin().kind())) {
            span.mark_bytes().mark_all(self.epoch);
        }
    }

    /// Withdraws the pages of a span. No thread may have one of its slots in its cache, or be freeing one.
    pub fn withdraw_span(&mut self, span: SpanId) {
        let (pages, used) = (span.pages(), span.used());
        USAGE.give(&USAGE.reclaimed, span.bin().kind(), used, used * span.slot_size());
        span.mark_bytes().fill(0..span.bin().class().slots(), FREE);
        self.set_used(span, 0, Reuse::Worthwhile);
        self.pages.withdraw(pages);
    }

    /// Whether a page, which may lie past the heap's end, is withdrawn.
    pub fn is_withdrawn(&self, page: usize) -> bool {
        page < SPACE.page_count() && self.pages.sets.contains(Set::Withdrawn, page)
    }

    /// Whether a marker has seen a pointer to any of some withdrawn pages since the last call.
    pub fn take_withdrawn_marks(&mut self, pages: Range<usize>) -> bool {
        let mut any = false;
        for page in pages {
            let byte = SPACE.page(page).mark_byte(0);
            if byte.load(Relaxed) != NEW {
                byte.store(NEW, Relaxed);
                any = true;
            }
        }
        any
    }

    /// Makes withdrawn pages free. They must be new anonymous memory again.
    pub fn restore(&mut self, pages: Range<usize>) {
        self.take_withdrawn_marks(pages.clone());
        self.pages.restore(pages);
    }
}
