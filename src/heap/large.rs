//! Objects that have a span to themselves.

use super::pages::{Fill, Request};
use super::sets::Set;
use super::space::{Page, SPACE};
use super::usage::USAGE;
use super::{Bin, Ceiling, Class, GRANULE, Heap, Kind, Object, PAGE, Shortage, SpanId};
use crate::sys::arch;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// A heap of this size is beyond a processor's caches, so its free pages are seldom in one of them.
const UNCACHED_HEAP: usize = 64 << 20;

/// What a new object must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// Anything, such as what its memory held before.
    Any,
    /// Only zeros.
    Zeros,
}

/// How much of the start of a new large object must be zero.
///
/// A runtime may keep a stack in a pointer-free object, and push its frames as roots. An old address in a word that
/// the outermost frames never write would keep its object for good, and with it all of a queue or a lazy stream.
fn bytes_to_clear(kind: Kind, bytes: usize, contents: Contents) -> usize {
    const OUTERMOST_FRAMES: usize = 4 << 10;
    /// Clearing those frames adds little to the cost of filling an object of this size.
    const SMALLEST_STACK: usize = 32 * OUTERMOST_FRAMES;
    match contents {
        Contents::Zeros => bytes,
        Contents::Any if kind.traits().collected && bytes >= SMALLEST_STACK => OUTERMOST_FRAMES,
        Contents::Any => 0,
    }
}

/// The part of a new object that has yet to be zeroed, which can be done without the lock.
#[must_use]
pub struct NeedsZeroing(pub Range<usize>);

impl NeedsZeroing {
    /// # Safety
    /// The object must be the caller's.
    pub unsafe fn clear(self) {
        // SAFETY: the range is whole granules of the caller's object.
        unsafe {
            if USAGE.resident_pages.get() * PAGE >= UNCACHED_HEAP {
                arch::clear_uncached(self.0);
            } else {
                (self.0.start as *mut u8).write_bytes(0, self.0.len());
            }
        }
    }
}

/// A request for a large object.
#[derive(Clone, Copy)]
pub struct LargeRequest {
    pub kind: Kind,
    pub bytes: usize,
    pub alignment: usize,
    pub contents: Contents,
    /// How many more such objects to allocate after it, if their pages are at hand.
    pub more: usize,
    pub ceiling: Ceiling,
}

/// Equal large objects that follow each other.
pub struct Row {
    pub start: usize,
    pub count: usize,
    pub is_zero: bool,
}

impl Heap {
    /// Returns the object's address, what is left to clear for it to have its contents, and the further objects.
    pub fn allocate_large(&mut self, request: LargeRequest) -> Result<(usize, NeedsZeroing, Row), Shortage> {
        let LargeRequest { kind, bytes, alignment, contents, more, ceiling } = request;
        let bytes = bytes.max(1).checked_next_multiple_of(GRANULE).ok_or(Shortage::Exhausted)?;
        let length = bytes.div_ceil(PAGE);
        if kind.traits().has_tracing_function() {
            self.exclude_markers();
        }
        let mut taken = self.pages.take(&Request {
            count: length,
            more,
            alignment,
            scanned: kind.traits().holds_pointers(),
            lane: None,
            fill: Fill::Unknown,
            ceiling,
        })?;
        if contents == Contents::Zeros && taken.pages.len() == length {
            self.pages.replace_with_zeros(&mut taken);
        }
        for first in taken.pages.clone().step_by(length) {
            let pages = first..first + length;
            SpanId::open(pages.clone(), Bin::new(kind, Class::LARGE), SPACE.chunk_address(first), bytes, 1);
            self.file_spans(first..first + 1, pages, kind);
            USAGE.take(kind, 1, bytes);
        }
        let (start, unzeroed) = (SPACE.address(taken.pages.start), SPACE.addresses(taken.unzeroed));
        let unzeroed = self.clear_if_verifying(kind, unzeroed);
        let next = start + length * PAGE;
        let row = Row { start: next, count: taken.pages.len() / length - 1, is_zero: unzeroed.end <= next };
        let end = unzeroed.end.min(start + bytes_to_clear(kind, bytes, contents));
        Ok((start, NeedsZeroing(unzeroed.start.min(end)..end), row))
    }

    /// Changes the size of a large object where it lies, if the pages after it allow.
    /// Returns the added part that may not be zero.
    pub fn resize_large(&mut self, object: Object, bytes: usize, ceiling: Ceiling) -> Option<Range<usize>> {
        let bytes = bytes.checked_next_multiple_of(GRANULE)?;
        self.exclude_markers();
        let (first, old_bytes) = (object.span().first_page(), object.size());
        let (old_end, end) = (object.span().pages().end, first + bytes.div_ceil(PAGE));
        let mut unzeroed_end = old_end;
        if end > old_end {
            let is_clear =
                self.pages.sets.all(old_end..end.min(SPACE.page_count()), |group| group[Set::Free]);
            if !is_clear || object.has_flag(Page::FINALIZABLE | Page::LINKED) {
                return None;
            }
            if end > SPACE.page_count() {
                self.pages.grow(end - SPACE.page_count()).ok()?;
            }
            let mut taken = self.pages.take_these(old_end..end, Fill::Unknown, ceiling).ok()?;
            if object.kind().traits().cleared {
                self.pages.replace_with_zeros(&mut taken);
            }
            if !taken.unzeroed.is_empty() {
                unzeroed_end = taken.unzeroed.end;
            }
            for index in old_end..end {
                SPACE.page(index).describe(first, SPACE.chunk_address(first), object.bin());
            }
            self.file_spans(0..0, old_end..end, object.kind());
        } else if end < old_end {
            // A weak link may lie in the part that would be cut off, or lead there.
            if object.has_flag(Page::LINKED) {
                return None;
            }
            self.note_freed(SPACE.addresses(end..old_end));
            self.pages.give(end..old_end);
        }
        object.span().record().pages.store((end - first) as u32, Relaxed);
        object.span().record().bytes.store(bytes, Relaxed);
        USAGE.take(object.kind(), 0, bytes.saturating_sub(old_bytes));
        USAGE.give(&USAGE.returned, object.kind(), 0, old_bytes.saturating_sub(bytes));
        let added =
            object.start + old_bytes.min(bytes)..SPACE.address(unzeroed_end).min(object.start + bytes);
        Some(self.clear_if_verifying(object.kind(), added))
    }

    /// Returns what is still to be zeroed of memory that was just taken. Its thread may stall before it does that, and
    /// the verifier would take a stale word that has since come to name a new object for a missed write.
    fn clear_if_verifying(&self, kind: Kind, unzeroed: Range<usize>) -> Range<usize> {
        if self.dangling.is_none() || !kind.traits().holds_pointers() || unzeroed.is_empty() {
            return unzeroed;
        }
        // SAFETY: the memory belongs to large objects, and the program has not been given it yet.
        unsafe { NeedsZeroing(unzeroed.clone()).clear() };
        unzeroed.start..unzeroed.start
    }

    /// Cuts a large object down to its first `count` pages, and releases the rest to the system.
    pub fn release_tail(&mut self, object: Object, count: usize) {
        let pages = object.span().pages();
        if self.resize_large(object, count * PAGE, Ceiling::Unlimited).is_some() {
            self.pages.release_among(pages.start + count..pages.end, 0);
        }
    }
}
