//! Taking free slots for a thread.

use super::mark_bytes::Slots;
use super::pages::{self, Fill, Request, Taken};
use super::sets::Set;
use super::space::SPACE;
use super::usage::USAGE;
use super::{Bin, Ceiling, Heap, PAGE, Shortage, SpanId, mark_pool};
use crate::sys::arch;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// The most partly used spans that one claim takes from. Each has over an eighth free, so they fill a request.
const MOST_PARTS: usize = 16;

/// How much a thread wants.
#[derive(Clone, Copy)]
pub struct RefillRequest {
    /// The most slots, not counting those of the reserve.
    pub slots: usize,
    /// Where the sampler cuts the claim off. It must not influence where a shorter claim ends, or the sample point
    /// would pass to other sizes too often.
    pub cut: Option<usize>,
    /// The most new spans to take beyond the one that the slots come from.
    pub reserve: usize,
    pub ceiling: Ceiling,
}

impl RefillRequest {
    fn most_slots(self) -> usize {
        self.cut.map_or(self.slots, |cut| cut.min(self.slots))
    }
}

/// The claimed slots of one partly used span.
struct Part {
    span_start: usize,
    slots: Slots,
}

/// Slots that have been taken for a thread, and that it has yet to prepare for its cache. All zeros is valid.
pub struct Claim {
    pub bin: Bin,
    pub count: usize,
    /// How far on from these slots the bin's next claim is likely to lie.
    pub distance_to_next: isize,
    /// Whether the slots' memory is known to be zero.
    pub zeroed: bool,
    /// A number that differs between threads.
    pub thread: usize,
    /// The first slot's address if the slots begin a new span, and otherwise zero.
    run_start: usize,
    part_count: usize,
    parts: [Part; MOST_PARTS],
}

impl Claim {
    /// Makes this a claim of the first `count` slots of a new span.
    #[inline(always)]
    pub fn set_run(&mut self, span_start: usize, bin: Bin, count: usize, zeroed: bool) {
        self.run_start = span_start;
        self.part_count = 0;
        self.bin = bin;
        self.count = count;
        self.zeroed = zeroed;
        self.distance_to_next = (bin.class().pages() * PAGE) as isize;
    }

    /// The addresses of the slots, if they are the first of a new span.
    #[inline(always)]
    pub fn run(&self) -> Option<Range<usize>> {
        (self.run_start != 0).then(|| self.run_start..self.run_start + self.count * self.bin.class().size())
    }

    /// The address of each span that the slots lie in.
    pub fn span_starts(&self) -> impl Iterator<Item = usize> {
        let parts = self.parts[..self.part_count].iter().map(|part| part.span_start);
        parts.chain(self.run().map(|run| run.start))
    }

    /// Visits the address of each slot.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        let size = self.bin.class().size();
        if let Some(run) = self.run() {
            for slot in 0..self.count {
                visit(run.start + slot * size);
            }
        } else {
            for part in &self.parts[..self.part_count] {
                let start = part.span_start;
                part.slots.for_each(|slot| visit(start + slot * size));
            }
        }
    }

    /// Whether the slots must be zeroed before the program gets them.
    #[inline(always)]
    pub fn needs_clearing(&self) -> bool {
        self.bin.kind().traits().cleared && !self.zeroed
    }
}

impl Heap {
    /// Takes at least one free slot. Returns the pages of the reserve: new spans whose slots are all taken too.
    pub fn claim(
        &mut self,
        bin: Bin,
        request: RefillRequest,
        claim: &mut Claim,
    ) -> Result<Range<usize>, Shortage> {
        if bin.kind().traits().has_tracing_function() {
            self.exclude_markers();
        }
        self.claim_from_used_spans(bin, request, claim);
        let reserve = if claim.count > 0 { 0..0 } else { self.claim_new_spans(bin, request, claim)? };
        let slots = claim.count * (1 + reserve.len());
        USAGE.take(bin.kind(), slots, slots * bin.class().size());
        Ok(reserve)
    }

    /// Takes the free slots of spans in the bin's ring, up to the request's. There may be none.
    fn claim_from_used_spans(&mut self, bin: Bin, request: RefillRequest, claim: &mut Claim) {
        let (slots, most) = (bin.class().slots(), request.most_slots());
        claim.set_run(0, bin, 0, false);
        for part in &mut claim.parts {
            let Some(span) = self.span_with_room(bin) else { break };
            // A span that two threads share would have them write to the same cache lines.
            if claim.count > 0 && claim.count + slots - span.used() > request.slots {
                break;
            }
            let (marks, wanted) = (span.mark_bytes(), most - claim.count);
            let count = arch::vectorized(
                #[inline(always)]
                || marks.claim(slots, wanted, &mut part.slots),
            );
            assert!(count > 0, "{span:?} is in a ring but full");
            part.span_start = span.start();
            claim.part_count += 1;
            claim.count += count;
            let next = span.record().next.get().unwrap_or(span);
            next.mark_bytes().prefetch();
            claim.distance_to_next = next.start().wrapping_sub(span.start()) as isize;
            span.record().used.store((span.used() + count) as u32, Relaxed);
            if span.used() == slots {
                self.rings.remove(span);
            }
            super::cards::allocated(span.start());
            self.pages.sets.insert(Set::Young, span.first_page()..span.first_page() + 1);
            if claim.count == most {
                break;
            }
        }
    }

    /// The first span in the bin's ring, once that one has been swept.
    fn span_with_room(&mut self, bin: Bin) -> Option<SpanId> {
        loop {
            let span = self.rings.front(bin)?;
            if !self.pages.sets.contains(Set::Unswept, span.first_page()) {
                return Some(span);
            }
            if self.has_disclaimer(bin.kind()) {
                // Only a collection calls disclaimers. Its sweep offers the span again.
                self.rings.remove(span);
            } else {
                self.sweep_span(span);
            }
        }
    }

    /// Claims the first slots of a new span. Returns the pages of the reserve.
    fn claim_new_spans(
        &mut self,
        bin: Bin,
        request: RefillRequest,
        claim: &mut Claim,
    ) -> Result<Range<usize>, Shortage> {
        let (class, scanned) = (bin.class(), bin.kind().traits().holds_pointers());
        let (length, count) = (class.pages(), request.most_slots().min(class.slots()));
        let Taken { mut pages, unzeroed } = self.pages.take(&Request {
            count: length,
            more: if length == 1 && count == class.slots() { request.reserve } else { 0 },
            alignment: PAGE,
            scanned,
            lane: Some((2 * claim.thread + usize::from(scanned)) % pages::LANES),
            fill: Fill::of_slots(class.size()),
            ceiling: request.ceiling,
        })?;
        for first in pages.clone().step_by(length) {
            let has_own_chunk = mark_pool::chunks(class) == 1;
            let marks = if has_own_chunk { Ok(SPACE.chunk_address(first)) } else { self.marks.take(class) };
            let Ok(marks) = marks else {
                self.pages.give(first..pages.end);
                pages.end = first;
                break;
            };
            let span = SpanId::open(first..first + length, bin, marks, class.size(), count);
            if count < class.slots() {
                self.rings.insert(span);
            }
        }
        if pages.is_empty() {
            return Err(Shortage::Exhausted);
        }
        self.file_spans(pages.start..pages.end + 1 - length, pages.clone(), bin.kind());
        claim.set_run(SPACE.address(pages.start), bin, count, unzeroed.is_empty());
        Ok(pages.start + length..pages.end)
    }
}
