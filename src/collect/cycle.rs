//! One collection, from start to end.
//!
//! A collection is a series of pauses that mark, of which the last one finishes, and then a sweep.
//! Usually there is one pause. There are more when marking is done in slices (see `slices`), or when a
//! pause had to be given up because a thread would not stop or a root could not be found.
//!
//! Every pause traces the roots, and again every marked object that the program may have written since it
//! was traced. A minor collection is the same thing, starting from the marks of the collection before.

use super::embedder::{self, Event};
use super::pacing::{Extent, Outcome};
use super::slices::Slices;
use super::stats::HISTORY;
use super::{Collector, verify};
use crate::heap::kind::Tracing;
use crate::heap::sets::Set;
use crate::heap::space::SPACE;
use crate::heap::tracer::Tracer;
use crate::heap::usage::USAGE;
use crate::heap::{Object, Reuse, SweepScope};
use crate::mark::{Budget, Drained, Mutators, Work};
use crate::roots::Roots;
use crate::sys;
use crate::threads::{Context, Thread, World};
use core::ops::Range;

/// The work that a write fault is worth, and a change to the protection of one page.
const FAULT_WORK: usize = 16 << 10;
const PROTECTION_WORK: usize = 4 << 10;

/// Why a collection is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Allocation used up its budget.
    Paced,
    /// The program asked.
    Explicit,
    /// An allocation failed.
    Scarcity,
}

/// The collection in progress.
#[derive(Clone, Copy)]
pub struct Cycle {
    pub extent: Extent,
    cause: Cause,
    /// Whether there are marked objects that the program has run since.
    pub has_old_marks: bool,
    /// The rooted spans below this page have been marked.
    pub rooted_from: usize,
    pub sweeping: bool,
    /// Whether the pacer has been told the outcome.
    outcome: Option<Outcome>,
    pub slices: Slices,
    roots: usize,
    finalization_work: usize,
    /// When marking ended: bytes allocated since the last collection, in use, and ever reclaimed.
    allocated: usize,
    used: usize,
    reclaimed: usize,
    pauses: usize,
    longest_pause: u64,
    pause_began: u64,
}

/// What a pause achieved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Marked,
    OutOfBudget,
    /// Not all roots could be found.
    PutOff,
}

/// Reports the program's roots. Returns their size, or `None` if some could not be found.
pub fn trace_roots(roots: &mut Roots, world: &World, tracer: &mut Tracer) -> Option<usize> {
    let mut bytes = embedder::current().trace_roots(tracer);
    roots
        .for_each(world, embedder::current(), &mut |source, range| {
            bytes += range.len();
            // SAFETY: roots are readable.
            unsafe { tracer.visit_range(range, source.reach()) }
        })
        .ok()?;
    Some(bytes)
}

impl Collector {
    /// Does a whole full collection. Returns false if it had to be put off.
    pub fn collect(&mut self, context: &Context, cause: Cause) -> bool {
        // A collection in progress may keep what has died since it began.
        let ready = self.may_collect() && (self.cycle.is_none() || self.complete(context));
        ready && {
            self.begin(Extent::Full, cause);
            self.complete(context)
        }
    }

    /// Does the work that allocation has earned: a collection, or a slice of one.
    pub fn advance(&mut self, context: &Context) {
        if !self.may_collect() {
            return;
        }
        if self.cycle.is_none() {
            let minor = self.pacer.next == Extent::Minor && self.writes.confirm(&mut self.heap);
            self.begin(if minor { Extent::Minor } else { Extent::Full }, Cause::Paced);
        }
        if self.is_incremental() && self.writes.turn_on(&mut self.heap) {
            self.pay_debt(context);
        } else {
            self.complete(context);
        }
    }

    pub(super) fn cycle(&mut self) -> &mut Cycle {
        self.cycle.as_mut().expect("a collection is in progress")
    }

    fn begin(&mut self, extent: Extent, cause: Cause) {
        embedder::current().configure(self);
        embedder::current().event(Event::Start);
        if extent == Extent::Full {
            self.heap.epoch = self.heap.epoch.other();
            self.finalizers.table.unsettle();
            self.links.iter_mut().for_each(|links| links.0.unsettle());
        }
        self.markers
            .begin(self.heap.epoch, self.pacer.last_work(extent).map_or(Work::ZERO, Work::from_bytes));
        self.cycle = Some(Cycle {
            extent,
            cause,
            has_old_marks: extent == Extent::Minor,
            rooted_from: if extent == Extent::Full { 1 } else { usize::MAX },
            sweeping: false,
            outcome: None,
            slices: Slices::new(extent, &self.pacer),
            roots: 0,
            finalization_work: 0,
            allocated: 0,
            used: 0,
            reclaimed: 0,
            pauses: 0,
            longest_pause: 0,
            pause_began: 0,
        });
    }

    /// Finishes the collection in progress. Returns false if it had to be put off.
    fn complete(&mut self, context: &Context) -> bool {
        self.timed(|this| {
            let marked = this.cycle().sweeping || this.pause(context, Budget::Unlimited) == Progress::Marked;
            marked && this.wind_up(usize::MAX)
        })
    }

    /// Runs a step of the collection, which returns whether that has ended, as one pause of the program's.
    pub(super) fn timed(&mut self, step: impl FnOnce(&mut Self) -> bool) -> bool {
        self.cycle().pause_began = sys::now();
        let ended = step(self);
        self.markers.dismiss_helpers();
        let cycle = self.cycle();
        let length = sys::now() - cycle.pause_began;
        HISTORY.record_pause(length);
        (cycle.pauses, cycle.longest_pause) = (cycle.pauses + 1, cycle.longest_pause.max(length));
        if ended && let Some(cycle @ Cycle { outcome: Some(outcome), .. }) = self.cycle.take() {
            if self.settings.log {
                self.log(&outcome, cycle.pauses, cycle.longest_pause);
            }
            embedder::current().event(Event::End);
        }
        ended
    }

    /// Stops the world and marks for about `budget`. If that finishes marking, starts the sweep.
    pub(super) fn pause(&mut self, context: &Context, budget: Budget) -> Progress {
        let embedder = embedder::current();
        embedder.event(Event::Pause);
        self.pacer.flushed = Thread::current().map_or(0, |thread| thread.cache.flush(&mut self.heap));
        embedder.event(Event::Stopping);
        let mut progress = Progress::PutOff;
        if let Ok(world) = self.threads.stop(self.scope, context) {
            self.threads.retire_ended(&mut self.heap);
            self.threads.threads().iter().for_each(|thread| thread.cache.return_reserves(&mut self.heap));
            sys::valgrind::define(SPACE.mapped());
            embedder.event(Event::Stopped);
            embedder.event(Event::MarkStart);
            progress = self.mark(&world, budget);
            if progress == Progress::Marked {
                self.conclude_marking(&world);
            }
            embedder.event(Event::MarkEnd);
            if progress == Progress::Marked && budget == Budget::Unlimited {
                self.sweep_and_watch();
            }
            embedder.event(Event::Resuming);
            self.roots.mappings.restore();
        }
        embedder.event(Event::Resumed);
        match progress {
            Progress::Marked => embedder.event(Event::SweepStart),
            Progress::OutOfBudget => {}
            Progress::PutOff => self.put_off(),
        }
        progress
    }

    pub(super) fn put_off(&mut self) {
        self.pacer.postpone();
        self.entries_kept = self.table_entries();
        self.cycle().slices.postpone();
        if self.settings.log {
            sys::print::line(format_args!(
                "collection put off: a thread did not stop, or its roots were not found"
            ));
        }
    }

    fn mark(&mut self, world: &World, budget: Budget) -> Progress {
        if self.roots.survey(world).is_err() {
            return Progress::PutOff;
        }
        let began = self.markers.work();
        let has_old_marks = core::mem::replace(&mut self.cycle().has_old_marks, true);
        if has_old_marks {
            self.writes.confirm(&mut self.heap);
            self.rescan_dirty(0..SPACE.page_count(), false);
        }
        // Cached slots come first, so that nothing scans their stale contents.
        let epoch = self.heap.epoch;
        self.threads.threads().iter().for_each(|thread| thread.cache.for_each_slot(|slot| slot.mark(epoch)));
        self.mark_rooted(has_old_marks);

        let mut tracer = self.markers.tracer();
        let roots = trace_roots(&mut self.roots, world, &mut tracer);
        self.finalizers.trace(&mut tracer, false);
        drop(tracer);
        let Some(roots) = roots else { return Progress::PutOff };
        self.cycle().roots = roots;

        let budget = match budget {
            Budget::Unlimited => budget,
            Budget::Work(work) => {
                Budget::Work(work.saturating_sub(self.markers.work() - began).max(work / 2))
            }
        };
        match self.markers.drain(budget, Mutators::Stopped) {
            Drained::Done => Progress::Marked,
            _ => Progress::OutOfBudget,
        }
    }

    /// Queues the marked objects that may have been written.
    pub(super) fn rescan_dirty(&mut self, pages: Range<usize>, keep_watching: bool) {
        self.markers.begin_rescan();
        self.writes
            .for_each_dirty(&mut self.heap, pages, keep_watching, |_, range| self.markers.rescan(range));
    }

    /// Attends to the spans whose objects are roots or must be traced in every pause.
    fn mark_rooted(&mut self, has_old_marks: bool) {
        let unvisited = core::mem::replace(&mut self.cycle().rooted_from, usize::MAX);
        let mut from = 1;
        while let Some(first) =
            self.heap.pages.sets.first(from..SPACE.page_count(), |group| group[Set::Rooted])
        {
            if has_old_marks
                && matches!(SPACE.page(first).bin().kind().traits().tracing, Tracing::Arbitrary(_))
            {
                let epoch = self.heap.epoch;
                Object::all_in(first)
                    .filter(|object| object.is_marked(epoch))
                    .for_each(|object| self.markers.keep(object));
            }
            // Only marked objects are traced again when written, and these spans' unmarked ones count too.
            let may_be_stale = self.heap.keeps_referents(SPACE.page(first).bin().kind());
            if first >= unvisited || may_be_stale || self.heap.pages.sets.contains(Set::Young, first) {
                self.mark_rooted_span(first);
            }
            from = first + 1;
        }
    }

    pub(super) fn mark_rooted_span(&mut self, first: usize) {
        let (kind, epoch) = (SPACE.page(first).bin().kind(), self.heap.epoch);
        let unmarked = Object::all_in(first).filter(|object| !object.is_marked(epoch));
        self.markers.charge(Work::LOOKUP / 2 * SPACE.page(first).bin().class().slots());
        if !kind.traits().collected {
            unmarked.for_each(|object| self.markers.keep(object));
        } else if self.heap.keeps_referents(kind) {
            let mut tracer = self.markers.tracer();
            unmarked.for_each(|object| object.trace(&mut tracer));
        }
    }

    /// Deals with weak links and finalizers, after which what is unmarked is dead.
    fn conclude_marking(&mut self, world: &World) {
        verify::check(self, world);
        let (embedder, epoch) = (embedder::current(), self.heap.epoch);
        embedder.marked(&mut self.heap);
        let ([short, long], work) = (&mut self.links, self.markers.work());
        short.clear_dead(epoch, self.finalizers.table.len() == 0);
        self.finalizers.find_due(&mut self.heap, &mut self.markers);
        [short, long].into_iter().for_each(|links| links.clear_dead(epoch, true));
        if self.cycle().extent == Extent::Full {
            self.targets.release(&mut self.heap, &mut self.links[super::SHORT]);
        }
        embedder.before_sweep(&mut self.heap);
        self.entries_kept = self.table_entries();
        // Weak links are no roots, but each costs a collection as much as a few words of those do.
        self.cycle().roots += 2 * sys::WORD * self.links.iter().map(|links| links.0.len()).sum::<usize>();

        let (allocated, finalization_work) =
            (self.pacer.allocated(), (self.markers.work() - work).as_bytes());
        let cycle = self.cycle();
        (cycle.sweeping, cycle.allocated, cycle.finalization_work) = (true, allocated, finalization_work);
        (cycle.used, cycle.reclaimed) = (USAGE.bytes(), USAGE.reclaimed.get());
        let scope = if cycle.extent == Extent::Full { SweepScope::All } else { SweepScope::Young };
        let reuse = if cycle.cause == Cause::Scarcity { Reuse::EverySlot } else { Reuse::Worthwhile };
        self.heap.start_sweep(scope, reuse);
    }

    /// Sweeps while the world is still stopped, because only then can the survivors' pages be put under watch.
    fn sweep_and_watch(&mut self) {
        self.heap.sweep(usize::MAX, true);
        self.plan();
        if self.pacer.next == Extent::Minor {
            if self.writes.turn_on(&mut self.heap) {
                self.writes.watch(&mut self.heap, 0..SPACE.page_count(), true);
            } else {
                self.pacer.back_off();
            }
        } else if self.writes.is_on() && self.pacer.has_given_up() && !self.is_incremental() {
            self.writes.abandon(&mut self.heap);
        }
    }

    fn plan(&mut self) {
        let faults = core::mem::take(&mut self.writes.faults) * FAULT_WORK;
        let watching_work = core::mem::take(&mut self.writes.protections) * PROTECTION_WORK;
        let (work, died_young, sparse) =
            (self.markers.work().as_bytes(), self.heap.died_young(), self.heap.sparse());
        let cycle = self.cycle();
        let freed = USAGE.reclaimed.get() - cycle.reclaimed;
        let live = cycle.used.saturating_sub(freed);
        let work = if cycle.extent == Extent::Minor { work + faults } else { work };
        let outcome = Outcome {
            extent: cycle.extent,
            sliced: cycle.pauses > 0,
            live,
            scanned: USAGE.scanned.get().min(live),
            roots: cycle.roots,
            allocated: cycle.allocated,
            freed,
            died_young,
            sparse,
            work,
            watching_work,
            finalization_work: cycle.finalization_work,
        };
        cycle.outcome = Some(outcome);
        self.pacer.plan(outcome);
    }

    /// Sweeps and releases memory, for about `effort` spans' worth. Returns whether the collection is over.
    pub(super) fn wind_up(&mut self, effort: usize) -> bool {
        if !self.heap.sweep(effort, false) {
            return false;
        }
        let outcome = match self.cycle().outcome {
            Some(outcome) => outcome,
            None => {
                self.plan();
                return effort == usize::MAX && self.wind_up(effort);
            }
        };
        let cause = self.cycle().cause;
        let keep = self.pacer.pages_to_keep(cause != Cause::Paced);
        let this_time = keep.max(USAGE.resident_pages.get().saturating_sub(effort / 4));
        self.heap.pages.release_beyond(this_time);
        let released = this_time == keep || USAGE.resident_pages.get() > this_time;
        if !released
            || (self.writes.confirm(&mut self.heap) && !self.writes.unwatch_free(&mut self.heap, effort / 64))
        {
            return false;
        }
        self.markers.end();
        HISTORY.record_collection(&outcome);
        embedder::current().event(Event::SweepEnd);
        true
    }
}
