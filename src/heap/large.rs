//! Objects that have a span to themselves.

use super::pages::Request;
use super::sets::Set;
use super::space::{Page, SPACE};
use super::usage::USAGE;
use super::{Bin, Ceiling, Class, GRANULE, Heap, Kind, Object, PAGE, Shortage, mark_bytes};
use crate::sys::arch;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// A heap of this size is beyond a processor's caches, so what a sweep has freed is in none of them.
const UNCACHED_HEAP: usize = 64 << 20;

/// The part of a new object that may not be zero.
pub struct NeedsZeroing {
    range: Range<usize>,
    is_uncached: bool,
}

impl NeedsZeroing {
    /// # Safety
    /// The object must be the caller's.
    pub unsafe fn clear(&self) {
        // SAFETY: the caller's promise, and objects are whole granules.
        unsafe {
            match self.is_uncached {
                true => arch::clear_uncached(self.range.clone()),
                false => (self.range.start as *mut u8).write_bytes(0, self.range.len()),
            }
        }
    }
}

impl Heap {
    /// Returns the object's address, and what to clear if it is to be zero.
    pub fn allocate_large(
        &mut self,
        kind: Kind,
        bytes: usize,
        alignment: usize,
        ceiling: Ceiling,
    ) -> Result<(usize, NeedsZeroing), Shortage> {
        let bytes = bytes.max(1).checked_next_multiple_of(GRANULE).ok_or(Shortage::Exhausted)?;
        let (count, scanned) = (bytes.div_ceil(PAGE), kind.traits().holds_pointers());
        let (pages, used) =
            self.pages.take(&Request { count, more: 0, alignment, scanned, lane: None, ceiling })?;
        let first = pages.start;
        Self::open_span(pages.clone(), Bin::new(kind, Class::LARGE), SPACE.chunk_address(first), bytes, 1);
        self.file_spans(first..first + 1, pages, kind);
        self.mark_bytes_of(first)[0][0] = mark_bytes::NEW;

        self.pages.sets.insert(Set::Young, first..first + 1);
        USAGE.take(kind, 1, bytes);
        let (start, used) = (SPACE.address(first), SPACE.addresses(used));
        let is_uncached = USAGE.resident_pages.get() * PAGE >= UNCACHED_HEAP && !self.has_fresh_frees;
        Ok((start, NeedsZeroing { range: used.start..used.end.min(start + bytes), is_uncached }))
    }

    /// Changes the size of a large object where it lies, if the pages after it allow.
    /// Returns the added part that may not be zero.
    pub fn resize_large(&mut self, object: Object, bytes: usize, ceiling: Ceiling) -> Option<Range<usize>> {
        let bytes = bytes.checked_next_multiple_of(GRANULE)?;
        let (first, old_bytes) = (object.first_page(), object.size());
        let (old_end, end) = (Self::pages_of(first).end, first + bytes.div_ceil(PAGE));
        let mut used_end = old_end;
        if end > old_end {
            let taken =
                self.pages.sets.first(old_end..end.min(SPACE.page_count()), |group| !group[Set::Free]);
            if taken.is_some() || object.has_flag(Page::FINALIZABLE | Page::LINKED) {
                return None;
            }
            if end > SPACE.page_count() {
                self.pages.grow(end - SPACE.page_count()).ok()?;
            }
            used_end = self.pages.take_these(old_end..end, ceiling).ok()?.end;
            (old_end..end).for_each(|index| {
                SPACE.page(index).describe(first, SPACE.chunk_address(first), object.bin())
            });
            self.file_spans(0..0, old_end..end, object.kind());
        } else if end < old_end {
            // A weak link may lie in the part that would be cut off, or lead there.
            (!object.has_flag(Page::LINKED)).then_some(())?;
            self.note_freed(SPACE.addresses(end..old_end));
            self.pages.give(end..old_end);
        }
        object.span().pages.store((end - first) as u32, Relaxed);
        object.span().bytes.store(bytes, Relaxed);
        USAGE.take(object.kind(), 0, bytes.saturating_sub(old_bytes));
        USAGE.give(&USAGE.returned, object.kind(), 0, old_bytes.saturating_sub(bytes));
        Some(object.start + old_bytes.min(bytes)..SPACE.address(used_end).min(object.start + bytes))
    }
}
