//! Telling chains of ordered finalizers that are draining from those that are as good as stuck.
//!
//! A collection finalizes one link of each chain. If the links that wait earned headroom, a program that keeps
//! dropping chains would add more of them in each collection than leave. If they earned none, one long chain would be
//! marked again for every few allocations. So they earn none up to a *depth*, which rises while the backlog does.

#![forbid(unsafe_code)]

use crate::collect::pacing::constants::{BACKLOG_GROWTH, DEEPEST_DOOMED_CHAIN, SHALLOWEST_DOOMED_CHAIN};

/// The history of the finalizers whose objects are unreachable, and which wait for others.
pub struct Backlog {
    /// How many links each due finalizer is taken to lead to.
    depth: usize,
    /// The most that have waited of late.
    peak: usize,
}

impl Backlog {
    pub const NONE: Self = Self { depth: SHALLOWEST_DOOMED_CHAIN, peak: 0 };

    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Takes in how many finalizers a full collection has made `due`, and how many it has left `waiting`.
    pub fn observe(&mut self, due: usize, waiting: usize) {
        let is_growing = waiting > self.peak + BACKLOG_GROWTH.of(due);
        self.peak = self.peak.clamp(waiting, 2 * waiting);
        let depth = if is_growing { 2 * self.depth } else { self.depth };
        let enough = 2 * (waiting / due.max(1) + 1);
        self.depth = depth.min(enough).clamp(SHALLOWEST_DOOMED_CHAIN, DEEPEST_DOOMED_CHAIN);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_depth_follows_a_growing_backlog_and_not_a_stuck_one() {
        let (mut growing, mut stuck) = (Backlog::NONE, Backlog::NONE);
        for collection in 1..=20 {
            growing.observe(100 * collection, 10_000 * collection);
            stuck.observe(1000, 1_000_000 - 5000 * (collection % 2));
        }
        assert!((100..=202).contains(&growing.depth()), "{}", growing.depth());
        assert!(stuck.depth() <= 4 * SHALLOWEST_DOOMED_CHAIN, "{}", stuck.depth());
        growing.observe(1000, 0);
        assert_eq!(growing.depth(), SHALLOWEST_DOOMED_CHAIN);
    }
}
