//! Marking a narrow frontier, one object at a time.
//!
//! In lists, the time goes to a chain of loads that each wait for the last. This loop keeps that chain short:
//! all that the page table says feeds only branches, which the processor predicts and runs past. The few objects
//! that wait are in a queue, and are prefetched as they enter it, so the chains of several lists overlap
//! whichever field holds the link (Cher, Hosking and Vijaykumar, 2004).

use super::Work;
use super::filter::{self, Filter};
use super::lookup::Lookup;
use super::marker::Marker;
use crate::heap::GRANULE;
use crate::heap::entry::{MarkStackEntry, Target};
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Tracer};
use crate::heap::unaligned::MisalignedFilter;
use crate::heap::window::{Window, read_racy};
use crate::sys::{WORD, arch};
use core::mem::MaybeUninit;

/// A frontier of at most this many entries is narrow. It stays so until it has [`WIDE`] entries.
pub const NARROW: usize = 24;
const WIDE: usize = 64;
/// The most candidates of one object that go through the queue. More than these make a batch.
const FEW: usize = 32;
const CAPACITY: usize = (WIDE + FEW).next_power_of_two();
/// Objects up to this size are scanned without a filter, whose result the next load would have to wait for.
const SHORT: usize = 128;

/// The regions of the heap that were visited last. An object elsewhere is taken to miss the cache.
pub struct RecentRegions([u32; 64]);

impl RecentRegions {
    const REGION: usize = 4096;

    pub const fn new() -> Self {
        Self([0; _])
    }

    /// Notes a visit. Returns whether the region is new.
    #[inline(always)]
    fn enter(&mut self, offset: usize) -> bool {
        let region = offset / Self::REGION;
        let place = &mut self.0[region % 64];
        let is_new = *place != region as u32;
        if is_new {
            *place = region as u32;
        }
        is_new
    }
}

/// Entries, each with the offset of its object. That is apart from the entry so that it is known sooner.
type Ring = [MaybeUninit<(MarkStackEntry, usize)>; CAPACITY];

/// The frontier, oldest first. The ring is borrowed so that the other fields can live in registers.
struct Queue<'a> {
    ring: &'a mut Ring,
    head: usize,
    tail: usize,
    window: Window,
    lookup: Lookup,
    /// The work done so far.
    spent: Work,
}

impl Queue<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.tail - self.head
    }

    #[inline(always)]
    fn push(&mut self, entry: MarkStackEntry, offset: usize) {
        debug_assert!(self.len() < CAPACITY);
        self.ring[self.tail % CAPACITY].write((entry, offset));
        self.tail += 1;
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<(MarkStackEntry, usize)> {
        if self.head == self.tail {
            return None;
        }
        // SAFETY: `push` wrote every element from `head` up to `tail`.
        let first = unsafe { self.ring[self.head % CAPACITY].assume_init() };
        self.head += 1;
        Some(first)
    }

    /// Marks and queues the object at `offset`, unless it is marked.
    ///
    /// # Safety
    /// The offset must lie in the heap.
    #[inline(always)]
    unsafe fn visit<const RESTRICTED: bool>(&mut self, offset: usize) {
        self.spent += Work::LOOKUP;
        // SAFETY: the caller promises an offset in the heap.
        let found = unsafe { self.lookup.find(offset) };
        if !self.lookup.mark::<RESTRICTED>(offset, found) || found.entry.is_leaf() {
            return;
        }
        // Most pointers lead to an object's first granule. Guessing so lets its loads begin before the lookup ends.
        let mut start = offset / GRANULE * GRANULE;
        if arch::opaque(start) != found.entry.offset() {
            arch::out_of_line();
            start = core::hint::black_box(found.entry.offset());
        }
        arch::prefetch(self.window.base + start);
        self.push(found.entry, start);
    }

    /// Visits the word at `address`, if it points into the heap.
    ///
    /// # Safety
    /// The word must be readable.
    #[inline(always)]
    unsafe fn visit_word<const RESTRICTED: bool>(&mut self, address: usize) {
        // SAFETY: the caller vouches for the word, and only an offset in the heap is visited.
        unsafe {
            let offset = self.window.offset(read_racy(address));
            if offset < self.window.len {
                self.visit::<RESTRICTED>(offset);
            }
        }
    }
}

impl Marker {
    /// Traces from a stack of at most [`NARROW`] entries, until the frontier is empty or wide, or the marker's
    /// work reaches `until`. What is left of the frontier is then on the stack.
    ///
    /// # Safety
    /// The processor must have the filter's instructions.
    #[inline(always)]
    pub(super) unsafe fn trace_narrow<F: Filter, const RESTRICTED: bool>(&mut self, until: Work) {
        let window = SPACE.window();
        let lookup = Lookup::new(self.epoch);
        let misaligned = MisalignedFilter::if_on(window);
        let allowance = until - self.report.work;
        let mut ring = [const { MaybeUninit::uninit() }; CAPACITY];
        let mut queue = Queue { ring: &mut ring, head: 0, tail: 0, window, lookup, spent: Work::ZERO };
        assert!(self.stack.len() <= NARROW);
        for &entry in self.stack.iter() {
            queue.push(entry, entry.offset());
        }
        self.stack.clear();

        while let Some((entry, offset)) = queue.pop() {
            let start = window.base + offset;
            queue.spent += Work::FETCH + Work::from_bytes(entry.bytes());
            if self.recent.enter(offset) {
                // The misses of all that is queued overlap.
                queue.spent += Work::from_bytes(Work::MISS.as_bytes() >> (queue.len() + 1).ilog2());
            }
            // SAFETY: a plain entry names whole granules of the heap, whose first page is never used, so the
            // overlap is readable too. The caller has checked the processor.
            unsafe {
                if entry.header() <= SHORT {
                    let mut at = start;
                    loop {
                        queue.visit_word::<RESTRICTED>(at);
                        queue.visit_word::<RESTRICTED>(at + WORD);
                        at += GRANULE;
                        if at - start >= entry.header() {
                            break;
                        }
                    }
                } else if entry.is_special() {
                    self.trace_special_into::<RESTRICTED>(&mut queue, entry, start);
                } else {
                    self.trace_long_into::<F, RESTRICTED>(&mut queue, start, entry.bytes());
                }
                if let Some(filter) = &misaligned
                    && !entry.is_special()
                {
                    self.scan_misaligned(filter, start..start + entry.bytes(), Reach::AsInHeap);
                }
            }
            if queue.len() >= WIDE || queue.spent >= allowance || !self.stack.is_empty() {
                break;
            }
        }
        self.report.work += queue.spent;
        while let Some((entry, _)) = queue.pop() {
            self.push(entry);
        }
    }

    /// # Safety
    /// The range must be that of a plain entry, and the processor must have the filter's instructions.
    #[inline(always)]
    unsafe fn trace_long_into<F: Filter, const RESTRICTED: bool>(
        &mut self,
        queue: &mut Queue,
        start: usize,
        bytes: usize,
    ) {
        let first = self.scratch();
        // SAFETY: there is room for any entry's candidates, and a filter passes only offsets in the heap.
        unsafe {
            let candidates = filter::gathered(first, F::new(queue.window).keep(start, bytes, first));
            if candidates.len() > FEW {
                return self.mark_all::<F, RESTRICTED>(candidates);
            }
            for &offset in candidates {
                queue.visit::<RESTRICTED>(offset);
            }
        }
    }

    #[inline(always)]
    fn trace_special_into<const RESTRICTED: bool>(
        &mut self,
        queue: &mut Queue,
        entry: MarkStackEntry,
        start: usize,
    ) {
        if entry.target() != Target::Traced {
            return self.trace_part(entry);
        }
        let Some(kind) = self.admit(queue.lookup, entry) else { return };
        let slot = start..start + entry.bytes();
        let mut tracer = Tracer::new(self);
        // SAFETY: `admit` has checked the object and the permit, and a tracer keeps only offsets in the heap.
        unsafe {
            tracer.visit_object(kind, slot.clone(), slot);
            for &offset in tracer.take_up_to(FEW) {
                queue.visit::<RESTRICTED>(offset);
            }
        }
    }
}
