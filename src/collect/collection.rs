//! One collection, from start to end.
//!
//! A collection is a series of pauses that mark, of which the last one finishes, and then a sweep. Usually there is
//! one pause. There are more when marking is incremental (see `slices`), or when a pause was postponed because a
//! thread would not stop or a root could not be found.
//!
//! Every pause traces the roots, and again every marked object that the program may have written since it was
//! traced. A minor collection does the same, but starts from the sticky marks of the collection before.

use super::embedder::Event;
use super::finalizers::Scrutiny;
use super::marking::{self, Marking, PauseLength};
use super::outside::DescriptorNeed;
use super::pacing::constants::PAGE_WORK;
use super::pacing::{CollectionKind, Outcome};
use super::slices::Slices;
use super::stats::Pauses;
use super::sweeping::{self, Effort, Sweeping};
use super::trigger::heap_size;
use super::{Survey, verify};
use crate::heap::{PAGE, cards};
use crate::lock::Locked;
use crate::sys::print;
use crate::threads::cache::Reclaim;
use crate::threads::{Context, Postponed, Scope, Thread, World};

/// Why a collection is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Allocation used up the headroom.
    Paced,
    /// Finalizers are thought to hold much memory or many descriptors outside the heap.
    Outside,
    /// The program has not needed one for a while, and may hold memory that it never will.
    Quiet,
    /// The program asked.
    Explicit,
    /// An allocation failed.
    Scarcity,
}

/// Why a collection did not take place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NotCollected {
    /// The program has disabled collection, or the caller is a callback.
    Disabled,
    Postponed(Postponed),
}

/// How far a collection has come.
pub(super) enum Phase {
    Marking(Marking),
    Sweeping(Sweeping),
    /// The next collection is planned, and surplus pages are going back to the system.
    Releasing(Outcome),
    Ended(Outcome),
}

/// A collection in progress.
pub(super) struct Collection {
    pub cause: Cause,
    pub phase: Phase,
    pub pauses: Pauses,
    pub slices: Slices,
    /// The bytes that the last pause took out of its own thread's cache.
    uncached: usize,
}

impl Locked {
    /// Does a whole full collection.
    pub fn collect(&self, context: &Context, cause: Cause) -> Result<(), NotCollected> {
        if !self.may_collect() {
            return Err(NotCollected::Disabled);
        }
        // A collection in progress may keep what has died since it began, so a new one follows it.
        let unfinished = self.unfinished().take();
        if let Some(collection) = unfinished {
            collection.finish(self, context).map_err(NotCollected::Postponed)?;
        }
        let full = || Collection::begin(self, CollectionKind::Full, cause).finish(self, context);
        full().map_err(NotCollected::Postponed)?;
        // It takes one collection to come upon a cycle of finalizers, and another to break it.
        if self.finalizers().findings().left_cycles_to_break {
            full().map_err(NotCollected::Postponed)?;
        }
        self.dismiss_background_thread();
        Ok(())
    }

    /// Does a whole full collection, and gives every free page back to the system.
    pub fn collect_and_release(&self, context: &Context) -> Result<(), NotCollected> {
        let result = self.collect(context, Cause::Explicit);
        self.shrink_tables(Effort::Unlimited);
        self.heap().release_down_to(0);
        self.heap().release_free_slots(0..usize::MAX);
        result
    }

    /// Does the work that allocation has earned: a collection, or a slice of one.
    pub fn advance(&self, context: &Context) {
        if !self.may_collect() {
            return;
        }
        let next = self.pacer().plan.next;
        let wants_slices = self.config().wants_short_pauses() && !self.fits_one_pause(next, heap_size());
        self.heap().pages.avoids_huge_pages = wants_slices && !self.writes().is_refused();
        // Slices keep pace with allocation, and a program can run out of descriptors while it allocates little.
        let need = self.pacer().outside.descriptor_need.take();
        if need == Some(DescriptorNeed::OnePause) && wants_slices {
            let _ = self.collect(context, Cause::Outside);
            return;
        }
        let unfinished = self.unfinished().take();
        let collection = unfinished.unwrap_or_else(|| {
            let (kind, cause) = self.next_collection();
            Collection::begin(self, kind, cause)
        });
        let has_marked = !matches!(collection.phase, Phase::Marking(_));
        let is_sliced = wants_slices && (has_marked || self.writes().turn_on(&mut self.heap()));
        if wants_slices && !is_sliced {
            self.writes().explain_refusal();
        }
        // A collection that is postponed lets the heap grow, and is tried again.
        let _ = if is_sliced { collection.assist(self, context) } else { collection.finish(self, context) };
    }

    /// Gives back the memory that the tables no longer need, as far as `effort` goes. Returns whether that is done.
    fn shrink_tables(&self, effort: Effort) -> bool {
        let (most, mut links) = (effort.units(1), self.weak_links());
        self.finalizers().shrink(most)
            && links.short.shrink(most)
            && links.long.shrink(most)
            && links.ephemerons.shrink(most)
    }

    /// Whether a collection has begun and not ended.
    pub fn is_collecting(&self) -> bool {
        self.unfinished().is_some()
    }

    /// Whether a collection may start or go on. Inside a callback none may.
    #[inline]
    pub fn may_collect(&self) -> bool {
        !self.is_nested()
            && self.config().allows_collection()
            && self.embedders().iter().all(|embedder| embedder.may_collect(self))
    }
}

impl Collection {
    pub(super) fn begin(locked: &Locked, kind: CollectionKind, cause: Cause) -> Self {
        for embedder in locked.embedders().iter() {
            embedder.configure(locked);
        }
        locked.announce(Event::Start);
        let phase = Phase::Marking(Marking::begin(locked, kind));
        Self { cause, phase, pauses: Pauses::NONE, slices: Slices::new(locked, kind), uncached: 0 }
    }

    /// Does all that is left, in one pause.
    pub(super) fn finish(self, locked: &Locked, context: &Context) -> Result<(), Postponed> {
        self.hold_up_program(locked, |collection| {
            collection.pause(locked, context, PauseLength::Unlimited)?;
            collection.sweep_and_release(locked, Effort::Unlimited);
            Ok(())
        })
    }

    /// Stops the world and marks for the given `length`. If that finishes marking, the sweep begins.
    pub(super) fn pause(
        &mut self,
        locked: &Locked,
        context: &Context,
        length: PauseLength,
    ) -> Result<(), Postponed> {
        if !matches!(self.phase, Phase::Marking(_)) {
            return Ok(());
        }
        locked.halt_background();
        locked.announce(Event::Pause);
        self.uncached = Thread::current().map_or(0, |thread| thread.mutator().flush(&mut locked.heap()));

        locked.announce(Event::Stopping);
        let result = locked.stop_world(context).and_then(|world| {
            take_back_caches(&world, if self.cause == Cause::Paced { Reclaim::Idle } else { Reclaim::All });
            locked.announce(Event::Stopped);

            locked.announce(Event::MarkStart);
            let marked = self.mark(&world, length);
            locked.announce(Event::MarkEnd);

            if length == PauseLength::Unlimited {
                self.sweep_before_resuming(&world);
            }
            locked.announce(Event::Resuming);
            marked
        });
        locked.announce(Event::Resumed);

        match (result, &self.phase) {
            (Err(reason), _) => Self::postpone(locked, reason),
            (Ok(()), Phase::Marking(_)) => {}
            (Ok(()), _) => locked.announce(Event::SweepStart),
        }
        result
    }

    /// Marks from the roots. If that leaves nothing to trace, settles what is weak and starts the sweep.
    fn mark(&mut self, world: &World, length: PauseLength) -> Result<(), Postponed> {
        let Phase::Marking(marking) = &mut self.phase else { return Ok(()) };
        let locked = world.locked();
        let survey = Survey::begin(world)?;

        // The pages that the kernel tracks stay dirty, and the slices that follow such a pause see to them.
        if length != PauseLength::RootsOnly || cards::is_on() {
            marking.rescan_remembered_set(world);
        }
        marking.mark_cached_slots(world);
        if length == PauseLength::RootsOnly {
            return marking.open(&survey);
        }
        marking.mark_rooted_spans(world);
        marking.mark_roots(&survey, length)?;
        if !marking.trace(world, length) {
            return Ok(());
        }
        marking::mark_to_fixed_point(world);
        verify::check(&survey);
        let scrutiny = if self.cause == Cause::Explicit { Scrutiny::Always } else { Scrutiny::WhenSuspected };
        let marked = marking.process_weak_references(world, scrutiny);
        let raced = self.slices.allocated(locked);
        self.phase = Phase::Sweeping(Sweeping::begin(world, marked, self.cause, self.uncached, raced));
        Ok(())
    }

    /// A minor collection can follow only if the survivors' pages are watched before the program runs again, and
    /// it takes the sweep to know them. Otherwise the sweep waits until the world has resumed.
    fn sweep_before_resuming(&mut self, world: &World) {
        let locked = world.locked();
        if let Phase::Sweeping(sweeping) = &mut self.phase
            && sweeping::may_choose_minor(locked)
        {
            locked.heap().sweep(usize::MAX);
            let outcome = sweeping.plan(locked, self.pauses);
            sweeping::watch_survivors(world);
            sweeping.planned = Some(outcome);
        }
    }

    /// Sweeps, plans the next collection and gives surplus pages back, as far as `effort` goes.
    pub(super) fn sweep_and_release(&mut self, locked: &Locked, effort: Effort) {
        if let Phase::Sweeping(sweeping) = &self.phase
            && sweeping::sweep(locked, effort)
        {
            let outcome = sweeping.planned.unwrap_or_else(|| sweeping.plan(locked, self.pauses));
            self.phase = Phase::Releasing(outcome);
            if effort != Effort::Unlimited {
                return;
            }
        }
        if let Phase::Releasing(outcome) = self.phase
            && sweeping::release(locked, self.cause, effort)
            && (self.cause != Cause::Quiet || locked.shrink_tables(effort))
        {
            locked.markers().end();
            locked.record_collection(&outcome);
            self.phase = Phase::Ended(outcome);
            locked.announce(Event::SweepEnd);
        }
    }

    /// Does the part of [`Collection::sweep_and_release`] that calls none of the program's code. Returns whether
    /// that is done for now.
    pub(super) fn sweep_unaided(&self, locked: &Locked, effort: Effort) -> bool {
        match self.phase {
            Phase::Sweeping(_) => locked.heap().sweep(effort.units(1)),
            Phase::Releasing(_) => sweeping::release(locked, self.cause, effort),
            Phase::Marking(_) | Phase::Ended(_) => true,
        }
    }

    /// Lets the heap grow for a while, and tells the log why.
    fn postpone(locked: &Locked, reason: Postponed) {
        locked.retry_later();
        if locked.config().settings().log {
            print::line(format_args!("collection postponed: {reason}"));
        }
    }

    /// Runs `steps` as one pause of the program's. Then ends the collection, or leaves it for later.
    pub(super) fn hold_up_program<R>(mut self, locked: &Locked, steps: impl FnOnce(&mut Self) -> R) -> R {
        let began = crate::sys::now();
        let result = steps(&mut self);
        locked.markers().dismiss_helpers();
        self.pauses.record(crate::sys::now() - began);
        if let Phase::Ended(outcome) = self.phase {
            if self.pauses.count == 1 {
                let work = outcome.work + heap_size().resident / PAGE * PAGE_WORK;
                locked.pacer().speed.observe(work, self.pauses.total);
            } else {
                locked.pacer().speed.recover();
            }
            locked.restart_quiet_clock(&outcome, self.cause, self.pauses.total);
            locked.log_collection(&outcome, self.pauses);
            locked.announce(Event::End);
        } else {
            *locked.unfinished() = Some(self);
        }
        result
    }
}

impl Locked {
    /// Stops the threads that the rules in force concern. `context` is the caller's.
    pub fn stop_world<'a>(&'a self, context: &'a Context) -> Result<World<'a>, Postponed> {
        let scope = self.config().scope();
        self.stop_threads(scope, context)
    }

    /// Stops at least the threads in `scope`. The background thread may be stopped too, so it must hold nothing.
    pub fn stop_threads<'a>(&'a self, scope: Scope, context: &'a Context) -> Result<World<'a>, Postponed> {
        self.halt_background();
        self.finalizers().close_inboxes();
        self.threads().stop(self, scope, context)
    }
}

/// Frees what ended threads held, the reserves of living ones, and the free lists of `which`.
fn take_back_caches(world: &World, which: Reclaim) {
    let (mut threads, mut heap) = (world.locked().threads(), world.locked().heap());
    threads.retire_ended(&mut heap);
    threads.reclaim_stopped_caches(world, which, &mut heap);
}
