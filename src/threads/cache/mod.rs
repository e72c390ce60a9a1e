//! A thread's free slots: for each bin a list, and a reserve of new spans.
//!
//! Only the owner changes its lists, without a lock, and it can be stopped at any instruction. So a slot is
//! always in a list, a reserve, the pending claim, or one of the owner's registers, and a collection marks
//! all but the last without scanning them. To the heap, cached slots are in use.

mod cuts;
mod list;
pub mod placement;
mod stats;
mod supply;

pub use cuts::Supply;
pub use list::{batch, distrust_zeros};
pub use stats::CacheStats;

use crate::heap::class::{CLASS_STRIDE, CLASSES};
use crate::heap::kind::{BINS, KINDS};
use crate::heap::sets::set_bits;
use crate::heap::space::Page;
use crate::heap::usage::Counter;
use crate::heap::{Bin, Claim, Class, Heap, Kind, Object};
use crate::sys::arch;
use core::cell::UnsafeCell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, compiler_fence};
use list::{FREED, List, capacity};

/// All zeros is an empty cache.
#[repr(C)]
pub struct Cache {
    lists: [List; BINS],
    /// A bit for each kind that has open lists, and for each of those.
    kinds: AtomicU64,
    classes: [AtomicU64; KINDS],
    /// Objects that entered the cache from the heap or bypassed it, less those that went back unused.
    supplied: Counter,
    /// Bytes that went back to the heap.
    unused: Counter,
    /// Whether the claim is pending, and whether the owner is taking it from a reserve.
    claiming: AtomicBool,
    at_reserve: AtomicBool,
    claim: UnsafeCell<Claim>,
    cuts: cuts::Cuts,
}

const _: () = assert!(KINDS <= 64 && CLASSES <= 64 && size_of::<List>() == CLASS_STRIDE);

impl Cache {
    /// With its address in one register, a processor can forward a store to the next call's load at once.
    #[inline(always)]
    fn list(&self, bin: Bin) -> &List {
        // SAFETY: the address is unchanged.
        unsafe { &*(arch::opaque(core::ptr::from_ref(&self.lists[bin.index()]) as usize) as *const List) }
    }

    /// Takes a slot. Only the owner may call this, or any method that changes a list.
    #[inline(always)]
    pub fn pop(&self, bin: Bin) -> Option<NonNull<u8>> {
        self.list(bin).pop(false)
    }

    /// The same in two additions, of which only one waits for the class.
    #[inline(always)]
    pub fn pop_of(&self, kind: Kind, class: Class) -> Option<NonNull<u8>> {
        let of_kind =
            arch::opaque(core::ptr::from_ref(&self.lists[Bin::new(kind, Class::LARGE).index()]) as usize);
        // SAFETY: a kind has a list for each class.
        unsafe { &*(arch::opaque(of_kind + class.index() * CLASS_STRIDE) as *const List) }
            .pop(kind.is_plain())
    }

    /// Takes back a slot whose page has this `shape`, unless its list is full.
    ///
    /// # Safety
    /// The program must have given up the slot, which must be of this bin.
    #[inline(always)]
    pub unsafe fn push(&self, bin: Bin, shape: u16, slot: usize) -> bool {
        let list = self.list(bin);
        let head = list.head.load(Relaxed);
        if list.room() == 0 || head == slot {
            return false;
        }
        // SAFETY: the caller's promise.
        unsafe {
            if shape & Page::CLEARED != 0 {
                list::clear(slot, usize::from(shape & Page::SIZE));
            }
            (slot as *mut usize).write(list::link(slot, list.step(), head));
        }
        compiler_fence(SeqCst);
        list.head.store(slot, Relaxed);
        list.count.add(FREED - 1);
        // Slots that go round and round would keep prefetching the same lines, which may be another thread's.
        list.ahead.set(0);
        true
    }

    /// Whether `slot` is the one that was freed last. Zero is the first of an empty list.
    pub fn is_first(&self, bin: Bin, slot: usize) -> bool {
        self.lists[bin.index()].head.load(Relaxed) == slot
    }

    /// The first slot of a list. If the program has written over the link to it, the list is forgotten.
    #[inline(always)]
    pub fn first_or_drop(&self, bin: Bin) -> Option<Object> {
        let slot =
            Object::at(self.lists[bin.index()].head.load(Relaxed)).filter(|object| object.bin() == bin);
        if slot.is_none() && !self.is_first(bin, 0) {
            self.forget(bin);
        }
        slot
    }

    /// Empties an open list without freeing its slots.
    fn forget(&self, bin: Bin) {
        let list = &self.lists[bin.index()];
        list.head.store(0, Relaxed);
        list.count.add(capacity(bin.class()).wrapping_sub(list.room()));
    }

    /// Gives a list its room, at its first use. The caller holds the lock.
    #[inline]
    fn open(&self, bin: Bin) {
        let (list, kind) = (&self.lists[bin.index()], bin.kind().index());
        if self.classes[kind].load(Relaxed) >> bin.class().index() & 1 == 0 {
            list.step.set(list::step(bin) as u16);
            list.count.set(capacity(bin.class()));
            for (bits, index) in [(&self.kinds, kind), (&self.classes[kind], bin.class().index())] {
                bits.store(bits.load(Relaxed) | 1 << index, Relaxed);
            }
        }
    }

    /// Gives a new cache a number that the last few others did not get.
    pub fn set_number(&self, number: usize) {
        // SAFETY: the caller is the owner, and holds the lock.
        unsafe { (*self.claim.get()).thread = number };
    }

    /// Counts an object that was allocated without the lists.
    pub fn count_bypass(&self) {
        self.supplied.add(1);
    }

    /// The bins whose lists are open.
    fn bins(&self) -> impl Iterator<Item = Bin> {
        set_bits(self.kinds.load(Relaxed)).flat_map(|kind| {
            set_bits(self.classes[kind].load(Relaxed))
                .map(move |class| Bin::from_index(kind * CLASSES + class))
        })
    }

    /// Visits every cached slot. The owner must be the caller, or stopped.
    pub fn for_each_slot(&self, mut visit: impl FnMut(Object)) {
        for bin in self.bins() {
            let list = &self.lists[bin.index()];
            list.stretches(bin).for_each(|(first, count, _)| first.and_following(count).for_each(&mut visit));
            list.reserve().flat_map(Object::all_in).for_each(&mut visit);
        }
        if self.claiming.load(Relaxed) {
            // SAFETY: the owner does not write a pending claim.
            unsafe { &*self.claim.get() }.for_each(|slot| Object::at(slot).into_iter().for_each(&mut visit));
        }
    }

    /// Gives slots of a bin back to their spans until its list is at most half full.
    pub fn flush_half(&self, bin: Bin, heap: &mut Heap) {
        self.open(bin);
        self.give_back(bin, capacity(bin.class()) / 2, heap);
    }

    /// Gives slots back until the list has this much room.
    fn give_back(&self, bin: Bin, room: usize, heap: &mut Heap) {
        self.set_cut(bin, Supply::List, false);
        let list = &self.lists[bin.index()];
        for (first, count, next) in list.stretches(bin) {
            if list.room() >= room {
                return;
            }
            list.head.store(next, Relaxed);
            list.count.add(count);
            self.return_slots(first, count, heap);
        }
        self.forget(bin);
    }

    fn return_slots(&self, first: Object, count: usize, heap: &mut Heap) {
        self.supplied.subtract(count);
        self.unused.add(count * first.size());
        heap.free_run(first, count);
    }

    /// Gives every slot back, and returns the bytes that the lists held. The owner must be the caller, or have ended.
    pub fn flush(&self, heap: &mut Heap) -> usize {
        self.at_reserve.store(false, Relaxed);
        self.return_reserves(heap);
        let before = self.unused.get();
        if self.claiming.load(Relaxed) {
            // The owner vanished in a fork, perhaps with the claim already in its list.
            self.claiming.store(false, Relaxed);
            // SAFETY: there is no owner left to write it.
            let claim = unsafe { &*self.claim.get() };
            self.forget(claim.bin);
            claim.for_each(|slot| Object::at(slot).into_iter().for_each(|slot| heap.free(slot)));
        }
        self.bins()
            .filter(|&bin| !self.is_first(bin, 0))
            .for_each(|bin| self.give_back(bin, usize::MAX, heap));
        self.unused.get() - before
    }

    /// Makes a flushed cache as good as new.
    pub fn reset(&self) {
        for list in self.bins().map(|bin| &self.lists[bin.index()]) {
            list.count.set(0);
            list.recent_spans.store(0, Relaxed);
        }
        set_bits(self.kinds.load(Relaxed)).for_each(|kind| self.classes[kind].store(0, Relaxed));
        self.kinds.store(0, Relaxed);
        self.supplied.set(0);
        self.unused.set(0);
    }
}
