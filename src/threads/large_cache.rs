//! Large blocks that a thread has freed and keeps, so that using a buffer again takes no lock.
//!
//! To the heap they are in use, though nothing points to them. So every pause frees them before it marks.
//! A block changes hands in one atomic swap, and is thus either here or in a register wherever its thread stops.

use crate::heap::usage::Counter;
use crate::heap::{Heap, Object};
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// All zeros is empty. A block's second word is its keeper's to use, and is zeroed when the block leaves.
pub struct LargeCache {
    places: [Place; 4],
    evictions: Counter,
    /// Whether a block has been taken since the last [`LargeCache::flush_if_unused`].
    is_used: AtomicBool,
}

struct Place {
    /// A block's address, or zero. Only the owner stores an address.
    block: AtomicUsize,
    /// The largest block that may be put here without the lock. It changes only under the lock.
    capacity: Counter,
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
            |place: &&Place| Object::slot_containing(place.block.load(Relaxed)).is_some_and(&suits);
        let place = self.places.iter().find(is_wanted)?;
        self.is_used.store(true, Relaxed);
        exchange(&place.block, 0)
    }

    /// Keeps a block if a vacant place has the capacity, and returns whether one had.
    ///
    /// # Safety
    /// The block must be large, writable, given up by the program, and without a finalizer or a link.
    #[inline(always)]
    pub unsafe fn try_keep(&self, block: Object) -> bool {
        let fits = |place: &&Place| place.block.load(Relaxed) == 0 && place.capacity.get() >= block.size();
        let Some(place) = self.places.iter().find(fits) else { return false };
        place.block.store(block.start, Release);
        true
    }

    /// Keeps a block, and frees another if no place is vacant. Returns by how many bytes the capacity has grown.
    ///
    /// # Safety
    /// The block must be large, writable, given up by the program, and without a finalizer or a link.
    pub unsafe fn keep(&self, block: Object, heap: &mut Heap) -> usize {
        let vacant = self.places.iter().find(|place| place.block.load(Relaxed) == 0);
        let place = vacant.unwrap_or_else(|| {
            self.evictions.add(1);
            &self.places[self.evictions.get() % self.places.len()]
        });
        let growth = block.size().saturating_sub(place.capacity.get());
        place.capacity.add(growth);
        if let Some(evicted) = exchange(&place.block, block.start).and_then(Object::at) {
            heap.free(evicted);
        }
        growth
    }

    /// The blocks that are kept. The owner must be the caller, or stopped.
    pub fn blocks(&self) -> impl Iterator<Item = Object> {
        self.places.iter().filter_map(|place| Object::at(place.block.load(Relaxed)))
    }

    /// Flushes the cache unless a block has been taken from it since the last call.
    pub fn flush_if_unused(&self, heap: &mut Heap) {
        if self.is_used.load(Relaxed) {
            self.is_used.store(false, Relaxed);
        } else {
            self.flush(heap);
        }
    }

    /// Frees every block, and takes the capacity away. Any thread may do this, while the owner runs.
    pub fn flush(&self, heap: &mut Heap) {
        for place in &self.places {
            place.capacity.set(0);
            if place.block.load(Relaxed) != 0
                && let Some(block) = exchange(&place.block, 0).and_then(Object::at)
            {
                heap.free(block);
            }
        }
    }
}
