//! Deciding which finalizers are due, once all that is reachable has been marked.
//!
//! What an unreachable object with an ordered finalizer refers to is marked, so that it waits. The objects that are
//! still unmarked after that are due. An object on a cycle marks itself, and so waits for good unless the cycle is
//! found and broken.

use super::cycles::Components;
use super::map::{addresses, bytes};
use super::{Finalizers, Order};
use crate::collect::pacing::{CollectionKind, ratio};
use crate::heap::Object;
use crate::heap::mark_bytes::MarkEpoch;
use crate::mark::{Budget, Drained, Lookup, Markers, Mutators, Work};
use crate::sys::memory::OutOfMemory;

/// What a collection found out about the finalizers of unreachable objects.
#[derive(Clone, Copy)]
pub struct Findings {
    /// How many there were, and how many of those became due.
    unreachable: usize,
    due: usize,
    /// The bytes of those objects themselves, and of the ones from earlier collections that will soon be finalized.
    bytes: usize,
    queued_bytes: usize,
    /// Whether it broke cycles of [`Order::BeforeOrOnCycle`], and whether it came upon any that are left.
    broke_cycles: bool,
    pub left_cycles_to_break: bool,
    /// The objects on cycles that their order forbids breaking, if it looked for them: their number, and one of them.
    pub unbreakable: Option<(usize, usize)>,
}

impl Findings {
    pub(super) const NONE: Self = Self {
        unreachable: 0,
        due: 0,
        bytes: 0,
        queued_bytes: 0,
        broke_cycles: false,
        left_cycles_to_break: false,
        unbreakable: None,
    };
}

/// Two measures of what is kept only for finalizers that will run before long.
#[derive(Clone, Copy)]
pub struct Doomed {
    /// Its share of the collection's work, which tells too little where most work goes on roots.
    work_share: f32,
    /// The bytes of the objects that have the finalizers, which tells too little where they lead to others.
    bytes: usize,
}

impl Doomed {
    /// Its share of the `live` bytes.
    pub fn share_of(self, live: usize) -> f32 {
        self.work_share.max(ratio(self.bytes.min(live), live))
    }
}

/// How hard to look for cycles that cannot be broken, which only leads to a warning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    Always,
    /// Only if the last collection left finalizers waiting, since it rules out marking in batches.
    WhenSuspected,
}

impl Finalizers {
    /// Queues the finalizers of unmarked objects that need not wait for another's, and marks what they need.
    pub(in crate::collect) fn find_due(
        &mut self,
        epoch: MarkEpoch,
        markers: &mut Markers,
        scrutiny: Scrutiny,
    ) {
        let last = core::mem::replace(&mut self.findings, Findings::NONE);
        self.findings.queued_bytes = self.queue.begin_round();
        let registered = self.table.len();
        let lookup = Lookup::new(epoch);
        if last.left_cycles_to_break || last.broke_cycles {
            // Without memory for the search, the cycles wait for a later collection.
            let _ = self.break_cycles(lookup, markers);
        }
        let looks_at_each = scrutiny == Scrutiny::Always || last.due < last.unreachable;
        let mut is_traced = self.queue_referents(lookup, markers, looks_at_each);
        let overflows = markers.overflows();
        markers.drain(Budget::Unlimited, Mutators::Stopped);
        is_traced &= markers.overflows() == overflows;
        if !is_traced {
            self.mark_referents_of_each(lookup, markers);
        }
        self.queue_unmarked(lookup, markers, false);
        if self.has_last {
            self.queue_unmarked(lookup, markers, true);
        }
        self.findings.due = registered - self.table.len();
    }

    /// Tells the pacer what the collection keeps for finalizers. `work_share` is the part of its work that `find_due`
    /// and what followed took. Call it once in each collection.
    pub(in crate::collect) fn assess(&mut self, kind: CollectionKind, work_share: f32) -> Doomed {
        let draining = self.draining_share(kind);
        let bytes = self.findings.queued_bytes + (self.findings.bytes as f32 * draining) as usize;
        Doomed { work_share: work_share * draining, bytes }
    }

    /// The share of the unreachable objects' finalizers that are due, or are expected to be before long.
    /// Each due one may head a chain, unless more are seen to wait on cycles.
    fn draining_share(&mut self, kind: CollectionKind) -> f32 {
        let Findings { unreachable, due, unbreakable, .. } = self.findings;
        if unbreakable.is_some_and(|(cycles, _)| cycles >= due) {
            return ratio(due, unreachable);
        }
        if kind == CollectionKind::Full {
            self.backlog.observe(due, unreachable.saturating_sub(due));
        }
        ratio(unreachable.min(self.backlog.depth() * due), unreachable)
    }

    /// Makes the finalizers on free cycles due, where their order allows it.
    fn break_cycles(&mut self, lookup: Lookup, markers: &mut Markers) -> Result<(), OutOfMemory> {
        let mut components = Components::new(lookup);
        let mut result = Ok(());
        self.table.review(|base, group| {
            for (_, object) in addresses(base, group.members) {
                if group.finalizer.order.delays_others() && lookup.is_dying(object) {
                    result = result.and_then(|()| components.explore(object));
                }
            }
            false
        });
        result?;
        for address in components.on_free_cycles() {
            let finalizer = self.table.get(address).filter(|it| it.order == Order::BeforeOrOnCycle);
            if let (Some(finalizer), Some(object)) = (finalizer, Object::at(address))
                && self.queue.push(address, 1, finalizer) == 1
            {
                self.table.remove(address);
                markers.keep(object);
                self.findings.unreachable += 1;
                self.findings.broke_cycles = true;
            }
        }
        Ok(())
    }

    /// Notes which objects are unmarked, and has the markers trace those whose finalizers are ordered.
    /// Returns false if some must be traced one at a time.
    fn queue_referents(&mut self, lookup: Lookup, markers: &mut Markers, looks_at_each: bool) -> bool {
        let mut is_queued = true;
        self.table.review(|base, group| {
            group.dying = 0;
            for (bit, object) in addresses(base, group.members) {
                let Some(found) = lookup.dying(object) else { continue };
                group.dying |= bit;
                is_queued &= match group.finalizer.order {
                    Order::Any | Order::Detached => true,
                    Order::Before | Order::Last if !looks_at_each => markers.trace_only(found),
                    _ => found.is_leaf(),
                };
            }
            self.findings.unreachable += group.dying.count_ones() as usize;
            self.findings.bytes += bytes(base, group.dying);
            group.dying == 0
        });
        is_queued
    }

    /// Marks what each unmarked object with an ordered finalizer refers to, and notes those that mark themselves.
    fn mark_referents_of_each(&mut self, lookup: Lookup, markers: &mut Markers) {
        /// Most objects lead to so little that a look for helpers would be most of the cost.
        const ALONE: Budget = Budget::Work(Work::from_bytes(1 << 20));
        let mut unbreakable = (0, 0);
        self.table.review(|base, group| {
            let order = group.finalizer.order;
            for (_, address) in addresses(base, if order.delays_others() { group.dying } else { 0 }) {
                let Some(object) = Object::at(address).filter(|_| lookup.is_dying(address)) else { continue };
                if matches!(order, Order::Before | Order::Last) {
                    object.trace(&mut markers.tracer());
                } else {
                    markers.tracer().ignoring(object.range(), |tracer| object.trace(tracer));
                }
                if markers.drain(ALONE, Mutators::Stopped) != Drained::Done {
                    markers.drain(Budget::Unlimited, Mutators::Stopped);
                }
                if lookup.is_dying(address) {
                    continue;
                }
                if order == Order::BeforeOrOnCycle {
                    self.findings.left_cycles_to_break = true;
                } else {
                    unbreakable = (unbreakable.0 + 1, address);
                }
            }
            false
        });
        self.findings.unbreakable = Some(unbreakable);
    }

    /// Queues the finalizers of the objects that are still unmarked, those of [`Order::Last`] only if `last`.
    fn queue_unmarked(&mut self, lookup: Lookup, markers: &mut Markers, last: bool) {
        self.table.review(|base, group| {
            if group.finalizer.order == Order::Last && !last {
                return false;
            }
            let keeps_referents = match group.finalizer.order {
                Order::Detached => self.keeps_all_referents,
                order => order == Order::Any,
            };
            let mut due = 0;
            for (bit, object) in addresses(base, group.dying) {
                if let Some(found) = lookup.dying(object) {
                    due |= bit;
                    markers.keep_found(found, keeps_referents);
                }
            }
            group.members &= !self.queue.push(base, due, group.finalizer);
            true
        });
        markers.drain(Budget::Unlimited, Mutators::Stopped);
    }
}
