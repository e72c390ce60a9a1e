//! Which offsets into an object count as pointers to it, where a program has restricted them.
//!
//! The restriction holds for words in the heap and in static data, and never for stacks.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8};

/// Offsets from here up cannot be allowed.
pub const OFFSET_LIMIT: usize = 4096;

static RESTRICTED: AtomicBool = AtomicBool::new(false);
/// All ones for an allowed offset. The last entry stands for all beyond the limit.
static ALLOWED: [AtomicU8; OFFSET_LIMIT + 1] = [const { AtomicU8::new(0) }; _];

/// Makes only an object's start and the allowed offsets count, or every offset again.
pub fn set_restricted(restricted: bool) {
    allow(0);
    RESTRICTED.store(restricted, Relaxed);
}

#[inline]
pub fn is_restricted() -> bool {
    RESTRICTED.load(Relaxed)
}

/// Lets an offset count. Returns false if it is too large.
pub fn allow(offset: usize) -> bool {
    ALLOWED[..OFFSET_LIMIT].get(offset).inspect(|entry| entry.store(u8::MAX, Relaxed)).is_some()
}

/// All ones if the offset counts under the restriction, or else zero.
#[inline(always)]
pub fn mask(offset: usize) -> u8 {
    ALLOWED[offset.min(OFFSET_LIMIT)].load(Relaxed)
}
