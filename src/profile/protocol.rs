//! The form of a heap snapshot. The `tidemark-profile` crate, which reads it, compiles this file too.
//!
//! A snapshot is [`MAGIC`], the [`VERSION`], and records. Each record is a tag and its fields. Every number is in
//! LEB128, and a text is its length and its bytes. A *site* is two numbers: one more than a module's index and an
//! address in its file, or zero and an address in memory. A *distance* is the difference between two objects'
//! addresses in granules, zigzag-encoded. Counts of objects are in units of [`ONE_OBJECT`].

pub const MAGIC: &[u8] = b"tidemark-heap-snapshot\n";
pub const VERSION: u64 = 1;
pub const GRANULE: u64 = 16;
/// A sample stands for a number of objects that need not be whole.
pub const ONE_OBJECT: u64 = 256;

/// Always first: process id, program, occasion, nanoseconds so far, sampling interval, peak bytes, nanoseconds at the peak.
pub const PROCESS: u64 = 1;
/// Path, build ID.
pub const MODULE: u64 = 2;
/// Objects and bytes ever allocated, bytes at the peak, the number of sites, the sites from the innermost on.
pub const STACK: u64 = 3;
/// Nanoseconds so far, bytes in use, heap bytes, resident bytes, pauses so far, nanoseconds of pauses so far.
pub const MOMENT: u64 = 4;
/// Begins the roots of one source: its [`Strength`], its name, a thread's id or zero, that thread's name.
pub const SOURCE: u64 = 5;
/// The pointer's site, whether it is doubtful, the distance from the last root's target to this one's.
pub const ROOT: u64 = 6;
/// Distance from the last object, size, one more than the distance to each object that it points to, zero.
pub const OBJECT: u64 = 7;
/// Distance from the last sample, its stack's index, the objects and bytes that it stands for.
pub const SAMPLE: u64 = 8;
/// Text for the reader.
pub const NOTE: u64 = 9;
/// Start, end and name of a mapping, in which roots outside all modules may lie.
pub const MAPPING: u64 = 10;
/// Always last: the nanoseconds for which the process was stopped.
pub const END: u64 = 11;

/// How good a reason a root is for an object to be alive. An object is credited to the best that reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Strength {
    /// Static data, thread-locals and registered ranges.
    Variable,
    /// Stacks, registers and mappings, which often hold stale copies of pointers.
    Transient,
    /// What the collector keeps without a pointer from the program.
    Implicit,
    /// A word that may be no pointer at all.
    #[allow(dead_code, reason = "the writer flags single roots, and the reader gives them this strength")]
    Doubtful,
    /// No root: a block from `malloc` that nothing reaches.
    Lost,
}
