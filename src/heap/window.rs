//! Telling which words of the program's memory may point into the heap.

use crate::sys::{WORD, arch};
use core::ops::Range;

/// Reads memory that a mutator may be writing at the same moment. The address need not be aligned.
///
/// Every load with which the collector looks for pointers goes through here. No conservative collector can
/// avoid this race, and Rust has no atomic load of a vector. A volatile load is done once and as written,
/// and the processor does not tear an aligned word. Whatever a racing store adds is found later, because
/// the store makes its page dirty.
///
/// # Safety
/// The bytes must be readable, and any bits must be a valid `T`.
#[inline(always)]
pub unsafe fn read_racy<T: Copy>(address: usize) -> T {
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Unaligned<T>(T);

    // SAFETY: the caller vouches for the bytes, and the wrapper needs no alignment.
    unsafe { (address as *const Unaligned<T>).read_volatile().0 }
}

/// Reads sixteen bytes with one [`read_racy`]. A volatile array would be loaded a byte at a time.
///
/// # Safety
/// The bytes must be readable.
#[inline(always)]
pub unsafe fn read_sixteen(address: usize) -> [u8; 16] {
    // SAFETY: the caller vouches for the bytes, and any bits are a vector and an array alike.
    unsafe { core::mem::transmute(read_racy::<arch::Vector>(address)) }
}

/// The addresses that might be pointers into the heap.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Window {
    /// The heap's first address.
    pub base: usize,
    /// The heap's length.
    pub len: usize,
    /// The bits of a word that form its address; the rest may hold a tag.
    pub mask: usize,
}

impl Window {
    /// How far into the heap `word` points. Anything from `len` up means that it does not.
    #[inline(always)]
    pub fn offset(&self, word: usize) -> usize {
        (word & self.mask).wrapping_sub(self.base)
    }

    /// Calls `visit` with the address of each aligned word of `range` that points into the heap, and with the
    /// heap offset that the word points to.
    ///
    /// # Safety
    /// The range must be readable.
    #[inline(always)]
    pub unsafe fn for_each_aligned(&self, range: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        let mut at = range.start.next_multiple_of(WORD);
        while at + WORD <= range.end {
            // SAFETY: the word lies in the range, which the caller says is readable.
            let offset = self.offset(unsafe { read_racy(at) });
            if offset < self.len {
                visit(at, offset);
            }
            at += WORD;
        }
    }
}
