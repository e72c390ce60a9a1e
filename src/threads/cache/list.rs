//! The free list of one bin, linked through the first words of its slots.
//!
//! A link is the distance from the end of its slot to the next one. Zeroed memory is therefore a list already,
//! and one path with no branch serves new spans, scattered slots and those that the program frees.
//!
//! Kinds with a tracing function are the exception. It may be shown a free slot, and libgc promises that the
//! first word of one is null or another free slot. So their links are addresses.
//!
//! A pop or a push changes the list's count *before* it reads the head, and the head last. While it is under
//! way, the count therefore disagrees with the length. That is how another thread tells if it may take the list.

use crate::heap::space::Page;
use crate::heap::usage::Counter;
use crate::heap::{Bin, Class, GRANULE, Object, PAGE};
use crate::sys::{WORD, arch, memory};
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{
    AtomicBool, AtomicI32, AtomicU8, AtomicU16, AtomicU32, AtomicUsize, compiler_fence,
};

/// The unit of a list's count of frees, which shares a word with its room so that one addition serves both.
pub const FREED: usize = 1 << 16;

/// The bit of [`List::ahead`] that says that links are often not zero. Inline allocation branches on a zero link
/// only without it, where that branch is predictable.
pub const SCATTERED: i32 = 1;

/// The bytes that a list takes at its first refill. Each refill doubles that, up to a page.
const FIRST_BATCH: usize = 256;
const TOP_LEVEL: u8 = (PAGE / FIRST_BATCH).ilog2() as u8;

/// All zeros is an empty list that has not been opened. `tidemark_inline.h` relies on the first three fields.
#[repr(C, align(32))]
pub struct List {
    pub head: AtomicUsize,
    /// How many more slots it may hold, plus [`FREED`] for each one that the program freed into it.
    /// Only the owner writes it.
    pub count: Counter,
    /// The distance to the span that is likely to be next. Each allocation prefetches that far ahead, so that
    /// the misses overlap with the program's work instead of stalling the zeroing. It may include [`SCATTERED`].
    pub ahead: AtomicI32,
    /// How far on a zero link leads: the size of a slot, unless [`distrust_zeros`]. Zero if links are addresses.
    step: AtomicU16,
    /// How many slots another thread has taken away, which the count does not allow for yet.
    pub reclaimed: AtomicU16,
    /// The end and the length of the *reserve*: new spans of a page each, to be used without the lock.
    reserve_end: AtomicU32,
    pub reserve_length: AtomicU8,
    /// Whether the reserve's memory is known to be zero.
    pub reserve_is_zero: AtomicBool,
    /// How many new spans it has taken of late.
    pub recent_spans: AtomicU8,
    /// How often its batch has doubled.
    level: AtomicU8,
}

static DISTRUSTS_ZEROS: AtomicBool = AtomicBool::new(false);

/// Makes a zero link lead to no slot, in the lists of `malloc`'s kinds that are opened from now on. Where the
/// program is suspected of overflows, a link that it has wiped can then be told from one to the neighbouring slot.
pub fn distrust_zeros() {
    DISTRUSTS_ZEROS.store(true, Relaxed);
}

/// What the caller of [`List::pop`] knows of the list's kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// It has no tracing function, so its links are distances.
    Distances,
    Unknown,
}

/// The address that a slot's link is counted from.
#[inline(always)]
fn origin(slot: usize, step: usize) -> usize {
    core::hint::select_unpredictable(step == 0, 0, slot + step)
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
    /// Zeroes the first and the last `N` bytes.
    #[inline(always)]
    unsafe fn clear_ends<const N: usize>(slot: usize, size: usize) {
        for offset in [0, size - N] {
            // SAFETY: each arm below passes a size of at least `N`.
            unsafe { ((slot + offset) as *mut [u8; N]).write([0; N]) };
        }
    }
    // SAFETY: the slot is the caller's, and has at least one granule.
    unsafe {
        match size {
            ..=32 => clear_ends::<GRANULE>(slot, size),
            33..=64 => clear_ends::<32>(slot, size),
            65..=128 => clear_ends::<64>(slot, size),
            _ => (slot as *mut u8).write_bytes(0, size),
        }
    }
}

/// Neighbouring slots that follow each other in a list.
pub struct Stretch {
    pub first: Object,
    pub count: usize,
    /// The address that follows its last slot in the list.
    pub next: usize,
}

impl List {
    /// Prepares a list for its first use.
    pub fn open(&self, bin: Bin) {
        let (kind, size) = (bin.kind(), bin.class().size());
        let is_distrusted = DISTRUSTS_ZEROS.load(Relaxed) && !kind.is_plain();
        let step = if kind.traits().has_tracing_function() { 0 } else { size + usize::from(is_distrusted) };
        self.step.store(step as u16, Relaxed);
        self.count.set(self.capacity(bin.class()));
    }

    /// Makes an empty list as it was before it was opened.
    pub fn close(&self) {
        self.count.set(0);
        self.reclaimed.store(0, Relaxed);
        self.recent_spans.store(0, Relaxed);
        self.level.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn step(&self) -> usize {
        // SAFETY: the step is written only as the list is opened, by its owner and under the lock, and others
        // read it only under the lock. Unlike an atomic load, a plain one is folded into the next instruction.
        unsafe { *self.step.as_ptr() }.into()
    }

    /// The most slots that a refill may bring: a batch, or two once the batch has stopped doubling.
    pub fn most_claimed(&self, class: Class) -> usize {
        if self.level.load(Relaxed) == TOP_LEVEL { 2 * self.batch(class) } else { self.batch(class) }
    }

    /// How many slots a refill mostly asks for.
    fn batch(&self, class: Class) -> usize {
        match self.level.load(Relaxed) {
            TOP_LEVEL => class.slots_per_page(),
            level => (((FIRST_BATCH << level) * class.reciprocal() as usize) >> 32).max(1),
        }
    }

    /// How many slots it may hold before some go back to their spans.
    pub fn capacity(&self, class: Class) -> usize {
        2 * self.batch(class) + 2
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.count.get() % FREED
    }

    /// How many slots it holds by its count.
    pub fn len(&self, class: Class) -> isize {
        self.capacity(class) as isize - self.room() as isize - self.reclaimed.load(Relaxed) as isize
    }

    /// Doubles the batch of a list that has run empty or full. A list that was taken away for being idle
    /// starts small again instead. Only the owner calls this, under the lock.
    pub fn adapt(&self, class: Class) {
        let (before, level) = (self.capacity(class), self.level.load(Relaxed));
        let reclaimed = self.reclaimed.load(Relaxed);
        let was_idle = reclaimed > 0 && self.len(class) == 0 && self.reserve().is_empty();
        self.reclaimed.store(0, Relaxed);
        self.level.store(if was_idle { level / 2 } else { TOP_LEVEL.min(level + 1) }, Relaxed);
        self.count.add((usize::from(reclaimed) + self.capacity(class)).wrapping_sub(before));
    }

    /// Empties an open list without freeing its slots. Only the owner calls this.
    pub fn forget(&self, class: Class) {
        self.head.store(0, Relaxed);
        self.count.add(self.capacity(class).wrapping_sub(self.room()));
        self.reclaimed.store(0, Relaxed);
    }

    /// The pages of the reserve.
    #[inline]
    pub fn reserve(&self) -> Range<usize> {
        let end = self.reserve_end.load(Relaxed) as usize;
        end.saturating_sub(self.reserve_length.load(Relaxed).into())..end
    }

    pub fn set_reserve(&self, pages: Range<usize>) {
        self.reserve_end.store(pages.end as u32, Relaxed);
        self.reserve_length.store(pages.len().try_into().expect("a reserve is short"), Relaxed);
    }

    /// Announces a pop or a push by adding `change` to the count, and returns the head. If the list turns out
    /// to be closed by `gate`, or its head is `refused`, it takes the change back.
    #[inline(always)]
    fn begin(&self, change: usize, gate: Option<&AtomicBool>, refused: usize) -> Option<usize> {
        self.count.add(change);
        compiler_fence(SeqCst);
        if !gate.is_some_and(|is_closed| is_closed.load(Acquire)) {
            let head = self.head.load(Relaxed);
            if head != refused {
                return Some(head);
            }
        }
        arch::out_of_line();
        self.count.subtract(change);
        None
    }

    /// Takes the first slot, unless there is none or `gate` is closed.
    ///
    /// # Safety
    /// The caller must be the list's owner.
    #[inline(always)]
    pub unsafe fn pop(&self, links: Links, gate: Option<&AtomicBool>) -> Option<NonNull<u8>> {
        let address = self.begin(1, gate, 0)?;
        let slot = NonNull::new(address as *mut usize)?;
        let origin =
            if links == Links::Distances { address + self.step() } else { origin(address, self.step()) };
        // SAFETY: a listed slot is the owner's, and its first word is the link.
        unsafe {
            self.head.store(origin.wrapping_add(slot.read()), Relaxed);
            // Whoever sees the link gone must see the new head.
            AtomicUsize::from_ptr(slot.as_ptr()).store(0, Release);
        }
        // SAFETY: only the owner uses the field, so a plain load will do, which saves an instruction.
        arch::prefetch_for_later(address.wrapping_add_signed(unsafe { *self.ahead.as_ptr() } as isize));
        Some(slot.cast())
    }

    /// Adds a slot whose page has this `shape`, unless the list is full, begins with it, or `gate` is closed.
    ///
    /// # Safety
    /// The caller must be the list's owner, and the slot one of its bin that the program has given up.
    #[inline(always)]
    pub unsafe fn push(&self, slot: usize, shape: u16, gate: &AtomicBool) -> bool {
        if self.room() == 0 {
            return false;
        }
        let Some(head) = self.begin(FREED - 1, Some(gate), slot) else { return false };
        // SAFETY: the program has given the slot up.
        unsafe {
            if shape & Page::CLEARED != 0 {
                clear(slot, usize::from(shape & Page::SIZE));
            }
            (slot as *mut usize).write(link(slot, self.step(), head));
        }
        self.head.store(slot, Release);
        // Slots that go round and round would keep prefetching the same lines, which may be another thread's.
        self.ahead.store(SCATTERED, Relaxed);
        true
    }

    /// The slots from `head` on. A write after `free` may have damaged a link, and the walk then ends there.
    pub fn stretches_from(&self, head: usize, bin: Bin) -> impl Iterator<Item = Stretch> + use<> {
        let (class, step) = (bin.class(), self.step());
        let (mut next, mut left) = (head, 2 * PAGE / WORD);
        core::iter::from_fn(move || {
            let first = Object::at(next).filter(|object| object.bin() == bin && left > 0)?;
            let (most, mut count, mut slot) = (left.min(class.slots() - first.slot), 0, first.start);
            while count < most && next == slot {
                // SAFETY: the slot lies in the heap, which is readable.
                next = origin(slot, step).wrapping_add(unsafe { memory::peek(slot) });
                slot += class.size();
                count += 1;
            }
            left -= count;
            Some(Stretch { first, count, next })
        })
    }

    /// The slots of the list.
    pub fn stretches(&self, bin: Bin) -> impl Iterator<Item = Stretch> + use<> {
        self.stretches_from(self.head.load(Relaxed), bin)
    }

    /// How many slots follow from `head`, unless a link is damaged.
    pub fn walk(&self, head: usize, bin: Bin) -> Option<isize> {
        let (mut length, mut next) = (0, head);
        for stretch in self.stretches_from(head, bin) {
            length += stretch.count as isize;
            next = stretch.next;
        }
        (next == 0).then_some(length)
    }
}
