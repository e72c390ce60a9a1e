//! Marking on another thread while mutators run, without the collector's lock.
//!
//! That thread calls [`step`] over and over. The holder of the lock feeds it through the shared worklist, and can
//! halt it between two steps. A halted background marker holds no lock and touches nothing, so the holder may
//! then stop the world, free spans or fork.

use super::Work;
use super::marker::{Marker, Permit};
use super::thresholds::LEAST_SHARED;
use super::worklist::{MarkerId, QUANTUM, WORKLIST};
use crate::mutex::Mutex;
use crate::sys::futex;
use crate::sys::futex::AtomicU32;
use crate::sys::memory::OutOfMemory;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The background marker borrows a helper's outbox, since helpers run only in pauses.
const ID: MarkerId = MarkerId(1);

const HALTED: u32 = 0;
const READY: u32 = 1;
const STEPPING: u32 = 2;
/// In a step, whose end the holder of the collector's lock is waiting for.
const HALTING: u32 = 3;

static STATE: AtomicU32 = AtomicU32::new(HALTED);
/// Taken only within a step, or while halted.
static MARKER: Mutex<Marker> = Mutex::new(Marker::new(Permit::Described));

/// What a call of [`step`] did.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Step {
    /// It marked, and there may be more to do.
    Marked,
    /// It found nothing to trace. Only a drain can tell whether marking is complete.
    Idle,
    /// It may not mark now.
    Halted,
}

/// Marks for some microseconds, if the background marker is resumed and has entries. It never sleeps.
pub fn step() -> Step {
    if STATE.compare_exchange(READY, STEPPING, Acquire, Relaxed).is_err() {
        return Step::Halted;
    }
    let step = mark_quantum(&mut MARKER.lock());
    let leave = |state| Some(if state == HALTING { HALTED } else { READY });
    if STATE.fetch_update(Release, Relaxed, leave) == Ok(HALTING) {
        futex::wake(&STATE, 1);
    }
    step
}

fn mark_quantum(marker: &mut Marker) -> Step {
    if marker.stack.is_empty() && !WORKLIST.steal(ID, marker) {
        return Step::Idle;
    }
    marker.run(QUANTUM * 2);
    if marker.stack.len() >= LEAST_SHARED {
        WORKLIST.share(ID, marker);
    }
    WORKLIST.hand_in(ID, marker);
    Step::Marked
}

/// The leader's control of the background marker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Background {
    /// It has no entries and no report.
    Unused,
    Halted,
    Resumed,
}

impl Background {
    /// Hands the leader's stack to the background marker, and lets that run.
    pub fn resume(&mut self, leader: &mut Marker) -> Result<(), OutOfMemory> {
        if *self == Self::Unused {
            let mut marker = MARKER.lock();
            marker.start()?;
            marker.epoch = leader.epoch;
        }
        if *self != Self::Resumed {
            *self = Self::Resumed;
            STATE.store(READY, Release);
        }
        WORKLIST.publish(MarkerId::LEADER, leader, leader.stack.len())
    }

    /// Waits for the end of the step in progress, and prevents any other.
    pub fn halt(&mut self) {
        if *self != Self::Resumed {
            return;
        }
        *self = Self::Halted;
        let ask = |state| Some(if state == STEPPING { HALTING } else { HALTED });
        if STATE.fetch_update(Acquire, Relaxed, ask) == Ok(STEPPING) {
            while !futex::spin_until(|| STATE.load(Acquire) == HALTED) {
                futex::wait(&STATE, HALTING, None);
            }
        }
    }

    /// Refills the leader's empty stack. If that fails, the background marker has nothing left to trace either,
    /// and the leader has its report.
    pub fn refill(&mut self, leader: &mut Marker) -> bool {
        if *self == Self::Unused {
            return false;
        }
        if WORKLIST.steal(MarkerId::LEADER, leader) {
            return true;
        }
        let was_resumed = *self == Self::Resumed;
        self.halt();
        if !WORKLIST.steal(MarkerId::LEADER, leader) {
            let mut marker = MARKER.lock();
            for _ in 0..marker.stack.len().div_ceil(2).min(LEAST_SHARED) {
                leader.push(marker.stack.pop().expect("half of the entries are left"));
            }
        }
        WORKLIST.collect_report(ID, leader);
        if was_resumed {
            *self = Self::Resumed;
            STATE.store(READY, Release);
        }
        !leader.stack.is_empty()
    }

    /// Halts the background marker, and moves all of its entries and its report to the leader.
    pub fn retire(&mut self, leader: &mut Marker) {
        if *self == Self::Unused {
            return;
        }
        self.halt();
        let mut marker = MARKER.lock();
        while !marker.stack.is_empty() || WORKLIST.steal(ID, &mut marker) {
            for &entry in marker.stack.iter() {
                leader.push(entry);
            }
            marker.stack.clear();
        }
        marker.shrink();
        WORKLIST.shrink(MarkerId::LEADER);
        WORKLIST.collect_report(ID, leader);
        *self = Self::Unused;
    }

    /// The work that the background marker has done, and that is not yet in the leader's report.
    pub fn uncollected_work(self) -> Work {
        if self == Self::Unused { Work::ZERO } else { WORKLIST.uncollected_work(ID) }
    }
}
