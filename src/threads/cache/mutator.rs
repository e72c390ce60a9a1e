//! What a thread does with its own cache.

use super::Cache;
use super::list::{Links, List};
use crate::heap::class::CLASS_STRIDE;
use crate::heap::{Bin, Class, Heap, Kind, Object};
use crate::sys::arch;
use crate::threads::Thread;
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

/// The calling thread's handle on its own cache. It cannot be sent to another thread.
#[derive(Clone, Copy)]
pub struct Mutator {
    pub(super) cache: &'static Cache,
    stays_on_its_thread: PhantomData<*mut ()>,
}

impl Thread {
    /// The handle on the cache of this thread, which must be the caller.
    #[inline]
    pub fn mutator(&self) -> Mutator {
        let own = Mutator::current().filter(|mutator| core::ptr::eq(mutator.cache, &self.cache));
        own.expect("only its owner may change a cache")
    }
}

impl Mutator {
    /// The calling thread's handle, if it has joined.
    #[inline(always)]
    pub fn current() -> Option<Self> {
        Some(Self { cache: &Thread::current()?.cache, stays_on_its_thread: PhantomData })
    }

    /// With a list's address in one register, a processor can forward a store to the next call's load at once.
    #[inline(always)]
    pub(super) fn list(self, bin: Bin) -> &'static List {
        // SAFETY: the address is unchanged.
        unsafe {
            &*(arch::opaque(core::ptr::from_ref(&self.cache.lists[bin.index()]) as usize) as *const List)
        }
    }

    /// Takes a slot of a bin. `None` means that the slow path must be taken.
    #[inline(always)]
    pub fn pop(self, bin: Bin) -> Option<NonNull<u8>> {
        // SAFETY: a mutator is the owner.
        unsafe { self.list(bin).pop(Links::Unknown, Some(&self.cache.gate)) }
    }

    /// Takes a slot of a kind and a class. It is quicker than [`Mutator::pop`] when the kind is a constant.
    #[inline(always)]
    pub fn pop_of(self, kind: Kind, class: Class) -> Option<NonNull<u8>> {
        let of_kind = core::ptr::from_ref(self.list(Bin::new(kind, Class::LARGE))) as usize;
        // SAFETY: a kind has a list for each class, and a mutator is the owner.
        unsafe {
            let list = &*(arch::opaque(of_kind + class.index() * CLASS_STRIDE) as *const List);
            if kind.is_plain() {
                // These lists are taken only from a stopped thread, so they need no gate.
                list.pop(Links::Distances, None)
            } else {
                list.pop(Links::Unknown, Some(&self.cache.gate))
            }
        }
    }

    /// Takes back a slot whose page has this `shape`. False means that the slow path must be taken.
    ///
    /// # Safety
    /// The program must have given up the slot, which must be of this bin.
    #[inline(always)]
    pub unsafe fn push(self, bin: Bin, shape: u16, slot: usize) -> bool {
        // SAFETY: a mutator is the owner, and the caller vouches for the slot.
        unsafe { self.list(bin).push(slot, shape, &self.cache.gate) }
    }

    /// Whether `slot` is the one that was freed last.
    pub fn is_first(self, bin: Bin, slot: usize) -> bool {
        self.list(bin).head.load(Relaxed) == slot
    }

    /// Whether the bin's list has a slot.
    pub fn has_slot(self, bin: Bin) -> bool {
        !self.is_first(bin, 0)
    }

    /// Forgets a list if the program has written over the link to its first slot.
    #[inline(always)]
    pub fn drop_if_damaged(self, bin: Bin) {
        let list = self.list(bin);
        let is_sound = Object::at(list.head.load(Relaxed)).is_some_and(|slot| slot.bin() == bin);
        if !is_sound && self.has_slot(bin) {
            list.forget(bin.class());
        }
    }

    /// Counts an object that was allocated without the lists.
    pub fn count_bypass(self) {
        self.cache.bypassed.add(1);
    }

    /// Visits every cached slot.
    pub fn for_each_slot(self, visit: impl FnMut(Object)) {
        self.cache.for_each_slot(visit);
    }

    /// Opens a bin's list at its first use, and otherwise adapts its size to being used. `heap` proves the lock.
    pub(super) fn open_or_adapt(self, bin: Bin, _heap: &mut Heap) {
        let (kind, class) = (bin.kind().index(), bin.class().index());
        let classes = &self.cache.classes[kind];
        if classes.load(Relaxed) >> class & 1 == 1 {
            return self.list(bin).adapt(bin.class());
        }
        self.list(bin).open(bin);
        classes.store(classes.load(Relaxed) | 1 << class, Relaxed);
        self.cache.kinds.store(self.cache.kinds.load(Relaxed) | 1 << kind, Relaxed);
    }

    /// Makes room in a full list: it grows if it may, and gives slots back until it is at most half full.
    pub fn flush_half(self, bin: Bin, heap: &mut Heap) {
        self.open_or_adapt(bin, heap);
        self.cache.give_back(bin, self.list(bin).capacity(bin.class()) / 2, heap);
    }

    /// Gives every slot back, and returns the bytes that the lists held.
    pub fn flush(self, heap: &mut Heap) -> usize {
        self.cache.flush(heap)
    }
}
