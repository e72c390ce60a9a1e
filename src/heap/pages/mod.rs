//! The page allocator: first fit by address, which fills old pages first and leaves the top to be released.
//!
//! `search` chooses free pages, with the summary tree of `free_runs`. `residence` follows which pages take
//! memory, and releases them. `huge` asks for huge pages where `fill` predicts that memory will be written.

mod fill;
mod free_runs;
mod huge;
mod remap;
mod residence;
mod search;

pub use fill::{Fill, looks_written};
pub use residence::whole_system_pages;
pub use search::LANES;

use super::sets::{Group, Set, Sets};
use super::space::SPACE;
use super::usage::USAGE;
use super::{HUGE_PAGE, PAGE};
use crate::sys::memory::OutOfMemory;
use core::ops::Range;
use fill::FillHistory;
use free_runs::FreeRuns;

/// The pages in a huge page.
pub const REGION: usize = HUGE_PAGE / PAGE;

/// Why pages were refused.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Shortage {
    /// The request's ceiling would be passed.
    Ceiling,
    /// The heap limit would be passed, or the system has no more.
    Exhausted,
}

impl From<OutOfMemory> for Shortage {
    fn from(_: OutOfMemory) -> Self {
        Self::Exhausted
    }
}

/// How far a request may raise the number of resident pages. It bounds the heap between collections.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Ceiling {
    /// Only the heap limit applies.
    Unlimited,
    /// At most this many pages may be resident, if the request adds any.
    Pages(usize),
}

impl Ceiling {
    /// Whether `fresh` more pages may become resident.
    fn allows(self, fresh: usize) -> bool {
        match self {
            Self::Unlimited => true,
            Self::Pages(most) => fresh == 0 || USAGE.resident_pages.get() + fresh <= most,
        }
    }
}

/// A request for consecutive pages.
pub struct Request {
    pub count: usize,
    /// How many more times `count` pages to take after those, if they are at hand.
    pub more: usize,
    /// A power of two, in bytes.
    pub alignment: usize,
    /// Whether the objects in the pages may hold pointers.
    pub scanned: bool,
    /// The lane, if the pages are for small objects, of which a false pointer can keep just one.
    pub lane: Option<usize>,
    pub fill: Fill,
    pub ceiling: Ceiling,
}

/// Pages that were taken.
pub struct Taken {
    pub pages: Range<usize>,
    /// The part of the pages that may not be zero.
    pub unzeroed: Range<usize>,
}

/// The free pages that no false pointer names.
fn usable(group: &Group) -> u64 {
    group[Set::Free] & !group[Set::Blacklisted]
}

/// The free pages that take memory.
fn idle(group: &Group) -> u64 {
    group[Set::Free] & group[Set::Resident]
}

/// The owner of every page of the heap.
pub struct Pages {
    /// [`Set::Free`], [`Set::Blacklisted`], [`Set::Resident`], [`Set::Huge`] and [`Set::Seam`] change only
    /// through the methods of `Pages`.
    pub sets: Sets,
    /// The most pages that spans may take.
    pub limit: usize,
    /// Whether the heap's mappings are registered with the kernel for write tracking.
    pub is_tracked: bool,
    /// Whether new regions go without huge pages, whose first fault can take longer than a short pause.
    pub avoids_huge_pages: bool,
    /// How many free pages stay resident unless the program asks for their release.
    pub least_idle: usize,
    /// Whether the kernel may replace a big block's memory to zero or move it, which costs page faults later.
    pub may_replace: bool,
    free_runs: FreeRuns,
    /// No blacklisted page lies below this one.
    first_blacklisted: usize,
    /// Where each lane's last span ended.
    rovers: [usize; LANES],
    fills: FillHistory,
    /// How often [`Set::Huge`] changes from one page to the next. Each change costs the process a mapping.
    huge_edges: usize,
}

impl Pages {
    pub const fn new() -> Self {
        Self {
            sets: Sets::new(),
            limit: usize::MAX,
            is_tracked: false,
            avoids_huge_pages: false,
            least_idle: 0,
            may_replace: true,
            free_runs: FreeRuns::new(),
            first_blacklisted: 0,
            rovers: [0; LANES],
            fills: FillHistory::new(),
            huge_edges: 0,
        }
    }

    /// Maps the first pages.
    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        self.cover(REGION)?;
        SPACE.place(REGION)?;
        self.set_free(1..REGION);
        USAGE.resident_pages.set(1);
        Ok(())
    }

    /// Maps at least `more` pages, and a good deal more if it can.
    pub fn grow(&mut self, more: usize) -> Result<(), OutOfMemory> {
        let old = SPACE.page_count();
        let generous = (old + more.max(old / 4)).next_multiple_of(REGION);
        for count in [generous, (old + more).next_multiple_of(64)] {
            if count <= SPACE.extent().len() / PAGE
                && self.cover(count).is_ok()
                && SPACE.extend(count).is_ok()
            {
                self.set_free(old..count);
                return Ok(());
            }
        }
        Err(OutOfMemory)
    }

    /// Makes the bitmaps and the summary tree large enough for `count` pages, and for a look at the next.
    fn cover(&mut self, count: usize) -> Result<(), OutOfMemory> {
        self.sets.cover(count + 1)?;
        self.free_runs.cover(count)
    }

    /// Finds pages and takes them.
    pub fn take(&mut self, request: &Request) -> Result<Taken, Shortage> {
        let allowed = self.limit.saturating_sub(USAGE.span_pages.get()).min(u32::MAX as usize / 16);
        if request.count > allowed {
            return Err(Shortage::Exhausted);
        }
        let first = match self.find(request) {
            Some(first) => first,
            None if !request.ceiling.allows(request.count) => return Err(Shortage::Ceiling),
            None => self.grow_and_find(request).ok_or(Shortage::Exhausted)?,
        };
        let end = first + request.count;
        let pages = first
            ..self.end_of_extras(end, (request.more * request.count).min(allowed - request.count), request);
        let taken = self.take_these(pages, request.fill, request.ceiling)?;
        if let Some(lane) = request.lane {
            self.rovers[lane] = taken.pages.end;
        }
        Ok(taken)
    }

    /// Takes pages that are known to be free.
    #[inline]
    pub fn take_these(
        &mut self,
        pages: Range<usize>,
        fill: Fill,
        ceiling: Ceiling,
    ) -> Result<Taken, Shortage> {
        assert!(self.sets.all(pages.clone(), |group| group[Set::Free]), "pages {pages:?} are taken twice");
        if USAGE.span_pages.get() + pages.len() > self.limit {
            return Err(Shortage::Exhausted);
        }
        let unzeroed = self.make_resident(pages.clone(), fill, ceiling)?;
        self.sets.remove_from_each([Set::Free, Set::Blacklisted, Set::Unswept], pages.clone());
        self.free_runs.invalidate(pages.clone());
        USAGE.span_pages.add(pages.len());
        Ok(Taken { pages, unzeroed })
    }

    /// Takes back the pages of a span.
    pub fn give(&mut self, pages: Range<usize>) {
        assert!(self.sets.all(pages.clone(), |group| !group[Set::Free]), "pages {pages:?} are freed twice");
        for index in pages.clone() {
            SPACE.page(index).vacate(index);
        }
        self.sets.remove_from_each([Set::Young, Set::Rooted, Set::Scanned, Set::Unswept], pages.clone());
        USAGE.span_pages.subtract(pages.len());
        self.set_free(pages);
    }

    /// Offers pages that belong to no span.
    #[inline]
    pub(super) fn set_free(&mut self, pages: Range<usize>) {
        self.sets.insert(Set::Free, pages.clone());
        self.free_runs.invalidate(pages);
    }

    /// Records that a false pointer names a free page.
    pub fn blacklist(&mut self, page: usize) {
        self.sets.insert(Set::Blacklisted, page..page + 1);
        self.free_runs.invalidate(page..page + 1);
        self.first_blacklisted = self.first_blacklisted.min(page);
    }

    /// Records that no false pointer names a free page.
    #[inline]
    pub fn unblacklist(&mut self, page: usize) {
        if self.sets.contains(Set::Blacklisted, page) {
            self.sets.remove(Set::Blacklisted, page..page + 1);
            self.free_runs.invalidate(page..page + 1);
        }
    }

    /// Panics unless the sets agree with each other, with the page table and with the totals.
    pub fn check(&self) {
        let all = 0..SPACE.page_count();
        let count = |wanted: fn(&Group) -> u64| self.sets.count(all.clone(), wanted);
        assert_eq!(count(|group| group[Set::Resident]) + 1, USAGE.resident_pages.get(), "resident pages");
        assert_eq!(count(|group| group[Set::Blacklisted] & !group[Set::Free]), 0, "blacklisted pages in use");
        let of_spans = |group: &Group| group[Set::Young] | group[Set::Rooted] | group[Set::Scanned];
        assert_eq!(self.sets.first(all.clone(), |group| group[Set::Free] & of_spans(group)), None);
        assert_eq!(self.edges_around(all.clone()), self.huge_edges, "edges of huge regions");
        let mut in_use = 0;
        for page in all.filter(|&page| SPACE.page(page).is_in_use()) {
            assert!(!self.sets.contains(Set::Free, page), "page {page} is both free and in use");
            assert!(self.sets.contains(Set::Resident, page), "page {page} is in use but not resident");
            in_use += 1;
        }
        assert_eq!(in_use, USAGE.span_pages.get(), "pages in spans");
        self.free_runs.check(|word| self.sets.word(word, usable));
    }
}
