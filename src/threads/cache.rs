//! A thread's free slots. For each bin it has a run of consecutive ones, from a new span, and a list linked
//! through their first words, for scattered slots and those that the program frees.
//!
//! Only the owner changes its cache, without a lock, and it can be stopped at any instruction. So a slot
//! is always in a run, a list, the pending claim, or one of the owner's registers, and a collection marks
//! all but the last without scanning them. To the heap, cached slots are in use.

use crate::heap::kind::{BINS, KINDS};
use crate::heap::space::Page;
use crate::heap::usage::Counter;
use crate::heap::{Bin, Claim, Class, GRANULE, Heap, Kind, Object, PAGE, Shortage};
use crate::sys::{WORD, arch};
use core::cell::UnsafeCell;
use core::iter::StepBy;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

/// The unit of a list's count of frees, which shares a word with its room so that one addition serves both.
const FREED: usize = 1 << 16;

/// How far ahead of a run to prefetch. New spans mostly follow each other, so this is memory that is about to
/// be claimed, and its misses overlap with the program's work instead of stalling the zeroing.
const LOOK_AHEAD: usize = 4 * PAGE;

#[repr(C, align(32))]
struct List {
    /// The run's next slot, the low half of its end, and the size of a slot.
    cursor: AtomicUsize,
    limit: AtomicU32,
    size: AtomicU32,
    head: AtomicUsize,
    /// How many more slots it may hold, plus `FREED` for each one that the program freed into it.
    tally: Counter,
}

impl List {
    /// The rest of the run.
    fn run(&self) -> StepBy<Range<usize>> {
        let cursor = self.cursor.load(Relaxed);
        let bytes = self.limit.load(Relaxed).wrapping_sub(cursor as u32);
        (cursor..cursor + bytes as usize).step_by(self.size.load(Relaxed).max(1) as usize)
    }

    fn set_run(&self, run: Range<usize>, size: usize) {
        self.cursor.store(run.start, Relaxed);
        self.limit.store(run.end as u32, Relaxed);
        self.size.store(size as u32, Relaxed);
    }

    #[inline(always)]
    fn pop(&self) -> Option<NonNull<u8>> {
        let slot = NonNull::new(self.head.load(Relaxed) as *mut usize)?;
        // SAFETY: a listed slot is ours, and its first word is the link.
        unsafe {
            self.head.store(slot.read(), Relaxed);
            self.tally.add(1);
            compiler_fence(SeqCst);
            slot.write(0);
        }
        Some(slot.cast())
    }

    #[inline(always)]
    fn room(&self) -> usize {
        self.tally.get() % FREED
    }
}

/// How many slots a thread takes at a time.
pub fn batch(class: Class) -> usize {
    (PAGE / class.size()).max(1)
}

/// How many slots a list may hold before some go back to their spans.
fn capacity(class: Class) -> usize {
    2 * batch(class) + 2
}

/// Zeroes a slot. A call to `memset` would cost more than a few stores do.
///
/// # Safety
/// The slot must be the caller's.
#[inline(always)]
unsafe fn clear(slot: usize, size: usize) {
    // SAFETY: the caller's promise. Every slot is a whole number of aligned granules.
    unsafe {
        let zero = |offset: usize| ((slot + offset) as *mut [u8; GRANULE]).write([0; GRANULE]);
        match size {
            ..=32 => [0, size - 16].into_iter().for_each(zero),
            33..=64 => [0, 16, size - 32, size - 16].into_iter().for_each(zero),
            65..=128 => {
                [0, 16, 32, 48, size - 64, size - 48, size - 32, size - 16].into_iter().for_each(zero)
            }
            _ => (slot as *mut u8).write_bytes(0, size),
        }
    }
}

/// All zeros is an empty cache.
#[repr(C)]
pub struct Cache {
    lists: [List; BINS],
    /// The kinds whose lists have been given their room.
    kinds: AtomicUsize,
    /// Objects that entered the lists from the heap or bypassed them, less those that went back unused.
    supplied: Counter,
    /// Bytes that went back to the heap.
    unused: Counter,
    claiming: AtomicBool,
    claim: UnsafeCell<Claim>,
}

const _: () = assert!(KINDS <= usize::BITS as usize);

impl Cache {
    /// With its address in one register, a processor can forward a store to the next call's load at once.
    #[inline(always)]
    fn list(&self, bin: Bin) -> &List {
        // SAFETY: the address is unchanged.
        unsafe { &*(arch::opaque(core::ptr::from_ref(&self.lists[bin.index()]) as usize) as *const List) }
    }

    /// Takes a slot. Only the owner may call this, or any method that changes the cache.
    #[inline(always)]
    pub fn pop(&self, bin: Bin) -> Option<NonNull<u8>> {
        let list = self.list(bin);
        let slot = list.cursor.load(Relaxed);
        if slot as u32 != list.limit.load(Relaxed) {
            list.cursor.store(slot + list.size.load(Relaxed) as usize, Relaxed);
            compiler_fence(SeqCst);
            arch::prefetch_for_later(slot + LOOK_AHEAD);
            // SAFETY: a run lies in the heap.
            return Some(unsafe { NonNull::new_unchecked(slot as *mut u8) });
        }
        arch::out_of_line();
        list.pop()
    }

    /// Whether a bin has a slot in its list, or with `or_run` anywhere.
    pub fn has_slot(&self, bin: Bin, or_run: bool) -> bool {
        let list = &self.lists[bin.index()];
        list.head.load(Relaxed) != 0 || (or_run && list.run().len() > 0)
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
                clear(slot, usize::from(shape & Page::SIZE));
            }
            (slot as *mut usize).write(head);
        }
        compiler_fence(SeqCst);
        list.head.store(slot, Relaxed);
        list.tally.add(FREED - 1);
        true
    }

    /// Whether `slot` is the one that was freed last.
    pub fn is_first(&self, bin: Bin, slot: usize) -> bool {
        self.lists[bin.index()].head.load(Relaxed) == slot
    }

    /// The first slot of a list. If the program has written over the link to it, the list is forgotten.
    #[inline(always)]
    pub fn first_or_drop(&self, bin: Bin) -> Option<Object> {
        let list = &self.lists[bin.index()];
        let slot = Object::at(list.head.load(Relaxed)).filter(|object| object.bin() == bin);
        if slot.is_none() && !self.is_first(bin, 0) {
            list.head.store(0, Relaxed);
            list.tally.add(capacity(bin.class()).wrapping_sub(list.room()));
        }
        slot
    }

    /// Moves a whole list to `destination`, which holds it before the cache lets go.
    ///
    /// # Safety
    /// `destination` must be writable.
    #[inline]
    pub unsafe fn hand_over(&self, bin: Bin, destination: *mut usize) -> bool {
        let list = &self.lists[bin.index()];
        let head = list.head.load(Relaxed);
        if head != 0 {
            // SAFETY: the caller's promise.
            unsafe { destination.write_volatile(head) };
            compiler_fence(SeqCst);
            list.head.store(0, Relaxed);
            list.tally.add(capacity(bin.class()) - list.room());
        }
        head != 0
    }

    /// Gives the lists of a kind their room, at its first use.
    pub fn open(&self, kind: Kind) {
        let kinds = self.kinds.load(Relaxed);
        if kinds >> kind.index() & 1 == 0 {
            Class::all_small()
                .for_each(|class| self.lists[Bin::new(kind, class).index()].tally.set(capacity(class)));
            self.kinds.store(kinds | 1 << kind.index(), Relaxed);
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

    /// Claims up to `most` slots for a bin that has none: as its run if that is allowed and possible, or else
    /// as its list. The caller calls [`Cache::prepare_claim`] before it uses the cache again.
    #[inline]
    pub fn claim(
        &self,
        heap: &mut Heap,
        bin: Bin,
        most: usize,
        ceiling: usize,
        may_run: bool,
    ) -> Result<(), Shortage> {
        // SAFETY: others read the claim only under the lock, which `heap` proves that we hold.
        let claim = unsafe { &mut *self.claim.get() };
        heap.claim(bin, most, ceiling, claim)?;
        let (list, size) = (&self.lists[bin.index()], bin.class().size());
        self.open(claim.bin.kind());
        self.supplied.add(claim.count);
        if may_run && claim.consecutive {
            list.set_run(claim.span_start..claim.span_start + claim.count * size, size);
        } else {
            list.tally.subtract(claim.count);
            self.claiming.store(true, Relaxed);
        }
        Ok(())
    }

    /// Zeroes the claimed slots if their kind wants it, and links them if they are to be a list.
    pub fn prepare_claim(&self) {
        // SAFETY: only the owner writes the claim.
        let claim = unsafe { &*self.claim.get() };
        let (size, dirty) = (claim.bin.class().size(), claim.bin.kind().traits().cleared && !claim.zeroed);
        if dirty && claim.consecutive {
            // SAFETY: claimed slots are ours.
            unsafe { (claim.span_start as *mut u8).write_bytes(0, claim.count * size) };
        }
        if !self.claiming.load(Relaxed) {
            return;
        }
        let mut head = 0usize;
        let mut link = &raw mut head;
        // SAFETY: as above; `link` is `head` or the first word of the slot before.
        unsafe {
            let mut append = |slot: usize| core::mem::replace(&mut link, slot as *mut usize).write(slot);
            if dirty && !claim.consecutive {
                claim.for_each(|slot| {
                    clear(slot, size);
                    append(slot);
                });
            } else {
                claim.for_each(append);
            }
            link.write(0);
        }
        compiler_fence(SeqCst);
        self.lists[claim.bin.index()].head.store(head, Relaxed);
        compiler_fence(SeqCst);
        self.claiming.store(false, Relaxed);
    }

    fn bins(&self) -> impl Iterator<Item = Bin> {
        let kinds = self.kinds.load(Relaxed);
        let kinds = (0..KINDS).filter(move |index| kinds >> index & 1 == 1).map(Kind::from_index);
        kinds.flat_map(|kind| Class::all_small().map(move |class| Bin::new(kind, class)))
    }

    /// The slots of a list. A write after `free` may have damaged a link; the walk then ends there.
    fn walk(&self, bin: Bin) -> impl Iterator<Item = Object> {
        let slot_at = move |address: usize| Object::at(address).filter(|object| object.bin() == bin);
        let head = slot_at(self.lists[bin.index()].head.load(Relaxed));
        let slots = core::iter::successors(head, move |slot| {
            // SAFETY: the heap is readable.
            slot_at(unsafe { crate::sys::memory::peek(slot.start) })
        });
        slots.take(2 * PAGE / WORD)
    }

    /// Visits every cached slot. The owner must be the caller, or stopped.
    pub fn for_each_slot(&self, mut visit: impl FnMut(Object)) {
        for bin in self.bins() {
            self.lists[bin.index()].run().filter_map(Object::at).chain(self.walk(bin)).for_each(&mut visit);
        }
        if self.claiming.load(Relaxed) {
            // SAFETY: the owner writes the claim only under the lock.
            unsafe { &*self.claim.get() }.for_each(|slot| Object::at(slot).into_iter().for_each(&mut visit));
        }
    }

    /// Gives slots of a bin back to their spans until its list is at most half full.
    pub fn relieve(&self, bin: Bin, heap: &mut Heap) {
        self.open(bin.kind());
        self.give_back(bin, (capacity(bin.class()) / 2).saturating_sub(self.lists[bin.index()].room()), heap);
    }

    fn give_back(&self, bin: Bin, most: usize, heap: &mut Heap) {
        for _ in 0..most {
            let Some(slot) = self.first_or_drop(bin) else { return };
            self.lists[bin.index()].pop();
            self.supplied.subtract(1);
            self.unused.add(slot.size());
            heap.free(slot);
        }
    }

    /// Gives every slot back. The owner must be the caller, or have ended.
    pub fn flush(&self, heap: &mut Heap) {
        if self.claiming.load(Relaxed) {
            // The owner vanished in a fork, perhaps with the claim already in its list.
            self.claiming.store(false, Relaxed);
            // SAFETY: there is no owner left to write it.
            let claim = unsafe { &*self.claim.get() };
            self.lists[claim.bin.index()].head.store(0, Relaxed);
            claim.for_each(|slot| Object::at(slot).into_iter().for_each(|slot| heap.free(slot)));
        }
        for bin in self.bins().filter(|&bin| self.has_slot(bin, true)) {
            let list = &self.lists[bin.index()];
            if let (Some(first), count) = (list.run().next().and_then(Object::at), list.run().len()) {
                self.supplied.subtract(count);
                self.unused.add(count * first.size());
                heap.free_run(first, count);
                list.set_run(0..0, 0);
            }
            self.give_back(bin, usize::MAX, heap);
        }
    }

    /// Makes a flushed cache as good as new.
    pub fn reset(&self) {
        self.bins().for_each(|bin| self.lists[bin.index()].tally.set(0));
        self.kinds.store(0, Relaxed);
        self.supplied.set(0);
        self.unused.set(0);
    }

    /// What has passed through the cache, and what is in it.
    pub fn traffic(&self) -> Traffic {
        let mut traffic = Traffic {
            allocations: self.supplied.get(),
            unused_bytes: self.unused.get(),
            ..Traffic::default()
        };
        for bin in self.bins() {
            let list = &self.lists[bin.index()];
            let (held, freed) = (
                capacity(bin.class()).saturating_sub(list.room()) + list.run().len(),
                list.tally.get() / FREED,
            );
            traffic.allocations = traffic.allocations.wrapping_add(freed).wrapping_sub(held);
            traffic.freed_bytes += freed * bin.class().size();
            traffic.cached_bytes += held * bin.class().size();
        }
        traffic
    }
}

/// Totals for one cache or several.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// Objects handed to the program.
    pub allocations: usize,
    /// Bytes of small objects that the program freed.
    pub freed_bytes: usize,
    /// Bytes that wait to be handed out.
    pub cached_bytes: usize,
    /// Bytes that went back to the heap.
    pub unused_bytes: usize,
}

impl Traffic {
    /// The bytes ever handed to the program, if these are the totals of all caches.
    pub fn allocated_bytes(&self) -> usize {
        let taken = crate::heap::usage::USAGE.taken.get();
        (taken + self.freed_bytes).saturating_sub(self.cached_bytes + self.unused_bytes)
    }
}

impl core::ops::Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            allocations: self.allocations.wrapping_add(other.allocations),
            freed_bytes: self.freed_bytes + other.freed_bytes,
            cached_bytes: self.cached_bytes + other.cached_bytes,
            unused_bytes: self.unused_bytes + other.unused_bytes,
        }
    }
}
