//! Counting what passes through caches, at no cost to the fast paths.

use super::Cache;
use super::list::{FREED, List};
use crate::heap::Bin;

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

/// How many slots a list and its reserve hold.
fn held(bin: Bin, list: &List) -> usize {
    list.len(bin.class()).max(0) as usize + list.reserve().len() * bin.class().slots()
}

impl Cache {
    /// What has passed through the cache, and what is in it. While the owner runs, the figures are estimates.
    pub fn stats(&self) -> CacheStats {
        let mut stats = CacheStats {
            allocations: self.supplied.get().wrapping_add(self.bypassed.get()),
            unused_bytes: self.unused.get(),
            cached_bytes: self.cached_bytes(|_| true),
            freed_bytes: 0,
        };
        for (bin, list) in self.open_lists() {
            let freed = list.count.get() / FREED;
            stats.allocations = stats.allocations.wrapping_add(freed).wrapping_sub(held(bin, list));
            stats.freed_bytes += freed * bin.class().size();
        }
        stats
    }

    /// The bytes that wait in the `wanted` bins.
    pub(super) fn cached_bytes(&self, wanted: impl Fn(Bin) -> bool) -> usize {
        let lists = self.open_lists().filter(|&(bin, _)| wanted(bin));
        let large = self.large.objects().filter(|object| wanted(object.bin()));
        let small = lists.map(|(bin, list)| held(bin, list) * bin.class().size());
        small.chain(large.map(|object| object.size())).sum()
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
