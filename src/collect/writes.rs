//! The remembered set: which scanned pages may have been written since their marked objects were traced.
//!
//! A page is clean only if we asked the kernel to watch it and the kernel says that it is unwritten. When
//! tracking is refused or lost no page is watched, so every page is dirty and nothing can be missed.
//!
//! Once the program has promised a write barrier, its [`cards`] take the kernel's place. They record every write,
//! so no page is watched then, and there is nothing to audit or to lose.

use crate::heap::pages::REGION;
use crate::heap::sets::{Group, Set};
use crate::heap::space::SPACE;
use crate::heap::{Heap, PAGE, SpanId, cards};
use crate::sys::memory::OutOfMemory;
use crate::sys::write_tracker::{self, Effort, Pins, Refusal, WriteTracker};
use crate::sys::{memory, print};
use core::ops::Range;

pub struct Writes {
    tracker: Option<WriteTracker>,
    /// How many pages the tracker has been told of.
    registered: usize,
    /// The page that [`Writes::unwatch`] has come to.
    unwatched_to: usize,
    /// Why the last attempt to track failed, if it did.
    refusal: Option<Refusal>,
    has_explained: bool,
    pins: Pins,
    audited: Audited,
    /// What the last audit cost, less what has since been spent on pages left unwatched to avoid another.
    audit_credit: usize,
    /// System pages that were found written since the pacer last took the count.
    pub faults: usize,
    /// The cost of watching since the pacer last took it, in changes to the protection of one page.
    pub protections: usize,
}

/// Which pages to stop watching after a collection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unwatch {
    /// Those that allocation will write to, since a minor collection follows.
    WithRoom,
    All,
}

/// How well it is known, since a page was last put under watch, that no write can bypass the tracker.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Audited {
    No,
    Partly,
    Fully,
}

/// What a system call costs, in the unit of [`Writes::protections`].
const CALL_COST: usize = 4;
/// What an audit costs, and each descriptor or mapping in it, in the unit of [`Writes::protections`].
const AUDIT_COST: usize = 100;
const AUDIT_ITEM_COST: usize = 1;
/// What it costs to scan a page that a watch would have spared, in the unit of [`Writes::protections`].
const RESCAN_COST: usize = 4;

fn watched(group: &Group) -> u64 {
    group[Set::Watched]
}

fn unwatched(group: &Group) -> u64 {
    group[Set::Scanned] & !group[Set::Watched]
}

fn is_dense(page: usize) -> bool {
    SpanId::containing(page).is_some_and(SpanId::is_dense)
}

/// How many of our pages the kernel watches as one.
fn unit() -> usize {
    memory::system_page().div_ceil(PAGE)
}

/// Visits the parts of `range` that lie in wanted pages.
fn for_each_run(
    heap: &mut Heap,
    range: Range<usize>,
    wanted: impl Fn(&Group) -> u64,
    mut visit: impl FnMut(&mut Heap, Range<usize>),
) {
    let mut pages = SPACE.pages_of(range.clone());
    while let Some(run) = heap.pages.sets.run(pages.clone(), usize::MAX, &wanted) {
        pages.start = run.end;
        let run = SPACE.addresses(run);
        visit(heap, run.start.max(range.start)..run.end.min(range.end));
    }
}

/// Cleans the write barrier's cards, and visits what was dirty. A pause adds whole spans, and the uncollectable
/// objects, which need no barrier.
fn for_each_dirty_card(
    heap: &mut Heap,
    pages: Range<usize>,
    are_mutators_running: bool,
    mut visit: impl FnMut(&mut Heap, Range<usize>),
) {
    let scanned = |group: &Group| group[Set::Scanned];
    if !are_mutators_running {
        let mut from = 1;
        while let Some(span) = heap.next_span_in(Set::Rooted, from) {
            if !span.bin().kind().traits().collected {
                cards::dirty_span(span);
            }
            from = span.pages().end;
        }
        cards::clean_spans(|span| for_each_run(heap, span.addresses(), scanned, &mut visit));
    }
    cards::clean(pages, |range| for_each_run(heap, range, scanned, &mut visit));
}

impl Writes {
    pub const fn new() -> Self {
        Self {
            tracker: None,
            registered: 0,
            unwatched_to: 0,
            refusal: None,
            has_explained: false,
            pins: Pins::MayHidePointers,
            audited: Audited::Fully,
            audit_credit: 0,
            faults: 0,
            protections: 0,
        }
    }

    pub fn is_on(&self) -> bool {
        self.tracker.is_some() || cards::is_on()
    }

    /// Changes over to the write barrier for good. All that was written before counts as dirty.
    pub fn use_barrier(&mut self, heap: &mut Heap) -> Result<(), OutOfMemory> {
        if !cards::is_on() {
            SPACE.add_cards()?;
            self.abandon(heap);
            self.refusal = None;
            for span in heap.spans() {
                cards::dirty_span(span);
            }
        }
        Ok(())
    }

    /// Keeps tracking on beside pinned pages, because the user vouches that they get no pointers.
    pub fn ignore_pins(&mut self) {
        self.pins = Pins::Harmless;
    }

    /// Whether the last attempt to track writes failed.
    pub fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    /// Tells a user who asked for short pauses why there are none, once.
    pub fn explain_refusal(&mut self) {
        if let Some(refusal) = self.refusal
            && !self.has_explained
        {
            self.has_explained = true;
            print::line(format_args!("no short pauses: {refusal}"));
        }
    }

    /// Starts tracking unless it is on. Returns whether it is.
    pub fn turn_on(&mut self, heap: &mut Heap) -> bool {
        if self.confirm(heap) {
            return true;
        }
        match WriteTracker::open() {
            Ok(tracker) => {
                self.tracker = Some(tracker);
                self.refusal = None;
                self.register(heap);
                // Watching pages only to give up at the next audit would split their huge pages for nothing.
                self.audit(heap, Effort::Brief);
                if !self.is_on() {
                    self.refusal.get_or_insert(Refusal::Unavailable);
                }
            }
            Err(refusal) => self.refusal = Some(refusal),
        }
        self.is_on()
    }

    /// Makes every page dirty.
    pub fn turn_off(&mut self, heap: &mut Heap) {
        self.tracker = None;
        self.registered = 0;
        heap.pages.is_tracked = false;
        heap.pages.sets.assign(Set::Watched, |_| 0);
    }

    /// Stops tracking, and restores the huge pages that it split.
    pub fn abandon(&mut self, heap: &mut Heap) {
        let tracked = self.registered / REGION;
        self.turn_off(heap);
        for region in (1..tracked).map(|index| index * REGION..(index + 1) * REGION) {
            if heap.pages.sets.count(region.clone(), |group| group[Set::Resident]) == REGION {
                crate::sys::paging::rejoin_huge_pages(SPACE.addresses(region));
            }
        }
    }

    /// Checks that the program has not forked, closed our descriptors or installed a filter.
    /// Call it before the methods below whenever the program has run.
    pub fn confirm(&mut self, heap: &mut Heap) -> bool {
        if self.tracker.as_ref().is_some_and(|tracker| !tracker.is_intact()) {
            self.turn_off(heap);
        }
        self.is_on()
    }

    /// Tells the tracker of the pages that the heap has gained.
    fn register(&mut self, heap: &mut Heap) {
        let Some(tracker) = &self.tracker else { return };
        let new = self.registered..SPACE.page_count();
        self.registered = new.end;
        heap.pages.is_tracked = true;
        if !new.is_empty() && tracker.register(SPACE.addresses(new)).is_none() {
            self.turn_off(heap);
        }
    }

    /// Stops tracking if a write to a watched page could go unseen.
    fn audit(&mut self, heap: &mut Heap, effort: Effort) {
        if self.tracker.is_none() {
            return;
        }
        match write_tracker::audit(SPACE.mapped(), self.pins, effort) {
            Ok(audit) => {
                self.audit_credit = AUDIT_COST + audit.items * AUDIT_ITEM_COST;
                self.protections += self.audit_credit;
                self.audited = if audit.is_complete { Audited::Fully } else { Audited::Partly };
            }
            Err(refusal) => {
                self.refusal = Some(refusal);
                self.turn_off(heap);
            }
        }
    }

    /// Visits the dirty parts of the scanned pages among `pages`.
    ///
    /// A watched page that was written either stops being watched, or with `keep_watching` has just its
    /// written part made clean. Watching all of it anew would erase what a running thread wrote to the rest.
    pub fn for_each_dirty(
        &mut self,
        heap: &mut Heap,
        pages: Range<usize>,
        keep_watching: bool,
        mut visit: impl FnMut(&mut Heap, Range<usize>),
    ) {
        if cards::is_on() {
            return for_each_dirty_card(heap, pages, keep_watching, visit);
        }
        if !keep_watching && self.audited != Audited::Fully {
            self.audit(heap, Effort::Complete);
        }
        for_each_run(heap, SPACE.addresses(pages.clone()), unwatched, &mut visit);

        let sets = &heap.pages.sets;
        let (Some(first), Some(last), Some(tracker)) =
            (sets.first(pages.clone(), watched), sets.last(pages.clone(), watched), &self.tracker)
        else {
            return;
        };
        let asked = SPACE.addresses(first / unit() * unit()..(last + 1).next_multiple_of(unit()));
        let system_page = memory::system_page();
        // A page can be reported in several parts, so it stays in the set until the reports have passed it.
        let mut reported = 0..0;
        let answer = tracker.for_each_written(asked, |range| {
            let now = SPACE.pages_of(range.clone());
            heap.pages.sets.remove(Set::Watched, reported.start..reported.end.min(now.start));
            for_each_run(
                heap,
                range,
                |group| group[Set::Scanned] & group[Set::Watched],
                |heap, part| {
                    self.faults += part.len().div_ceil(system_page);
                    let whole =
                        part.start / system_page * system_page..part.end.next_multiple_of(system_page);
                    // If this fails the part stays dirty, which is safe.
                    if keep_watching && tracker.watch(whole).is_some() {
                        self.audited = Audited::No;
                    }
                    visit(heap, part);
                },
            );
            reported = if keep_watching { 0..0 } else { now };
        });
        heap.pages.sets.remove(Set::Watched, reported);
        if answer.is_none() {
            self.turn_off(heap);
            for_each_run(heap, SPACE.addresses(pages), unwatched, visit);
        }
    }

    /// Forgets the writes that a collection which has traced nothing yet has no use for. The world must be stopped.
    pub fn forget(&mut self) {
        if cards::is_on() {
            cards::clean_spans(|_| {});
            cards::clean(0..SPACE.page_count(), |_| {});
        }
    }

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

    /// Watches the scanned pages among `pages`, or only those that are `dense`. Every marked object in
    /// them must be traced from now on, or have been since the program last ran.
    pub fn watch(&mut self, heap: &mut Heap, mut pages: Range<usize>, dense: bool) {
        self.register(heap);
        if self.tracker.is_none() {
            return;
        }
        let eligible = |page: usize| !dense || is_dense(page);
        while let Some(mut run) = heap.pages.sets.run(pages.clone(), usize::MAX, unwatched) {
            pages.start = run.end;
            while let Some(start) = run.find(|&page| eligible(page)) {
                let end = run.find(|&page| !eligible(page)).unwrap_or(run.end);
                self.watch_run(heap, start.next_multiple_of(unit())..end / unit() * unit());
            }
        }
    }

    /// Must come between watching pages and tracing their objects. The pause that relies on those pages makes up
    /// what a brief audit leaves out.
    pub fn audit_watched(&mut self, heap: &mut Heap, effort: Effort) {
        if self.audited == Audited::No {
            self.audit(heap, effort);
        }
    }

    /// Stops watching about `most` pages on which a write could only take a fault. Returns whether that was all.
    pub fn unwatch(&mut self, heap: &mut Heap, which: Unwatch, mut most: usize) -> bool {
        let is_needless = |page: usize| which == Unwatch::All || !is_dense(page);
        while let Some(mut run) =
            heap.pages.sets.run(self.unwatched_to..SPACE.page_count(), 4 * REGION, watched)
        {
            if most == 0 {
                return false;
            }
            most = most.saturating_sub(run.len());
            self.unwatched_to = run.end;
            while let Some(start) = run.find(|&page| is_needless(page)) {
                let end = run.find(|&page| !is_needless(page)).unwrap_or(run.end);
                most = most.saturating_sub(2 * CALL_COST);
                self.unwatch_run(heap, start / unit() * unit()..end.next_multiple_of(unit()));
            }
        }
        self.unwatched_to = SPACE.page_count();
        true
    }

    /// Has [`Writes::unwatch`] start again from the first page.
    pub fn rewind(&mut self) {
        self.unwatched_to = 0;
    }

    fn watch_run(&mut self, heap: &mut Heap, pages: Range<usize>) {
        if self.change(heap, pages.clone(), WriteTracker::watch) {
            heap.pages.sets.insert(Set::Watched, pages);
            self.audited = Audited::No;
        }
    }

    fn unwatch_run(&mut self, heap: &mut Heap, pages: Range<usize>) {
        if self.change(heap, pages.clone(), WriteTracker::unwatch) {
            heap.pages.sets.remove(Set::Watched, pages);
        }
    }

    /// Has the tracker change the protection of some pages. Returns whether it did.
    fn change(
        &mut self,
        heap: &mut Heap,
        pages: Range<usize>,
        how: fn(&WriteTracker, Range<usize>) -> Option<()>,
    ) -> bool {
        let Some(tracker) = self.tracker.as_ref().filter(|_| !pages.is_empty()) else { return false };
        self.protections += pages.len() + CALL_COST;
        if how(tracker, SPACE.addresses(pages)).is_none() {
            self.turn_off(heap);
        }
        self.is_on()
    }
}
