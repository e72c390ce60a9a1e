//! The remembered set: which scanned pages may have been written since their marked objects were traced.
//!
//! A page is clean only if we asked the kernel to watch it and the kernel says that it is unwritten. When
//! tracking is refused or lost no page is watched, so every page is dirty and nothing can be missed.
//!
//! Once the program has promised a write barrier, its [`cards`] take the kernel's place. They record every write,
//! so no page is watched then, and there is nothing to audit or to lose.

mod errand;
mod watching;

pub use errand::Errand;
pub use watching::Unwatch;

use crate::heap::pages::REGION;
use crate::heap::sets::{Group, Set};
use crate::heap::space::SPACE;
use crate::heap::{Heap, PAGE, cards};
use crate::sys::memory::OutOfMemory;
use crate::sys::write_tracker::{self, Effort, Pins, Refusal, WriteTracker};
use crate::sys::{memory, print};
use core::ops::Range;
use errand::kernel;

pub struct Writes {
    /// Whether the kernel tracks writes. Its tracker is kept in `errand`.
    has_tracker: bool,
    /// How many pages the tracker has been told of.
    registered: usize,
    /// The page that [`Writes::post_unwatch`] has come to.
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

/// How well it is known, since a page was last put under watch, that no write can bypass the tracker.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Audited {
    No,
    Partly,
    Fully,
}

/// What an audit costs, and each descriptor or mapping in it, in the unit of [`Writes::protections`].
const AUDIT_COST: usize = 100;
const AUDIT_ITEM_COST: usize = 1;

fn scanned(group: &Group) -> u64 {
    group[Set::Scanned]
}

fn watched(group: &Group) -> u64 {
    group[Set::Watched]
}

fn unwatched(group: &Group) -> u64 {
    group[Set::Scanned] & !group[Set::Watched]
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

/// Visits the spans that the write barrier counts as dirty as a whole, and those of uncollectable objects, which
/// need no barrier. The world must be stopped.
fn for_each_dirty_span(heap: &mut Heap, mut visit: impl FnMut(&mut Heap, Range<usize>)) {
    let mut from = 1;
    while let Some(span) = heap.next_span_in(Set::Rooted, from) {
        if !span.bin().kind().traits().collected {
            cards::dirty_span(span);
        }
        from = span.pages().end;
    }
    cards::clean_spans(|span| for_each_run(heap, span.addresses(), scanned, &mut visit));
}

/// The whole system pages from the first watched page to the last.
fn watched_extent(heap: &Heap) -> Option<Range<usize>> {
    let pages = 0..SPACE.page_count();
    let (first, last) =
        (heap.pages.sets.first(pages.clone(), watched)?, heap.pages.sets.last(pages, watched)?);
    Some(SPACE.addresses(first / unit() * unit()..(last + 1).next_multiple_of(unit())))
}

impl Writes {
    pub const fn new() -> Self {
        Self {
            has_tracker: false,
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
        self.has_tracker || cards::is_on()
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
                kernel().tracker = Some(tracker);
                self.has_tracker = true;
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
        kernel().close();
        self.has_tracker = false;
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
        if self.has_tracker && !kernel().is_intact() {
            self.turn_off(heap);
        }
        self.is_on()
    }

    /// Tells the tracker of the pages that the heap has gained.
    fn register(&mut self, heap: &mut Heap) {
        let new = self.registered..SPACE.page_count();
        if !self.has_tracker || new.is_empty() {
            return;
        }
        self.registered = new.end;
        heap.pages.is_tracked = true;
        let registered = kernel().tracker.as_ref().and_then(|tracker| tracker.register(SPACE.addresses(new)));
        if registered.is_none() {
            self.turn_off(heap);
        }
    }

    /// Stops tracking if a write to a watched page could go unseen.
    fn audit(&mut self, heap: &mut Heap, effort: Effort) {
        if !self.has_tracker {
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

    /// Visits the scanned pages among `pages` that are known to be dirty without asking the kernel.
    /// Their cards become clean.
    fn for_each_known_dirty(
        &mut self,
        heap: &mut Heap,
        pages: Range<usize>,
        mut visit: impl FnMut(&mut Heap, Range<usize>),
    ) {
        if cards::is_on() {
            cards::clean(pages, |range| for_each_run(heap, range, scanned, &mut visit));
        } else {
            for_each_run(heap, SPACE.addresses(pages), unwatched, visit);
        }
    }

    /// Visits the dirty parts of all scanned pages, in a pause. A page that was written stops being watched.
    pub fn for_each_dirty(&mut self, heap: &mut Heap, mut visit: impl FnMut(&mut Heap, Range<usize>)) {
        let pages = 0..SPACE.page_count();
        self.drop_renewal(heap);
        if cards::is_on() {
            for_each_dirty_span(heap, &mut visit);
        } else if self.audited != Audited::Fully {
            self.audit(heap, Effort::Complete);
        }
        self.for_each_known_dirty(heap, pages.clone(), &mut visit);

        let kernel = kernel();
        let (Some(asked), Some(tracker)) = (watched_extent(heap), &kernel.tracker) else {
            return;
        };
        // A page can be reported in several parts, so it stays in the set until the reports have passed it.
        let mut reported = 0..0;
        let answer = tracker.for_each_written(asked, |range| {
            let now = SPACE.pages_of(range.clone());
            heap.pages.sets.remove(Set::Watched, reported.start..reported.end.min(now.start));
            self.visit_written(heap, range, &mut visit);
            reported = now;
        });
        drop(kernel);
        heap.pages.sets.remove(Set::Watched, reported);
        if answer.is_none() {
            self.turn_off(heap);
            self.for_each_known_dirty(heap, pages, visit);
        }
    }

    /// Visits the parts of scanned, watched pages in a range that the kernel has reported as written.
    fn visit_written(
        &mut self,
        heap: &mut Heap,
        range: Range<usize>,
        mut visit: impl FnMut(&mut Heap, Range<usize>),
    ) {
        for_each_run(
            heap,
            range,
            |group| scanned(group) & watched(group),
            |heap, part| {
                self.faults += part.len().div_ceil(memory::system_page());
                visit(heap, part);
            },
        );
    }

    /// Makes the pages dirty that an errand found written, if a pause comes before the slice that would clean them.
    fn drop_renewal(&mut self, heap: &mut Heap) {
        if let Some(renewal) = kernel().take_renewal() {
            for range in renewal.written.iter() {
                heap.pages.sets.remove(Set::Watched, SPACE.pages_of(range));
            }
        }
    }

    /// Forgets the writes that a collection which has traced nothing yet has no use for. The world must be stopped.
    pub fn forget(&mut self) {
        if cards::is_on() {
            cards::clean_spans(|_| {});
            cards::clean(0..SPACE.page_count(), |_| {});
        }
    }

    /// Must come between watching pages and tracing their objects. The pause that relies on those pages makes up
    /// what a brief audit leaves out.
    pub fn audit_watched(&mut self, heap: &mut Heap, effort: Effort) {
        if self.audited == Audited::No {
            self.audit(heap, effort);
        }
    }
}
