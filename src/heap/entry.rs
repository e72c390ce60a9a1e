//! What markers keep on their stacks. The page table holds one ready for each span.

/// An offset into the heap, and either how many bytes to scan there or that a special object starts there:
/// one that is large, or has a tracing function.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct MarkStackEntry(pub usize);

impl MarkStackEntry {
    const SPECIAL: usize = 1;
    const LEAF: usize = 2;
    const SHIFT: u32 = 16;

    /// `bytes` is a number of whole granules below 64 KiB.
    #[inline(always)]
    pub fn plain(offset: usize, bytes: usize) -> Self {
        Self(offset << Self::SHIFT | bytes)
    }

    #[inline(always)]
    pub fn special(offset: usize) -> Self {
        Self(offset << Self::SHIFT | Self::SPECIAL)
    }

    /// The entry of an object without pointers, which is never pushed.
    #[inline(always)]
    pub fn leaf(offset: usize) -> Self {
        Self(offset << Self::SHIFT | Self::LEAF)
    }

    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.0 & Self::LEAF != 0
    }

    /// What to add to an entry to move it on by `bytes`.
    #[inline(always)]
    pub fn stride(bytes: usize) -> usize {
        bytes << Self::SHIFT
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        self.0 >> Self::SHIFT
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        usize::from(self.0 as u16)
    }

    #[inline(always)]
    pub fn is_special(self) -> bool {
        self.0 & Self::SPECIAL != 0
    }
}
