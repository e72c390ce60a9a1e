//! Short pauses: a collection done in slices, while the program runs.
//!
//! This is mostly-parallel incremental update (Boehm, Demers and Shenker, 1991). The background thread does the
//! slices if there is one, and mutators do them when allocation gets ahead. They go round these stages:
//!
//! 1. **Attempt** a pause, which marks from the roots and the dirty pages for as long as the pause goal allows.
//!    If that finishes marking, the sweep follows. Only a mutator can do this, because it calls the program.
//! 2. **Clean**: watch the dirty pages, and queue the marked objects on them.
//! 3. **Trace** until nothing is queued, and settle the finalizers and links that are decided.
//!    If that took long, another round of cleaning comes before the next attempt.

use super::collection::{Cause, Collection, Phase};
use super::marking::{self, Marking, PauseLength};
use super::pacing::constants::*;
use super::pacing::race::{self, Race};
use super::pacing::{CollectionKind, HeapSize, Limits};
use super::sweeping::Effort;
use super::trigger::{heap_size, now};
use super::writes::Errand;
use crate::heap::PAGE;
use crate::heap::space::SPACE;
use crate::heap::usage::USAGE;
use crate::lock::Locked;
use crate::mark::{Budget, Drained, Mutators, Work};
use crate::sys::write_tracker;
use crate::threads::{Context, Postponed};
use core::ops::Range;
use core::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Attempt,
    /// The kernel has been asked to watch these pages, and the earlier ones are clean.
    Clean {
        from: usize,
        to: usize,
    },
    Trace,
}

/// How much one slice does.
#[derive(Clone, Copy)]
struct Size {
    work: Work,
    /// The pages that it cleans or sweeps.
    pages: usize,
    /// The table entries that it settles.
    entries: usize,
}

impl Size {
    fn of_work(work: usize) -> Self {
        let (pages, entries) = ((work / PAGE_WORK).max(16), (work / SETTLING_WORK).max(64));
        Self { work: Work::from_bytes(work), pages, entries }
    }
}

/// What the background thread can do for a collection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Chore {
    /// Another slice, under the lock.
    Slice,
    /// Marking without the lock.
    Mark,
    /// Nothing, until a mutator has had its turn.
    Wait,
    /// Nothing more, because its processor is needed.
    Leave,
}

/// The progress of a collection in slices.
pub(super) struct Slices {
    stage: Stage,
    race: Race,
    expected: Work,
    /// The value of [`Locked::race_clock`] when the collection began.
    began_at: usize,
    /// The work of cleaning and settling, which the markers do not count.
    chores: Work,
    /// Whether allocation has got ahead of the background thread.
    is_assisted: bool,
    /// Whether the background thread has done all that it can after marking.
    awaits_mutator: bool,
    /// The bytes allocated after which mutators help to sweep, lest the next race begin late.
    sweep_by: usize,
    /// Pauses that have not finished marking, rounds since the last, and the work done before this round.
    attempts: usize,
    rounds: usize,
    work_before: Work,
    /// When this round began to trace.
    trace_began: Duration,
    /// The work of the last round, and whether one has failed to shrink. The program then writes about as fast as
    /// marking follows, so that work is no sign of progress.
    last_round: Option<Work>,
    is_stalled: bool,
    /// The work done when the first round ended, which is about what one pause would have taken.
    first_trace: Option<Work>,
    /// How far the finalizers, each table of links and the ephemerons are settled in this round.
    cursors: [usize; 4],
}

impl Slices {
    pub fn new(locked: &Locked, kind: CollectionKind) -> Self {
        let (heap, headroom) = (heap_size(), locked.headroom());
        let expected = locked.pacer().plan.expected_work(kind, heap) + SPACE.page_count() * PAGE_WORK;
        Self {
            stage: Stage::Attempt,
            race: Race::new(expected, race::runway(headroom, locked.race_bytes()), headroom, heap.in_use),
            expected: Work::from_bytes(expected),
            began_at: locked.race_clock(),
            chores: Work::ZERO,
            is_assisted: false,
            awaits_mutator: false,
            sweep_by: 0,
            attempts: 0,
            rounds: 0,
            work_before: Work::ZERO,
            trace_began: Duration::ZERO,
            last_round: None,
            is_stalled: false,
            first_trace: None,
            cursors: [0; 4],
        }
    }

    /// The bytes allocated since the collection began.
    pub fn allocated(&self, locked: &Locked) -> usize {
        locked.race_clock().saturating_sub(self.began_at)
    }

    /// Whether marking is behind allocation by `bytes` more, or `None` if those pass the bound.
    fn is_behind(&self, locked: &Locked, bytes: usize) -> Option<bool> {
        let required = self.race.required(self.allocated(locked).saturating_add(bytes))?;
        Some(self.is_stalled || (locked.markers().work() + self.chores).as_bytes() < required)
    }

    /// Does slices on a mutator's thread while marking is behind, for up to half the pause goal.
    fn help_marking(&mut self, locked: &Locked, marking: &mut Marking, size: Size) {
        self.is_assisted |= !self.is_stalled;
        let deadline = now() + locked.pause_goal() / 2;
        loop {
            let began = now();
            self.clean_or_trace(locked, marking, size);
            Errand::perform_now(locked);
            let has_time = now() + (now() - began) < deadline;
            if !has_time || self.stage == Stage::Attempt || self.is_behind(locked, 0) == Some(false) {
                return;
            }
        }
    }

    /// Does a slice of the stage that needs no pause. It may post an errand.
    fn clean_or_trace(&mut self, locked: &Locked, marking: &mut Marking, size: Size) {
        self.stage = match self.stage {
            Stage::Attempt => Stage::Attempt,
            Stage::Clean { from, to } => self.clean(locked, from..to, size),
            Stage::Trace => self.trace(locked, marking, size),
        };
    }

    /// Queues the marked objects on the `pages` that the last slice had watched, and has the next ones watched.
    /// A write after the watch began is seen next time, and one before it is seen when the object is traced.
    fn clean(&mut self, locked: &Locked, pages: Range<usize>, size: Size) -> Stage {
        if pages.end == 0 {
            self.work_before = locked.markers().work();
        }
        locked.halt_background();
        locked.writes().confirm(&mut locked.heap());
        marking::clean_pages(locked, pages.clone());
        let (mut writes, mut heap) = (locked.writes(), locked.heap());
        self.chores += Work::from_bytes(pages.len() * PAGE_WORK);
        if pages.end == SPACE.page_count() {
            writes.audit_watched(&mut heap, write_tracker::Effort::Brief);
            self.trace_began = now();
            return Stage::Trace;
        }
        let next = writes.post_cleaning(&mut heap, pages.end..SPACE.page_count().min(pages.end + size.pages));
        Stage::Clean { from: next.start, to: next.end }
    }

    fn trace(&mut self, locked: &Locked, marking: &mut Marking, size: Size) -> Stage {
        let until = locked.markers().work() + size.work;
        loop {
            let left = until.saturating_sub(locked.markers().work());
            if left == Work::ZERO
                || locked.markers().drain(Budget::Work(left), Mutators::Running) == Drained::OutOfBudget
            {
                return Stage::Trace;
            }
            if !marking.mark_next_rooted_span(locked) {
                break;
            }
        }
        if !self.settle_tables(locked, size) {
            return Stage::Trace;
        }
        if self.attempts == 1 && self.rounds == 0 {
            self.first_trace = Some(locked.markers().work());
        }
        self.rounds += 1;
        self.cursors = [0; 4];
        let round = locked.markers().work() - self.work_before;
        let has_left_little =
            round < locked.pause_budget() || now() - self.trace_began < locked.pause_goal() / 2;
        let has_shrunk = self
            .last_round
            .replace(round)
            .is_none_or(|last| round.as_bytes() <= SHRINKING.of(last.as_bytes()));
        self.is_stalled |= !has_left_little && !has_shrunk;
        if has_left_little || self.rounds >= MOST_ROUNDS {
            Stage::Attempt
        } else {
            Stage::Clean { from: 0, to: 0 }
        }
    }

    /// Settles some finalizers, links and ephemerons. Returns whether all are done.
    fn settle_tables(&mut self, locked: &Locked, size: Size) -> bool {
        let epoch = locked.heap().epoch;
        let [finalizers, short, long, ephemerons] = &mut self.cursors;
        let mut links = locked.weak_links();
        let is_done = locked.finalizers().settle_some(finalizers, size.entries, epoch, &mut locked.markers())
            && links.short.settle_some(short, size.entries, epoch)
            && links.long.settle_some(long, size.entries, epoch)
            && links.ephemerons.settle_some(ephemerons, size.entries, epoch, &mut locked.markers().tracer());
        if !is_done {
            self.chores += size.work;
        }
        is_done
    }
}

impl Locked {
    /// Whether a slice, perhaps the first of a collection, must come before `bytes` more are allocated.
    pub(super) fn is_slice_due(&self, bytes: usize, heap: HeapSize, limits: &Limits) -> bool {
        let idle = heap.resident.saturating_sub(heap.in_spans);
        if let Some(collection) = &*self.unfinished() {
            let slices = &collection.slices;
            return match collection.phase {
                Phase::Marking(_) => {
                    slices.stage == Stage::Attempt || slices.is_behind(self, bytes) != Some(false)
                }
                // Until the sweep has freed pages, allocation would make the heap grow.
                Phase::Sweeping(_) if idle < bytes.max(MIB) => true,
                _ => {
                    slices.awaits_mutator
                        || !self.has_background_thread()
                        || slices.allocated(self) > slices.sweep_by
                }
            };
        }
        let plan = self.pacer().plan;
        let headroom = plan.headroom(heap, limits);
        let allocated = plan.allocated(heap).saturating_add(bytes);
        // Resident pages are used first, but for those that an overrun would take, and not without end.
        let resident_room = allocated.saturating_add(idle).saturating_sub(race::overrun(headroom));
        let room = headroom.max(resident_room.min(LARGEST_IDLE_ROOM.of(headroom)));
        allocated.saturating_add(race::lead(headroom, self.race_bytes())) >= room
            || self.is_due_for_another_reason(heap, limits)
    }

    /// Whether a collection of this kind is likely to take a pause within the goal.
    pub(super) fn fits_one_pause(&self, kind: CollectionKind, heap: HeapSize) -> bool {
        let plan = self.pacer().plan;
        let work = plan.expected_work(kind, heap) + heap.resident / PAGE * PAGE_WORK;
        let goal = self.pause_goal();
        self.unfinished().is_none() && self.pacer().speed.fits(work, goal)
    }

    fn pause_goal(&self) -> Duration {
        let config = self.config();
        // Stress aims at the gaps between slices, so it makes more of them.
        if config.settings().stress > 0 { config.pause_goal() / 128 } else { config.pause_goal() }
    }

    /// The work that is likely to fit the pause goal.
    fn pause_budget(&self) -> Work {
        Work::from_bytes(race::work_in(self.pause_goal()))
    }

    /// What the program is expected to allocate while the background thread marks, if there will be one. In a
    /// large heap that is nearly empty, there is too little to mark for that to exceed what is in use.
    fn race_bytes(&self) -> Option<usize> {
        self.wants_background_thread().then(|| self.pacer().race_bytes.min(USAGE.bytes()))
    }

    /// The bytes ever allocated and not freed by the program, with those that finalizers and links take.
    fn race_clock(&self) -> usize {
        USAGE.taken.get() - USAGE.returned.get() + self.table_entries() * TABLE_ENTRY_BYTES
    }
}

impl Collection {
    /// Does a slice on a mutator's thread, or all that is left if allocation has reached the bound.
    pub(super) fn assist(self, locked: &Locked, context: &Context) -> Result<(), Postponed> {
        let is_marking = matches!(self.phase, Phase::Marking(_));
        if is_marking && self.slices.is_behind(locked, 0).is_none() {
            return self.finish(locked, context);
        }
        if self.pauses.count == 0 {
            locked.consider_background_thread();
        }
        let size = Size::of_work((locked.pause_budget().as_bytes() / 2).min(LARGEST_SLICE));
        let result = self.hold_up_program(locked, |collection| {
            let mut result = Ok(());
            match &mut collection.phase {
                Phase::Marking(_) if collection.slices.stage == Stage::Attempt => {
                    result = collection.attempt(locked, context);
                }
                Phase::Marking(marking) => collection.slices.help_marking(locked, marking, size),
                _ => collection.sweep_and_release(locked, Effort::Spans(size.pages)),
            }
            Errand::perform_now(locked);
            collection.slices.awaits_mutator = false;
            result
        });
        locked.wake_background_thread();
        result
    }

    fn attempt(&mut self, locked: &Locked, context: &Context) -> Result<(), Postponed> {
        // The first pause only finds the roots, unless it stands a chance of finishing. Pauses that keep failing
        // get longer, as they must where the roots alone lead to more new work than the goal allows.
        let length = match self.slices.attempts {
            0 if self.slices.expected > locked.pause_budget() * 2 => PauseLength::RootsOnly,
            attempts => {
                let goal = locked.pause_goal() * (1 << (attempts / ATTEMPTS_PER_DOUBLING).min(16));
                PauseLength::Limited { deadline: now() + goal * 3 / 4, least: goal / 2 }
            }
        };
        let allocated = self.slices.allocated(locked);
        self.pause(locked, context, length)?;
        self.slices.attempts += 1;
        self.slices.rounds = 0;
        self.slices.stage = Stage::Clean { from: 0, to: 0 };
        if !matches!(self.phase, Phase::Marking(_)) {
            // A caller that waits for its collection does not allocate, which would make the next race look easy.
            if self.cause != Cause::Explicit {
                locked.pacer().race_bytes = self.slices.race.needed(allocated, self.slices.is_assisted);
            }
            self.slices.sweep_by = allocated + SWEEP_SHARE.of(locked.headroom());
            let work = locked.markers().work();
            // A first round can miss most of a structure that the program is rearranging.
            let retraced = (work - self.slices.first_trace.unwrap_or(work)).min(work / 2);
            locked.pacer().speed.retraced = retraced.as_bytes();
        }
        Ok(())
    }

    /// Does a slice on the background thread, which never calls the program. Returns what that can do next.
    pub(super) fn serve(&mut self, locked: &Locked, last: Chore) -> Chore {
        let size = Size::of_work(BACKGROUND_SLICE);
        let Phase::Marking(marking) = &mut self.phase else {
            self.slices.awaits_mutator =
                self.slices.awaits_mutator || self.sweep_unaided(locked, Effort::Spans(size.pages));
            return if self.slices.awaits_mutator { Chore::Wait } else { Chore::Slice };
        };
        // Marking that ran dry needs a slice to tell what is next.
        if self.slices.stage != Stage::Trace || last == Chore::Slice {
            self.slices.clean_or_trace(locked, marking, size);
        }
        match self.slices.stage {
            Stage::Attempt => Chore::Wait,
            Stage::Trace if locked.resume_background().is_ok() => Chore::Mark,
            _ => Chore::Slice,
        }
    }
}
