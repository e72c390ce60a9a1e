//! A bit for each granule of the heap, which the lock's holder writes and any thread may read.
//!
//! It says where an object with a finalizer begins. The table is mapped only for programs that need that.

use super::GRANULE;
use super::space::SPACE;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// The word for an address of the heap, and the index of its bit there. Panics unless the table is mapped.
#[inline(always)]
fn place(address: usize) -> (&'static AtomicU64, usize) {
    let granule = SPACE.offset_of(address).expect("an address of the heap") / GRANULE;
    let table = SPACE.granule_bits().expect("the table is mapped");
    // SAFETY: the table is mapped in step with the heap, for good.
    (unsafe { &*(table as *const AtomicU64).add(granule / 64) }, granule % 64)
}

#[inline(always)]
pub fn contains(address: usize) -> bool {
    let (word, index) = place(address);
    word.load(Relaxed) >> index & 1 == 1
}

/// Inverts the `bits` from that of `base` on, which must lie within its kilobyte.
#[inline(always)]
pub fn flip(base: usize, bits: u64) {
    let (word, index) = place(base);
    word.store(word.load(Relaxed) ^ bits << index, Relaxed);
}
