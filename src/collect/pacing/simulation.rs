//! The pacer on simulated programs.

use super::*;

const DEFAULTS: Limits = Limits {
    least_heap: 4 * MIB,
    quota: None,
    percent: 100,
    expects_frees: false,
    generations: Generations::Off,
};

/// A heap of linked objects, and what the pacer has made of it.
struct Simulation {
    plan: Plan,
    limits: Limits,
    fixed_work: usize,
    doomed_share: f32,
    in_use: usize,
    resident: usize,
    peak: usize,
    collections: usize,
    work: usize,
}

impl Simulation {
    /// The work for each live byte.
    const DENSITY: usize = 6;
    const STEP: usize = 64 * KIB;

    fn new(limits: Limits) -> Self {
        let plan = Plan::FIRST;
        Self {
            plan,
            limits,
            fixed_work: 0,
            doomed_share: 0.0,
            in_use: 0,
            resident: 0,
            peak: 0,
            collections: 0,
            work: 0,
        }
    }

    fn size(&self) -> HeapSize {
        HeapSize { in_use: self.in_use, in_spans: self.in_use, resident: self.resident }
    }

    /// Allocates `bytes`. `live` gives what is reachable once so many are allocated.
    fn allocate(mut self, bytes: usize, live: impl Fn(usize) -> usize) -> Self {
        for done in (0..bytes).step_by(Self::STEP) {
            if self
                .plan
                .ceiling(Self::STEP, self.size(), &self.limits)
                .is_some_and(|most| self.in_use + Self::STEP > most)
            {
                self.collect(live(done).min(self.in_use));
            }
            self.in_use += Self::STEP;
            self.resident = self.resident.max(self.in_use);
            self.peak = self.peak.max(self.resident);
        }
        self
    }

    fn collect(&mut self, live: usize) {
        let outcome = Outcome {
            kind: CollectionKind::Full,
            sliced: false,
            live,
            scanned: live,
            doomed_share: self.doomed_share,
            raced: 0,
            allocated: self.plan.allocated(self.size()),
            freed: self.in_use - live,
            died_young: self.in_use - live,
            uncached: 0,
            sparse: 0,
            work: Self::DENSITY * live,
            fixed_work: self.fixed_work,
            watching_work: 0,
        };
        self.plan = self.plan.after(&outcome, self.resident, &self.limits);
        self.in_use = live;
        self.resident = self.resident.min(self.plan.retained(&self.limits)).max(live);
        self.collections += 1;
        self.work += outcome.work + outcome.fixed_work;
    }
}

#[test]
fn a_steady_program_doubles_its_heap_at_most_and_pays_the_same_at_every_scale() {
    for live in [10 * MIB, 100 * MIB, 1000 * MIB] {
        let steady = Simulation::new(DEFAULTS).allocate(40 * live, |_| live);
        assert!((live * 19 / 10..=live * 21 / 10).contains(&steady.peak), "{} for {live}", steady.peak);
        assert!((38..56).contains(&steady.collections), "{} collections", steady.collections);
    }
}

#[test]
fn a_growing_program_does_linear_work_and_overshoots_less_than_a_steady_one() {
    let growing = Simulation::new(DEFAULTS).allocate(4000 * MIB, |done| done);
    assert!(growing.work < 3 * Simulation::DENSITY * 4000 * MIB);
    let levelled = Simulation::new(DEFAULTS).allocate(1600 * MIB, |done| done.min(1000 * MIB));
    assert!(levelled.peak <= 1601 * MIB);
}

#[test]
fn a_shrinking_program_gives_memory_back_within_a_few_collections() {
    let spiked = Simulation::new(DEFAULTS).allocate(2000 * MIB, |_| 500 * MIB);
    assert!(spiked.resident > 900 * MIB);
    let shrunk = spiked.allocate(3200 * MIB, |_| 4 * MIB);
    assert!(shrunk.resident <= 50 * MIB, "{} MiB", shrunk.resident / MIB);
}

#[test]
fn a_quiet_program_is_collected_within_seconds_and_then_keeps_only_what_it_uses() {
    assert_eq!(quiet_time(Duration::from_millis(5), 0), QUIET_TIME);
    assert!(quiet_time(Duration::from_millis(5), 1000) <= Duration::from_secs(4));
    assert!(quiet_time(Duration::from_secs(1), 0) >= Duration::from_secs(50));
    let mut quiet = Simulation::new(DEFAULTS).allocate(1000 * MIB, |_| 300 * MIB);
    quiet.collect(6 * MIB);
    assert_eq!(Plan::retained_when_quiet(quiet.size(), &DEFAULTS), 6 * MIB);
}

#[test]
fn a_quota_holds_until_the_live_data_fills_it_and_then_work_stays_bounded() {
    let limits = Limits { quota: Some(120 * MIB), ..DEFAULTS };
    assert!(Simulation::new(limits).allocate(2000 * MIB, |_| 100 * MIB).peak <= 121 * MIB);
    let full = Simulation::new(limits).allocate(2000 * MIB, |_| 160 * MIB);
    assert!(full.peak <= 171 * MIB && full.collections < 220, "{} collections", full.collections);
}

#[test]
fn threads_and_roots_earn_headroom_as_live_data_does() {
    let crowded = Simulation { fixed_work: 1000 * THREAD_WORK, ..Simulation::new(DEFAULTS) };
    assert!(crowded.allocate(1000 * MIB, |_| MIB).work < 2 * 1000 * MIB);
}

#[test]
fn what_only_due_finalizers_keep_earns_none() {
    let mut finalizing = Simulation { doomed_share: 1.0, ..Simulation::new(DEFAULTS) };
    finalizing.in_use = 100 * MIB;
    finalizing.collect(100 * MIB);
    assert_eq!(finalizing.plan.headroom(finalizing.size(), &DEFAULTS), LEAST_HEADROOM);
}

#[test]
fn the_least_heap_is_reached_without_collecting_and_may_be_small() {
    for least_heap in [512 * KIB, 64 * MIB] {
        let tiny = Simulation::new(Limits { least_heap, ..DEFAULTS }).allocate(10 * least_heap, |_| 0);
        assert!(tiny.peak <= least_heap && tiny.collections <= 11);
    }
}
