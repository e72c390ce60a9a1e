//! Releasing memory to the system: free pages, and the parts of the side tables that described them.

use super::space::SPACE;
use super::usage::USAGE;
use super::{Heap, Object, PAGE};
use crate::sys::{memory, paging};
use core::ops::Range;

/// The side tables are searched for unused parts once the heap has shrunk by this much, and by a quarter.
const LEAST_SHRINKAGE: usize = 4 << 20;

impl Heap {
    /// Releases free pages, from the top down, until at most `keep` pages are resident.
    pub fn release_beyond(&mut self, keep: usize) {
        self.release(|heap| heap.pages.release_beyond(keep));
    }

    /// Releases free pages until at most `keep` pages are resident, because the program has asked.
    pub fn release_down_to(&mut self, keep: usize) {
        self.release(|heap| heap.pages.release_among(0..SPACE.page_count(), keep));
    }

    /// Releases the system pages that hold only free slots, in the spans that have room and begin among `pages`.
    /// They go on counting as resident, since any claim may bring them back.
    pub fn release_free_slots(&mut self, pages: Range<usize>) {
        let page = memory::system_page();
        let mut from = pages.start;
        while let Some(span) = self.next_span(from).filter(|span| span.first_page() < pages.end) {
            from = span.pages().end;
            let Range { mut start, end } = span.addresses();
            if span.is_dense() || span.used() * span.slot_size() + page > end - start {
                continue;
            }
            for used in span.objects().map(Object::range).chain(core::iter::once(end..end)) {
                let gap = start.next_multiple_of(page)..used.start / page * page;
                if !gap.is_empty() {
                    self.pages.revoke_huge_pages(span.pages());
                    // SAFETY: nothing is kept in free slots, and claiming one needs the lock.
                    unsafe { memory::release(gap) };
                }
                start = used.end;
            }
        }
    }

    fn release(&mut self, release_pages: impl FnOnce(&mut Self)) {
        self.pages_in_tables = self.pages_in_tables.max(USAGE.resident_pages.get());
        release_pages(self);
        let shrinkage = self.pages_in_tables - USAGE.resident_pages.get();
        if shrinkage >= (self.pages_in_tables / 4).max(LEAST_SHRINKAGE / PAGE) {
            self.pages_in_tables = USAGE.resident_pages.get();
            for table in [self.marks.mapped(), SPACE.span_table(), SPACE.beyond_page_table()] {
                // SAFETY: without the lock, which `self` stands for, only entries that are not zero are written.
                unsafe { release_zeros(table) };
            }
        }
    }
}

/// Releases the system pages of a table that hold only zeros, which they still do afterwards.
///
/// # Safety
/// The table must be whole system pages, and nothing may write meanwhile to a page of zeros.
unsafe fn release_zeros(table: Range<usize>) {
    let size = memory::system_page();
    // SAFETY: the page lies in the table.
    let is_zero = |page: &usize| unsafe { memory::words(*page..page + size) }.all(|word| word == 0);
    let mut pages = table.clone().step_by(size);
    paging::refuse_huge_pages(table.clone());
    while let Some(start) = pages.find(is_zero) {
        let end = pages.find(|page| !is_zero(page)).unwrap_or(table.end);
        // SAFETY: released pages read as zeros, so no contents change.
        unsafe { memory::release(start..end) };
    }
}
