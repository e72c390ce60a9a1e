//! The queue that holds a narrow frontier.

use super::lookup::Lookup;
use crate::heap::entry::MarkStackEntry;
use crate::heap::space::SPACE;
use crate::heap::window::read_racy;
use crate::heap::{GRANULE, bitmap};
use crate::sys::{WORD, arch};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;

/// How many objects may enter the queue between two calls of [`Queue::rewind`], counting those that it had.
const BURST: usize = 384;
/// The most candidates of one object that the queue has room for.
pub const MOST_CANDIDATES: usize = 64;

/// A marked object that waits to be traced.
#[derive(Clone, Copy)]
pub struct Waiting {
    /// An entry with the object's header, but perhaps for another slot.
    pub like: MarkStackEntry,
    /// The object's address. It comes from the pointer, so that the next load need not wait for the page table.
    pub start: usize,
}

impl Waiting {
    #[inline(always)]
    pub fn entry(self) -> MarkStackEntry {
        self.like.with_offset(self.start - SPACE.address(0))
    }
}

pub type Buffer = [MaybeUninit<Waiting>; BURST + MOST_CANDIDATES];

/// A queue that moves through its buffer, and is rewound after each *burst*. That spares each step the
/// arithmetic of a ring. The buffer is apart from it so that it can live in registers.
pub struct Queue<'a> {
    start: *mut Waiting,
    head: *mut Waiting,
    tail: *mut Waiting,
    /// How far into its object the last interior pointer led.
    displacement: usize,
    buffer: PhantomData<&'a mut Buffer>,
}

impl<'a> Queue<'a> {
    pub fn new(buffer: &'a mut Buffer) -> Self {
        let start = buffer.as_mut_ptr().cast();
        Self { start, head: start, tail: start, displacement: 0, buffer: PhantomData }
    }

    /// Runs `body` on a copy of the queue, which the compiler can keep in registers.
    #[inline(always)]
    pub fn in_registers<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> R {
        let mut copy = Self { ..*self };
        let result = body(&mut copy);
        *self = copy;
        result
    }

    /// The objects that wait, oldest first.
    #[inline(always)]
    pub fn waiting(&self) -> &[Waiting] {
        // SAFETY: all of the buffer before `tail` has been written.
        unsafe { core::slice::from_raw_parts(self.head, self.tail.offset_from_unsigned(self.head)) }
    }

    /// The objects that have been taken in this burst, oldest first.
    #[inline(always)]
    pub fn taken(&self) -> &[Waiting] {
        // SAFETY: all of the buffer before `head` has been written.
        unsafe { core::slice::from_raw_parts(self.start, self.head.offset_from_unsigned(self.start)) }
    }

    /// Takes the oldest object if it is `wanted`, unless the burst is over. After that there is room for
    /// [`MOST_CANDIDATES`].
    #[inline(always)]
    pub fn pop_if(&mut self, wanted: impl FnOnce(Waiting) -> bool) -> Option<Waiting> {
        if self.head == self.tail || self.tail >= self.start.wrapping_add(BURST) {
            return None;
        }
        // SAFETY: `head` is before `tail`, so its element has been written.
        let oldest = unsafe { self.head.read() };
        if !wanted(oldest) {
            return None;
        }
        self.head = self.head.wrapping_add(1);
        Some(oldest)
    }

    /// Begins a new burst.
    #[inline(always)]
    pub fn rewind(&mut self) {
        let len = self.waiting().len();
        // SAFETY: both ranges lie in the buffer.
        unsafe { self.start.copy_from(self.head, len) };
        self.head = self.start;
        self.tail = self.start.wrapping_add(len);
    }

    /// # Safety
    /// There must be room.
    #[inline(always)]
    pub unsafe fn push(&mut self, like: MarkStackEntry, start: usize) {
        debug_assert!(self.tail < self.start.wrapping_add(BURST + MOST_CANDIDATES));
        // SAFETY: the caller has made sure of the room.
        unsafe {
            self.tail.write(Waiting { like, start });
            self.tail = self.tail.add(1);
        }
    }

    /// Marks, prefetches and queues the object at `offset`, unless it is marked.
    ///
    /// # Safety
    /// The offset must lie in the heap, and there must be room.
    #[inline(always)]
    pub unsafe fn visit<const RESTRICTED: bool>(&mut self, lookup: Lookup, offset: usize) {
        // SAFETY: the caller promises an offset in the heap.
        let Some((like, start)) =
            (unsafe { lookup.mark_speculating::<RESTRICTED>(offset, &mut self.displacement) })
        else {
            return;
        };
        if !like.is_leaf() {
            arch::prefetch(start);
            // SAFETY: the caller has made sure of the room.
            unsafe { self.push(like, start) };
        }
    }

    /// Visits the words that the bitmap at the end of a slot lists.
    ///
    /// # Safety
    /// The slot must lie in the heap, and there must be room for [`MOST_CANDIDATES`].
    #[inline(always)]
    pub unsafe fn visit_listed_words<const RESTRICTED: bool>(&mut self, lookup: Lookup, slot: Range<usize>) {
        const { assert!(usize::BITS as usize <= MOST_CANDIDATES) };
        let window = lookup.window();
        // SAFETY: the heap is readable, the offsets are checked to lie in it, and there is room for one for each bit.
        unsafe {
            let (bits, object) = bitmap::split_off(slot);
            bitmap::for_each_word(
                bits,
                object,
                #[inline(always)]
                |word| {
                    if window.offset(word) < window.len {
                        self.visit::<RESTRICTED>(lookup, window.offset(word));
                    }
                },
            );
        }
    }

    /// Visits the words of a short object one by one. A filter would make the next load wait for its result.
    ///
    /// # Safety
    /// The object must be plain and have these `bytes`, and there must be room for each of its words.
    #[inline(always)]
    pub unsafe fn visit_words<const RESTRICTED: bool>(&mut self, lookup: Lookup, start: usize, bytes: usize) {
        let window = lookup.window();
        let (mut at, end) = (start, start + bytes);
        loop {
            for word in [at, at + WORD] {
                // SAFETY: a plain entry names one or more whole granules of the heap.
                let offset = window.offset(unsafe { read_racy(word) });
                if offset < window.len {
                    // SAFETY: the offset lies in the heap, and the caller has made sure of the room.
                    unsafe { self.visit::<RESTRICTED>(lookup, offset) };
                }
            }
            at += GRANULE;
            if at == end {
                return;
            }
        }
    }
}
