//! The steps of marking, which pauses and slices share.

use super::Survey;
use super::finalizers::{Doomed, Scrutiny};
use super::pacing::constants::{LINK_WORK, SURVEY_ITEM_WORK, THREAD_WORK};
use super::pacing::race::work_in;
use super::pacing::{CollectionKind, ratio};
use super::trigger::now;
use crate::heap::kind::Tracing;
use crate::heap::sets::Set;
use crate::heap::space::SPACE;
use crate::heap::{Object, SpanId, cards};
use crate::lock::{LockCell, Locked};
use crate::mark::{Budget, Drained, Mutators, Work};
use crate::sys::valgrind;
use crate::threads::{Postponed, Thread, World};
use core::ops::Range;
use core::time::Duration;

/// How long a pause may mark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PauseLength {
    /// Until marking is complete.
    Unlimited,
    /// It only marks from the roots.
    RootsOnly,
    /// Until the `deadline`, but for the `least` time however long the roots took.
    Limited { deadline: Duration, least: Duration },
}

/// Whether a callback has allocated since the remembered set was last scanned. Its objects are marked, not traced.
static HAS_CALLBACK_ALLOCATED: LockCell<bool> = LockCell::new(false);

/// The state of a collection that is marking.
pub(super) struct Marking {
    kind: CollectionKind,
    /// Whether the program has run since some object was marked, so that the remembered set matters.
    has_old_marks: bool,
    /// The page from which rooted spans are still to be marked, if any are.
    rooted_from: Option<usize>,
    /// What the pauses took for threads and roots, as work.
    fixed_work: usize,
}

/// What a finished marking tells the pacer.
#[derive(Clone, Copy)]
pub(super) struct Marked {
    pub kind: CollectionKind,
    pub fixed_work: usize,
    pub doomed: Doomed,
    /// How many weak links it has cleared or forgotten.
    pub lost_links: usize,
}

impl Marking {
    /// A full collection moves to the other mark epoch, which unmarks everything at no cost.
    pub fn begin(locked: &Locked, kind: CollectionKind) -> Self {
        let is_full = kind == CollectionKind::Full;
        if is_full {
            let epoch = locked.heap().epoch.other();
            locked.heap().epoch = epoch;
            locked.finalizers().table.unsettle();
            locked.weak_links().short.unsettle();
            locked.weak_links().long.unsettle();
            locked.weak_links().ephemerons.unsettle();
        }
        let expected = locked.pacer().plan.last_work(kind).map_or(Work::ZERO, Work::from_bytes);
        locked.markers().begin(locked.heap().epoch(), expected);
        Self { kind, has_old_marks: !is_full, rooted_from: is_full.then_some(1), fixed_work: 0 }
    }

    /// Queues the marked objects that the program may have written.
    pub fn rescan_remembered_set(&self, world: &World) {
        let locked = world.locked();
        valgrind::define(SPACE.mapped());
        if self.has_old_marks || *HAS_CALLBACK_ALLOCATED.borrow_mut(locked) {
            rescan_all_dirty_pages(locked);
        } else {
            locked.writes().forget();
        }
    }

    /// Marks the free slots in threads' caches. That comes first, so that nothing scans their stale contents.
    pub fn mark_cached_slots(&self, world: &World) {
        let epoch = world.locked().heap().epoch();
        for cache in world.locked().threads().stopped_caches(world) {
            cache.for_each_slot(|slot| slot.mark(epoch));
            if cards::forgives_initialisation() {
                cache.for_each_slot(|slot| cards::dirty_span(slot.span()));
            }
        }
    }

    /// Marks from the roots in a pause that is not to finish marking. Slices then see to the rooted spans.
    pub fn open(&mut self, survey: &Survey) -> Result<(), Postponed> {
        self.has_old_marks = true;
        self.mark_roots(survey, PauseLength::RootsOnly)
    }

    /// Attends to the spans whose objects are roots, or must be traced in every pause.
    pub fn mark_rooted_spans(&mut self, world: &World) {
        let locked = world.locked();
        let epoch = locked.heap().epoch();
        let mut from = 1;
        while let Some(span) = next_rooted_span(locked, from) {
            let (first, kind) = (span.first_page(), span.bin().kind());
            if self.has_old_marks && matches!(kind.traits().tracing, Tracing::Arbitrary(_)) {
                for object in span.objects().filter(|object| object.is_marked(epoch)) {
                    locked.markers().keep(object);
                }
            }
            let is_unvisited = self.rooted_from.is_some_and(|unvisited| first >= unvisited);
            let is_young = locked.heap().pages.sets.contains(Set::Young, first);
            // Only marked objects are traced again when written, and these spans' unmarked ones count too.
            let may_be_stale = locked.heap().keeps_referents(kind);
            if is_unvisited || is_young || may_be_stale {
                mark_rooted_span(locked, span);
            }
            from = first + 1;
        }
        self.rooted_from = None;
        self.has_old_marks = true;
    }

    /// Marks the next rooted span that this collection has not visited. Returns false if there is none.
    pub fn mark_next_rooted_span(&mut self, locked: &Locked) -> bool {
        let next = self.rooted_from.and_then(|from| next_rooted_span(locked, from));
        self.rooted_from = next.map(|span| span.pages().end);
        // Tracing an unmarked object may call the program, so every pause sees to spans that keep referents.
        if let Some(span) = next.filter(|span| !span.bin().kind().traits().collected) {
            mark_rooted_span(locked, span);
        }
        next.is_some()
    }

    /// Marks what the program's roots and the finalizers' data point to.
    pub fn mark_roots(&mut self, survey: &Survey, length: PauseLength) -> Result<(), Postponed> {
        let locked = survey.world().locked();
        let budget =
            if length == PauseLength::Unlimited { Budget::Unlimited } else { Budget::Work(Work::ZERO) };
        let mut markers = locked.markers();
        let root_bytes = markers.mark_roots(budget, |tracer| survey.trace_roots(tracer))?;
        let other_threads = survey.world().members().count() - 1;
        self.fixed_work += root_bytes + other_threads * THREAD_WORK + survey.items * SURVEY_ITEM_WORK;
        locked.finalizers().trace(&mut markers.tracer(), false);
        Ok(())
    }

    /// Traces for as long as the pause may. Returns whether marking is complete.
    pub fn trace(&self, world: &World, length: PauseLength) -> bool {
        let locked = world.locked();
        let drain = || {
            if *HAS_CALLBACK_ALLOCATED.borrow_mut(locked) {
                rescan_all_dirty_pages(locked);
                // The rescan has cleaned the cards that stand for the cached slots.
                self.mark_cached_slots(world);
            }
            drain_within(locked, length)
        };
        // The second drain is for what mark procedures have allocated during the first.
        drain() && drain()
    }

    /// Clears weak links and queues finalizers, after which whatever is unmarked is dead.
    pub fn process_weak_references(&self, world: &World, scrutiny: Scrutiny) -> Marked {
        let locked = world.locked();
        let epoch = locked.heap().epoch();
        for embedder in locked.embedders().iter() {
            embedder.marked(world);
        }
        // An embedder may have marked keys.
        mark_ephemerons(world);
        let work_before = locked.markers().work();
        let links_before = locked.weak_links().short.len();
        let nothing_can_revive = locked.finalizers().table.len() == 0;
        locked.weak_links().short.clear_dead(epoch, nothing_can_revive);
        locked.weak_links().ephemerons.clear_dead(epoch, nothing_can_revive);
        locked.finalizers().find_due(epoch, &mut locked.markers(), scrutiny);
        // A finalizer can reach ephemerons that were unreachable, and whose keys are not.
        mark_ephemerons(world);

        let mut links = locked.weak_links();
        links.short.clear_dead(epoch, true);
        links.long.clear_dead(epoch, true);
        links.ephemerons.clear_dead(epoch, true);
        if self.kind == CollectionKind::Full {
            let links = &mut *links;
            links.targets.release(&mut locked.heap(), &mut links.short, &mut links.ephemerons);
        }
        let fixed_work = self.fixed_work + LINK_WORK * links.len();
        let lost_links = links_before.saturating_sub(links.short.len());
        drop(links);

        for embedder in locked.embedders().iter() {
            embedder.before_sweep(world);
        }
        // Objects that wait long for other finalizers, as those on cycles do for good, cost every collection as live ones do.
        let work = locked.markers().work();
        let doomed =
            locked.finalizers().assess(self.kind, ratio((work - work_before).as_bytes(), work.as_bytes()));
        Marked { kind: self.kind, fixed_work, doomed, lost_links }
    }
}

impl Locked {
    /// Keeps what a callback has just taken from the heap: the slots in its cache, and perhaps a `large` object.
    /// The collection that called it may be past the roots, or may never trace them because they are marked.
    #[cold]
    pub fn keep_callback_allocation(&self, thread: &Thread, large: Option<Object>) {
        self.mark_own_cache(thread);
        if let Some(object) = large {
            object.mark(self.heap().epoch());
        }
        *HAS_CALLBACK_ALLOCATED.borrow_mut(self) = true;
    }

    /// Marks the slots that callbacks have put in the calling thread's cache since [`Marking::mark_cached_slots`].
    pub(super) fn mark_own_cache(&self, thread: &Thread) {
        let epoch = self.heap().epoch();
        thread.mutator().for_each_slot(|slot| slot.mark(epoch));
    }
}

/// Traces what is queued, in a pause. Returns whether that was all.
fn drain_within(locked: &Locked, length: PauseLength) -> bool {
    let drain = |budget| locked.markers().drain(budget, Mutators::Stopped) == Drained::Done;
    let PauseLength::Limited { deadline, least } = length else { return drain(Budget::Unlimited) };
    let deadline = deadline.max(now() + least);
    let step = Work::from_bytes(work_in(least / 4));
    while !drain(Budget::Work(step)) {
        if now() >= deadline {
            return false;
        }
    }
    true
}

fn rescan_all_dirty_pages(locked: &Locked) {
    *HAS_CALLBACK_ALLOCATED.borrow_mut(locked) = false;
    locked.writes().confirm(&mut locked.heap());
    let mut markers = locked.markers();
    markers.begin_rescan();
    locked.writes().for_each_dirty(&mut locked.heap(), |_, range| markers.rescan(range));
}

/// Queues the marked objects on those of `pages` that are dirty, while mutators run.
pub(super) fn clean_pages(locked: &Locked, pages: Range<usize>) {
    let mut markers = locked.markers();
    markers.begin_rescan();
    locked.writes().clean(&mut locked.heap(), pages, |_, range| markers.rescan(range));
}

/// Marks all that is reachable through our ephemerons and the embedders', once nothing else is left to trace.
pub(super) fn mark_to_fixed_point(world: &World) {
    let locked = world.locked();
    mark_ephemerons(world);
    while locked.embedders().iter().any(|embedder| embedder.mark_more(world)) {
        locked.markers().drain(Budget::Unlimited, Mutators::Stopped);
        mark_ephemerons(world);
    }
}

fn mark_ephemerons(world: &World) {
    let locked = world.locked();
    let epoch = locked.heap().epoch();
    locked.weak_links().ephemerons.mark_values(epoch, &mut locked.markers());
}

fn next_rooted_span(locked: &Locked, from: usize) -> Option<SpanId> {
    locked.heap().next_span_in(Set::Rooted, from)
}

fn mark_rooted_span(locked: &Locked, span: SpanId) {
    let bin = span.bin();
    let epoch = locked.heap().epoch();
    let keeps_referents = locked.heap().keeps_referents(bin.kind());
    let unmarked = span.objects().filter(|object| !object.is_marked(epoch));
    let mut markers = locked.markers();
    markers.charge(Work::LOOKUP * bin.class().slots() / 2);
    if !bin.kind().traits().collected {
        for object in unmarked {
            markers.keep(object);
        }
    } else if keeps_referents {
        let mut tracer = markers.tracer();
        for object in unmarked {
            object.trace(&mut tracer);
        }
    }
}
