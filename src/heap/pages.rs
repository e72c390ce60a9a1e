//! The page allocator: first fit by address, which fills old pages first and leaves the top to be released.

use super::bookmarks::Bookmarks;
use super::sets::{Group, Set, Sets};
use super::space::SPACE;
use super::usage::USAGE;
use super::{HUGE_PAGE, PAGE};
use crate::sys::memory::{self, OutOfMemory};
use core::ops::Range;

/// The pages in a huge page.
pub const REGION: usize = HUGE_PAGE / PAGE;
/// See [`Pages::find_in_lane`].
pub const LANES: usize = 8;
/// Runs up to this long have a search hint each; longer ones share one for each power of two.
const EXACT: usize = 16;
const HINTS: usize = EXACT + 24;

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
    /// How many of the pages after those to take as well, if they are at hand.
    pub more: usize,
    /// A power of two, in bytes.
    pub alignment: usize,
    pub scanned: bool,
    /// The lane, if the pages are for small objects, of which a false pointer can keep just one.
    pub lane: Option<usize>,
    pub ceiling: Ceiling,
}

impl Request {
    /// The pages that it may take without passing its ceiling.
    #[inline]
    fn available(&self, group: &Group) -> u64 {
        if self.ceiling == Ceiling::Unlimited { usable(group) } else { usable(group) & idle(group) }
    }
}

/// The pages from `rover` to the end of a lane's stretch.
#[inline]
fn rest_of_stretch(rover: usize) -> Range<usize> {
    let stretch = (USAGE.resident_pages.get() / 16 + 1).next_power_of_two().min(REGION);
    rover..((rover + stretch - 1) & !(stretch - 1)).min(SPACE.page_count())
}

fn usable(group: &Group) -> u64 {
    group[Set::Free] & !group[Set::Blacklisted]
}

fn idle(group: &Group) -> u64 {
    group[Set::Free] & group[Set::Resident]
}

/// The hint for runs of `count` pages, and the length of run that it speaks of.
fn hint_for(count: usize) -> (usize, usize) {
    if count <= EXACT {
        (count - 1, count)
    } else {
        (EXACT + (count / EXACT).ilog2() as usize - 1, 1 << count.ilog2())
    }
}

pub struct Pages {
    pub sets: Sets,
    /// The most pages that spans may take.
    pub limit: usize,
    /// No usable run of a hint's length starts below it.
    hints: [u32; HINTS],
    bookmarks: Bookmarks,
    /// The latest free pages, which the hints do not allow for yet. A sweep frees long runs a page at a time.
    unhinted: Range<usize>,
    /// No blacklisted page lies below this one.
    first_blacklisted: usize,
    /// Where each lane's last span ended.
    rovers: [usize; LANES],
}

impl Pages {
    pub const fn new() -> Self {
        Self {
            sets: Sets::new(),
            limit: usize::MAX,
            hints: [0; HINTS],
            bookmarks: Bookmarks::new(),
            unhinted: 0..0,
            first_blacklisted: 0,
            rovers: [0; LANES],
        }
    }

    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        self.sets.cover(REGION)?;
        SPACE.place(REGION)?;
        self.sets.insert(Set::Free, 1..REGION);
        USAGE.resident_pages.set(1);
        Ok(())
    }

    /// Maps at least `more` pages, and a good deal more if it can.
    pub fn grow(&mut self, more: usize) -> Result<(), OutOfMemory> {
        let old = SPACE.page_count();
        let sizes = [(old + more.max(old / 4)).next_multiple_of(REGION), (old + more).next_multiple_of(64)];
        let fits = |&count: &usize| {
            count <= SPACE.extent().len() / PAGE
                && self.sets.cover(count).is_ok()
                && SPACE.extend(count).is_ok()
        };
        let count = sizes.into_iter().find(fits).ok_or(OutOfMemory)?;
        self.set_free(old..count);
        Ok(())
    }

    /// Finds pages and takes them. Returns them, and the part that may not be zero.
    pub fn take(&mut self, request: &Request) -> Result<(Range<usize>, Range<usize>), Shortage> {
        if request.count > self.limit.saturating_sub(USAGE.span_pages.get()).min(u32::MAX as usize / 16) {
            return Err(Shortage::Exhausted);
        }
        let first = match self.find(request) {
            Some(first) => first,
            None if !request.ceiling.allows(request.count) => {
                return Err(Shortage::Ceiling);
            }
            None => {
                let grown = self
                    .grow(request.count + request.alignment / PAGE)
                    .ok()
                    .and_then(|()| self.find(request));
                grown
                    .or_else(|| self.first_fit(0, request, |group| group[Set::Free]))
                    .ok_or(Shortage::Exhausted)?
            }
        };
        let mut pages = first..first + request.count;
        if request.more > 0 {
            let spare = self.limit - USAGE.span_pages.get() - request.count;
            let end = rest_of_stretch(pages.end).end.min(pages.end + request.more.min(spare));
            pages.end = self.sets.first(pages.end..end, |group| !request.available(group)).unwrap_or(end);
        }
        let used = self.take_these(pages.clone(), request.ceiling)?;
        if let Some(lane) = request.lane {
            self.rovers[lane] = pages.end;
        }
        Ok((pages, used))
    }

    /// Takes free pages. Returns the part that may not be zero.
    #[inline]
    pub fn take_these(&mut self, pages: Range<usize>, ceiling: Ceiling) -> Result<Range<usize>, Shortage> {
        let resident = |group: &Group| group[Set::Resident];
        let all_resident = self.sets.first(pages.clone(), |group| !resident(group)).is_none();
        let (mut fresh, mut used) = (0, pages.clone());
        if !all_resident {
            fresh = pages.len() - self.sets.count(pages.clone(), resident);
            used.start = self.sets.first(pages.clone(), resident).unwrap_or(pages.start);
            used.end = self.sets.last(pages.clone(), resident).map_or(pages.start, |last| last + 1);
        }
        if USAGE.span_pages.get() + pages.len() > self.limit {
            return Err(Shortage::Exhausted);
        }
        if !ceiling.allows(fresh) {
            return Err(Shortage::Ceiling);
        }
        self.sets.update(pages.clone(), |group, mask| {
            [Set::Free, Set::Blacklisted, Set::Unswept].into_iter().for_each(|set| group[set] &= !mask);
            group[Set::Resident] |= mask;
        });
        USAGE.span_pages.add(pages.len());
        USAGE.resident_pages.add(fresh);
        USAGE.peak_pages.set(USAGE.peak_pages.get().max(USAGE.resident_pages.get()));
        Ok(used)
    }

    fn find(&mut self, request: &Request) -> Option<usize> {
        let end = SPACE.page_count();
        if request.lane.is_some() && !request.scanned && request.count == 1 {
            let found =
                self.sets.first(self.first_blacklisted..end, |group| group[Set::Blacklisted] & idle(group));
            self.first_blacklisted = found.unwrap_or(end);
            if found.is_some() {
                return found;
            }
        }
        self.lower_hints();
        let (hint, length) = hint_for(request.count);
        let shortest = Request { count: length, alignment: PAGE, ..*request };
        let lowest = self.first_fit(self.hints[hint] as usize, &shortest, usable);
        self.hints[hint] = lowest.unwrap_or(end) as u32;
        let suffices = length == request.count && request.alignment <= PAGE;
        let first = if suffices { lowest? } else { self.resume_search(lowest?, request)? };
        Some(request.lane.and_then(|lane| self.find_in_lane(lane, first, request)).unwrap_or(first))
    }

    fn resume_search(&mut self, lowest: usize, request: &Request) -> Option<usize> {
        let from = lowest.max(*self.bookmarks.of(request) as usize);
        let found = self.first_fit(from, request, usable);
        *self.bookmarks.of(request) = found.unwrap_or(SPACE.page_count()) as u32;
        found
    }

    /// Small spans are taken from several *lanes*, each of which fills a stretch of pages before it moves to
    /// another. That keeps threads out of each other's cache lines, and gives write tracking long runs of
    /// scanned pages. `lowest` is the first fit.
    #[inline]
    fn find_in_lane(&self, lane: usize, lowest: usize, request: &Request) -> Option<usize> {
        let available = |group: &Group| request.available(group);
        let own = self.sets.run(rest_of_stretch(self.rovers[lane]), request.count, available);
        if let Some(run) = own.filter(|run| run.len() == request.count) {
            return Some(run.start);
        }
        let mut first = lowest;
        while let Some(taken) =
            self.rovers.iter().map(|&rover| rest_of_stretch(rover)).find(|rest| rest.contains(&first))
        {
            first = self.first_fit(taken.end, request, usable)?;
        }
        self.sets.first(first..first + 1, available)
    }

    #[inline]
    fn first_fit(&self, mut from: usize, request: &Request, wanted: impl Fn(&Group) -> u64) -> Option<usize> {
        let end = SPACE.page_count();
        loop {
            let first = self.sets.first(from..end, &wanted)?;
            if request.count == 1 && request.alignment <= PAGE {
                return Some(first);
            }
            let gap = (SPACE.address(first).wrapping_neg() & (request.alignment - 1)) / PAGE;
            let pages = Some(first + gap..first + gap + request.count).filter(|pages| pages.end <= end)?;
            match self.sets.first(pages.clone(), |group| !wanted(group)) {
                Some(obstacle) => from = obstacle + 1,
                None => return Some(pages.start),
            }
        }
    }

    /// Takes back the pages of a span.
    pub fn give(&mut self, pages: Range<usize>) {
        pages.clone().for_each(|index| SPACE.page(index).vacate(index));
        self.sets.update(pages.clone(), |group, mask| {
            [Set::Young, Set::Rooted, Set::Scanned, Set::Unswept]
                .into_iter()
                .for_each(|set| group[set] &= !mask);
        });
        USAGE.span_pages.subtract(pages.len());
        self.set_free(pages);
    }

    #[inline]
    fn set_free(&mut self, pages: Range<usize>) {
        self.sets.insert(Set::Free, pages.clone());
        if pages.start != self.unhinted.end {
            self.lower_hints();
            self.unhinted.start = pages.start;
        }
        self.unhinted.end = pages.end;
    }

    #[inline]
    fn lower_hints(&mut self) {
        if !self.unhinted.is_empty() {
            let pages = core::mem::take(&mut self.unhinted);
            self.lower_hints_to(pages);
        }
    }

    fn lower_hints_to(&mut self, pages: Range<usize>) {
        const FAR: usize = 2 * EXACT;
        // The run that these pages are now part of; as good as endless if it reaches far.
        let unusable = |group: &Group| !usable(group);
        let start =
            self.sets.last(pages.start.saturating_sub(FAR)..pages.start, unusable).map(|page| page + 1);
        let end = self.sets.first(pages.end..SPACE.page_count().min(pages.end + FAR), unusable);
        self.bookmarks.lower(pages.start, start.zip(end).map_or(usize::MAX, |(start, end)| end - start));
        let longest = start.zip(end).map_or(HINTS - 1, |(start, end)| hint_for(end - start).0);
        for (index, hint) in self.hints[..=longest].iter_mut().enumerate() {
            let length = if index < EXACT { index + 1 } else { (2 * EXACT) << (index - EXACT) };
            *hint = (*hint).min(start.unwrap_or(pages.start.saturating_sub(length)) as u32);
        }
    }

    /// Sends every lane back to the lowest free pages.
    pub fn reset_lanes(&mut self) {
        self.rovers = [0; LANES];
    }

    /// Records whether a false pointer names a free page.
    pub fn set_blacklisted(&mut self, page: usize, named: bool) {
        if named {
            self.sets.insert(Set::Blacklisted, page..page + 1);
            self.first_blacklisted = self.first_blacklisted.min(page);
        } else if self.sets.contains(Set::Blacklisted, page) {
            self.sets.remove(Set::Blacklisted, page..page + 1);
            self.set_free(page..page + 1);
        }
    }

    /// Gives free pages back to the system, from the top down, until at most `keep` pages are resident.
    pub fn release_beyond(&mut self, keep: usize) {
        let unit = memory::system_page().div_ceil(PAGE);
        let mut end = SPACE.page_count();
        while let surplus @ 1.. = USAGE.resident_pages.get().saturating_sub(keep)
            && let Some(last) = self.sets.last(0..end, idle)
        {
            let floor = (last + 1).saturating_sub(surplus);
            end = self.sets.last(floor..last, |group| !idle(group)).map_or(floor, |page| page + 1);
            let pages = end.next_multiple_of(unit)..(last + 1) / unit * unit;
            // SAFETY: the pages are free.
            if !pages.is_empty() && unsafe { memory::release(SPACE.addresses(pages.clone())) } {
                USAGE.resident_pages.subtract(pages.len());
                self.sets.remove(Set::Resident, pages.clone());
                self.sets.remove(Set::Watched, pages);
            }
        }
    }
}
