//! What each collection does about the extents that have left the heap already.

use super::ledger::{Extent, Place, Reachability};
use super::{HAS_DROPPED, Offload};
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Tracer};
use crate::malloc::slots;
use crate::sys::memory;
use crate::sys::residence::{Residence, TouchedBy};
use crate::threads::World;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// How many bytes of lost memory are kept if no directory has room for them.
const MOST_IN_MEMORY: usize = 1 << 30;

impl Offload {
    /// Reports the pointers that lead back into the heap, and returns the number of bytes that it scanned.
    pub(super) fn trace_roots(&mut self, world: &World, tracer: &mut Tracer) -> usize {
        let mut bytes = 0;
        let mut visit = |range: Range<usize>| {
            bytes += range.len();
            // SAFETY: the range is our array, a block or part of an extent, and protected pages are open for now.
            unsafe { tracer.visit_range(range, Reach::Interior) };
        };
        visit(memory::range_of(&*self.remembered));
        if slots::shares_heap() {
            // A collected object is freed for good, so even a block that seems lost must keep it.
            for span in world.locked().heap().spans().filter(|span| slots::is_collected(span.bin().kind())) {
                for block in span.objects() {
                    visit(block.range());
                }
            }
        }
        if self.ledger.extents.is_empty() {
            return bytes;
        }
        let residence = Residence::open();
        let are_alike = |a: &Extent, b: &Extent| a.end == b.start && a.is_idle() == b.is_idle();
        for run in self.ledger.extents.chunk_by_mut(are_alike).filter(|run| !run[0].is_idle()) {
            for extent in run.iter_mut() {
                extent.touched = 0;
            }
            residence.for_each_touched(
                run[0].start..run[run.len() - 1].end,
                TouchedBy::ThisProcess,
                &mut |part| {
                    let first = run.partition_point(|extent| extent.end <= part.start);
                    for extent in run[first..].iter_mut().take_while(|extent| extent.start < part.end) {
                        if extent.place == Place::File {
                            extent.touched += part.end.min(extent.end) - part.start.max(extent.start);
                        }
                    }
                    visit(part);
                },
            );
        }
        bytes
    }

    /// Notes which extents the marker has seen pointers to.
    pub(super) fn note_references(&mut self, world: &World) {
        let mut heap = world.locked().heap();
        for extent in self.ledger.extents.iter_mut() {
            if extent.reachability != Reachability::Pinned {
                let is_reached = heap.take_withdrawn_marks(SPACE.pages_of(extent.range()));
                extent.reachability =
                    if is_reached { Reachability::Reached } else { Reachability::Unreached };
            }
            if !extent.is_idle() {
                extent.last_used = self.batches;
            }
        }
    }

    /// Unmaps the extents that have been idle for longest, until the idle ones are within the budget.
    pub(super) fn drop_beyond_budget(&mut self) {
        while let Some(oldest) = self.batch_beyond_budget() {
            let residence = Residence::open();
            HAS_DROPPED.store(true, Relaxed);
            self.ledger.extents.retain(|extent| {
                if extent.last_used != oldest || !extent.is_idle() {
                    return true;
                }
                // The program may be using the extent through pointers that it never shows.
                if extent.place == Place::File {
                    let count = &mut |part: Range<usize>| extent.touched += part.len();
                    residence.for_each_touched(extent.start..extent.end, TouchedBy::ThisProcess, count);
                }
                if extent.is_idle() {
                    // SAFETY: nothing is mapped here again, so an access faults and reads no other data.
                    unsafe { memory::unmap(extent.start, extent.range().len()) };
                }
                !extent.is_idle()
            });
        }
    }

    /// The oldest [`Extent::last_used`] of an idle extent, if what was lost after it fills the budget by itself.
    fn batch_beyond_budget(&self) -> Option<usize> {
        let idle = || self.ledger.extents.iter().filter(|extent| extent.is_idle());
        let oldest = idle().map(|extent| extent.last_used).min()?;
        let (mut all, mut in_memory) = (0, 0);
        for extent in idle().filter(|extent| extent.last_used > oldest) {
            all += extent.unfreed.bytes;
            if extent.place == Place::Memory {
                in_memory += extent.unfreed.bytes;
            }
        }
        (all > self.budget || in_memory > MOST_IN_MEMORY).then_some(oldest)
    }
}
