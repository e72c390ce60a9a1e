//! Choosing the free pages for a request.

use super::{Ceiling, Pages, REGION, Request, idle, usable};
use crate::heap::PAGE;
use crate::heap::sets::{Group, Set};
use crate::heap::space::SPACE;
use crate::heap::usage::USAGE;
use core::ops::Range;

/// Small spans are taken from this many *lanes*, each of which fills a stretch of pages before it moves to
/// another. That keeps threads out of each other's cache lines, and gives write tracking long runs of
/// scanned pages.
pub const LANES: usize = 16;

/// How many holes an aligned request tries before it asks for one so long that any alignment fits.
const ALIGNED_TRIES: usize = 8;

impl Request {
    /// The pages that the request may take without passing its ceiling.
    #[inline]
    fn available(&self, group: &Group) -> u64 {
        if self.ceiling == Ceiling::Unlimited { usable(group) } else { usable(group) & idle(group) }
    }

    /// The first page from `page` on that has the alignment.
    fn align(&self, page: usize) -> usize {
        page + (SPACE.address(page).wrapping_neg() & (self.alignment - 1)) / PAGE
    }
}

/// The pages from `rover` to the end of a lane's stretch.
#[inline]
fn rest_of_stretch(rover: usize) -> Range<usize> {
    let stretch = (USAGE.resident_pages.get() / 16 + 1).next_power_of_two().min(REGION);
    rover..((rover + stretch - 1) & !(stretch - 1)).min(SPACE.page_count())
}

impl Pages {
    /// Sends every lane back to the lowest free pages.
    pub fn reset_lanes(&mut self) {
        self.rovers = [0; LANES];
    }

    /// The first of the mapped pages that should serve a request.
    pub(super) fn find(&mut self, request: &Request) -> Option<usize> {
        let Some(lane) = request.lane else { return self.first_aligned_fit(request) };
        if !request.scanned
            && request.count == 1
            && let Some(page) = self.find_blacklisted()
        {
            return Some(page);
        }
        let stretch = rest_of_stretch(self.rovers[lane]);
        if let Some(run) = self.sets.run(stretch, request.count, |group| request.available(group))
            && run.len() == request.count
        {
            return Some(run.start);
        }
        let lowest = self.first_fit(0, request.count)?;
        Some(self.find_outside_lanes(lowest, request).unwrap_or(lowest))
    }

    /// Maps more pages for a request that found none. If the system has no more, blacklisted pages will do.
    pub(super) fn grow_and_find(&mut self, request: &Request) -> Option<usize> {
        if self.grow(request.count + request.alignment / PAGE).is_ok() {
            return self.find(request);
        }
        let mut rest = 0..SPACE.page_count();
        loop {
            let run = self.sets.run(rest.clone(), usize::MAX, |group| group[Set::Free])?;
            if request.align(run.start) + request.count <= run.end {
                return Some(request.align(run.start));
            }
            rest.start = run.end;
        }
    }

    /// Where the up to `most` pages end that a request can take from page `from` on, in multiples of its count.
    #[inline]
    pub(super) fn end_of_extras(&self, from: usize, most: usize, request: &Request) -> usize {
        let end = rest_of_stretch(from).end.min(from + most);
        let end = self.sets.first(from..end, |group| !request.available(group)).unwrap_or(end);
        if end <= from || request.count == 1 { end } else { end - (end - from) % request.count }
    }

    /// A resident page that a false pointer names. Small pointer-free objects can use it, since they keep
    /// nothing else alive.
    #[inline]
    fn find_blacklisted(&mut self) -> Option<usize> {
        let end = SPACE.page_count();
        let found =
            self.sets.first(self.first_blacklisted..end, |group| group[Set::Blacklisted] & idle(group));
        self.first_blacklisted = found.unwrap_or(end);
        found
    }

    /// The first fit from `lowest` on that lies in no lane's stretch, if the request's ceiling allows it.
    fn find_outside_lanes(&mut self, lowest: usize, request: &Request) -> Option<usize> {
        let mut first = lowest;
        while let Some(stretch) =
            self.rovers.iter().map(|&rover| rest_of_stretch(rover)).find(|rest| rest.contains(&first))
        {
            first = self.first_fit(stretch.end, request.count)?;
        }
        self.sets.first(first..first + 1, |group| request.available(group))
    }

    fn first_aligned_fit(&mut self, request: &Request) -> Option<usize> {
        let mut from = 0;
        for _ in 0..ALIGNED_TRIES {
            let first = self.first_fit(from, request.count)?;
            from = request.align(first);
            if from == first {
                return Some(first);
            }
        }
        let first = self.first_fit(from, request.count + request.alignment / PAGE - 1)?;
        Some(request.align(first))
    }

    /// The first run of `count` usable pages from page `from` on.
    fn first_fit(&mut self, from: usize, count: usize) -> Option<usize> {
        self.free_runs.first_fit(from, count, |word| self.sets.word(word, usable))
    }
}
