//! The free slots of one bin, linked through their first words.
//!
//! A link is the distance from the end of its slot to the next one. Zeroed memory is therefore a list already,
//! and one path with no branch serves new spans, scattered slots and those that the program frees.
//!
//! Kinds with a tracing function are the exception. It may be shown a free slot, and libgc promises that the
//! first word of one is null or another free slot. So their links are addresses.

use crate::heap::usage::Counter;
use crate::heap::{Bin, Class, GRANULE, Object, PAGE};
use crate::sys::{WORD, arch, memory};
use core::cell::Cell;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize, compiler_fence};

/// The unit of a list's count of frees, which shares a word with its room so that one addition serves both.
pub const FREED: usize = 1 << 16;

#[repr(C, align(32))]
pub struct List {
    pub head: AtomicUsize,
    /// How many more slots it may hold, plus `FREED` for each one that the program freed into it.
    pub count: Counter,
    /// How far on a zero link leads: the size of a slot, unless [`distrust_zeros`]. Zero if links are addresses.
    pub step: Cell<u16>,
    /// How many new spans it has taken of late.
    pub recent_spans: AtomicU8,
    /// Whether the reserve's memory is known to be zero.
    pub reserve_is_zero: AtomicBool,
    /// The distance to the span that is likely to be next. Each allocation prefetches that far ahead, so that
    /// the misses overlap with the program's work instead of stalling the zeroing.
    pub ahead: Cell<i32>,
    /// The first and the end page of the *reserve*: new spans of a page each, to be used without the lock.
    pub reserve: [AtomicU32; 2],
}

static DISTRUSTS_ZEROS: AtomicBool = AtomicBool::new(false);

/// Makes a zero link lead to no slot, in the lists that are opened from now on. Where the program is suspected of
/// overflows, a link that it has wiped can then be told from one to the neighbouring slot.
pub fn distrust_zeros() {
    DISTRUSTS_ZEROS.store(true, Relaxed);
}

/// The step of a new list.
pub fn step(bin: Bin) -> usize {
    match bin.kind().traits().has_tracing_function() {
        true => 0,
        false => bin.class().size() + usize::from(DISTRUSTS_ZEROS.load(Relaxed)),
    }
}

/// The address that a slot's link is counted from.
#[inline(always)]
fn origin(slot: usize, step: usize) -> usize {
    core::hint::select_unpredictable(step == 0, 0, slot + step)
}

/// How many slots a thread takes at a time.
pub fn batch(class: Class) -> usize {
    class.slots() / class.pages().min(class.slots())
}

/// How many slots a list may hold before some go back to their spans.
pub fn capacity(class: Class) -> usize {
    2 * batch(class) + 2
}

/// What a slot must hold for `next` to follow it.
#[inline(always)]
pub fn link(slot: usize, step: usize, next: usize) -> usize {
    next.wrapping_sub(origin(slot, step))
}

/// Zeroes a slot. A call to `memset` would cost more than a few stores do.
///
/// # Safety
/// The slot must be the caller's.
#[inline(always)]
pub unsafe fn clear(slot: usize, size: usize) {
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

impl List {
    #[inline(always)]
    pub fn step(&self) -> usize {
        self.step.get().into()
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.count.get() % FREED
    }

    #[inline]
    pub fn reserve(&self) -> Range<usize> {
        self.reserve[0].load(Relaxed) as usize..self.reserve[1].load(Relaxed) as usize
    }

    pub fn set_reserve(&self, pages: Range<usize>) {
        self.reserve[0].store(pages.start as u32, Relaxed);
        self.reserve[1].store(pages.end as u32, Relaxed);
    }

    /// It is quicker if the caller knows that the kind `has_no_function`.
    #[inline(always)]
    pub fn pop(&self, has_no_function: bool) -> Option<NonNull<u8>> {
        let Some(slot) = NonNull::new(self.head.load(Relaxed) as *mut usize) else {
            arch::out_of_line();
            return None;
        };
        let address = slot.as_ptr() as usize;
        // SAFETY: a listed slot is ours, and its first word is the link.
        unsafe {
            let origin = if has_no_function { address + self.step() } else { origin(address, self.step()) };
            self.head.store(origin.wrapping_add(slot.read()), Relaxed);
            self.count.add(1);
            compiler_fence(SeqCst);
            slot.write(0);
        }
        arch::prefetch_for_later(address.wrapping_add_signed(self.ahead.get() as isize));
        Some(slot.cast())
    }

    /// Each stretch of neighbouring slots: its first, its length, and the address that follows it in the list.
    /// A write after `free` may have damaged a link; the walk then ends there.
    pub fn stretches(&self, bin: Bin) -> impl Iterator<Item = (Object, usize, usize)> {
        let (class, step) = (bin.class(), self.step());
        let (mut next, mut left) = (self.head.load(Relaxed), 2 * PAGE / WORD);
        core::iter::from_fn(move || {
            let first = Object::at(next).filter(|object| object.bin() == bin && left > 0)?;
            let (most, mut count, mut slot) = (left.min(class.slots() - first.slot), 0, first.start);
            while count < most && next == slot {
                // SAFETY: the slot lies in the heap, which is readable.
                next = origin(slot, step).wrapping_add(unsafe { memory::peek(slot) });
                (slot, count) = (slot + class.size(), count + 1);
            }
            left -= count;
            Some((first, count, next))
        })
    }
}
