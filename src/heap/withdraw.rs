//! Taking spans out of the heap while their blocks stay valid, for a client that looks after them from then on.
//!
//! A *withdrawn* page is neither free nor part of a span, and counts in no total. The heap never touches its
//! memory. Markers treat it as they do a free page: a pointer to it leaves a mark, and leads nowhere.

use super::mark_bytes::{FREE, NEW};
use super::sets::Set;
use super::space::SPACE;
use super::usage::USAGE;
use super::{Heap, Kind, Reuse};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

impl Heap {
    /// Counts the marked and the unmarked objects of the span that begins at `first`.
    pub fn count_marks(&self, first: usize) -> (usize, usize) {
        let marked_byte = self.epoch.marked();
        let page = SPACE.page(first);
        // SAFETY: the span has a mark byte for each slot, and they change only under the lock.
        let bytes =
            unsafe { core::slice::from_raw_parts(page.mark_byte(0).as_ptr(), page.bin().class().slots()) };
        let marked = usize::from(bytes.iter().map(|&byte| u16::from(byte == marked_byte)).sum::<u16>());
        (marked, SPACE.span(first).used.load(Relaxed) as usize - marked)
    }

    /// Marks every object of the `wanted` kinds, so that the coming sweep frees none of them.
    pub fn mark_all(&mut self, wanted: impl Fn(Kind) -> bool) {
        let (marked, mut from) = (self.epoch.marked(), 1);
        while let Some(first) = self.next_span(from) {
            if wanted(SPACE.page(first).bin().kind()) {
                for byte in self.mark_bytes_of(first).as_flattened_mut() {
                    *byte = if *byte == FREE { FREE } else { marked };
                }
            }
            from = Self::pages_of(first).end;
        }
    }

    /// Withdraws the pages of the span that begins at `first`. No thread may
    /// have one of its slots in its cache, or be freeing one.
    pub fn withdraw_span(&mut self, first: usize) {
        let (pages, span) = (Self::pages_of(first), SPACE.span(first));
        let used = span.used.load(Relaxed) as usize;
        USAGE.give(&USAGE.reclaimed, SPACE.page(first).bin().kind(), used, used * span.bytes.load(Relaxed));
        self.mark_bytes_of(first).as_flattened_mut().fill(FREE);
        self.set_used(first, 0, Reuse::Worthwhile);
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
