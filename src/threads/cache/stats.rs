//! Counting what passes through caches, at no cost to the fast paths.

use super::Cache;
use super::list::{FREED, capacity};

/// Totals for one cache or several.
#[derive(Clone, Copy, Default)]
pub struct CacheStats {
    /// Objects handed to the program.
    pub allocations: usize,
    /// Bytes of small objects that the program freed.
    pub freed_bytes: usize,
    /// Bytes that wait to be handed out.
    pub cached_bytes: usize,
    /// Bytes that went back to the heap.
    pub unused_bytes: usize,
}

impl Cache {
    /// What has passed through the cache, and what is in it.
    pub fn stats(&self) -> CacheStats {
        let mut stats = CacheStats {
            allocations: self.supplied.get(),
            unused_bytes: self.unused.get(),
            ..CacheStats::default()
        };
        for bin in self.bins() {
            let (list, class) = (&self.lists[bin.index()], bin.class());
            let held = capacity(class).saturating_sub(list.room()) + list.reserve().len() * class.slots();
            let freed = list.count.get() / FREED;
            stats.allocations = stats.allocations.wrapping_add(freed).wrapping_sub(held);
            stats.freed_bytes += freed * class.size();
            stats.cached_bytes += held * class.size();
        }
        stats
    }
}

impl CacheStats {
    /// The bytes ever handed to the program, if these are the totals of all caches.
    pub fn allocated_bytes(&self) -> usize {
        let taken = crate::heap::usage::USAGE.taken.get();
        (taken + self.freed_bytes).saturating_sub(self.cached_bytes + self.unused_bytes)
    }
}

impl core::ops::Add for CacheStats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            allocations: self.allocations.wrapping_add(other.allocations),
            freed_bytes: self.freed_bytes + other.freed_bytes,
            cached_bytes: self.cached_bytes + other.cached_bytes,
            unused_bytes: self.unused_bytes + other.unused_bytes,
        }
    }
}
