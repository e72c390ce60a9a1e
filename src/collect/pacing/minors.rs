//! Whether the next collection is to be a minor one. The aim is the least work for each byte allocated.
//!
//! A *run* is a full collection and the minor ones after it. Each of those is cheap, but what survives it takes
//! room until the run ends. So a run begins only if an estimate says that it will pay, and ends when the
//! next minor collection would raise its average. If it has not paid after all, the next try waits longer.

use super::constants::*;
use super::{CollectionKind, Outcome, ratio};

#[derive(Clone, Copy)]
pub struct MinorRuns {
    /// The last full collection's work, that for each live byte, and its [`full_cost`].
    full_work: usize,
    density: f32,
    full_cost: f32,
    /// The share of new bytes that survive their first collection.
    survival: f32,
    /// The minor collections since then: their number, their cost, and the bytes allocated before them.
    minors: usize,
    cost: f32,
    allocated: usize,
    last_minor_work: Option<usize>,
    /// The full collections since the last minor one.
    fulls: usize,
    /// How many full collections to wait before the next try, and how many the time after.
    wait: usize,
    penalty: usize,
    work_at_back_off: usize,
}

/// What a full collection would have cost with no run before it. Only one in slices watches pages for its own sake.
fn full_cost(full: &Outcome) -> f32 {
    (full.work + full.fixed_work + if full.sliced { full.watching_work } else { 0 }) as f32
}

/// The work of a minor collection that no marker counts.
fn uncounted_work(outcome: &Outcome) -> f32 {
    outcome.fixed_work as f32 + DIRTY_SCAN * outcome.scanned as f32
}

impl MinorRuns {
    pub const NONE: Self = Self {
        last_minor_work: None,
        full_work: 0,
        density: 0.0,
        full_cost: 0.0,
        survival: 1.0,
        minors: 0,
        cost: 0.0,
        fulls: usize::MAX,
        allocated: 0,
        wait: 0,
        penalty: 2,
        work_at_back_off: 0,
    };

    /// The work of the last collection of a kind, if there has been one.
    pub fn last_work(&self, kind: CollectionKind) -> Option<usize> {
        if kind == CollectionKind::Full { Some(self.full_work) } else { self.last_minor_work }
    }

    /// The next collection where tests ask for minor ones whether or not they pay.
    pub fn forced_kind(&self) -> CollectionKind {
        if self.minors < FORCED_MINORS { CollectionKind::Minor } else { CollectionKind::Full }
    }

    /// Takes in a full collection that has left `room`, and is `representative` if enough was allocated to show how
    /// objects live. If a run should follow, returns the work that each such room is expected to cost in it.
    pub fn after_full(&mut self, outcome: &Outcome, room: usize, representative: bool) -> Option<f32> {
        self.full_cost = full_cost(outcome);
        let without_minors = self.full_cost / room.max(1) as f32;
        if representative && self.minors > 0 {
            // This collection's watching includes the end of the run's.
            let cost = self.cost + (outcome.work + outcome.fixed_work + outcome.watching_work) as f32;
            let with_minors = cost / (self.allocated + outcome.allocated) as f32;
            if with_minors > WORTH_REPEATING * without_minors {
                self.back_off();
            } else {
                self.penalty = 2;
            }
        } else if representative {
            self.survival = outcome.survival();
        }
        // What did not pay on a small heap may on a larger one.
        self.wait = if outcome.work > 2 * self.work_at_back_off { 0 } else { self.wait.saturating_sub(1) };
        self.full_work = outcome.work;
        self.density = ratio(outcome.work, outcome.live);
        self.fulls = if self.minors > 0 { 1 } else { self.fulls.saturating_add(1) };
        let set_up = if outcome.sliced || self.fulls <= TRACKING_PATIENCE {
            0.0
        } else {
            TRACKING_SET_UP * ratio(outcome.scanned, outcome.work)
        };
        let worth_a_try = (1.0 - set_up).clamp(WORTH_A_TRY / 2.0, WORTH_A_TRY);
        self.minors = 0;
        self.cost = 0.0;
        self.allocated = 0;
        if self.wait > 0 || outcome.work < LEAST_WORK_FOR_MINORS {
            return None;
        }
        let rate = self.best_rate(outcome, room);
        (rate < worth_a_try * without_minors).then_some(rate * room as f32)
    }

    /// The cost for each byte of a run of the best length, if the program writes to no old object.
    fn best_rate(&self, full: &Outcome, room: usize) -> f32 {
        let retraced = RETRACING * full.work as f32 * ratio(full.sparse, full.scanned);
        let fixed = retraced + uncounted_work(full);
        let (mut room, mut cost) = (room as f32, self.full_cost);
        let mut allocated = room;
        let mut best = f32::INFINITY;
        for _ in 0..MOST_MINORS {
            cost += MINOR_WEIGHT * (fixed + self.density * self.survival * room);
            room *= 1.0 - self.survival;
            allocated += room;
            best = best.min(cost / allocated);
        }
        best
    }

    /// What should follow a minor collection that has left `room`.
    pub fn after_minor(&mut self, outcome: &Outcome, room: usize) -> CollectionKind {
        if self.minors == 0 {
            self.survival = outcome.survival();
        }
        self.minors += 1;
        self.last_minor_work = Some(outcome.work);
        let work = outcome.work as f32 + uncounted_work(outcome);
        self.cost += MINOR_WEIGHT * work + outcome.watching_work as f32;
        self.allocated += outcome.allocated;
        let for_survivors = |allocated: usize| self.density * outcome.survival() * allocated as f32;
        let next = MINOR_WEIGHT * ((work - for_survivors(outcome.allocated)).max(0.0) + for_survivors(room));
        let average = (self.cost + self.full_cost) / (self.allocated + room) as f32;
        let pays = next < average * (1.0 - outcome.survival()) * room as f32;
        if pays && self.minors < MOST_MINORS { CollectionKind::Minor } else { CollectionKind::Full }
    }

    /// Whether a run could begin after a full collection that has taken `work`.
    pub fn may_begin(&self, work: usize) -> bool {
        work >= LEAST_WORK_FOR_MINORS && (self.wait <= 1 || work > 2 * self.work_at_back_off)
    }

    /// Whether there will be no run soon, if none is beginning.
    pub fn are_over(&self) -> bool {
        self.minors == 0 && (self.fulls >= TRACKING_PATIENCE || self.wait > TRACKING_PATIENCE)
    }

    /// Gives up for longer each time.
    pub fn back_off(&mut self) {
        self.work_at_back_off = self.full_work;
        self.wait = self.penalty + 1;
        self.penalty = (BACKOFF_FACTOR * self.penalty).min(LONGEST_BACKOFF);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kinds of 60 collections of 32 MiB, with 20 MiB of room. No estimate foresees the work of what is
    /// `written`, nor that of `unwatching` pages at the end of a run.
    fn minors_among_60(survival: f32, sparse: usize, written: usize, unwatching: usize) -> usize {
        const LIVE: usize = 32 * MIB;
        let (mut runs, mut kind, mut room) = (MinorRuns::NONE, CollectionKind::Full, 20 * MIB);
        let mut was_minor = false;
        let steps = (0..60).map(|_| {
            let survived = (room as f32 * survival) as usize;
            let work =
                if kind == CollectionKind::Full { 4 * LIVE } else { 4 * survived + 2 * sparse + written };
            let (allocated, died_young) = (room, room - survived);
            let outcome = Outcome {
                kind,
                sliced: false,
                live: LIVE,
                scanned: LIVE,
                fixed_work: 0,
                uncached: 0,
                allocated,
                freed: died_young,
                died_young,
                sparse,
                work,
                watching_work: if was_minor && kind == CollectionKind::Full { unwatching } else { 0 },
                doomed_share: 0.0,
                raced: 0,
            };
            was_minor = kind == CollectionKind::Minor;
            room = if kind == CollectionKind::Full { 20 * MIB } else { died_young };
            kind = match kind {
                CollectionKind::Full if runs.after_full(&outcome, room, true).is_some() => {
                    CollectionKind::Minor
                }
                CollectionKind::Full => CollectionKind::Full,
                CollectionKind::Minor => runs.after_minor(&outcome, room),
            };
            outcome.kind
        });
        steps.filter(|&kind| kind == CollectionKind::Minor).count()
    }

    #[test]
    fn minor_collections_are_chosen_only_where_they_pay() {
        assert_eq!(minors_among_60(0.0, 0, 0, 0), 57, "nothing survives");
        assert!((40..55).contains(&minors_among_60(0.2, 0, 8 * MIB, 0)), "survivors end runs");
        assert_eq!(minors_among_60(0.7, 0, 0, 0), 0, "most survive");
        assert_eq!(minors_among_60(0.3, 28 * MIB, 0, 0), 0, "old objects lie among the new");
        assert!((1..=5).contains(&minors_among_60(0.0, 0, 200 * MIB, 0)), "old objects are written");
        let [cheap, dear] = [0, 400 * MIB].map(|unwatching| minors_among_60(0.2, 0, 0, unwatching));
        assert!(dear < cheap * 2 / 3, "{dear} against {cheap}, though each run is dear to end");
    }
}
