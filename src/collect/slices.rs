//! Short pauses: a collection done in slices, between which the program runs.
//!
//! The allocating thread does a slice whenever allocation has earned one, so it cannot outrun marking.
//! The slices go round these stages until a pause gets to the end of marking within its budget:
//!
//! 1. **Clean**: queue the marked objects on dirty pages, and watch those pages again.
//! 2. **Trace** until nothing is queued, and settle the finalizers and links that are decided.
//! 3. **Attempt** a pause, once a round has left little to do. Each failure raises the next one's budget.

use super::Collector;
use super::cycle::Progress;
use super::pacing::{Extent, Pacer};
use crate::heap::sets::Set;
use crate::heap::space::SPACE;
use crate::heap::usage::USAGE;
use crate::mark::{Budget, Drained, Mutators, Work};
use crate::threads::Context;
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

#[derive(Clone, Copy)]
pub struct Slices {
    stage: Stage,
    /// How many bytes earn a slice, and the value of [`USAGE`]`.taken` at which the next is due.
    interval: usize,
    due_at: usize,
    /// How far slices may fall behind before an allocation has to wait for several.
    credit: usize,
    /// Rounds since the last attempt, the work done before this one, and failed attempts.
    rounds: usize,
    work_before: usize,
    attempts: u32,
    /// How far the finalizers and each table of links are settled.
    cursors: [usize; 3],
}

impl Slices {
    pub fn new(extent: Extent, pacer: &Pacer) -> Self {
        let runway = pacer.room() / 4;
        // A pause that is bound to run out of budget would only be a longer slice.
        let last_work = pacer.last_work(extent);
        let large = last_work.is_none_or(|work| work > 2 * SLICE_WORK);
        let work = 2 * last_work.filter(|_| extent == Extent::Full).unwrap_or(pacer.allocated());
        let slices = work / SLICE_WORK + 4 * SPACE.page_count() / SLICE_PAGES + 8;
        Self {
            stage: if large { Stage::Clean { from: 0 } } else { Stage::Attempt },
            // Allocation adds work too, so marking must be several times faster whatever the estimate.
            interval: (runway / slices).min(SLICE_WORK / 16),
            due_at: USAGE.taken.get(),
            credit: 4 * runway,
            rounds: MOST_ROUNDS,
            work_before: 0,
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
}

impl Collector {
    /// Does a slice, or several if allocation is far ahead.
    pub(super) fn pay_debt(&mut self, context: &Context) {
        self.timed(|this| {
            loop {
                let slices = &mut this.cycle().slices;
                slices.due_at = slices.due_at.min(USAGE.taken.get()) + slices.interval;
                if this.slice(context) {
                    return true;
                }
                let slices = &this.cycle().slices;
                if USAGE.taken.get() < slices.due_at + slices.credit {
                    return false;
                }
            }
        });
    }

    /// Returns whether the collection is over.
    fn slice(&mut self, context: &Context) -> bool {
        // Stress aims at the gaps between slices, so it makes more of them.
        let (budget, pages) = if self.settings.stress > 0 {
            (SLICE_WORK >> 7, SLICE_PAGES >> 4)
        } else {
            (SLICE_WORK, SLICE_PAGES)
        };
        if self.cycle().sweeping {
            return self.wind_up(pages);
        }
        let stage = match self.cycle().slices.stage {
            Stage::Clean { from } => self.clean(from..SPACE.page_count().min(from + pages)),
            Stage::Trace => self.trace(context, budget),
            Stage::Attempt => {
                let slices = &mut self.cycle().slices;
                let budget = (2 * budget) << (slices.attempts / 2).min(24);
                (slices.attempts, slices.rounds) = (slices.attempts + 1, 0);
                if self.pause(context, Budget::Work(Work::from_bytes(budget))) == Progress::Marked {
                    return self.wind_up(pages);
                }
                Stage::Clean { from: 0 }
            }
        };
        self.cycle().slices.stage = stage;
        false
    }

    fn clean(&mut self, pages: Range<usize>) -> Stage {
        if pages.start == 0 {
            self.cycle().slices.work_before = self.markers.work().as_bytes();
        }
        // The program's threads may be writing, so the order matters: a write after the watch begins is
        // seen next time, and one before it is seen when the queued object is traced.
        if self.cycle().has_old_marks {
            self.rescan_dirty(pages.clone(), true);
        }
        self.writes.watch(&mut self.heap, pages.clone(), false);
        if pages.end < SPACE.page_count() { Stage::Clean { from: pages.end } } else { Stage::Trace }
    }

    fn trace(&mut self, context: &Context, budget: usize) -> Stage {
        // Words can be scanned while threads run. Tracing functions expect objects to hold still.
        let world = self.heap.has_tracing_functions.then(|| self.threads.stop(self.scope, context));
        if matches!(world, Some(Err(_))) {
            self.put_off();
            return Stage::Trace;
        }
        self.cycle().has_old_marks = true;
        let until = self.markers.work().as_bytes() + budget;
        let mutators = if world.is_some() { Mutators::Stopped } else { Mutators::Running };
        let left = |done: Work| Budget::Work(Work::from_bytes(until).saturating_sub(done));
        while self.markers.drain(left(self.markers.work()), mutators) != Drained::OutOfBudget
            && self.markers.work().as_bytes() < until
        {
            let from = self.cycle().rooted_from.min(SPACE.page_count());
            let Some(first) =
                self.heap.pages.sets.first(from..SPACE.page_count(), |group| group[Set::Rooted])
            else {
                self.cycle().rooted_from = usize::MAX;
                return if self.settle_tables() { self.end_round(budget) } else { Stage::Trace };
            };
            self.mark_rooted_span(first);
            self.cycle().rooted_from = first + 1;
        }
        Stage::Trace
    }

    /// Returns whether all are done.
    fn settle_tables(&mut self) -> bool {
        let Some(cycle) = &mut self.cycle else { return true };
        let [finalizers, links @ ..] = &mut cycle.slices.cursors;
        let mut links = self.links.iter_mut().zip(links);
        self.finalizers.settle_some(finalizers, SLICE_ENTRIES, &self.heap, &mut self.markers)
            && links.all(|(links, cursor)| links.settle_some(cursor, SLICE_ENTRIES, self.heap.epoch))
    }

    fn end_round(&mut self, budget: usize) -> Stage {
        let work = self.markers.work().as_bytes();
        let slices = &mut self.cycle().slices;
        (slices.rounds, slices.cursors) = (slices.rounds + 1, [0; 3]);
        if work - slices.work_before < 4 * budget || slices.rounds > MOST_ROUNDS {
            Stage::Attempt
        } else {
            Stage::Clean { from: 0 }
        }
    }
}
