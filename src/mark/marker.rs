//! One marker: a mark stack, and the means to fill and empty it.
//!
//! The *frontier* is the objects that are marked and not yet traced. A marker has one loop for a narrow
//! frontier, as lists have (`narrow`), and one for a wide frontier, as trees and tables have (`wide`).

use super::filter::{self, Filter, ScalarFilter, VectorFilter};
use super::lookup::Lookup;
use super::narrow;
use super::report::Report;
use super::{Work, interior, wide};
use crate::array::Array;
use crate::heap::entry::{MarkStackEntry, Target};
use crate::heap::kind::Tracing;
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::second_pass::SecondPass;
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Sink};
use crate::heap::unaligned::{OVERLAP, with_overlap};
use crate::heap::{GRANULE, Kind};
use crate::random::Random;
use crate::sys::arch;
use crate::sys::memory::OutOfMemory;
use core::ops::Range;

/// Long ranges are scanned in pieces of this many bytes, which markers can share.
pub const PIECE: usize = 4096;
/// The entries that a mark stack always has room for.
const LEAST_STACK: usize = 8192;

/// Which tracing functions a marker may call. It defers the objects that need any other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permit {
    /// The collector's own, for layouts and descriptors: mutators may be running.
    Described,
    /// The program's pure functions too: the marker is a helper in a pause.
    Pure,
    /// Any: the marker is the collecting thread in a pause.
    Arbitrary,
}

impl Permit {
    #[inline(always)]
    pub fn covers(self, kind: Kind) -> bool {
        self == Self::Arbitrary
            || match kind.traits().tracing {
                Tracing::Arbitrary(_) => false,
                Tracing::Pure(_) => self == Self::Pure,
                _ => true,
            }
    }
}

/// When a marker scans the roots that are reported to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RootScan {
    AtOnce,
    /// Long roots go on the mark stack in pieces, so a drain must empty that before the pause ends.
    Queued,
}

/// Aligned so that two markers never share a line of the cache.
#[repr(align(128))]
pub struct Marker {
    pub(super) stack: Array<MarkStackEntry>,
    pub(super) report: Report,
    pub(super) epoch: MarkEpoch,
    pub(super) permit: Permit,
    pub(super) root_scan: RootScan,
    /// Always empty; filters write to its spare room.
    scratch: Array<usize>,
    /// Whether nearly all of the last candidates were unmarked.
    mostly_unmarked: bool,
    /// Whether the last narrow burst was along a list with garbage between its cells.
    pub(super) follows_gaps: bool,
    pub(super) random: Random,
}

impl Marker {
    pub const fn new(permit: Permit) -> Self {
        Self {
            stack: Array::new(),
            report: Report::new(),
            epoch: MarkEpoch::FIRST,
            permit,
            root_scan: RootScan::AtOnce,
            scratch: Array::new(),
            mostly_unmarked: false,
            follows_gaps: false,
            random: Random::new(),
        }
    }

    /// Takes the memory without which the marker cannot run.
    pub(super) fn start(&mut self) -> Result<(), OutOfMemory> {
        self.scratch.reserve(wide::SCRATCH_WORDS)?;
        self.stack.reserve(LEAST_STACK.saturating_sub(self.stack.len()))
    }

    /// Releases the memory that an unusually deep stack took.
    pub(super) fn shrink(&mut self) {
        self.stack.shrink_to(16 * LEAST_STACK);
    }

    /// Room for [`wide::SCRATCH_WORDS`], which any scan overwrites.
    #[inline(always)]
    pub(super) fn scratch(&mut self) -> *mut usize {
        self.scratch.end()
    }

    /// Marks until the stack is empty or about `work` more is done. Returns whether the stack is empty.
    pub(super) fn run(&mut self, work: Work) -> bool {
        let until = self.report.work + work;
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

    /// # Safety
    /// The processor must have the filter's instructions.
    unsafe fn run_with<F: Filter, const RESTRICTED: bool>(&mut self, until: Work) {
        while self.report.work < until && !self.stack.is_empty() {
            // SAFETY: the caller has checked the processor.
            unsafe {
                if self.stack.len() <= narrow::NARROW {
                    self.trace_narrow::<F, RESTRICTED>(until);
                } else {
                    F::compiled(
                        #[inline(always)]
                        || self.trace_wide::<F, RESTRICTED>(until),
                    );
                }
            }
        }
    }

    /// Makes room on the stack for `count` entries. After an overflow it does not ask the system again.
    #[inline(always)]
    fn has_room(&mut self, count: usize) -> bool {
        self.stack.spare() >= count || (!self.report.overflowed && self.stack.reserve(count).is_ok())
    }

    /// Pushes an entry. If there is no memory for that, its object is found later by its mark.
    #[inline(always)]
    pub(super) fn push(&mut self, entry: MarkStackEntry) {
        if !self.has_room(1) || self.stack.push(entry).is_err() {
            self.push_without_room(entry);
        }
    }

    #[cold]
    fn push_without_room(&mut self, entry: MarkStackEntry) {
        match entry.target() {
            // No mark leads back to a root.
            Target::Root(_) => self.trace_part(entry),
            _ => self.report.overflowed = true,
        }
    }

    /// Pushes the objects that have been deferred.
    pub(super) fn push_deferred(&mut self) {
        while let Some(entry) = self.report.deferred.pop() {
            self.push(entry);
        }
    }

    /// Pushes whole granules in pieces. `offsets` are what entries with this target hold.
    #[inline]
    pub(super) fn push_pieces(&mut self, target: Target, offsets: Range<usize>) {
        for start in offsets.clone().step_by(PIECE) {
            let piece = MarkStackEntry::new(target, start, PIECE.min(offsets.end - start));
            if self.has_room(1) {
                self.push(piece);
            } else {
                // The pass that recovers from an overflow could not push it either.
                self.trace_part(piece);
            }
        }
    }

    /// Marks the objects that candidates point to, and pushes the ones that were unmarked.
    ///
    /// # Safety
    /// The offsets must lie in the heap, and the processor must have the filter's instructions.
    #[inline(never)]
    pub(super) unsafe fn mark_all<F: Filter, const RESTRICTED: bool>(&mut self, offsets: &[usize]) {
        self.report.work += Work::LOOKUP * offsets.len();
        let has_room = self.has_room(offsets.len());
        // SAFETY: the caller vouches for the offsets and the processor, and the room has been checked.
        unsafe {
            if !has_room {
                return self.mark_one_by_one::<RESTRICTED>(offsets);
            }
            F::compiled(
                #[inline(always)]
                move || {
                    let lookup = Lookup::new(self.epoch);
                    let top =
                        lookup.mark_each::<RESTRICTED>(offsets, self.stack.end(), &mut self.mostly_unmarked);
                    self.stack.set_end(top);
                },
            );
        }
    }

    /// # Safety
    /// The offsets must lie in the heap.
    #[cold]
    unsafe fn mark_one_by_one<const RESTRICTED: bool>(&mut self, offsets: &[usize]) {
        let lookup = Lookup::new(self.epoch);
        for &offset in offsets {
            // SAFETY: the caller promises an offset in the heap.
            let found = unsafe { lookup.find(offset) };
            if lookup.mark::<RESTRICTED>(offset, found) && !found.entry.is_leaf() {
                self.push(found.entry);
            }
        }
    }

    /// Marks from the words that end in `range` and that only a second pass finds.
    ///
    /// # Safety
    /// The range must be readable from [`with_overlap`] of its start.
    #[inline(always)]
    pub(super) unsafe fn scan_again(&mut self, filter: &SecondPass, range: Range<usize>, reach: Reach) {
        self.report.work += Work::from_bytes(range.end - range.start);
        // SAFETY: the caller vouches for these bytes, and the filter passes only offsets in the heap.
        unsafe {
            filter.for_each(with_overlap(range.start)..range.end, |_, offset| self.offsets(&[offset], reach))
        }
    }

    /// Marks from the aligned words of whole granules.
    ///
    /// # Safety
    /// The range must be readable, and the processor must have the filter's instructions.
    #[inline(always)]
    unsafe fn scan_granules<F: Filter>(&mut self, range: Range<usize>, reach: Reach) {
        let first = self.scratch();
        // SAFETY: the caller vouches for the range and the processor, and a piece's candidates fit.
        unsafe {
            let filter = F::new(SPACE.window());
            for start in range.clone().step_by(PIECE) {
                let candidates =
                    filter::gathered(first, filter.keep(start, PIECE.min(range.end - start), first));
                if !candidates.is_empty() {
                    self.offsets(candidates, reach);
                }
            }
        }
    }
}

/// The whole granules in a range.
fn granules_in(range: &Range<usize>) -> Range<usize> {
    let start = range.start.next_multiple_of(GRANULE).min(range.end);
    start..(range.end / GRANULE * GRANULE).max(start)
}

impl Sink for Marker {
    #[inline(never)]
    unsafe fn offsets(&mut self, offsets: &[usize], reach: Reach) {
        // SAFETY: the caller vouches for the offsets, and vectors are used only where the processor has them.
        unsafe {
            match (arch::has_vectors(), reach == Reach::AsInHeap && interior::is_restricted()) {
                (true, false) => self.mark_all::<VectorFilter, false>(offsets),
                (true, true) => self.mark_all::<VectorFilter, true>(offsets),
                (false, false) => self.mark_all::<ScalarFilter, false>(offsets),
                (false, true) => self.mark_all::<ScalarFilter, true>(offsets),
            }
        }
    }

    unsafe fn range(&mut self, range: Range<usize>, reach: Reach) {
        let window = SPACE.window();
        let middle = granules_in(&range);
        self.report.work += Work::from_bytes(range.len());
        // SAFETY: all that is read lies in the caller's range, filters pass only offsets in the heap, and
        // vectors are used only where the processor has them.
        unsafe {
            for edge in [range.start..middle.start, middle.end..range.end] {
                window.for_each_aligned(edge, |_, offset| self.offsets(&[offset], reach));
            }
            if arch::has_vectors() {
                VectorFilter::compiled(
                    #[inline(always)]
                    || self.scan_granules::<VectorFilter>(middle, reach),
                );
            } else {
                self.scan_granules::<ScalarFilter>(middle, reach);
            }
            if let Some(filter) = SecondPass::if_on(window)
                && range.len() > OVERLAP
            {
                self.scan_again(&filter, range.start + OVERLAP..range.end, reach);
            }
        }
    }

    unsafe fn root(&mut self, range: Range<usize>, reach: Reach) {
        let is_queued = self.root_scan == RootScan::Queued
            && range.len() > PIECE
            && range.end <= MarkStackEntry::OFFSET_LIMIT;
        // SAFETY: the ranges that are scanned lie in the root, and so do the pieces with their overlap.
        unsafe {
            if !is_queued {
                return self.range(range, reach);
            }
            let middle = granules_in(&(range.start + OVERLAP..range.end));
            self.range(range.start..middle.start, reach);
            self.range(middle.end - OVERLAP..range.end, reach);
            self.push_pieces(Target::Root(reach), middle);
        }
    }
}
