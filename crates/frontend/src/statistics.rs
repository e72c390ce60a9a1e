//! What `--stats` prints.

use std::fmt;

/// The collector's figures for one run. They display as `name: value` lines, each ending in a newline.
#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics {
    /// Objects allocated.
    pub allocations: u64,
    /// Collections run.
    pub collections: u64,
    /// Bytes that collections freed.
    pub reclaimed_bytes: u64,
    /// Bytes that the last collection kept.
    pub live_bytes: u64,
    /// The largest size of the heap.
    pub peak_heap_bytes: u64,
    /// The unused share of the pages that hold live objects, from 0 to 1.
    pub fragmentation: f64,
}

impl fmt::Display for Statistics {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "allocations: {}", self.allocations)?;
        writeln!(out, "collections: {}", self.collections)?;
        writeln!(out, "bytes reclaimed: {}", self.reclaimed_bytes)?;
        writeln!(out, "live bytes: {}", self.live_bytes)?;
        writeln!(out, "peak heap bytes: {}", self.peak_heap_bytes)?;
        writeln!(out, "fragmentation: {:.1}%", self.fragmentation * 100.0)
    }
}
