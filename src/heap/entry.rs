//! What markers keep on their mark stacks. The page table holds one ready for each span.

use super::tracer::Reach;

/// Something to trace, in one word: where it starts, and below that a header with its length and [`Target`].
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct MarkStackEntry(pub usize);

/// What a [`MarkStackEntry`] stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Part of the heap in which any word may be a pointer. Such an entry is *plain*, and any other is *special*.
    Words,
    /// A small object that ends with its bitmap.
    Bitmap,
    /// A small object whose kind has a tracing function.
    Traced,
    /// A large object. The entry has no length.
    Large,
    /// Part of a large object that has a layout or a descriptor.
    Piece,
    /// Part of a root. The entry holds an address in place of an offset into the heap.
    Root(Reach),
}

impl MarkStackEntry {
    const HEADER_BITS: u32 = 16;
    const SPECIAL: usize = 0x8000;
    const LENGTH: usize = 0x7ff0;
    const LEAF: usize = 2;

    const TRACED: usize = Self::SPECIAL;
    const LARGE: usize = Self::SPECIAL | 1;
    const PIECE: usize = Self::SPECIAL | 4;
    const BITMAP: usize = Self::SPECIAL | 5;
    const ROOT: usize = Self::SPECIAL | 8;
    const INTERIOR_ROOT: usize = Self::SPECIAL | 9;

    /// No entry can start at this offset or beyond.
    pub const OFFSET_LIMIT: usize = 1 << (usize::BITS - Self::HEADER_BITS);

    /// `bytes` is a number of whole granules below 32 KiB.
    #[inline(always)]
    pub fn new(target: Target, offset: usize, bytes: usize) -> Self {
        debug_assert!(offset < Self::OFFSET_LIMIT && bytes & !Self::LENGTH == 0);
        let flags = match target {
            Target::Words => 0,
            Target::Bitmap => Self::BITMAP,
            Target::Traced => Self::TRACED,
            Target::Large => Self::LARGE,
            Target::Piece => Self::PIECE,
            Target::Root(Reach::AsInHeap) => Self::ROOT,
            Target::Root(Reach::Interior) => Self::INTERIOR_ROOT,
        };
        Self(offset << Self::HEADER_BITS | bytes | flags)
    }

    /// The entry of an object without pointers, which is never pushed.
    #[inline(always)]
    pub fn leaf(offset: usize) -> Self {
        Self(offset << Self::HEADER_BITS | Self::LEAF)
    }

    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.0 & Self::LEAF != 0
    }

    /// What to add to an entry to move it on by `bytes`.
    #[inline(always)]
    pub fn stride(bytes: usize) -> usize {
        bytes << Self::HEADER_BITS
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        self.0 >> Self::HEADER_BITS
    }

    /// The entry with the same header at another offset.
    #[inline(always)]
    pub fn with_offset(self, offset: usize) -> Self {
        Self(offset << Self::HEADER_BITS | self.header())
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.0 & Self::LENGTH
    }

    /// The length of a plain entry. For a special one it is more than any length, so that one comparison
    /// picks out the entries that are both short and plain.
    #[inline(always)]
    pub fn header(self) -> usize {
        usize::from(self.0 as u16)
    }

    #[inline(always)]
    pub fn is_special(self) -> bool {
        self.0 & Self::SPECIAL != 0
    }

    /// Whether its target is [`Target::Bitmap`]. This takes no jump through a table.
    #[inline(always)]
    pub fn has_bitmap(self) -> bool {
        self.header() & !Self::LENGTH == Self::BITMAP
    }

    #[inline(always)]
    pub fn target(self) -> Target {
        match self.header() & !Self::LENGTH {
            Self::BITMAP => Target::Bitmap,
            Self::TRACED => Target::Traced,
            Self::LARGE => Target::Large,
            Self::PIECE => Target::Piece,
            Self::ROOT => Target::Root(Reach::AsInHeap),
            Self::INTERIOR_ROOT => Target::Root(Reach::Interior),
            _ => Target::Words,
        }
    }
}

const _: () = assert!(super::class::LARGEST_SMALL <= MarkStackEntry::LENGTH);
