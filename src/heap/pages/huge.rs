//! Which regions of the heap may have huge pages.
//!
//! The heap is mapped with huge pages refused, whatever the system's default. A region is granted them when
//! it comes into use and its memory is likely to be written. It loses them before any part of it is released,
//! or the kernel's `khugepaged` would fill the hole again.

use super::{Fill, Pages, REGION};
use crate::heap::HUGE_PAGE;
use crate::heap::sets::{Group, Set};
use crate::heap::space::SPACE;
use crate::sys::{memory, paging};
use core::ops::Range;

/// The most mappings that huge regions may cost, of the 65,530 that Linux allows a process by default.
const MOST_EDGES: usize = 4096;

/// The free pages that have not been used since they were mapped or released.
fn untouched(group: &Group) -> u64 {
    group[Set::Free] & !group[Set::Resident]
}

/// The whole regions that some pages lie in.
fn regions_around(pages: &Range<usize>) -> Range<usize> {
    pages.start / REGION * REGION..pages.end.next_multiple_of(REGION).min(SPACE.page_count())
}

impl Pages {
    /// Grants huge pages for pages that are about to be used for the first time, if that is likely to pay.
    pub(super) fn consider_huge_pages(&mut self, pages: Range<usize>, fill: Fill) {
        // A region can have a huge page at its first fault, or from `khugepaged` at no cost once it is full.
        let Range { mut start, mut end } = regions_around(&pages);
        let is_whole = |region: Range<usize>| {
            let others = [region.start..pages.start, pages.end..region.end];
            let all =
                |wanted: fn(&Group) -> u64| others.iter().all(|part| self.sets.all(part.clone(), wanted));
            all(untouched) || all(|group| group[Set::Resident])
        };
        end = end / REGION * REGION;
        if start < end && !is_whole(start..start + REGION) {
            start += REGION;
        }
        if start < end && !is_whole(end - REGION..end) {
            end -= REGION;
        }
        let Some(first) = self.sets.first(start..end, |group| !group[Set::Huge]) else { return };
        if self.huge_edges < MOST_EDGES && !self.avoids_huge_pages && paging::allows_huge_pages() {
            let start = first / REGION * REGION;
            let regions = (self.fills.huge_bytes(fill) / HUGE_PAGE).min((end - start) / REGION);
            if regions > 0 {
                paging::prefer_huge_pages(SPACE.addresses(start..start + regions * REGION));
                self.change_huge(start..start + regions * REGION, |huge, mask| huge | mask);
            }
        }
    }

    /// Refuses huge pages for the regions of some pages that are about to be released or replaced.
    pub(in crate::heap) fn revoke_huge_pages(&mut self, pages: Range<usize>) {
        let mut regions = regions_around(&pages);
        if self.sets.all(regions.clone(), |group| !group[Set::Huge]) {
            return;
        }
        if self.huge_edges >= MOST_EDGES {
            // Moving an edge adds no mapping.
            let end = SPACE.page_count();
            regions.end = self.sets.first(regions.end..end, |group| !group[Set::Huge]).unwrap_or(end);
        }
        paging::refuse_huge_pages(SPACE.addresses(regions.clone()));
        // A huge page also brought in the free pages that nothing has used.
        let mut rest = regions.clone();
        while let Some(run) =
            self.sets.run(rest.clone(), usize::MAX, |group| untouched(group) & group[Set::Huge])
        {
            // SAFETY: the pages are free.
            unsafe { memory::release(SPACE.addresses(super::residence::whole_system_pages(run.clone()))) };
            rest.start = run.end;
        }
        self.change_huge(regions, |huge, mask| huge & !mask);
    }

    /// Updates [`Set::Huge`] for some pages. `change` takes a word of the set and the bits of the pages in it.
    pub(super) fn change_huge(&mut self, pages: Range<usize>, change: impl Fn(u64, u64) -> u64) {
        self.huge_edges -= self.edges_around(pages.clone());
        self.sets.update(pages.clone(), |group, mask| group[Set::Huge] = change(group[Set::Huge], mask));
        self.huge_edges += self.edges_around(pages);
    }

    /// Counts the changes of [`Set::Huge`] in and at both ends of some pages.
    pub(super) fn edges_around(&self, pages: Range<usize>) -> usize {
        let mut rest = pages.start.saturating_sub(1)..pages.end + 1;
        let (before, mut edges) = (rest.start, 0);
        while let Some(run) = self.sets.run(rest.clone(), usize::MAX, |group| group[Set::Huge]) {
            edges += usize::from(run.start > before) + usize::from(run.end < rest.end);
            rest.start = run.end;
        }
        edges
    }
}
