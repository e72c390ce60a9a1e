//! Which pages take memory: bringing them into use, and releasing them to the system.

use super::{Ceiling, Fill, Pages, Shortage, Taken, fill, idle};
use crate::heap::PAGE;
use crate::heap::sets::{Group, Set};
use crate::heap::space::SPACE;
use crate::heap::usage::USAGE;
use crate::sys::{memory, paging};
use core::ops::Range;

/// A smaller block is cleared or copied by hand, which costs less than the system calls and the faults.
const LEAST_REPLACED: usize = 1 << 20;
/// A block of this size is left to the kernel whatever it holds, as in glibc's `malloc`.
const ALWAYS_REPLACED: usize = 32 << 20;

/// The part of some pages that makes up whole system pages, which may be larger than the heap's.
pub fn whole_system_pages(pages: Range<usize>) -> Range<usize> {
    let unit = memory::system_page().div_ceil(PAGE);
    let start = pages.start.next_multiple_of(unit);
    start..start.max(pages.end / unit * unit)
}

impl Pages {
    /// Counts pages as resident. Returns the part of them that may not be zero.
    #[inline]
    pub(super) fn make_resident(
        &mut self,
        pages: Range<usize>,
        fill: Fill,
        ceiling: Ceiling,
    ) -> Result<Range<usize>, Shortage> {
        let resident = |group: &Group| group[Set::Resident];
        let Some(first_fresh) = self.sets.first(pages.clone(), |group| !resident(group)) else {
            return Ok(pages);
        };
        let fresh = pages.len() - self.sets.count(pages.clone(), resident);
        if !ceiling.allows(fresh) {
            return Err(Shortage::Ceiling);
        }
        let start = self.sets.first(pages.clone(), resident).unwrap_or(pages.start);
        let end = self.sets.last(pages.clone(), resident).map_or(start, |last| last + 1);
        self.consider_huge_pages(first_fresh..pages.end, fill);
        self.fills.record(SPACE.addresses(first_fresh..first_fresh + fresh), fill);
        self.sets.insert(Set::Resident, pages);
        USAGE.resident_pages.add(fresh);
        USAGE.peak_pages.set(USAGE.peak_pages.get().max(USAGE.resident_pages.get()));
        Ok(start..end)
    }

    /// Whether the kernel should replace the memory of some pages, where writing over it would also do.
    /// Writing is quicker, but brings in the parts that were never used.
    ///
    /// # Safety
    /// The pages must belong to the caller, and not yet to the program.
    pub unsafe fn is_worth_replacing(&self, pages: Range<usize>) -> bool {
        let block = SPACE.addresses(pages);
        if !self.may_replace || block.len() < LEAST_REPLACED {
            return false;
        }
        // SAFETY: only the program protects pages, and it does not have these.
        block.len() >= ALWAYS_REPLACED || !unsafe { fill::looks_written(block) }
    }

    /// Has the kernel zero pages that were just taken, if that is better than clearing them.
    pub fn replace_with_zeros(&mut self, taken: &mut Taken) {
        let whole = whole_system_pages(taken.unzeroed.clone());
        // SAFETY: the pages were just taken, so nothing needs their contents.
        unsafe {
            if !self.is_worth_replacing(whole.clone()) || !self.release(whole.clone()) {
                return;
            }
            for rest in [taken.unzeroed.start..whole.start, whole.end..taken.unzeroed.end] {
                (SPACE.address(rest.start) as *mut u8).write_bytes(0, rest.len() * PAGE);
            }
        }
        taken.unzeroed =
            self.make_resident(whole, Fill::Unknown, Ceiling::Unlimited).expect("no ceiling applies");
    }

    /// Releases free pages to the system, from the top down, until at most `keep` pages are resident, or only
    /// [`Pages::least_idle`] free ones.
    pub(in crate::heap) fn release_beyond(&mut self, keep: usize) {
        let floor = USAGE.span_pages.get().saturating_add(self.least_idle);
        self.release_among(0..SPACE.page_count(), keep.max(floor));
    }

    /// Releases the free ones among some pages, from the top down, until at most `keep` pages are resident.
    pub(in crate::heap) fn release_among(&mut self, mut pages: Range<usize>, keep: usize) {
        while let surplus @ 1.. = USAGE.resident_pages.get().saturating_sub(keep)
            && let Some(last) = self.sets.last(pages.clone(), idle)
        {
            let floor = (last + 1).saturating_sub(surplus).max(pages.start);
            pages.end = self.sets.last(floor..last, |group| !idle(group)).map_or(floor, |page| page + 1);
            // SAFETY: the pages are free.
            unsafe { self.release(whole_system_pages(pages.end..last + 1)) };
        }
    }

    /// Takes the pages of a span that has just ended out of the heap, whatever becomes of their memory.
    pub(in crate::heap) fn withdraw(&mut self, pages: Range<usize>) {
        self.fills.close_within(SPACE.addresses(pages.clone()));
        USAGE.resident_pages.subtract(pages.len());
        self.sets.remove_from_each([Set::Free, Set::Resident], pages.clone());
        self.sets.insert(Set::Withdrawn, pages.clone());
        self.free_runs.invalidate(pages);
    }

    /// Makes withdrawn pages free. They must be new anonymous memory again.
    pub(in crate::heap) fn restore(&mut self, pages: Range<usize>) {
        paging::refuse_huge_pages(SPACE.addresses(pages.clone()));
        self.revoke_huge_pages(pages.clone());
        self.sets.remove(Set::Withdrawn, pages.clone());
        self.set_free(pages);
    }

    /// Releases whole system pages. Returns false if the system refuses, as it does for locked memory.
    ///
    /// # Safety
    /// Nothing may need their contents.
    unsafe fn release(&mut self, pages: Range<usize>) -> bool {
        if pages.is_empty() {
            return true;
        }
        self.fills.close_within(SPACE.addresses(pages.clone()));
        self.revoke_huge_pages(pages.clone());
        // SAFETY: the caller says that the contents may go.
        if !unsafe { memory::release(SPACE.addresses(pages.clone())) } {
            return false;
        }
        USAGE.resident_pages.subtract(self.sets.count(pages.clone(), |group| group[Set::Resident]));
        self.sets.remove_from_each([Set::Resident, Set::Watched], pages);
        true
    }
}
