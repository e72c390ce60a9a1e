//! The race between marking and allocation, during a collection with short pauses.
//!
//! The collection begins about one *runway* before the headroom is used up. Marking must keep above a line that reaches
//! its expected work at the end of the runway, and the most that it could take at the *bound*. A mutator that gets
//! ahead of the line assists. At the bound, the collection is finished in one pause.

use super::constants::*;
use core::time::Duration;

/// The terms of one race. Bytes are counted from its start.
#[derive(Clone, Copy)]
pub struct Race {
    runway: usize,
    bound: usize,
    expected: usize,
    worst: usize,
}

impl Race {
    /// The race for a collection that is `expected` to take so much work, in a heap with `in_use` bytes.
    pub fn new(expected: usize, runway: usize, headroom: usize, in_use: usize) -> Self {
        /// More than any heap, and little enough that no sum overflows.
        const ENDLESS: usize = 1 << 48;
        let (runway, headroom) = (runway.min(ENDLESS), headroom.min(ENDLESS));
        let bound = runway + overrun(headroom);
        Self { runway: runway.max(1), bound, expected, worst: 2 * expected + DENSEST_WORK * (in_use + bound) }
    }

    /// The work that must be done by the time that `bytes` are allocated, or `None` past the bound.
    pub fn required(&self, bytes: usize) -> Option<usize> {
        let along =
            |work: usize, part: usize, whole: usize| (work as u128 * part as u128 / whole as u128) as usize;
        let head_start = HEAD_START_SHARE.of(self.runway);
        if bytes <= self.runway {
            Some(along(self.expected, bytes.saturating_sub(head_start), self.runway - head_start))
        } else if bytes < self.bound {
            Some(
                self.expected
                    + along(self.worst - self.expected, bytes - self.runway, self.bound - self.runway),
            )
        } else {
            None
        }
    }

    /// The bytes that the background marker would have needed alone, if this race took `bytes`.
    pub fn needed(&self, bytes: usize, assisted: bool) -> usize {
        if assisted { bytes.max(self.runway) } else { bytes }
    }
}

/// How far beyond the `headroom` a race may go.
pub fn overrun(headroom: usize) -> usize {
    OVERRUN_SHARE.of(headroom).max(LEAST_OVERRUN)
}

/// How many bytes before the end of the `headroom` a race begins, if a background marker last `needed` so many.
pub fn lead(headroom: usize, needed: Option<usize>) -> usize {
    let (least, most) = (LEAST_RUNWAY.of(headroom), LONGEST_RUNWAY.of(headroom));
    needed.map_or(SLICED_RUNWAY.of(headroom), |needed| needed.clamp(least, most))
}

/// The runway of that race, which has a margin so that mutators seldom have to assist.
pub fn runway(headroom: usize, needed: Option<usize>) -> usize {
    lead(headroom, needed.map(|needed| RUNWAY_MARGIN.of(needed)))
}

/// The work that even slow marking does in this time.
pub fn work_in(time: Duration) -> usize {
    time.as_nanos() as usize * PAUSE_WORK_PER_MICROSECOND / 1000
}

/// How much work a whole collection does in a microsecond, on this machine and in this program.
#[derive(Clone, Copy)]
pub struct Speed {
    expected: usize,
    best: Option<usize>,
    /// The work of the last collection that one pause would have saved, since it traces nothing twice.
    pub retraced: usize,
}

impl Speed {
    pub const UNSEEN: Self = Self { expected: USUAL_SPEED, best: None, retraced: 0 };

    /// Learns from a collection that did `work` in one pause.
    pub fn observe(&mut self, work: usize, took: Duration) {
        let seen = work / (took.as_micros() as usize).max(1);
        self.best = self.best.max(Some(seen));
        self.expected = seen.max(self.expected.midpoint(seen)).max(PAUSE_WORK_PER_MICROSECOND);
        self.retraced = 0;
    }

    /// Follows a collection in slices. A busy moment must not rule out single pauses for good.
    pub fn recover(&mut self) {
        let best = self.best.unwrap_or(2 * USUAL_SPEED);
        self.expected = self.expected.max(SPEED_RECOVERY.of(self.expected).min(best));
    }

    pub fn fits(&self, work: usize, goal: Duration) -> bool {
        work.saturating_sub(self.retraced) / self.expected <= goal.as_micros() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes that a program allocates before marking, which each of them adds `work_per_byte` to, catches up.
    fn bytes_to_finish(race: Race, work: usize, work_per_byte: usize) -> Option<usize> {
        let caught_up =
            |&bytes: &usize| race.required(bytes).is_none_or(|done| done >= work + work_per_byte * bytes);
        (0..).step_by(16 * KIB).find(caught_up).filter(|&bytes| race.required(bytes).is_some())
    }

    #[test]
    fn marking_ends_with_the_runway_if_the_estimate_holds_and_before_the_bound_if_not() {
        let race = Race::new(300 * MIB, 8 * MIB, 32 * MIB, 56 * MIB);
        assert_eq!(race.required(4 * MIB), Some(0));
        assert_eq!(bytes_to_finish(race, 300 * MIB, 0), Some(8 * MIB));
        for (work, work_per_byte) in [(600 * MIB, 0), (300 * MIB, 22), (1200 * MIB, 22)] {
            assert!(bytes_to_finish(race, work, work_per_byte).is_some_and(|bytes| bytes < 24 * MIB));
        }
        assert_eq!(race.required(24 * MIB), None);
    }

    #[test]
    fn one_pause_is_chosen_by_the_speed_that_was_seen() {
        let (mut speed, goal) = (Speed::UNSEEN, Duration::from_millis(1));
        assert!(!speed.fits(10 * MIB, goal));
        speed.observe(2 * MIB, Duration::from_micros(150));
        assert!(speed.fits(10 * MIB, goal));
        speed.observe(10 * MIB, Duration::from_millis(5));
        assert!(!speed.fits(10 * MIB, goal));
        for _ in 0..100 {
            speed.recover();
        }
        assert!(speed.fits(10 * MIB, goal) && !speed.fits(20 * MIB, goal));
    }

    #[test]
    fn the_runway_follows_what_the_background_marker_needs() {
        let race = Race::new(300 * MIB, 8 * MIB, 32 * MIB, 56 * MIB);
        assert!(runway(32 * MIB, Some(race.needed(4 * MIB, false))) < 8 * MIB);
        assert!(runway(32 * MIB, Some(race.needed(4 * MIB, true))) > 8 * MIB);
        assert_eq!(runway(32 * MIB, Some(usize::MAX)), 28 * MIB);
    }
}
