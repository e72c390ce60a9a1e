//! Short pauses: a collection done in slices, between which the program runs.
//!
//! This is incremental update (Boehm, Demers and Shenker, 1991). The allocating thread does a slice whenever
//! allocation has earned one. The slices go round these stages until a pause finishes marking within its budget:
//!
//! 1. **Clean**: queue the marked objects on dirty pages, and watch those pages again.
//! 2. **Trace** until nothing is queued, and settle the finalizers and links that are decided.
//! 3. **Attempt** a pause, once a round has left little to do. Each failure raises the next one's budget.

use super::collection::{Collection, Phase};
use super::marking::{self, Marking};
use super::pacing::{CollectionKind, HeapSize, Limits};
use super::sweeping::Effort;
use super::trigger::heap_size;
use crate::heap::space::SPACE;
use crate::heap::usage::USAGE;
use crate::lock::Locked;
use crate::mark::{Budget, Drained, Mutators, Work};
use crate::threads::{Context, Postponed};
use core::ops::Range;

/// The work of one slice: a few hundred microseconds.
const SLICE_WORK: usize = 2 << 20;
/// The pages that a slice cleans or sweeps, and the table entries that it settles.
const SLICE_PAGES: usize = 1024;
const SLICE_ENTRIES: usize = 8192;
/// Rounds of cleaning after which a pause is attempted regardless.
const MOST_ROUNDS: usize = 3;

#[derive(Clone, Copy)]
enum Stage {
    Clean { from: usize },
    Trace,
    Attempt,
}

pub(super) struct Slices {
    stage: Stage,
    /// How many bytes earn a slice, and the value of [`USAGE`]`.taken` at which the next is due.
    interval: usize,
    due_at: usize,
    /// How far slices may fall behind before an allocation has to wait for several.
    credit: usize,
    /// Rounds since the last attempt, the work done before this one, and failed attempts.
    rounds: usize,
    work_before: Work,
    attempts: u32,
    /// How far the finalizers and each table of links are settled.
    cursors: [usize; 3],
}

impl Slices {
    pub fn new(locked: &Locked, kind: CollectionKind) -> Self {
        let runway = locked.headroom() / 4;
        let plan = locked.pacer().plan;
        // A pause that is bound to run out of budget would only be a longer slice.
        let last_work = plan.last_work(kind);
        let large = last_work.is_none_or(|work| work > 2 * SLICE_WORK);
        let work =
            2 * last_work.filter(|_| kind == CollectionKind::Full).unwrap_or(plan.allocated(heap_size()));
        let slices = work / SLICE_WORK + 4 * SPACE.page_count() / SLICE_PAGES + 8;
        Self {
            stage: if large { Stage::Clean { from: 0 } } else { Stage::Attempt },
            // Allocation adds work too, so marking must be several times faster whatever the estimate.
            interval: (runway / slices).min(SLICE_WORK / 16),
            due_at: USAGE.taken.get(),
            credit: 4 * runway,
            rounds: MOST_ROUNDS,
            work_before: Work::ZERO,
            attempts: 0,
            cursors: [0; 3],
        }
    }

    pub fn is_due(&self) -> bool {
        USAGE.taken.get() >= self.due_at
    }

    pub fn postpone(&mut self) {
        self.due_at = USAGE.taken.get() + self.credit;
    }

    fn clean(&mut self, locked: &Locked, marking: &Marking, pages: Range<usize>) -> Stage {
        if pages.start == 0 {
            self.work_before = locked.markers().work();
        }
        // The program's threads may be writing, so the order matters: a write after the watch begins is
        // seen next time, and one before it is seen when the queued object is traced.
        if marking.has_old_marks {
            marking::rescan_dirty_pages(locked, pages.clone(), true);
        }
        locked.writes().watch(&mut locked.heap(), pages.clone(), false);
        if pages.end < SPACE.page_count() { Stage::Clean { from: pages.end } } else { Stage::Trace }
    }

    fn trace(
        &mut self,
        locked: &Locked,
        context: &Context,
        marking: &mut Marking,
        budget: Work,
    ) -> Result<Stage, Postponed> {
        // Words can be scanned while threads run. Tracing functions expect objects to hold still.
        let has_tracing_functions = locked.heap().has_tracing_functions;
        let world = if has_tracing_functions { Some(locked.stop_world(context)?) } else { None };
        let mutators = if world.is_some() { Mutators::Stopped } else { Mutators::Running };
        marking.has_old_marks = true;
        let until = locked.markers().work() + budget;
        loop {
            let left = until.saturating_sub(locked.markers().work());
            if left == Work::ZERO
                || locked.markers().drain(Budget::Work(left), mutators) == Drained::OutOfBudget
            {
                return Ok(Stage::Trace);
            }
            if !marking.mark_next_rooted_span(locked) {
                return Ok(if self.settle_tables(locked) {
                    self.end_round(locked, budget)
                } else {
                    Stage::Trace
                });
            }
        }
    }

    /// Settles some finalizers and links. Returns whether all are done.
    fn settle_tables(&mut self, locked: &Locked) -> bool {
        let epoch = locked.heap().epoch;
        let [finalizers, short, long] = &mut self.cursors;
        let mut links = locked.weak_links();
        locked.finalizers().settle_some(finalizers, SLICE_ENTRIES, epoch, &mut locked.markers())
            && links.short.settle_some(short, SLICE_ENTRIES, epoch)
            && links.long.settle_some(long, SLICE_ENTRIES, epoch)
    }

    fn end_round(&mut self, locked: &Locked, budget: Work) -> Stage {
        self.rounds += 1;
        self.cursors = [0; 3];
        if locked.markers().work() - self.work_before < budget * 4 || self.rounds > MOST_ROUNDS {
            Stage::Attempt
        } else {
            Stage::Clean { from: 0 }
        }
    }
}

impl Locked {
    /// Whether a slice, perhaps the first of a collection, must come before `bytes` more are allocated.
    pub(super) fn is_slice_due(&self, bytes: usize, heap: HeapSize, limits: &Limits) -> bool {
        if let Some(collection) = &*self.unfinished() {
            return collection.slices.is_due();
        }
        let plan = self.pacer().plan;
        plan.allocated(heap).saturating_add(bytes) >= plan.headroom(heap, limits) / 8 * 7
            || self.is_due_for_another_reason(heap, limits)
    }
}

impl Collection {
    /// Does a slice, or several if allocation is far ahead.
    pub(super) fn run_slices(self, locked: &Locked, context: &Context) {
        self.hold_up_program(locked, |collection| {
            loop {
                let slices = &mut collection.slices;
                slices.due_at = slices.due_at.min(USAGE.taken.get()) + slices.interval;
                collection.slice(locked, context);
                let has_caught_up = USAGE.taken.get() < collection.slices.due_at + collection.slices.credit;
                if has_caught_up || matches!(collection.phase, Phase::Ended(_)) {
                    return;
                }
            }
        });
    }

    fn slice(&mut self, locked: &Locked, context: &Context) {
        // Stress aims at the gaps between slices, so it makes more of them.
        let (budget, pages) = if locked.config().settings().stress > 0 {
            (Work::from_bytes(SLICE_WORK >> 7), SLICE_PAGES >> 4)
        } else {
            (Work::from_bytes(SLICE_WORK), SLICE_PAGES)
        };
        let Phase::Marking(marking) = &mut self.phase else {
            return self.sweep_and_release(locked, Effort::Spans(pages));
        };
        match self.slices.stage {
            Stage::Clean { from } => {
                self.slices.stage =
                    self.slices.clean(locked, marking, from..SPACE.page_count().min(from + pages));
            }
            Stage::Trace => match self.slices.trace(locked, context, marking, budget) {
                Ok(stage) => self.slices.stage = stage,
                Err(reason) => self.postpone(locked, reason),
            },
            Stage::Attempt => {
                let budget = budget * (2 << (self.slices.attempts / 2).min(24));
                self.slices.attempts += 1;
                self.slices.rounds = 0;
                self.slices.stage = Stage::Clean { from: 0 };
                if self.pause(locked, context, Budget::Work(budget)).is_ok() {
                    self.sweep_and_release(locked, Effort::Spans(pages));
                }
            }
        }
    }
}
