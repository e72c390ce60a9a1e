//! Noticing that the background thread's processor was not spare after all.
//!
//! A task that the thread displaces wakes on a mutator's processor instead, and preempts the mutator each time.
//! A client of a server on the same machine does that for every request. Slices then serve the program better.

use super::trigger::now;
use crate::sys::limits;
use core::time::Duration;

/// The time between two looks, and the preemptions for each processor that are too many in that time. Threads that
/// merely share processors cause about one.
const INTERVAL: Duration = Duration::from_millis(1);
const MOST_PREEMPTIONS: usize = 3;

/// Watches how often the process's threads are preempted.
pub(super) struct Crowding {
    processors: usize,
    last_look: Duration,
    preemptions: usize,
}

impl Crowding {
    pub fn new() -> Self {
        let mut crowding =
            Self { processors: limits::processors(), last_look: Duration::ZERO, preemptions: 0 };
        crowding.restart();
        crowding
    }

    /// Leaves the time since the last look out of the next one.
    pub fn restart(&mut self) {
        self.last_look = now();
        self.preemptions = limits::preemptions().unwrap_or(0);
    }

    /// Whether there were too many preemptions since the last look. It looks at most once in an [`INTERVAL`].
    pub fn is_crowded(&mut self) -> bool {
        if now() - self.last_look < INTERVAL {
            return false;
        }
        limits::preemptions().is_some_and(|preemptions| self.observe(now(), preemptions))
    }

    fn observe(&mut self, time: Duration, preemptions: usize) -> bool {
        let allowed = (time - self.last_look).as_micros() as usize * MOST_PREEMPTIONS * self.processors;
        let is_crowded = (preemptions - self.preemptions) * INTERVAL.as_micros() as usize > allowed;
        self.last_look = time;
        self.preemptions = preemptions;
        is_crowded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_for_each_processor_decides() {
        let is_crowded = |processors, millis, preemptions: usize| {
            let mut crowding = Crowding { processors, last_look: Duration::ZERO, preemptions: 100 };
            crowding.observe(Duration::from_millis(millis), 100 + preemptions)
        };
        assert!(is_crowded(2, 1, 20));
        assert!(!is_crowded(2, 1, 2) && !is_crowded(2, 10, 20) && !is_crowded(64, 1, 20));
    }
}
