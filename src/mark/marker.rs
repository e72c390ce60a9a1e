//! One marker: a stack of ranges to scan, and the loop that empties it.
//!
//! Marking is bound by cache misses and mispredicted branches, so the loop works in batches:
//!
//! 1. Pop a batch of entries.
//! 2. While those are prefetched, scan the batch before, gathering the words that point into the heap.
//! 3. Look each of those up, mark it, and push it if it was unmarked.
//!
//! Steps 2 and 3 do not branch on what they find, so many misses are in flight at once.

use super::batch::{BATCH, Batch, COPIES};
use super::filter::{self, Filter, ScalarFilter, VectorFilter};
use super::interior;
use super::lookup::Lookup;
use crate::heap::class::LARGEST_SMALL;
use crate::heap::entry::MarkStackEntry;
use crate::heap::kind::Tracing;
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::window::Window;
use crate::heap::{GRANULE, Object};
use crate::sys::WORD;
use crate::sys::arch;
use crate::sys::array::Array;
use crate::sys::memory::{self, OutOfMemory};
use core::ops::Range;

/// Long ranges are scanned in pieces of this many bytes, which markers can share.
const PIECE: usize = 4096;
/// Within a batch of long entries, candidates are looked up once there are this many.
const ENOUGH: usize = 256;
const MOST_CANDIDATES: usize = ENOUGH + LARGEST_SMALL / WORD + VectorFilter::SPILL;
/// The entries that a stack always has room for.
const LEAST_STACK: usize = 8192;

/// Work is counted in bytes scanned. A lookup costs about as much as this many.
const LOOKUP_WORK: usize = super::Work::LOOKUP.as_bytes();
/// So does fetching an object, which is mostly a cache miss.
const FETCH_WORK: usize = 96;
/// And so does a batch, however short. This tells in lists, whose misses cannot overlap.
const BATCH_WORK: usize = 256;

/// Aligned so that two markers never share a line of the cache.
#[repr(align(128))]
pub struct Marker {
    pub(super) stack: Array<MarkStackEntry>,
    /// Always empty between calls; only its room is used.
    candidates: Array<usize>,
    /// Objects that only the collecting thread may trace.
    pub(super) deferred: Array<MarkStackEntry>,
    pub(super) is_helper: bool,
    pub(super) epoch: MarkEpoch,
    /// Whether an object was marked and could not be pushed.
    pub(super) overflowed: bool,
    pub(super) work: usize,
    /// Whether nearly all of the last candidates were unmarked.
    mostly_unmarked: bool,
}

impl Marker {
    pub const fn new() -> Self {
        Self {
            stack: Array::new(),
            candidates: Array::new(),
            deferred: Array::new(),
            is_helper: false,
            epoch: MarkEpoch::FIRST,
            overflowed: false,
            work: 0,
            mostly_unmarked: false,
        }
    }

    /// Takes the memory without which it cannot run.
    pub(super) fn start(&mut self) -> Result<(), OutOfMemory> {
        self.candidates.reserve(MOST_CANDIDATES + COPIES / WORD)?;
        self.stack.reserve(LEAST_STACK.saturating_sub(self.stack.len()))
    }

    /// Gives back what an unusually deep stack took.
    pub(super) fn shrink(&mut self) {
        self.stack.shrink_to(16 * LEAST_STACK);
    }

    #[inline]
    pub(super) fn push(&mut self, entry: MarkStackEntry) {
        self.overflowed |= self.stack.spare() == 0 && (self.overflowed || self.stack.reserve(1).is_err())
            || self.stack.push(entry).is_err();
    }

    /// Pushes whole granules of the heap.
    #[inline(always)]
    pub(super) fn push_range(&mut self, range: Range<usize>) {
        if (1..=PIECE).contains(&range.len()) && self.stack.spare() > 0 {
            self.push(MarkStackEntry::plain(range.start - SPACE.address(0), range.len()));
        } else {
            self.push_pieces(range);
        }
    }

    #[inline(never)]
    fn push_pieces(&mut self, range: Range<usize>) {
        for start in range.clone().step_by(PIECE) {
            let bytes = PIECE.min(range.end - start);
            if self.stack.spare() > 0 || (!self.overflowed && self.stack.reserve(1).is_ok()) {
                self.push(MarkStackEntry::plain(start - SPACE.address(0), bytes));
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
        let lookup = Lookup::new(self.epoch);
        self.work += offsets.len() * LOOKUP_WORK;
        if self.stack.spare() < offsets.len()
            && (self.overflowed || self.stack.reserve(offsets.len()).is_err())
        {
            // SAFETY: the caller's promise.
            return unsafe { self.mark_all_without_room::<RESTRICTED>(offsets) };
        }
        // SAFETY: the caller's promise; the stack has room for every offset.
        unsafe {
            let top = lookup.mark_each::<RESTRICTED>(offsets, self.stack.end(), &mut self.mostly_unmarked);
            self.stack.set_end(top);
        }
    }

    #[cold]
    unsafe fn mark_all_without_room<const RESTRICTED: bool>(&mut self, offsets: &[usize]) {
        for &offset in offsets {
            let lookup = Lookup::new(self.epoch);
            // SAFETY: as for `mark_all`.
            let found = unsafe { lookup.find(offset) };
            if lookup.mark::<RESTRICTED>(offset, found) && !found.entry.is_leaf() {
                self.push(found.entry);
            }
        }
    }

    /// Step 3 for the candidates that a filter has written up to `end`.
    #[inline(always)]
    unsafe fn mark_gathered<F: Filter, const RESTRICTED: bool>(&mut self, end: *mut usize) {
        let first = self.candidates.end();
        // SAFETY: the caller's promise; a filter lets only offsets in the heap through.
        unsafe {
            self.mark_with::<F, RESTRICTED>(core::slice::from_raw_parts(
                first,
                end.offset_from_unsigned(first),
            ))
        }
    }

    /// [`Marker::mark_all`], in the one copy that each filter's instructions get.
    #[inline(never)]
    unsafe fn mark_with<F: Filter, const RESTRICTED: bool>(&mut self, offsets: &[usize]) {
        // SAFETY: the caller's promise, which covers the processor.
        unsafe {
            F::compiled(
                #[inline(always)]
                move || self.mark_all::<RESTRICTED>(offsets),
            )
        }
    }

    /// Follows a list, where there is nothing to batch, for as long as each object leads to just one more.
    #[inline(never)]
    fn follow<const RESTRICTED: bool>(&mut self, window: &Window, until: usize) {
        let (lookup, window, mut work) = (Lookup::new(self.epoch), *window, self.work);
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
                    && let found = unsafe { lookup.find(offset) }
                    && lookup.mark::<RESTRICTED>(offset, found)
                    && !found.entry.is_leaf()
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
    #[inline(always)]
    unsafe fn run_with<F: Filter, const RESTRICTED: bool>(&mut self, until: usize) {
        let (window, first) = (SPACE.window(), self.candidates.end());
        // SAFETY: the caller's promise.
        let filter = unsafe { F::new(window) };
        // On the stack, the copies would be left behind as stale pointers.
        let (mut batches, copies) =
            ([Batch::new(), Batch::new()], first.wrapping_add(MOST_CANDIDATES) as usize);
        let [mut ready, mut fetching] = batches.each_mut();
        while self.work < until {
            if ready.entries().is_empty() && self.stack.len() <= 1 {
                self.follow::<RESTRICTED>(&window, until);
                if self.stack.is_empty() {
                    return;
                }
            }
            let rest = fetching.take_from(&self.stack);
            self.stack.truncate(rest);
            self.work += ready.bytes + ready.entries().len() * FETCH_WORK + BATCH_WORK;

            let (mut end, mut any_special) = (first, false);
            // SAFETY: entries name whole granules of the heap. There is room for `ENOUGH` candidates and then
            // the longest entry's, which are more than all the copies hold, and after those for the copies.
            unsafe {
                let copied = ready.copy(
                    fetching,
                    window.base,
                    copies,
                    #[inline(always)]
                    |entry| {
                        any_special |= entry.is_special();
                        if !entry.is_special() {
                            end = filter.keep(window.base + entry.offset(), entry.bytes(), end);
                        }
                        if end > first.add(ENOUGH) {
                            self.mark_gathered::<F, RESTRICTED>(core::mem::replace(&mut end, first));
                        }
                    },
                );
                end = filter.keep_dense(copied.start, copied.len(), end);
                self.mark_gathered::<F, RESTRICTED>(end);
            }
            if any_special {
                self.trace_special(ready.entries());
            }
            (ready, fetching) = (fetching, ready);
        }
        ready.entries().iter().for_each(|&entry| self.push(entry));
    }

    /// # Safety
    /// The processor must have the filter's instructions.
    #[inline(always)]
    unsafe fn run_on<F: Filter>(&mut self, until: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match interior::is_restricted() {
                true => F::compiled(
                    #[inline(always)]
                    move || self.run_with::<F, true>(until),
                ),
                false => F::compiled(
                    #[inline(always)]
                    move || self.run_with::<F, false>(until),
                ),
            }
        }
    }

    /// Traces the large objects and those with tracing functions among `entries`.
    #[inline(never)]
    fn trace_special(&mut self, entries: &[MarkStackEntry]) {
        // The program may have freed an object between two slices of marking.
        let epoch = self.epoch;
        let objects = entries
            .iter()
            .filter(|entry| entry.is_special())
            .filter_map(|entry| Object::at(SPACE.address(0) + entry.offset()));
        let (mut by_function, mut count) = ([None; BATCH], 0);
        for object in objects.filter(|object| object.is_marked(epoch)) {
            match object.kind().traits().tracing {
                Tracing::None => {}
                Tracing::Words => self.push_range(object.range()),
                Tracing::Arbitrary(_) if self.is_helper => {
                    self.overflowed |=
                        self.deferred.push(MarkStackEntry::special(object.start - SPACE.address(0))).is_err();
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
            if filter::has_vectors() {
                self.run_on::<VectorFilter>(until)
            } else {
                self.run_on::<ScalarFilter>(until)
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
        // SAFETY: a sink is given only offsets in the heap, and vectors are used only where the processor has them.
        unsafe {
            match (filter::has_vectors(), reach == Reach::AsInHeap && interior::is_restricted()) {
                (true, false) => self.mark_with::<VectorFilter, false>(offsets),
                (true, true) => self.mark_with::<VectorFilter, true>(offsets),
                (false, false) => self.mark_with::<ScalarFilter, false>(offsets),
                (false, true) => self.mark_with::<ScalarFilter, true>(offsets),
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
            if filter::has_vectors() {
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
