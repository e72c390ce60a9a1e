//! The counts at which markers change how they share work. `crates/models` puts in smaller ones, so that a few
//! nodes take every path.

/// The most markers, the collecting thread included.
pub const MOST_MARKERS: usize = 16;
/// Up to this many entries in an outbox, a thief leaves none for the next.
pub const LEAST_SPLIT: usize = 256;
/// After this many thefts in a row that did not repay, a marker takes naps.
pub const MOST_POOR_THEFTS: u32 = 3;
/// With this many entries on its stack, the background marker keeps some ready for an assist.
pub const LEAST_SHARED: usize = 64;
