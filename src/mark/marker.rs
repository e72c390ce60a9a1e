//! One marker: a stack of ranges to scan, and the loop that empties it.
//!
//! Marking is bound by cache misses and mispredicted branches, so the loop works in batches:
//!
//! 1. Pop a batch of entries and prefetch them.
//! 2. Scan the batch before, gathering the words that point into the heap.
//! 3. Look each of those up, mark it, and push it if it was unmarked.
//!
//! Steps 2 and 3 do not branch on what they find, so many misses are in flight at once.

use super::interior;
use super::lookup::Lookup;
use crate::heap::class::LARGEST_SMALL;
use crate::heap::entry::Entry;
use crate::heap::kind::Tracing;
use crate::heap::space::SPACE;
use crate::heap::state::Colour;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::{GRANULE, Object};
use crate::sys::WORD;
use crate::sys::arch::{self, Filter, ScalarFilter, VectorFilter, Window};
use crate::sys::array::Array;
use crate::sys::memory::{self, OutOfMemory};
use core::ops::Range;

const BATCH: usize = 32;
/// Long ranges are scanned in pieces of this many bytes, which markers can share.
const PIECE: usize = 4096;
/// A batch whose entries are all shorter than this is scanned in one go.
const SHORT: usize = 512;
/// Otherwise candidates are looked up once there are this many.
const ENOUGH: usize = 256;
/// The entries that a stack always has room for.
const LEAST_STACK: usize = 8192;

/// Work is counted in bytes scanned. A lookup costs about as much as this many.
pub const LOOKUP_WORK: usize = 32;
/// So does fetching an object, which is mostly a cache miss.
const FETCH_WORK: usize = 96;

/// Appends the candidates in what plain entries name to `out`, which must have room. Returns its new end.
#[inline(always)]
unsafe fn gather<F: Filter>(window: &Window, entries: &[Entry], out: *mut usize) -> *mut usize {
    // SAFETY: the caller has checked the processor and the room; entries name whole granules of the heap.
    unsafe {
        F::compiled(
            #[inline(always)]
            move || {
                let (filter, base) = (F::new(*window), window.base);
                entries.iter().fold(
                    out,
                    #[inline(always)]
                    |out, entry| filter.keep(base + entry.offset(), entry.bytes(), out),
                )
            },
        )
    }
}

/// Aligned so that two markers never share a line of the cache.
#[repr(align(128))]
pub struct Marker {
    pub(super) stack: Array<Entry>,
    /// Always empty between calls; only its room is used.
    candidates: Array<usize>,
    /// Objects that only the collecting thread may trace.
    pub(super) deferred: Array<Entry>,
    pub(super) is_helper: bool,
    pub(super) colour: Colour,
    /// Whether an object was marked and could not be pushed.
    pub(super) overflowed: bool,
    pub(super) work: usize,
}

impl Marker {
    pub const fn new() -> Self {
        Self {
            stack: Array::new(),
            candidates: Array::new(),
            deferred: Array::new(),
            is_helper: false,
            colour: Colour::FIRST,
            overflowed: false,
            work: 0,
        }
    }

    /// Takes the memory without which it cannot run.
    pub(super) fn start(&mut self) -> Result<(), OutOfMemory> {
        self.candidates.reserve(ENOUGH + LARGEST_SMALL / WORD + VectorFilter::SPILL)?;
        self.stack.reserve(LEAST_STACK.saturating_sub(self.stack.len()))
    }

    /// Gives back what an unusually deep stack took.
    pub(super) fn shrink(&mut self) {
        self.stack.shrink_to(16 * LEAST_STACK);
    }

    #[inline]
    pub(super) fn push(&mut self, entry: Entry) {
        self.overflowed |= self.stack.spare() == 0 && (self.overflowed || self.stack.reserve(1).is_err())
            || self.stack.push(entry).is_err();
    }

    /// Pushes whole granules of the heap.
    pub(super) fn push_range(&mut self, range: Range<usize>) {
        for start in range.clone().step_by(PIECE) {
            let bytes = PIECE.min(range.end - start);
            if self.stack.spare() > 0 || (!self.overflowed && self.stack.reserve(1).is_ok()) {
                self.push(Entry::plain(start - SPACE.address(0), bytes));
            } else {
                // A rescan could not push it either, so scan it now.
                // SAFETY: the heap is readable.
                unsafe { self.range(start..start + bytes, Reach::AsInHeap) };
            }
        }
    }

    /// Step 3. The offsets must lie in the heap.
    #[inline(always)]
    unsafe fn mark_all<const RESTRICTED: bool>(&mut self, offsets: &[usize]) {
        let lookup = Lookup::new(self.colour);
        self.work += offsets.len() * LOOKUP_WORK;
        if self.stack.spare() < offsets.len()
            && (self.overflowed || self.stack.reserve(offsets.len()).is_err())
        {
            // SAFETY: the caller's promise.
            return unsafe { self.mark_all_without_room::<RESTRICTED>(offsets) };
        }
        // SAFETY: the caller's promise; the stack has room for every offset.
        unsafe {
            let top = lookup.mark_each::<RESTRICTED>(offsets, self.stack.end());
            self.stack.set_end(top);
        }
    }

    #[cold]
    unsafe fn mark_all_without_room<const RESTRICTED: bool>(&mut self, offsets: &[usize]) {
        for &offset in offsets {
            let mut entry = [Entry(0)];
            let start = entry.as_mut_ptr();
            // SAFETY: as for `mark_all`; there is room for one entry.
            if unsafe { Lookup::new(self.colour).mark_each::<RESTRICTED>(&[offset], start) } > start {
                self.push(entry[0]);
            }
        }
    }

    /// Steps 2 and 3 for a batch that has long or special entries.
    #[inline(never)]
    unsafe fn scan_mixed<F: Filter, const RESTRICTED: bool>(&mut self, window: &Window, entries: &[Entry]) {
        let first = self.candidates.end();
        let mut end = first;
        // SAFETY: the caller has checked the processor. There is room for `ENOUGH` candidates and then the
        // longest entry's.
        unsafe {
            for &entry in entries.iter().filter(|entry| !entry.is_special()) {
                end = gather::<F>(window, &[entry], end);
                if end > first.add(ENOUGH) {
                    self.mark_gathered::<RESTRICTED>(core::mem::replace(&mut end, first));
                }
            }
            self.mark_gathered::<RESTRICTED>(end);
        }
        if entries.iter().any(|entry| entry.is_special()) {
            self.trace_special(entries);
        }
    }

    /// Step 3 for the candidates that a filter has written up to `end`.
    #[inline(always)]
    unsafe fn mark_gathered<const RESTRICTED: bool>(&mut self, end: *mut usize) {
        let first = self.candidates.end();
        // SAFETY: the caller's promise; a filter lets only offsets in the heap through.
        unsafe {
            self.mark_all::<RESTRICTED>(core::slice::from_raw_parts(first, end.offset_from_unsigned(first)))
        }
    }

    /// Follows a list, where there is nothing to batch, for as long as each object leads to just one more.
    #[inline(never)]
    fn follow<const RESTRICTED: bool>(&mut self, window: &Window, until: usize) {
        let (lookup, window, mut work) = (Lookup::new(self.colour), *window, self.work);
        let Some(mut entry) = self.stack.pop() else { return };
        let mut start = entry.offset();
        loop {
            if entry.is_special() || entry.bytes() > 128 || work >= until || !self.stack.is_empty() {
                self.push(entry);
                break;
            }
            work += entry.bytes() + LOOKUP_WORK + FETCH_WORK;
            let mut next = None;
            for index in 0..entry.bytes() / WORD {
                // SAFETY: the heap is readable.
                let offset = window.offset(unsafe { memory::peek(window.base + start + index * WORD) });
                if offset < window.len
                    // SAFETY: the offset lies in the heap.
                    && let found = unsafe { lookup.find::<RESTRICTED>(offset) } && lookup.is_unmarked(found)
 && lookup.mark(found)
                    && let Some((earlier, _)) = next.replace((found.entry, offset))
                {
                    self.push(earlier);
                }
            }
            let Some(found) = next else { break };
            (entry, start) = found;
            // A link mostly points to the start. Guessing so lets the next load begin before the lookup ends.
            if arch::opaque(start) != entry.offset() {
                arch::out_of_line();
                start = core::hint::black_box(entry.offset());
            }
        }
        self.work = work;
    }

    /// # Safety
    /// The processor must have the filter's instructions.
    unsafe fn run_with<F: Filter, const RESTRICTED: bool>(&mut self, until: usize) {
        let window = SPACE.window();
        let mut batches = [[Entry(0); BATCH]; 2];
        let [mut ready, mut fetching] = batches.each_mut();
        // Of the ready batch: its length, all its entries' bits together, and its bytes.
        let (mut count, mut bits, mut ready_bytes) = (0, Entry(0), 0);
        while self.work < until {
            if count == 0 && self.stack.len() <= 1 {
                self.follow::<RESTRICTED>(&window, until);
                if self.stack.is_empty() {
                    return;
                }
            }
            let rest = self.stack.len().saturating_sub(BATCH);
            let (fetched, mut fetched_bits, mut bytes) = (self.stack.len() - rest, 0, 0);
            for (place, &entry) in fetching.iter_mut().zip(&self.stack[rest..]) {
                arch::prefetch(window.base + entry.offset());
                arch::prefetch(window.base + entry.offset() + entry.bytes() - 1);
                (*place, fetched_bits, bytes) = (entry, fetched_bits | entry.0, bytes + entry.bytes());
            }
            self.stack.truncate(rest);
            self.work += core::mem::replace(&mut ready_bytes, bytes) + count * FETCH_WORK;

            // SAFETY: the caller's promise. A batch of short entries has room for all of its words.
            unsafe {
                if bits.is_special() || bits.bytes() >= SHORT {
                    self.scan_mixed::<F, RESTRICTED>(&window, &ready[..count]);
                } else {
                    let end = gather::<F>(&window, &ready[..count], self.candidates.end());
                    self.mark_gathered::<RESTRICTED>(end);
                }
            }
            (ready, fetching, count, bits) = (fetching, ready, fetched, Entry(fetched_bits));
        }
        ready[..count].iter().for_each(|&entry| self.push(entry));
    }

    /// Traces the large objects and those with tracing functions among `entries`.
    #[inline(never)]
    fn trace_special(&mut self, entries: &[Entry]) {
        // The program may have freed an object between two slices of marking.
        let colour = self.colour;
        let objects = entries
            .iter()
            .filter(|entry| entry.is_special())
            .filter_map(|entry| Object::at(SPACE.address(0) + entry.offset()));
        let (mut by_function, mut count) = ([None; BATCH], 0);
        for object in objects.filter(|object| object.is_marked(colour)) {
            match object.kind().traits().tracing {
                Tracing::None => {}
                Tracing::Words => self.push_range(object.range()),
                Tracing::Arbitrary(_) if self.is_helper => {
                    self.overflowed |=
                        self.deferred.push(Entry::special(object.start - SPACE.address(0))).is_err();
                }
                _ => {
                    self.work += object.size() + FETCH_WORK;
                    by_function[count] = Some(object);
                    count += 1;
                }
            }
        }
        let mut tracer = Tracer::new(self);
        by_function[..count].iter().flatten().for_each(|object| object.trace(&mut tracer));
    }

    /// Marks until the stack is empty or about `work` more is done. Returns whether it is empty.
    pub(super) fn run(&mut self, work: usize) -> bool {
        let until = self.work.saturating_add(work);
        // SAFETY: vectors are used only where the processor has them.
        unsafe {
            match (arch::has_vectors(), interior::is_restricted()) {
                (true, false) => self.run_with::<VectorFilter, false>(until),
                (true, true) => self.run_with::<VectorFilter, true>(until),
                (false, false) => self.run_with::<ScalarFilter, false>(until),
                (false, true) => self.run_with::<ScalarFilter, true>(until),
            }
        }
        self.stack.is_empty()
    }

    /// Gathers candidates from whole granules of any memory, and hands them to `offsets`.
    #[inline(always)]
    unsafe fn scan_outside<F: Filter>(&mut self, range: Range<usize>, reach: Reach) {
        let first = self.candidates.end();
        self.work += range.len();
        // SAFETY: the caller has checked the processor and the range, and a piece's candidates fit.
        unsafe {
            let filter = F::new(SPACE.window());
            for start in range.clone().step_by(PIECE) {
                let count =
                    filter.keep(start, PIECE.min(range.end - start), first).offset_from_unsigned(first);
                if count > 0 {
                    self.offsets(core::slice::from_raw_parts(first, count), reach);
                }
            }
        }
    }
}

impl Sink for Marker {
    #[inline(never)]
    fn offsets(&mut self, offsets: &[usize], reach: Reach) {
        // SAFETY: a sink is given only offsets in the heap.
        unsafe {
            match reach == Reach::AsInHeap && interior::is_restricted() {
                true => self.mark_all::<true>(offsets),
                false => self.mark_all::<false>(offsets),
            }
        }
    }

    unsafe fn range(&mut self, range: Range<usize>, reach: Reach) {
        let window = SPACE.window();
        let middle_start = range.start.next_multiple_of(GRANULE).min(range.end);
        let middle = middle_start..(range.end & !(GRANULE - 1)).max(middle_start);
        // SAFETY: the caller promises a readable range, and vectors are used only where the processor has them.
        unsafe {
            let edges = memory::words(range.start..middle.start).chain(memory::words(middle.end..range.end));
            for offset in edges.map(|word| window.offset(word)).filter(|&offset| offset < window.len) {
                self.offsets(&[offset], reach);
            }
            if arch::has_vectors() {
                VectorFilter::compiled(
                    #[inline(always)]
                    || self.scan_outside::<VectorFilter>(middle, reach),
                );
            } else {
                self.scan_outside::<ScalarFilter>(middle, reach);
            }
        }
    }
}
