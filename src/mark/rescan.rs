//! Finding the marked objects in a range of the heap, so that they are traced again.

use super::Work;
use super::marker::Marker;
use crate::heap::entry::{MarkStackEntry, Target};
use crate::heap::kind::Tracing;
use crate::heap::mark_bytes::{CHUNK, MarkEpoch};
use crate::heap::sets::set_bits;
use crate::heap::space::SPACE;
use crate::heap::window::read_sixteen;
use crate::heap::{Class, GRANULE, SpanId, unaligned};
use crate::sys::arch;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// One pass over ascending addresses.
pub struct Rescan {
    /// The last large object that was queued whole, which its other dirty pages need not queue again.
    last_whole: Option<usize>,
}

impl Rescan {
    pub const fn new() -> Self {
        Self { last_whole: None }
    }

    /// Queues the marked objects in a range of pages that belong to spans with pointers.
    pub fn queue(&mut self, marker: &mut Marker, range: Range<usize>) {
        let mut from = range.start;
        while from < range.end {
            let span =
                SpanId::containing(SPACE.pages_of(from..from).start).expect("scanned pages are in use");
            self.queue_in_span(marker, span, from..range.end.min(span.addresses().end));
            from = span.addresses().end;
        }
    }

    fn queue_in_span(&mut self, marker: &mut Marker, span: SpanId, range: Range<usize>) {
        let page = SPACE.page(span.first_page());
        let span_start = span.start();
        let class = page.bin().class();
        let size = span.slot_size();
        let end = (range.end - span_start).div_ceil(size).min(class.slots());
        let slots = (range.start - span_start) / size..end;
        marker.report.work += Work::LOOKUP * 2 + Work::from_bytes(slots.len());

        let tracing = page.bin().kind().traits().tracing;
        let base = SPACE.address(0);
        // A misaligned word is scanned with the granule in which it ends.
        let written = range.start - base..range.end - base + if unaligned::is_on() { GRANULE } else { 0 };
        let mark_bytes = page.mark_byte(0).as_ptr() as usize;
        let epoch = marker.epoch;
        let queue_run = |run: Range<usize>| {
            let run = span_start - base + run.start * size..span_start - base + run.end * size;
            let part = run.start.max(written.start)..run.end.min(written.end);
            marker.report.work += Work::LOOKUP;
            match tracing {
                Tracing::None => {}
                Tracing::Words => marker.push_pieces(Target::Words, part),
                _ if class != Class::LARGE => {
                    for start in run.step_by(size) {
                        marker.push(MarkStackEntry(page.entry.load(Relaxed)).with_offset(start));
                    }
                }
                Tracing::Described(_) => marker.push_pieces(Target::Piece, part),
                Tracing::Bitmap | Tracing::Pure(_) | Tracing::Arbitrary(_) => {
                    if self.last_whole.replace(run.start) != Some(run.start) {
                        marker.push(MarkStackEntry::new(Target::Large, run.start, 0));
                    }
                }
            }
        };
        // SAFETY: a span's mark bytes are padded to whole chunks, and stay mapped for good.
        unsafe { for_each_marked_run(mark_bytes, slots, epoch, queue_run) };
    }
}

/// Visits each run of marked slots among `slots`. Other markers may be writing the mark bytes.
///
/// # Safety
/// The whole chunks that hold the mark bytes of `slots` must be readable, counting from `mark_bytes`.
#[inline(always)]
unsafe fn for_each_marked_run(
    mark_bytes: usize,
    slots: Range<usize>,
    epoch: MarkEpoch,
    mut visit: impl FnMut(Range<usize>),
) {
    const BLOCK: usize = u64::BITS as usize;
    let mut run_start = None;
    for block in (slots.start / BLOCK * BLOCK..slots.end).step_by(BLOCK) {
        let count = BLOCK.min(slots.end - block);
        let mut marked = 0;
        for chunk in (0..count).step_by(CHUNK) {
            // SAFETY: the chunk holds the mark byte of a slot below `slots.end`.
            let bytes = unsafe { read_sixteen(mark_bytes + block + chunk) };
            let differences = bytes.map(|byte| byte ^ epoch.marked());
            marked |= u64::from(arch::zero_bytes(&differences)) << chunk;
        }
        marked &= (u64::MAX >> (BLOCK - count)) & (u64::MAX << slots.start.saturating_sub(block));
        for edge in set_bits(marked ^ (marked << 1 | u64::from(run_start.is_some()))) {
            match run_start.take() {
                Some(start) => visit(start..block + edge),
                None => run_start = Some(block + edge),
            }
        }
    }
    if let Some(start) = run_start {
        visit(start..slots.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::mark_bytes::{FREE, NEW};
    use std::vec::Vec;

    #[test]
    fn runs_cover_exactly_the_marked_slots_in_range() {
        let epoch = MarkEpoch::FIRST;
        let is_marked = |slot: usize| (60..130).contains(&slot) || slot * slot % 11 < 4 || slot > 200;
        let unmarked = [FREE, NEW, epoch.other().marked()];
        let bytes: [u8; 13 * CHUNK] =
            core::array::from_fn(|slot| if is_marked(slot) { epoch.marked() } else { unmarked[slot % 3] });
        for slots in (0..208).flat_map(|start| (start..=208).map(move |end| start..end)) {
            let mut found = Vec::new();
            // SAFETY: the array is whole chunks, and covers every slot.
            unsafe {
                for_each_marked_run(bytes.as_ptr() as usize, slots.clone(), epoch, |run| found.extend(run))
            };
            assert!(found.into_iter().eq(slots.filter(|&slot| is_marked(slot))));
        }
    }
}
