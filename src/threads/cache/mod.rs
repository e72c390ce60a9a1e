//! A thread's free slots: for each bin a free list and a reserve of new spans, and reserves of large objects.
//!
//! The owner changes its lists without a lock, and it can be stopped at any instruction. So a slot is always in
//! a list, a reserve, the pending claim, or one of the owner's registers, and a collection marks all but the
//! last without scanning them. To the heap, cached slots are in use.
//!
//! | To use a cache | You need |
//! |---|---|
//! | As its owner | A [`Mutator`], which cannot leave its thread |
//! | From another thread | A [`StoppedCache`], which borrows the stopped world |
//! | To take back what is idle | The lock: see `reclaim` |

mod cuts;
mod inline;
mod large;
mod list;
mod mutator;
mod reclaim;
mod stats;
mod supply;
#[cfg(test)]
mod tests;

pub use cuts::{Next, Supply};
pub use inline::offset_of_lists;
pub use list::distrust_zeros;
pub use mutator::Mutator;
pub use reclaim::{IdleWatch, Reclaim};
pub use stats::CacheStats;
pub use supply::Claimed;

use super::{Registry, World};
use crate::heap::class::{CLASS_STRIDE, CLASSES};
use crate::heap::kind::{BINS, KINDS};
use crate::heap::sets::set_bits;
use crate::heap::usage::Counter;
use crate::heap::{Bin, Claim, Heap, Object, SpanId};
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU64};
use list::{List, Stretch};

/// All zeros is an empty cache.
#[repr(C)]
pub struct Cache {
    lists: [List; BINS],
    /// Set while another thread looks at the lists without stopping the owner, who then takes the slow path.
    gate: AtomicBool,
    /// Whether the claim is pending, and whether the owner is taking it from a reserve.
    claiming: AtomicBool,
    at_reserve: AtomicBool,
    /// When the owner last claimed slots under the lock, by [`crate::sys::coarse_now`].
    claimed_at: Counter,
    /// Objects that entered the cache from the heap, less those that went back unused. The lock guards it.
    supplied: Counter,
    /// How many claims the owner has prepared.
    refills: Counter,
    /// Objects that the owner allocated without its lists.
    bypassed: Counter,
    /// Bytes that went back to the heap. The lock guards it.
    unused: Counter,
    /// A digest of the owner's counts at the last look for idle threads. The lock guards it.
    last_activity: Counter,
    /// A bit for each kind that has open lists, and for each of those lists.
    kinds: AtomicU64,
    classes: [AtomicU64; KINDS],
    claim: UnsafeCell<Claim>,
    cuts: cuts::Cuts,
    large: large::LargeReserves,
}

// SAFETY: only the claim is not atomic. Its owner writes it while it is not pending, and other threads read it
// only while it is pending and the owner is stopped or gone.
unsafe impl Sync for Cache {}

const _: () = assert!(KINDS <= 64 && CLASSES <= 64 && size_of::<List>() == CLASS_STRIDE);

impl Cache {
    /// The lists that are open, with their bins.
    fn open_lists(&self) -> impl Iterator<Item = (Bin, &List)> {
        let bins_of =
            |kind: usize| set_bits(self.classes[kind].load(Relaxed)).map(move |class| kind * CLASSES + class);
        set_bits(self.kinds.load(Relaxed))
            .flat_map(bins_of)
            .map(|index| (Bin::from_index(index), &self.lists[index]))
    }

    /// The claim, if it is pending. The owner must be the caller, stopped or gone.
    fn pending_claim(&self) -> Option<&Claim> {
        // SAFETY: the owner does not write a pending claim.
        self.claiming.load(Acquire).then(|| unsafe { &*self.claim.get() })
    }

    /// Visits every cached slot. The owner must be the caller, or stopped.
    fn for_each_slot(&self, mut visit: impl FnMut(Object)) {
        for (bin, list) in self.open_lists() {
            for Stretch { first, count, .. } in list.stretches(bin) {
                first.and_following(count).for_each(&mut visit);
            }
            for span in list.reserve().filter_map(SpanId::containing) {
                span.objects().for_each(&mut visit);
            }
        }
        for object in self.large.objects() {
            visit(object);
        }
        if let Some(claim) = self.pending_claim() {
            claim.for_each(|address| {
                if let Some(slot) = Object::at(address) {
                    visit(slot);
                }
            });
        }
    }

    /// Gives slots of a list back until it has this much room. The owner must be the caller, or gone.
    fn give_back(&self, bin: Bin, room: usize, heap: &mut Heap) {
        self.set_next(bin, Supply::List, Next::Undecided);
        let list = &self.lists[bin.index()];
        for Stretch { first, count, next } in list.stretches(bin) {
            if list.room() >= room {
                return;
            }
            list.head.store(next, Relaxed);
            list.count.add(count);
            self.return_slots(first, count, heap);
        }
        list.forget(bin.class());
    }

    fn return_slots(&self, first: Object, count: usize, heap: &mut Heap) {
        self.supplied.subtract(count);
        self.unused.add(count * first.size());
        heap.free_run(first, count);
    }

    /// Gives the reserves back, unless the owner is in the middle of using one.
    /// The owner must be the caller, stopped, behind a closed gate, or gone.
    fn return_reserves(&self, heap: &mut Heap) {
        self.return_large_reserves(heap);
        if self.at_reserve.load(Acquire) {
            return;
        }
        for (bin, list) in self.open_lists() {
            for span in list.reserve().filter_map(SpanId::containing) {
                self.return_slots(Object::first_slot_of(span), bin.class().slots(), heap);
            }
            list.set_reserve(0..0);
            list.recent_spans.store(list.recent_spans.load(Relaxed) / 4 * 3, Relaxed);
        }
    }

    /// Gives the reserves and the lists back, and returns the bytes that the lists held.
    /// The owner must be the caller, or gone.
    fn flush(&self, heap: &mut Heap) -> usize {
        self.return_reserves(heap);
        let before = self.unused.get();
        for (bin, list) in self.open_lists() {
            if list.head.load(Relaxed) != 0 {
                self.give_back(bin, usize::MAX, heap);
            }
        }
        self.unused.get() - before
    }

    /// Gives every slot back, and makes the cache as good as new. Returns what has passed through it.
    ///
    /// # Safety
    /// The owner must never use the cache again.
    pub unsafe fn retire(&self, heap: &mut Heap) -> CacheStats {
        self.at_reserve.store(false, Relaxed);
        self.return_reserves(heap);
        if let Some(claim) = self.pending_claim() {
            // The owner vanished in a fork, perhaps with the claim already in its list.
            self.lists[claim.bin.index()].forget(claim.bin.class());
            claim.for_each(|address| {
                if let Some(slot) = Object::at(address) {
                    heap.free(slot);
                }
            });
            self.claiming.store(false, Relaxed);
        }
        self.flush(heap);
        let stats = self.stats();
        for (_, list) in self.open_lists() {
            list.close();
        }
        for kind in set_bits(self.kinds.swap(0, Relaxed)) {
            self.classes[kind].store(0, Relaxed);
        }
        for counter in [&self.supplied, &self.bypassed, &self.unused, &self.last_activity] {
            counter.set(0);
        }
        stats
    }

    /// Gives a cache a number that the last few others did not get.
    ///
    /// # Safety
    /// The cache must have no owner yet.
    pub unsafe fn set_number(&self, number: usize) {
        // SAFETY: without an owner, nothing else uses the claim.
        unsafe { (*self.claim.get()).thread = number };
    }
}

/// The cache of a thread that stands still, perhaps in the middle of an allocation.
#[derive(Clone, Copy)]
pub struct StoppedCache<'a>(&'a Cache);

impl Registry {
    /// The caches of all threads, which the stopped world holds still.
    pub fn stopped_caches<'a>(&'a self, _: &'a World) -> impl Iterator<Item = StoppedCache<'a>> {
        self.threads().iter().map(|thread| StoppedCache(&thread.cache))
    }
}

impl StoppedCache<'_> {
    /// Visits every cached slot.
    pub fn for_each_slot(self, visit: impl FnMut(Object)) {
        self.0.for_each_slot(visit);
    }

    /// Panics unless each list has the length that its count says, and each reserve is whole spans of its bin.
    pub fn check(self) {
        let unfinished = self.0.pending_claim().map(|claim| claim.bin);
        for (bin, list) in self.0.open_lists() {
            let (head, counted) = (list.head.load(Relaxed), list.len(bin.class()));
            let is_sound = list.walk(head, bin).is_some_and(|length| length.abs_diff(counted) <= 1);
            assert!(
                is_sound || unfinished == Some(bin),
                "the free list at {head:#x} is damaged: was an object freed twice, or written after its free?"
            );
            for page in list.reserve() {
                let is_whole = |span: SpanId| span.bin() == bin && span.used() == bin.class().slots();
                assert!(SpanId::containing(page).is_some_and(is_whole), "page {page} of a reserve");
            }
        }
    }
}
