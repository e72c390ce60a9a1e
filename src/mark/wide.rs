//! Marking a wide frontier, in batches.
//!
//! In trees and tables, the time goes to cache misses and mispredicted branches. So the loop has three steps:
//!
//! 1. Pop a batch of entries.
//! 2. While those are prefetched, scan the batch before, gathering the words that point into the heap.
//! 3. Look each of those up, mark it, and push it if it was unmarked.
//!
//! Steps 2 and 3 do not branch on what they find, so many misses are in flight at once.

use super::Work;
use super::batch::{BATCH, Batch, COPIES};
use super::filter::{self, Filter, VectorFilter};
use super::marker::Marker;
use super::narrow::NARROW;
use crate::heap::class::LARGEST_SMALL;
use crate::heap::entry::{MarkStackEntry, Target};
use crate::heap::second_pass::SecondPass;
use crate::heap::space::SPACE;
use crate::heap::tracer::Reach;
use crate::sys::{WORD, arch};

/// Within a batch of long entries, candidates are looked up once there are this many.
const ENOUGH: usize = 256;
/// The longest entry has more words than all the copies of a batch.
const MOST_CANDIDATES: usize = ENOUGH + LARGEST_SMALL / WORD + VectorFilter::SPILL;
/// The room that a marker needs for candidates, and after those for the copies of a batch. On the machine's
/// stack, the copies would be left behind as stale pointers.
pub const SCRATCH_WORDS: usize = MOST_CANDIDATES + COPIES / WORD;

/// Prefetches the objects of the third batch from the top of the stack, if they lie side by side.
///
/// Such a batch is traced faster than memory answers, so the usual prefetch comes too late. The processor's own
/// does not help, because the batches descend while the objects in each ascend.
#[inline(always)]
fn prefetch_dense(base: usize, stack: &[MarkStackEntry]) {
    const MOST_BYTES: usize = BATCH * arch::CACHE_LINE;
    let Some(index) = stack.len().checked_sub(3 * BATCH) else { return };
    let (first, last) = (stack[index].offset(), stack[index + BATCH].offset());
    if first.abs_diff(last) <= MOST_BYTES {
        arch::prefetch_range(base + first.min(last), first.abs_diff(last));
    }
}

/// The length of the pieces of roots among some entries. Scanning a root counts its own work.
#[inline(never)]
fn root_bytes(entries: &[MarkStackEntry]) -> usize {
    entries.iter().filter(|entry| matches!(entry.target(), Target::Root(_))).map(|entry| entry.bytes()).sum()
}

impl Marker {
    /// Traces until the frontier is narrow or the marker's work reaches `until`. What is left of the frontier
    /// is then on the stack.
    ///
    /// # Safety
    /// The processor must have the filter's instructions.
    #[inline(always)]
    pub(super) unsafe fn trace_wide<F: Filter, const RESTRICTED: bool>(&mut self, until: Work) {
        let window = SPACE.window();
        let second_pass = SecondPass::if_on(window);
        // SAFETY: the caller has checked the processor.
        let filter = unsafe { F::new(window) };
        let first = self.scratch();
        let copies = first.wrapping_add(MOST_CANDIDATES) as usize;
        let mut batches = [Batch::new(), Batch::new()];
        let [mut ready, mut fetching] = batches.each_mut();
        ready.take_from(&mut self.stack);
        loop {
            fetching.take_from(&mut self.stack);
            prefetch_dense(window.base, &self.stack);

            let mut end = first;
            let mut any_special = false;
            // SAFETY: plain entries name whole granules of the heap, whose overlap lies in the same
            // span. The scratch has room for `ENOUGH` candidates and then any entry's.
            unsafe {
                let copied = ready.copy(
                    fetching,
                    window.base,
                    copies,
                    #[inline(always)]
                    |entry| {
                        let start = window.base + entry.offset();
                        if !entry.is_special() {
                            end = filter.keep(start, entry.header(), end);
                        } else if entry.has_bitmap() && second_pass.is_none() {
                            end = filter::keep_listed(window, start..start + entry.bytes(), end);
                        } else {
                            any_special = true;
                        }
                        if end > first.add(ENOUGH) {
                            self.mark_all::<F, RESTRICTED>(filter::gathered(first, end));
                            end = first;
                        }
                    },
                );
                end = filter.keep_dense(copied.start, copied.len(), end);
                self.mark_all::<F, RESTRICTED>(filter::gathered(first, end));
                if let Some(filter) = &second_pass {
                    for entry in ready.entries().iter().filter(|entry| !entry.is_special()) {
                        let start = window.base + entry.offset();
                        self.scan_again(filter, start..start + entry.bytes(), Reach::AsInHeap);
                    }
                }
            }
            let mut bytes = ready.bytes();
            if any_special {
                bytes -= root_bytes(ready.entries());
                self.trace_special(ready.entries());
            }
            self.report.work += Work::from_bytes(bytes) + Work::FETCH * ready.entries().len();
            core::mem::swap(&mut ready, &mut fetching);
            if self.report.work >= until || self.stack.len() + ready.entries().len() <= NARROW {
                break;
            }
        }
        for &entry in ready.entries() {
            self.push(entry);
        }
    }
}
