//! From an address to the object that contains it.

use super::class::MOST_SLOTS;
use super::entry::MarkStackEntry;
use super::kind::{Bin, Kind};
use super::mark_bytes::{self, MarkEpoch};
use super::space::{Page, SPACE};
use super::tracer::Tracer;
use super::{PAGE_SHIFT, SpanId, class::Class};
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

/// A slot that is not free: an object of the program's, or one that waits in a thread's cache.
#[derive(Clone, Copy)]
pub struct Object {
    pub start: usize,
    /// Its place in its span.
    pub slot: usize,
    page: &'static Page,
    mark_byte: &'static AtomicU8,
}

impl Object {
    /// The object that `address` lies in. It takes no lock, and the answer is stable if the caller holds the lock or a pointer to the object.
    #[inline]
    pub fn containing(address: usize) -> Option<Self> {
        Self::slot_containing(address).filter(|object| !object.is_free())
    }

    /// The slot that `address` lies in, which may be free, or the waste at the end of its span.
    #[inline]
    pub fn slot_containing(address: usize) -> Option<Self> {
        let offset = SPACE.offset_of(address)?;
        // SAFETY: the page lies in the heap, so it is mapped.
        let page = unsafe { SPACE.table().page(offset >> PAGE_SHIFT) };
        let in_span = offset.wrapping_sub(page.span_offset());
        let slot = in_span.wrapping_mul(page.reciprocal.load(Relaxed) as usize) >> 32;
        // The bound matters only if the page is changing hands at this moment.
        if slot > MOST_SLOTS {
            crate::sys::arch::out_of_line();
            return None;
        }
        let (shape, mark_byte) = (page.shape.load(Relaxed), page.mark_byte(slot));
        let start = address.wrapping_sub(in_span) + slot * usize::from(shape & Page::SIZE);
        page.is_in_use().then_some(Self { start, slot, page, mark_byte })
    }

    /// The object that begins exactly at `address`.
    #[inline]
    pub fn at(address: usize) -> Option<Self> {
        Self::containing(address).filter(|object| object.start == address)
    }

    /// The page of the heap that contains `address`, free or not.
    #[inline(always)]
    pub fn page_at(address: usize) -> Option<&'static Page> {
        // SAFETY: the page lies in the heap, so it is mapped.
        SPACE.offset_of(address).map(|offset| unsafe { SPACE.table().page(offset >> PAGE_SHIFT) })
    }

    /// The first slot of a span, which may be free.
    #[inline]
    pub fn first_slot_of(span: SpanId) -> Self {
        let page = SPACE.page(span.first_page());
        Self { start: span.start(), slot: 0, page, mark_byte: page.mark_byte(0) }
    }

    #[inline]
    pub(super) fn is_free(self) -> bool {
        self.mark_byte.load(Relaxed) == mark_bytes::FREE
    }

    /// This slot and those after it, `count` in all, which its span must have.
    #[inline]
    pub fn and_following(self, count: usize) -> impl Iterator<Item = Self> {
        let (size, page) = (self.bin().class().size(), self.page);
        (0..count).map(move |index| {
            let slot = self.slot + index;
            Self { start: self.start + index * size, slot, page, mark_byte: page.mark_byte(slot) }
        })
    }

    #[inline]
    pub fn bin(self) -> Bin {
        self.page.bin()
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.bin().kind()
    }

    #[inline]
    pub fn is_large(self) -> bool {
        self.bin().class() == Class::LARGE
    }

    /// The bytes that it may use, which are at least those asked for.
    #[inline]
    pub fn size(self) -> usize {
        match self.shape() & Page::SIZE {
            0 => self.span().slot_size(),
            size => size.into(),
        }
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.size()
    }

    #[inline]
    pub fn shape(self) -> u16 {
        self.page.shape.load(Relaxed)
    }

    /// What a marker pushes to have it traced, if it may hold pointers.
    #[inline]
    pub fn entry(self) -> Option<MarkStackEntry> {
        let entry = self.page.entry.load(Relaxed) + self.slot * self.page.stride.load(Relaxed) as usize;
        Some(MarkStackEntry(entry)).filter(|entry| !entry.is_leaf())
    }

    #[inline]
    pub fn span(self) -> SpanId {
        SpanId::of(self.page)
    }

    #[inline]
    pub fn is_marked(self, epoch: MarkEpoch) -> bool {
        self.mark_byte.load(Relaxed) == epoch.marked()
    }

    /// Marks the object without tracing it. The caller holds the lock.
    #[inline]
    pub fn mark(self, epoch: MarkEpoch) {
        self.mark_byte.store(epoch.marked(), Relaxed);
    }

    #[inline(always)]
    pub fn prefetch_mark(self) {
        crate::sys::arch::prefetch(self.mark_byte.as_ptr() as usize);
    }

    /// Makes the object count as new and unmarked. The caller holds the lock.
    #[inline]
    pub fn unmark(self) {
        self.mark_byte.store(mark_bytes::NEW, Relaxed);
    }

    /// Whether its span has a flag such as [`Page::FINALIZABLE`].
    #[inline]
    pub fn has_flag(self, flag: u16) -> bool {
        self.page.tag.load(Relaxed) & flag != 0
    }

    /// Gives its span a flag, which stays for the span's life.
    #[inline]
    pub fn set_flag(self, flag: u16) {
        if !self.has_flag(flag) {
            Self::set_flag_at(self.start, flag);
        }
    }

    /// Gives a flag to the span that contains `address`, if there is one.
    #[inline]
    pub fn set_flag_at(address: usize, flag: u16) {
        if let Some(page) = Self::page_at(address)
            && page.tag.load(Relaxed) & (Page::IN_USE | flag) == Page::IN_USE
        {
            Self::flag_span(SpanId::of(page), flag);
        }
    }

    #[cold]
    fn flag_span(span: SpanId, flag: u16) {
        for page in span.pages().map(|index| SPACE.page(index)) {
            page.tag.store(page.tag.load(Relaxed) | flag, Relaxed);
        }
    }

    /// Reports the pointers in the object. A tracing function needs the world stopped.
    #[inline]
    pub fn trace(self, tracer: &mut Tracer) {
        // SAFETY: the slot holds an object of its span's kind, and the caller has stopped the world if need be.
        unsafe { tracer.visit_object(self.kind(), self.range(), self.range()) }
    }
}
