//! Taking free slots for a thread.

use super::mark_bytes::{self, Slots};
use super::pages::{self, Fill, Request, Taken};
use super::sets::Set;
use super::space::SPACE;
use super::usage::USAGE;
use super::{Bin, Ceiling, Heap, PAGE, Shortage, mark_pool};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// How much a thread wants.
#[derive(Clone, Copy)]
pub struct RefillRequest {
    /// The most slots, and the most new spans beyond the one that those come from.
    pub slots: usize,
    pub reserve: usize,
    pub ceiling: Ceiling,
}

/// Slots of one span that have been taken for a thread, and that it has yet to prepare for its cache.
pub struct Claim {
    pub span_start: usize,
    /// Where the bin's next claim is likely to lie.
    pub next_span: usize,
    pub bin: Bin,
    pub count: usize,
    /// Whether they are the first slots of an empty span, and if so whether its memory is known to be zero.
    pub consecutive: bool,
    pub zeroed: bool,
    /// A number that differs between threads.
    pub thread: usize,
    /// Which they are, unless they are consecutive.
    scattered: Slots,
}

impl Claim {
    /// Visits the address of each slot in ascending order.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        let (start, size) = (self.span_start, self.bin.class().size());
        let visit = |slot| visit(start + slot * size);
        if self.consecutive { (0..self.count).for_each(visit) } else { self.scattered.for_each(visit) }
    }

    #[inline(always)]
    pub fn needs_clearing(&self) -> bool {
        self.bin.kind().traits().cleared && !self.zeroed
    }
}

impl Heap {
    /// Takes at least one free slot. Returns the pages of the reserve, whose slots are all taken too.
    pub fn claim(
        &mut self,
        bin: Bin,
        request: RefillRequest,
        claim: &mut Claim,
    ) -> Result<Range<usize>, Shortage> {
        let class = bin.class();
        let spans = if let Some(first) = self.span_with_room(bin) {
            claim.count = claim.scattered.claim(self.mark_bytes_of(first), class.slots(), request.slots);
            (claim.consecutive, claim.zeroed) = (false, false);
            let span = SPACE.span(first);
            claim.next_span = SPACE.address(span.next.load(Relaxed) as usize);
            span.used.store(span.used.load(Relaxed) + claim.count as u32, Relaxed);
            self.set_in_ring(first, (span.used.load(Relaxed) as usize) < class.slots());
            first..first + 1
        } else {
            self.claim_new_spans(bin, request, claim)?
        };
        (claim.span_start, claim.bin) = (SPACE.address(spans.start), bin);
        self.pages.sets.insert(Set::Young, spans.clone());
        USAGE.take(bin.kind(), spans.len() * claim.count, spans.len() * claim.count * class.size());
        Ok(spans.start + 1..spans.end)
    }

    fn span_with_room(&mut self, bin: Bin) -> Option<usize> {
        loop {
            let first = Some(self.rings[bin.index()] as usize).filter(|&first| first != 0)?;
            if !self.pages.sets.contains(Set::Unswept, first) {
                return Some(first);
            }
            if self.has_disclaimer(bin.kind()) {
                // Only a collection calls disclaimers. Its sweep offers the span again.
                self.set_in_ring(first, false);
            } else {
                self.sweep_span(first);
            }
        }
    }

    /// Returns the first page of each.
    fn claim_new_spans(
        &mut self,
        bin: Bin,
        request: RefillRequest,
        claim: &mut Claim,
    ) -> Result<Range<usize>, Shortage> {
        let (class, scanned) = (bin.class(), bin.kind().traits().holds_pointers());
        let (length, count) = (class.pages(), request.slots.min(class.slots()));
        let Taken { pages, unzeroed } = self.pages.take(&Request {
            count: length,
            more: if length == 1 && count == class.slots() { request.reserve } else { 0 },
            alignment: PAGE,
            scanned,
            lane: Some((2 * claim.thread + usize::from(scanned)) % pages::LANES),
            fill: Fill::of_slots(class.size()),
            ceiling: request.ceiling,
        })?;
        let mut end = pages.start;
        while end < pages.end {
            let own_chunk = mark_pool::chunks(class) == 1;
            let Ok(marks) = (if own_chunk { Ok(SPACE.chunk_address(end)) } else { self.marks.take(class) })
            else {
                self.pages.give(end..pages.end);
                break;
            };
            Self::open_span(end..end + length, bin, marks, class.size(), count);
            self.mark_bytes_of(end).as_flattened_mut()[..count].fill(mark_bytes::NEW);
            end += length;
        }
        let spans = pages.start..(end + 1).saturating_sub(length);
        if spans.is_empty() {
            return Err(Shortage::Exhausted);
        }
        self.file_spans(spans.clone(), pages.start..end, bin.kind());
        if count < class.slots() {
            self.set_in_ring(spans.start, true);
        }
        (claim.count, claim.consecutive, claim.zeroed) = (count, true, unzeroed.is_empty());
        claim.next_span = SPACE.address(pages.start + length);
        Ok(spans)
    }
}
