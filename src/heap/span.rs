//! Spans: runs of pages that hold the slots of one bin, or one large object.

use super::mark_bytes::{Chunk, MarkBytes};
use super::space::{Page, SPACE};
use super::{Bin, Object, mark_pool};
use core::num::NonZero;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

/// What the page table does not say of a span, kept at its first page. Written only under the heap's lock.
#[repr(C)]
pub struct Span {
    /// The size of a slot, or of the large object.
    pub(super) bytes: AtomicUsize,
    /// The leak checker's. It stays with the page when the span ends.
    pub(crate) notes: AtomicUsize,
    pub(super) pages: AtomicU32,
    /// Slots that are not free.
    pub(super) used: AtomicU32,
    /// Neighbours in the ring of its bin's spans that have room.
    pub(super) next: SpanLink,
    pub(super) previous: SpanLink,
}

/// A place that may name a span. All zeros names none.
#[repr(transparent)]
pub(super) struct SpanLink(AtomicU32);

impl SpanLink {
    #[inline(always)]
    pub fn get(&self) -> Option<SpanId> {
        NonZero::new(self.0.load(Relaxed)).map(SpanId)
    }

    #[inline(always)]
    pub fn set(&self, span: Option<SpanId>) {
        self.0.store(span.map_or(0, |span| span.0.get()), Relaxed);
    }
}

/// Names a span by its first page, for as long as the span has an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[repr(transparent)]
pub struct SpanId(NonZero<u32>);

impl SpanId {
    /// The span that a page belongs to, unless the page is free.
    #[inline]
    pub fn containing(page: usize) -> Option<Self> {
        let page = SPACE.page(page);
        page.is_in_use().then(|| Self::of(page))
    }

    /// The span of a page that is in use.
    #[inline(always)]
    pub(super) fn of(page: &Page) -> Self {
        Self::starting_at(page.first())
    }

    #[inline(always)]
    fn starting_at(page: usize) -> Self {
        Self(NonZero::new(page as u32).expect("page 0 begins no span"))
    }

    /// Makes a span of pages that were just taken, with its first `used` slots new. Its mark bytes are at `marks`.
    #[inline(always)]
    pub(super) fn open(pages: Range<usize>, bin: Bin, marks: usize, slot_size: usize, used: usize) -> Self {
        let span = Self::starting_at(pages.start);
        let record = span.record();
        record.bytes.store(slot_size, Relaxed);
        record.pages.store(pages.len() as u32, Relaxed);
        record.used.store(used as u32, Relaxed);
        Self::mark_bytes_at(marks, bin).fill(0..used, super::mark_bytes::NEW);
        for index in pages {
            SPACE.page(index).describe(span.first_page(), marks, bin);
        }
        span
    }

    /// Zeroes the record of a span that has ended, so that unused parts of the table can be released.
    pub(super) fn close(self) {
        let record = self.record();
        record.bytes.store(0, Relaxed);
        record.pages.store(0, Relaxed);
        record.used.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn first_page(self) -> usize {
        self.0.get() as usize
    }

    #[inline(always)]
    pub fn record(self) -> &'static Span {
        SPACE.span(self.first_page())
    }

    #[inline]
    pub fn pages(self) -> Range<usize> {
        self.first_page()..self.first_page() + self.record().pages.load(Relaxed) as usize
    }

    /// The address of its first slot.
    #[inline]
    pub fn start(self) -> usize {
        SPACE.address(self.first_page())
    }

    #[inline]
    pub fn addresses(self) -> Range<usize> {
        SPACE.addresses(self.pages())
    }

    #[inline]
    pub fn bin(self) -> Bin {
        SPACE.page(self.first_page()).bin()
    }

    /// The size of a slot, or of the large object.
    #[inline]
    pub fn slot_size(self) -> usize {
        self.record().bytes.load(Relaxed)
    }

    /// How many of its slots are not free.
    #[inline]
    pub fn used(self) -> usize {
        self.record().used.load(Relaxed) as usize
    }

    /// Whether it is so full that nothing will be allocated from it for now.
    #[inline]
    pub fn is_dense(self) -> bool {
        self.record().next.get().is_none()
    }

    /// Its slots that are not free, in ascending order.
    pub fn objects(self) -> impl Iterator<Item = Object> {
        Object::first_slot_of(self).and_following(self.bin().class().slots()).filter(|slot| !slot.is_free())
    }

    #[inline]
    pub fn mark_bytes(self) -> MarkBytes<'static> {
        let page = SPACE.page(self.first_page());
        Self::mark_bytes_at(page.marks.load(Relaxed), page.bin())
    }

    #[inline(always)]
    fn mark_bytes_at(address: usize, bin: Bin) -> MarkBytes<'static> {
        // SAFETY: both areas of mark bytes stay mapped for a whole span's worth beyond their last chunk, and
        // hold nothing but atomic bytes.
        MarkBytes(unsafe {
            core::slice::from_raw_parts(address as *const Chunk, mark_pool::chunks(bin.class()))
        })
    }
}
