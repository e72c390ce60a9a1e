//! Choosing which pages the kernel watches.
//!
//! Each change of protection interrupts every processor that runs one of the program's threads. In a virtual
//! machine that costs as much as a dozen write faults, so slices watch few long runs of pages rather than many exact ones.

use super::errand::{Request, kernel};
use super::{Audited, Writes, unit, unwatched, watched};
use crate::heap::pages::{REGION, whole_system_pages};
use crate::heap::sets::Set;
use crate::heap::space::SPACE;
use crate::heap::{Heap, SpanId, cards};
use core::ops::Range;

/// What a system call costs, in the unit of [`Writes::protections`].
const CALL_COST: usize = 4;
/// What it costs to scan a page that a watch would have spared, in the unit of [`Writes::protections`].
const RESCAN_COST: usize = 4;
/// The most system calls in one errand, and the most pages. Either takes about 0.2 ms.
const MOST_CALLS: usize = 32;
const MOST_PAGES: usize = 4 * REGION;
/// A change of protection takes in up to this many pages that do not need it, to save a call.
const LONGEST_GAP: usize = 32;

/// Which pages to stop watching after a collection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unwatch {
    /// Those that allocation will write to, since a minor collection follows.
    WithRoom,
    All,
}

fn is_dense(page: usize) -> bool {
    SpanId::containing(page).is_some_and(SpanId::is_dense)
}

/// The first of some pages that one errand may cover. An end inside a huge page would split it.
fn first_part(pages: Range<usize>) -> Range<usize> {
    let end = pages.end.min(pages.start + MOST_PAGES);
    let aligned = end / REGION * REGION;
    pages.start..if aligned > pages.start { aligned } else { end }
}

/// Takes the first run of `wanted` pages off the front of `pages`. The run goes on across gaps up to `longest_gap`.
fn take_run(
    pages: &mut Range<usize>,
    longest_gap: usize,
    wanted: impl Fn(usize) -> bool,
) -> Option<Range<usize>> {
    let start = pages.find(|&page| wanted(page))?;
    while let Some(next) = pages.clone().take(longest_gap + 1).find(|&page| wanted(page)) {
        pages.start = next + 1;
    }
    Some(start..pages.start)
}

impl Writes {
    /// Whether enough dense pages are unwatched to pay for the audit that watching them takes. Ask once in each
    /// collection. The answer is no until scanning them again has cost as much as the last audit.
    pub fn is_worth_watching(&mut self, heap: &Heap) -> bool {
        let mut rest = 0..SPACE.page_count();
        while self.audit_credit > 0
            && let Some(run) = heap.pages.sets.run(rest.clone(), REGION, unwatched)
        {
            rest.start = run.end;
            let pages = run.filter(|&page| is_dense(page)).count();
            self.audit_credit = self.audit_credit.saturating_sub(pages * RESCAN_COST);
        }
        self.audit_credit == 0
    }

    /// Watches the dense pages, in a pause after which none of their marked objects is left to trace.
    pub fn watch_dense_pages(&mut self, heap: &mut Heap) {
        self.register(heap);
        let mut rest = 0..SPACE.page_count();
        while let Some(mut candidates) = heap.pages.sets.run(rest.clone(), usize::MAX, unwatched) {
            rest.start = candidates.end;
            while let Some(run) = take_run(&mut candidates, 0, is_dense) {
                let run = whole_system_pages(run);
                if run.is_empty() {
                    continue;
                }
                let addresses = SPACE.addresses(run.clone());
                let watched = kernel().tracker.as_ref().and_then(|tracker| tracker.watch(addresses));
                if watched.is_none() {
                    return self.turn_off(heap);
                }
                self.protections += run.len() + CALL_COST;
                self.audited = Audited::No;
                heap.pages.sets.insert(Set::Watched, run);
            }
        }
    }

    /// Posts an errand to make the first of `pages` clean, and returns those that [`Writes::clean`] should get then.
    pub fn post_cleaning(&mut self, heap: &mut Heap, pages: Range<usize>) -> Range<usize> {
        self.register(heap);
        if !self.has_tracker {
            return pages;
        }
        let sets = &heap.pages.sets;
        let (mut kernel, part) = (kernel(), first_part(pages));
        let mut rest = part.clone();
        kernel.post(Request::Renew);
        while kernel.len() < MOST_CALLS
            && let Some(run) = take_run(&mut rest, LONGEST_GAP, |page| sets.contains(Set::Scanned, page))
        {
            let run = whole_system_pages(run);
            if !run.is_empty() {
                self.protections += sets.count(run.clone(), |group| !watched(group)) + CALL_COST;
                kernel.add(SPACE.addresses(run));
            }
        }
        part.start..rest.start
    }

    /// Visits the dirty parts of `pages` that have become clean, while mutators run: those that the last errand put
    /// under watch, or all if there are cards. The marked objects in those parts must be traced from now on.
    pub fn clean(
        &mut self,
        heap: &mut Heap,
        pages: Range<usize>,
        mut visit: impl FnMut(&mut Heap, Range<usize>),
    ) {
        if cards::is_on() {
            return self.for_each_known_dirty(heap, pages, visit);
        }
        let mut kernel = kernel();
        let Some(renewal) = kernel.take_renewal() else { return };
        for range in renewal.written.iter() {
            self.visit_written(heap, range, &mut visit);
        }
        for run in renewal.watched.iter().map(|range| SPACE.pages_of(range)) {
            self.for_each_known_dirty(heap, run.clone(), &mut visit);
            heap.pages.sets.insert(Set::Watched, run);
            self.audited = Audited::No;
        }
    }

    /// Posts an errand to stop watching some pages on which a write could only take a fault. Returns false if
    /// there are no more.
    pub fn post_unwatch(&mut self, heap: &mut Heap, which: Unwatch) -> bool {
        let Some(first) = heap.pages.sets.first(self.unwatched_to..SPACE.page_count(), watched) else {
            return false;
        };
        let (mut kernel, mut rest) = (kernel(), first_part(first..self.registered));
        let longest_gap = if which == Unwatch::All { LONGEST_GAP } else { 0 };
        kernel.post(Request::Unwatch);
        while kernel.len() < MOST_CALLS
            && let Some(run) = take_run(&mut rest, longest_gap, |page| {
                heap.pages.sets.contains(Set::Watched, page) && (which == Unwatch::All || !is_dense(page))
            })
        {
            let run = run.start / unit() * unit()..run.end.next_multiple_of(unit());
            heap.pages.sets.remove(Set::Watched, run.clone());
            self.protections += run.len() + CALL_COST;
            kernel.add(SPACE.addresses(run));
        }
        self.unwatched_to = rest.start;
        true
    }

    /// Has [`Writes::post_unwatch`] start again from the first page.
    pub fn rewind(&mut self) {
        self.unwatched_to = 0;
    }
}
