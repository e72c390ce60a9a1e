//! The time limit, which is the pause goal.

use super::start;
use super::variables::variables;
use crate::lock::{self, Locked};
use core::time::Duration;

/// `GC_TIME_UNLIMITED`.
const UNLIMITED: usize = 999_999;

variables! {
    #[unsafe(no_mangle)] pub GC_time_limit: usize = UNLIMITED;
    NANOSECONDS: usize = 0;
    /// The milliseconds that the collector was last told of. The program may assign to the variable.
    APPLIED: usize = UNLIMITED;
}

#[repr(C)]
pub struct TimeLimit {
    pub milliseconds: usize,
    pub nanoseconds: usize,
}

/// Passes the limit on if the program has changed the variable.
pub fn apply_if_changed(locked: &Locked) {
    if GC_time_limit.get() != APPLIED.get() {
        apply(locked);
    }
}

fn apply(locked: &Locked) {
    let milliseconds = GC_time_limit.get();
    APPLIED.set(milliseconds);
    let goal = Duration::from_millis(milliseconds as u64)
        .saturating_add(Duration::from_nanos(NANOSECONDS.get() as u64));
    let is_wanted = milliseconds != UNLIMITED && !start::is_set(c"GC_DISABLE_INCREMENTAL");
    locked.config().set_pause_goal(is_wanted.then_some(goal));
}

pub fn set(limit: TimeLimit) {
    let locked = lock::lock();
    GC_time_limit.set(limit.milliseconds);
    NANOSECONDS.set(limit.nanoseconds);
    // The start reads the environment, which has the last word, and then applies the limit.
    if start::has_started() {
        apply(&locked);
    }
}

pub fn get() -> TimeLimit {
    TimeLimit { milliseconds: GC_time_limit.get(), nanoseconds: NANOSECONDS.get() }
}
