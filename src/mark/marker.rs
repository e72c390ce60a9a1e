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
use crate::heap::class::LARGEST_SMALL;
use crate::heap::kind::Tracing;
use crate::heap::space::{Page, SPACE, Tables};
use crate::heap::state::Colour;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::{GRANULE, Object, PAGE_SHIFT};
use crate::sys::WORD;
use crate::sys::arch::{self, Filter, ScalarFilter, VectorFilter, Window};
use crate::sys::array::Array;
use crate::sys::memory::{self, OutOfMemory};
use core::hint::select_unpredictable;
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

const BATCH: usize = 32;
/// Long ranges are scanned in pieces of this many bytes, which markers can share.
const PIECE: usize = 4096;
/// Candidates are looked up once there are this many.
const ENOUGH: usize = 256;
/// The entries that a stack always has room for.
const LEAST_STACK: usize = 8192;

/// Work is counted in bytes scanned. A lookup costs about as much as this many.
pub const LOOKUP_WORK: usize = 48;

/// An address, with a page's shape in the top 16 bits: bytes to scan, or a special object.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Entry(usize);

impl Entry {
    #[inline(always)]
    pub fn new(address: usize, shape: u16) -> Self {
        Self(address | usize::from(shape) << 48)
    }

    #[inline(always)]
    fn address(self) -> usize {
        self.0 & (usize::MAX >> 16)
    }

    #[inline(always)]
    fn bytes(self) -> usize {
        self.0 >> 48 & usize::from(Page::SIZE)
    }

    #[inline(always)]
    fn is_special(self) -> bool {
        self.0 >> 48 & usize::from(Page::SPECIAL) != 0
    }
}

/// What a lookup needs, in registers.
#[derive(Clone, Copy)]
struct Lookup {
    base: usize,
    tables: Tables,
    marked: u8,
    unmarked: u8,
}

impl Lookup {
    /// Marks the object at `offset`, which must lie in the heap. Returns its entry, and whether to push it.
    ///
    /// Two markers may both find an object unmarked; it is then scanned twice, which does no harm.
    /// A free page has a state like any object's, and marking that blacklists the page.
    #[inline(always)]
    unsafe fn mark<const RESTRICTED: bool>(self, offset: usize, scrap: &AtomicU8) -> (Entry, bool) {
        // SAFETY: the caller's promise.
        let page = unsafe { self.tables.page(offset >> PAGE_SHIFT) };
        let span = (page.first.load(Relaxed) as usize) << PAGE_SHIFT;
        let slot = ((offset - span) * page.reciprocal.load(Relaxed) as usize) >> 32;
        let (state, shape) = (self.tables.state(page, slot), page.shape.load(Relaxed));
        let start = span + slot * usize::from(shape & Page::SIZE);
        let allowed = if RESTRICTED { interior::mask(offset - start) } else { u8::MAX };
        let fresh = state.load(Relaxed) & self.unmarked & allowed != 0;
        select_unpredictable(fresh, state, scrap).store(self.marked, Relaxed);
        (Entry::new(self.base + start, shape), fresh & (shape & (Page::PLAIN | Page::SPECIAL) != 0))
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
        for start in range.clone().step_by(PIECE).rev() {
            let bytes = PIECE.min(range.end - start);
            if self.stack.spare() > 0 || (!self.overflowed && self.stack.reserve(1).is_ok()) {
                self.push(Entry::new(start, bytes as u16));
            } else {
                // A rescan could not push it either, so scan it now.
                // SAFETY: the heap is readable.
                unsafe { self.range(start..start + bytes, Reach::AsInHeap) };
            }
        }
    }

    #[inline(always)]
    fn lookup(&self) -> Lookup {
        Lookup {
            base: SPACE.address(0),
            tables: SPACE.tables(),
            marked: self.colour.state(),
            unmarked: self.colour.unmarked(),
        }
    }

    /// Step 3. The offsets must lie in the heap.
    #[inline(always)]
    unsafe fn mark_all<const RESTRICTED: bool>(&mut self, offsets: &[usize]) {
        let (lookup, scrap) = (self.lookup(), AtomicU8::new(0));
        self.work += offsets.len() * LOOKUP_WORK;
        if self.stack.spare() < offsets.len()
            && (self.overflowed || self.stack.reserve(offsets.len()).is_err())
        {
            // SAFETY: the caller's promise.
            return unsafe { self.mark_all_without_room::<RESTRICTED>(offsets) };
        }
        let mut top = self.stack.end();
        // SAFETY: the caller's promise; the stack has room for every offset.
        unsafe {
            for &offset in offsets {
                let (entry, wanted) = lookup.mark::<RESTRICTED>(offset, &scrap);
                top.write(entry);
                top = top.add(wanted.into());
            }
            self.stack.set_end(top);
        }
    }

    #[cold]
    unsafe fn mark_all_without_room<const RESTRICTED: bool>(&mut self, offsets: &[usize]) {
        for &offset in offsets {
            // SAFETY: as for `mark_all`.
            if let (entry, true) = unsafe { self.lookup().mark::<RESTRICTED>(offset, &AtomicU8::new(0)) } {
                self.push(entry);
            }
        }
    }

    /// Steps 2 and 3 for readable ranges, each an address and a number of whole granules' bytes.
    #[inline(always)]
    unsafe fn scan<F: Filter, const RESTRICTED: bool>(
        &mut self,
        filter: F,
        ranges: impl Iterator<Item = (usize, usize)>,
    ) {
        let first = self.candidates.end();
        let (mut end, mut scanned) = (first, 0);
        // SAFETY: the caller's promise. There is room for `ENOUGH` candidates and then the largest range,
        // and the filter lets only offsets in the heap through.
        unsafe {
            let gathered =
                |end: *mut usize| core::slice::from_raw_parts(first, end.offset_from_unsigned(first));
            for (address, bytes) in ranges {
                end = filter.keep(address, bytes, end);
                scanned += bytes;
                if end > first.add(ENOUGH) {
                    self.mark_all::<RESTRICTED>(gathered(end));
                    end = first;
                }
            }
            self.mark_all::<RESTRICTED>(gathered(end));
        }
        self.work += scanned;
    }

    /// Follows a list, where there is nothing to batch, until the stack holds more or less than one plain entry.
    #[inline(always)]
    fn follow<const RESTRICTED: bool>(&mut self, window: Window, until: usize) {
        let (lookup, scrap) = (self.lookup(), AtomicU8::new(0));
        while let &[entry] = &self.stack[..]
            && !entry.is_special()
            && entry.bytes() <= 128
            && self.work < until
        {
            self.stack.clear();
            self.work += entry.bytes() + LOOKUP_WORK;
            // SAFETY: the heap is readable.
            for word in unsafe { memory::words(entry.address()..entry.address() + entry.bytes()) } {
                let offset = window.offset(word);
                if offset < window.len
                    // SAFETY: the offset lies in the heap.
                    && let (next, true) = unsafe { lookup.mark::<RESTRICTED>(offset, &scrap) }
                {
                    self.push(next);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn run_with<F: Filter, const RESTRICTED: bool>(&mut self, until: usize) {
        let window = SPACE.window();
        // SAFETY: the caller has checked the processor.
        let filter = unsafe { F::new(window) };
        let mut batches = [[Entry(0); BATCH]; 2];
        let [mut ready, mut fetching] = batches.each_mut();
        let mut count = 0;
        while self.work < until {
            if count == 0 {
                self.follow::<RESTRICTED>(window, until);
                if self.stack.is_empty() {
                    return;
                }
            }
            let rest = self.stack.len().saturating_sub(BATCH);
            let fetched = self.stack.len() - rest;
            for (place, &entry) in fetching.iter_mut().zip(&self.stack[rest..]) {
                arch::prefetch(entry.address());
                *place = entry;
            }
            self.stack.truncate(rest);

            let mut any_special = false;
            let plain = ready[..count].iter().filter(|entry| {
                any_special |= entry.is_special();
                !entry.is_special()
            });
            // SAFETY: entries name whole granules of the heap.
            unsafe {
                self.scan::<F, RESTRICTED>(filter, plain.map(|entry| (entry.address(), entry.bytes())))
            };
            if any_special {
                self.trace_special(&ready[..count]);
            }
            (ready, fetching, count) = (fetching, ready, fetched);
        }
        ready[..count].iter().for_each(|&entry| self.push(entry));
    }

    /// Traces the large objects and those with tracing functions among `entries`.
    #[inline(never)]
    fn trace_special(&mut self, entries: &[Entry]) {
        // The program may have freed an object between two slices of marking.
        let colour = self.colour;
        let objects =
            entries.iter().filter(|entry| entry.is_special()).filter_map(|entry| Object::at(entry.address()));
        let (mut by_function, mut count) = ([None; BATCH], 0);
        for object in objects.filter(|object| object.is_marked(colour)) {
            match object.kind().traits().tracing {
                Tracing::None => {}
                Tracing::Words => self.push_range(object.range()),
                Tracing::Arbitrary(_) if self.is_helper => {
                    self.overflowed |= self.deferred.push(Entry::new(object.start, Page::SPECIAL)).is_err();
                }
                _ => {
                    self.work += object.size();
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
                (true, false) => arch::with_vectors(
                    #[inline(always)]
                    || self.run_with::<VectorFilter, false>(until),
                ),
                (true, true) => arch::with_vectors(
                    #[inline(always)]
                    || self.run_with::<VectorFilter, true>(until),
                ),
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
                arch::with_vectors(
                    #[inline(always)]
                    || self.scan_outside::<VectorFilter>(middle, reach),
                );
            } else {
                self.scan_outside::<ScalarFilter>(middle, reach);
            }
        }
    }
}
