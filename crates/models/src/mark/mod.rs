//! The helpers of a pause and the background marker, on the shared worklist.

#![allow(dead_code)]

#[path = "../../../../src/mark/background.rs"]
mod background;
mod marker;
#[path = "../../../../src/mark/pool.rs"]
mod pool;
#[path = "../../../../src/mark/report.rs"]
mod report;
#[path = "../../../../src/mark/work.rs"]
mod work;
#[path = "../../../../src/mark/worklist.rs"]
mod worklist;

mod thresholds {
    pub const MOST_MARKERS: usize = 3;
    pub const LEAST_SPLIT: usize = 1;
    pub const MOST_POOR_THEFTS: u32 = 1;
    pub const LEAST_SHARED: usize = 2;
}

use crate::Plain;
use background::{Background, Step};
use marker::{Graph, Marker, NODES, Permit, ROOTS};
use work::Work;

/// The work of a node that repays any theft, and of one that makes every thief nap.
const MUCH: Work = Work::from_bytes(1 << 30);
const LITTLE: Work = Work::from_bytes(1);

fn check(preemptions: usize, body: fn()) {
    check_up_to(None, preemptions, body);
}

fn check_up_to(executions: Option<usize>, preemptions: usize, body: fn()) {
    marker::HAS_HELPED.set(false);
    crate::check_up_to(executions, preemptions, body);
    assert!(marker::HAS_HELPED.get(), "the leader did all the work in every execution");
}

/// A leader with the roots of a new graph on its stack.
fn leader(work: Work) -> Marker {
    let mut leader = Marker::new(Permit::Arbitrary);
    leader.epoch = Some(Box::leak(Box::new(Graph { visits: std::array::from_fn(|_| Plain::new(0)), work })));
    leader.stack.extend(0..ROOTS);
    leader
}

/// Reading the visits is a data race unless every marker's work is ordered before it.
fn count_visits(leader: &Marker) -> Vec<u32> {
    leader.epoch.unwrap().visits.iter().map(|visits| visits.0.get()).collect()
}

fn assert_complete(leader: &Marker) {
    assert_eq!(count_visits(leader), [1; NODES]);
    assert_eq!(leader.report.work, leader.epoch.unwrap().work * NODES);
}

/// Nothing dismisses the helpers of one drain before the next begins.
fn drain_in_pause(markers: usize, work: Work, drains: usize) {
    let mut pool = pool::MarkerPool::new();
    pool.set_limit(markers);
    for _ in 0..drains {
        let mut leader = leader(work);
        pool.expect(MUCH);
        pool.drain(&mut leader);
        assert_complete(&leader);
    }
    pool.dismiss();
}

#[test]
fn two_markers_mark_everything_and_end() {
    check(2, || drain_in_pause(2, MUCH, 1));
}

#[test]
fn three_markers_mark_everything_and_end() {
    // There are too many executions for a test. `LOOM_MAX_PERMUTATIONS` tries more.
    check_up_to(Some(3000), 1, || drain_in_pause(3, MUCH, 1));
}

#[test]
fn markers_that_nap_are_woken_at_the_end() {
    check(1, || drain_in_pause(2, LITTLE, 1));
}

#[test]
fn a_late_helper_does_not_disturb_the_next_drain() {
    check(1, || drain_in_pause(2, MUCH, 2));
}

/// Runs `holder`, which holds the collector's lock, beside a thread that takes a few steps in the background.
fn beside_background(holder: impl FnOnce(&mut Background, &mut Marker)) {
    let mut leader = leader(MUCH);
    let mut control = Background::Unused;
    let thread = loom::thread::spawn(|| {
        for _ in 0..2 {
            background::step();
        }
    });
    control.resume(&mut leader).unwrap();
    holder(&mut control, &mut leader);
    control.retire(&mut leader);
    leader.push_deferred();
    while !leader.run(MUCH) {}
    assert_complete(&leader);
    thread.join().unwrap();
    assert_eq!(background::step(), Step::Halted);
}

#[test]
fn a_halted_background_marker_touches_nothing_until_it_is_resumed() {
    check(2, || {
        beside_background(|control, leader| {
            control.halt();
            let before = count_visits(leader);
            assert_eq!(background::step(), Step::Halted);
            assert_eq!(count_visits(leader), before);
            control.resume(leader).unwrap();
        });
    });
}

#[test]
fn an_assist_runs_out_of_entries_only_when_all_is_traced() {
    check(1, || {
        beside_background(|control, leader| {
            if control.refill(leader) {
                leader.run(MUCH);
                control.resume(leader).unwrap();
            }
            while control.refill(leader) {
                while !leader.run(MUCH) {}
            }
            let visits = count_visits(leader).iter().sum::<u32>() as usize;
            // Node 0 and its child wait if the node was deferred.
            assert_eq!(visits + 2 * leader.report.deferred.len(), NODES);
        });
    });
}
