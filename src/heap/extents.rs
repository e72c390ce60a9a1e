//! The heap's pages as a list of extents, for programs that ask how they are used.

use super::sets::Set;
use super::space::SPACE;
use super::{Heap, PAGE, SpanId};
use core::ops::Range;

/// What a run of pages is used for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occupancy {
    Span(SpanId),
    /// Free, and taking memory.
    Free,
    /// Free, and untouched or given back to the system.
    Released,
    /// Taken out of the heap.
    Withdrawn,
}

impl Heap {
    /// The addresses that can hold objects now. The first page only keeps null apart from them.
    pub fn addresses(&self) -> Range<usize> {
        SPACE.address(1)..SPACE.mapped().end
    }

    /// The longest run of pages with one use that begins at `start`, the address of a page.
    pub fn extent_at(&self, start: usize) -> Option<(Range<usize>, Occupancy)> {
        let first = SPACE.offset_of(start)? / PAGE;
        let occupancy = self.occupancy(first);
        let end = match occupancy {
            Occupancy::Span(span) => span.pages().end,
            _ => (first..SPACE.page_count())
                .find(|&page| self.occupancy(page) != occupancy)
                .unwrap_or(SPACE.page_count()),
        };
        Some((start..SPACE.address(end), occupancy))
    }

    fn occupancy(&self, page: usize) -> Occupancy {
        let is = |set| self.pages.sets.contains(set, page);
        if is(Set::Withdrawn) {
            Occupancy::Withdrawn
        } else if !is(Set::Free) {
            SpanId::containing(page).map_or(Occupancy::Withdrawn, Occupancy::Span)
        } else if is(Set::Resident) {
            Occupancy::Free
        } else {
            Occupancy::Released
        }
    }

    /// The address of the first page in `range` that a false pointer names.
    pub fn first_blacklisted(&self, range: Range<usize>) -> Option<usize> {
        let heap = SPACE.mapped();
        let offset = |address: usize| address.clamp(heap.start, heap.end) - heap.start;
        let mut pages = offset(range.start) / PAGE..offset(range.end).div_ceil(PAGE);
        pages.find(|&page| self.pages.sets.contains(Set::Blacklisted, page)).map(|page| SPACE.address(page))
    }
}
