//! Large blocks that a thread has freed and keeps, so that using a buffer again takes no lock.
//!
//! To the heap they are in use, though nothing points to them. So every pause frees them before it marks.
//! A block changes hands in one atomic swap, and is thus either here or in a register wherever its thread stops.

use crate::heap::usage::Counter;
use crate::heap::{Heap, Object};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

/// All zeros is empty. A block's second word is its keeper's to use, and is zeroed when the block leaves.
pub struct LargeCache {
    /// The blocks' addresses, or zeros. Only the owner stores an address.
    places: [AtomicUsize; 4],
    evictions: Counter,
}

/// Stores `new` in a place, and returns the block that was there.
#[inline(always)]
fn exchange(place: &AtomicUsize, new: usize) -> Option<usize> {
    let block = Some(place.swap(new, AcqRel)).filter(|&block| block != 0)?;
    // SAFETY: the swap has made the block the caller's.
    unsafe { (block as *mut usize).add(1).write(0) };
    Some(block)
}

impl LargeCache {
    /// The largest block that is worth keeping. The lock is little beside the cost of filling a larger one.
    pub const LARGEST: usize = 1 << 20;

    /// Takes a block that `suits`.
    #[inline(always)]
    pub fn take(&self, suits: impl Fn(Object) -> bool) -> Option<usize> {
        let is_wanted =
            |place: &&AtomicUsize| Object::slot_containing(place.load(Relaxed)).is_some_and(&suits);
        exchange(self.places.iter().find(is_wanted)?, 0)
    }

    /// Keeps a block. Returns one that had to make way, which the caller must free.
    ///
    /// # Safety
    /// The block must be large, writable, given up by the program, and without a finalizer or a link.
    #[inline(always)]
    pub unsafe fn keep(&self, block: usize) -> Option<usize> {
        if let Some(vacant) = self.places.iter().find(|place| place.load(Relaxed) == 0) {
            vacant.store(block, Release);
            return None;
        }
        self.evictions.add(1);
        exchange(&self.places[self.evictions.get() % self.places.len()], block)
    }

    /// The blocks that are kept. The owner must be the caller, or stopped.
    pub fn blocks(&self) -> impl Iterator<Item = Object> {
        self.places.iter().filter_map(|place| Object::at(place.load(Relaxed)))
    }

    /// Frees every block. Any thread may do this, while the owner runs.
    pub fn flush(&self, heap: &mut Heap) {
        for place in &self.places {
            if place.load(Relaxed) != 0
                && let Some(block) = exchange(place, 0).and_then(Object::at)
            {
                heap.free(block);
            }
        }
    }
}
