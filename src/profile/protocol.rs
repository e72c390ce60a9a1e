//! The form of a heap snapshot. The `tidemark-profile` crate, which reads it, compiles this file too.
//!
//! A snapshot is [`MAGIC`], the [`VERSION`], and records. Each record is a tag and its fields. Every number is in
//! LEB128, and a text is its length and its bytes. A *site* is two numbers: one more than a module's index and an
//! address in its file, or zero and an address in memory. A *distance* is the difference between two objects'
//! addresses in granules, zigzag-encoded. Counts of objects are in units of [`ONE_OBJECT`].
//!
//! Objects come in breadth-first order. The first pointer to an object makes it a *child*, and children are only
//! counted, since the order says which they are. Any other pointer is a *cross edge*, and names its target. So a
//! list or a tree takes three bytes an object, and the reader need not look up its addresses.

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
/// Begins the roots of one source: its name, a thread's id or zero, that thread's name.
pub const SOURCE: u64 = 5;
/// The pointer's site, its [`Strength`], the distance from the last root's target to this one's.
pub const ROOT: u64 = 6;
/// A [`Strength`], the number of objects that such roots are the first to point to, and then those objects and all
/// their descendants. An object is its distance from the last, its size in granules, twice the distance to the
/// target of each cross edge, and one more than twice the number of its children. No wave is stronger than the last.
pub const WAVE: u64 = 7;
/// Distance from the last sample, its stack's index, the objects and bytes that it stands for.
pub const SAMPLE: u64 = 8;
/// Text for the reader.
pub const NOTE: u64 = 9;
/// Start, end and name of a mapping, in which sites outside all modules may lie.
pub const MAPPING: u64 = 10;
/// Always last: the nanoseconds for which the process was stopped.
pub const END: u64 = 11;
/// Why the graph could not be read. Any roots and waves before this are to be ignored.
pub const NO_GRAPH: u64 = 12;

/// The distance between two addresses, which are in granules.
#[allow(dead_code, reason = "only the writer needs it")]
#[inline(always)]
pub fn distance(from: u64, to: u64) -> u64 {
    let difference = to.wrapping_sub(from) as i64;
    (difference << 1 ^ difference >> 63) as u64
}

/// The address at a distance from another, in granules.
#[inline(always)]
pub fn moved(from: u64, distance: u64) -> u64 {
    from.wrapping_add(distance >> 1 ^ (distance & 1).wrapping_neg())
}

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
    Doubtful,
    /// No root: a block from `malloc` that nothing reaches.
    Lost,
}

impl Strength {
    /// Strongest first, which is the order of their numbers.
    pub const ALL: [Self; 5] = [Self::Variable, Self::Transient, Self::Implicit, Self::Doubtful, Self::Lost];
}
