//! Which offsets into an object count as pointers to it, where a program has restricted them.
//!
//! The restriction holds for words in the heap and in static data, and never for stacks.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// Offsets from here up cannot be allowed.
pub const OFFSET_LIMIT: usize = 4096;

static RESTRICTED: AtomicBool = AtomicBool::new(false);
static ALLOWED: [AtomicBool; OFFSET_LIMIT] = [const { AtomicBool::new(false) }; _];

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
    let Some(entry) = ALLOWED.get(offset) else { return false };
    entry.store(true, Relaxed);
    true
}

/// Whether the offset counts under the restriction.
#[inline(always)]
pub fn is_allowed(offset: usize) -> bool {
    ALLOWED.get(offset).is_some_and(|entry| entry.load(Relaxed))
}
