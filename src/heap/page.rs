//! An entry of the page table.

use super::PAGE_SHIFT;
use super::class::{Class, MOST_SLOTS};
use super::entry::{MarkStackEntry, Target};
use super::kind::{Bin, Tracing};
use super::mark_bytes;
use super::space::SPACE;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicUsize, fence};

/// What a marker or `free` needs to know about a page, in the form that takes them the fewest instructions.
#[repr(C, align(32))]
pub struct Page {
    /// The [`MarkStackEntry`] of its span's first slot.
    pub(crate) entry: AtomicUsize,
    /// The address of the span's mark bytes. A free page has one of its own, for the blacklist.
    pub(crate) marks: AtomicUsize,
    /// See [`Class::reciprocal`]. It is stored last and cleared first, so a reader that loads it first, and
    /// does not get zero, sees the rest of the span. Zero leads to slot 0, which any mark bytes have.
    pub(crate) reciprocal: AtomicU32,
    /// The low half of [`Page::span_offset`], which is enough to find a slot.
    pub(crate) origin: AtomicU32,
    /// The difference between the entries of neighbouring slots.
    pub(crate) stride: AtomicU32,
    /// The size of a small slot, with [`Page::CLEARED`] in its low bits.
    pub(crate) shape: AtomicU16,
    /// The span's bin, with the other flags in its high bits; zero for a free page.
    pub(crate) tag: AtomicU16,
}

const _: () = assert!(super::kind::BINS <= Page::SAMPLED as usize, "a bin must fit below the flags");

impl Page {
    pub const CLEARED: u16 = 1;
    pub const SIZE: u16 = !15;

    /// A small object of the span may be one of the heap profiler's samples.
    pub const SAMPLED: u16 = 1 << 12;
    pub const IN_USE: u16 = 1 << 13;
    /// An object of the span may have a finalizer.
    pub const FINALIZABLE: u16 = 1 << 14;
    /// An object of the span may hold a weak link or be the target of one.
    pub const LINKED: u16 = 1 << 15;

    #[inline(always)]
    pub fn bin(&self) -> Bin {
        Bin(self.tag.load(Relaxed) % super::kind::BINS as u16)
    }

    /// Whether it belongs to a span.
    #[inline(always)]
    pub fn is_in_use(&self) -> bool {
        self.tag.load(Relaxed) != 0
    }

    /// The offset of its span in the heap.
    #[inline(always)]
    pub fn span_offset(&self) -> usize {
        MarkStackEntry(self.entry.load(Relaxed)).offset()
    }

    /// The first page of its span.
    #[inline(always)]
    pub fn first(&self) -> usize {
        self.span_offset() >> PAGE_SHIFT
    }

    /// The mark byte of a slot, up to [`MOST_SLOTS`], of the span.
    #[inline(always)]
    pub fn mark_byte(&self, slot: usize) -> &'static AtomicU8 {
        debug_assert!(slot <= MOST_SLOTS);
        // SAFETY: both areas of mark bytes are mapped that far beyond their last chunk, for good.
        unsafe { &*((self.marks.load(Relaxed) + slot) as *const AtomicU8) }
    }

    /// Makes this a page of the span that begins at `first`.
    pub(super) fn describe(&self, first: usize, marks: usize, bin: Bin) {
        let (traits, class, offset) = (bin.kind().traits(), bin.class(), first << PAGE_SHIFT);
        let entry = match traits.tracing {
            Tracing::None => MarkStackEntry::leaf(offset),
            _ if class == Class::LARGE => MarkStackEntry::new(Target::Large, offset, 0),
            Tracing::Words => MarkStackEntry::new(Target::Words, offset, class.size()),
            Tracing::Bitmap => MarkStackEntry::new(Target::Bitmap, offset, class.size()),
            _ => MarkStackEntry::new(Target::Traced, offset, class.size()),
        };
        let flags = u16::from(traits.cleared) * Self::CLEARED;
        self.set(entry, marks, class, class.size() as u16 | flags, bin.0 | Self::IN_USE);
        self.reciprocal.store(class.reciprocal(), Release);
    }

    /// Makes this page free. Its mark byte is new, so that a false pointer to it leaves a mark.
    pub(super) fn vacate(&self, index: usize) {
        self.reciprocal.store(0, Relaxed);
        fence(Release);
        self.set(MarkStackEntry::leaf(index << PAGE_SHIFT), SPACE.chunk_address(index), Class::LARGE, 0, 0);
        self.mark_byte(0).store(mark_bytes::NEW, Relaxed);
    }

    #[inline(always)]
    fn set(&self, entry: MarkStackEntry, marks: usize, class: Class, shape: u16, tag: u16) {
        self.entry.store(entry.0, Relaxed);
        self.origin.store(entry.offset() as u32, Relaxed);
        self.marks.store(marks, Relaxed);
        self.stride.store(MarkStackEntry::stride(class.size()) as u32, Relaxed);
        self.shape.store(shape, Relaxed);
        self.tag.store(tag, Relaxed);
    }
}
