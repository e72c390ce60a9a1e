//! The steps after marking, which pauses and slices share: sweeping, planning, and giving memory back.

use super::Cause;
use super::marking::Marked;
use super::pacing::constants::{FAULT_WORK, MOST_STALE, PROTECTION_WORK, WEAK_ENTRY_BYTES};
use super::pacing::{CollectionKind, Outcome, ratio};
use super::stats::Pauses;
use super::trigger::heap_size;
use super::writes::{Errand, Unwatch};
use crate::heap::usage::USAGE;
use crate::heap::{Disclaimer, PAGE, Reuse, SpanId, SweepScope, cards};
use crate::lock::Locked;
use crate::settings::Generations;
use crate::sys::write_tracker;
use crate::threads::{Thread, World};
use core::ffi::c_void;

/// How much of a step to do at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    Unlimited,
    /// About as much as it takes to sweep this many spans.
    Spans(usize),
}

impl Effort {
    /// How many units of work to do, if each costs as much as sweeping `spans` spans.
    pub fn units(self, spans: usize) -> usize {
        match self {
            Self::Unlimited => usize::MAX,
            Self::Spans(effort) => effort / spans,
        }
    }
}

/// The state of a collection that is sweeping.
pub(super) struct Sweeping {
    marked: Marked,
    /// When marking ended: the bytes allocated since the last collection, in use, and ever reclaimed.
    allocated: usize,
    used: usize,
    reclaimed: usize,
    uncached: usize,
    /// The bytes allocated while marking went on.
    raced: usize,
    /// What the pacer was told, if that was done before the world resumed.
    pub planned: Option<Outcome>,
}

impl Sweeping {
    pub fn begin(world: &World, marked: Marked, cause: Cause, uncached: usize, raced: usize) -> Self {
        let locked = world.locked();
        // A callback may have freed unmarked objects into the cache.
        if let Some(thread) = Thread::current() {
            locked.mark_own_cache(thread);
        }
        let scope = if marked.kind == CollectionKind::Full { SweepScope::All } else { SweepScope::Young };
        let reuse = if cause == Cause::Scarcity { Reuse::EverySlot } else { Reuse::Worthwhile };
        locked.heap().start_sweep(scope, reuse);
        locked.writes().rewind();
        let allocated = locked.pacer().plan.allocated(heap_size());
        let (used, reclaimed) = (USAGE.bytes(), USAGE.reclaimed.get());
        if reuse == Reuse::Worthwhile {
            locked.heap().shun();
        }
        Self { marked, allocated, used, reclaimed, uncached, raced, planned: None }
    }

    /// Tells the pacer what the collection found, so that it plans the next.
    pub fn plan(&self, locked: &Locked, pauses: Pauses) -> Outcome {
        let faults = core::mem::take(&mut locked.writes().faults);
        let protections = core::mem::take(&mut locked.writes().protections);
        let fault_work = if self.marked.kind == CollectionKind::Minor { faults * FAULT_WORK } else { 0 };
        let freed = USAGE.reclaimed.get() - self.reclaimed;
        let live = self.used.saturating_sub(freed);
        let heap = locked.heap();
        // A weak table drops an entry some time after its link is cleared, so the entry has survived for now.
        let new_survivors = self.allocated.saturating_sub(heap.died_young());
        let stale = (self.marked.lost_links * WEAK_ENTRY_BYTES).min(new_survivors).min(MOST_STALE.of(live));
        let outcome = Outcome {
            kind: self.marked.kind,
            sliced: pauses.count > 0,
            live,
            scanned: USAGE.scanned.get().min(live),
            doomed_share: self.marked.doomed.share_of(live).max(ratio(stale, live)),
            uncached: self.uncached,
            allocated: self.allocated,
            raced: self.raced,
            freed,
            died_young: heap.died_young(),
            // Cards stay exact in spans that are allocated from.
            sparse: if cards::is_on() { 0 } else { heap.sparse() },
            work: locked.markers().work().as_bytes() + fault_work,
            watching_work: protections * PROTECTION_WORK,
            fixed_work: self.marked.fixed_work,
        };
        locked.replan(&outcome);
        outcome
    }
}

/// Whether the collection after the one in progress could be a minor one.
pub(super) fn may_choose_minor(locked: &Locked) -> bool {
    let (work, limits) = (locked.markers().work().as_bytes(), locked.limits());
    locked.pacer().plan.may_choose_minor(work, &limits)
}

/// Watches the survivors' pages if the next collection is to be a minor one.
pub(super) fn watch_survivors(world: &World) {
    let locked = world.locked();
    let (mut pacer, mut writes, mut heap) = (locked.pacer(), locked.writes(), locked.heap());
    if pacer.plan.next == CollectionKind::Minor {
        if !writes.turn_on(&mut heap) {
            pacer.plan.back_off();
        } else if writes.is_worth_watching(&heap) || locked.config().generations() == Generations::Always {
            writes.watch_dense_pages(&mut heap);
            writes.audit_watched(&mut heap, write_tracker::Effort::Complete);
        }
    }
}

/// Frees unmarked objects. Returns whether all are freed.
pub(super) fn sweep(locked: &Locked, effort: Effort) -> bool {
    if !locked.heap().sweep(effort.units(1)) {
        return false;
    }
    for _ in 0..effort.units(1) {
        let Some((span, disclaimer)) = locked.heap().next_disclaimed_span() else { return true };
        if let Some(disclaimer) = disclaimer {
            disclaim(locked, span, disclaimer);
        }
        locked.heap().sweep_disclaimed_span(span);
    }
    false
}

/// Shows a span's dead objects to their disclaimer, which is the program's and may allocate or free.
fn disclaim(locked: &Locked, span: SpanId, disclaimer: Disclaimer) {
    let epoch = locked.heap().epoch;
    for object in span.objects() {
        // SAFETY: whoever set the disclaimer promised that it suits the kind's objects.
        if !object.is_marked(epoch) && unsafe { (disclaimer.reclaim)(object.start as *mut c_void) } != 0 {
            object.mark(epoch);
        }
    }
}

/// Gives surplus pages back to the system, and stops watching those that would only take faults. Returns whether that is done.
pub(super) fn release(locked: &Locked, cause: Cause, effort: Effort) -> bool {
    let keep = locked.retained(cause) / PAGE;
    let keep_for_now = keep.max(USAGE.resident_pages.get().saturating_sub(effort.units(4)));
    locked.heap().release_beyond(keep_for_now);
    if keep_for_now > keep && USAGE.resident_pages.get() <= keep_for_now {
        return false;
    }
    let limits = locked.limits();
    let has_given_up = locked.pacer().plan.has_given_up_on_minors(&limits) && !locked.is_incremental();
    let is_next_minor = locked.pacer().plan.next == CollectionKind::Minor;
    let (mut writes, mut heap) = (locked.writes(), locked.heap());
    if writes.is_on() && has_given_up {
        writes.abandon(&mut heap);
    }
    let which = if is_next_minor { Unwatch::WithRoom } else { Unwatch::All };
    while writes.confirm(&mut heap) && writes.post_unwatch(&mut heap, which) {
        if effort != Effort::Unlimited {
            return false;
        }
        Errand::perform_now(locked);
    }
    true
}
