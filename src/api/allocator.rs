//! The global allocator.

use crate::alloc::{self, native};
use crate::heap::{GRANULE, Kind, Object};
use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{NonNull, null_mut};

/// A global allocator whose blocks are scanned, so that a pointer kept in a `Vec` or a `Box` keeps its
/// object. The blocks themselves are never collected.
///
/// ```
/// use tidemark::{Allocator, Gc};
///
/// #[global_allocator]
/// static ALLOCATOR: Allocator = Allocator;
///
/// // SAFETY: the vector's block is scanned.
/// let numbers: Vec<_> = (0..1000).map(|n| unsafe { Gc::new(n) }.unwrap()).collect();
/// tidemark::collect();
/// assert_eq!(*numbers[500], 500);
/// ```
pub struct Allocator;

// SAFETY: blocks have the size and alignment asked for, and live until they are freed.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let cached = match layout.align() {
            ..=GRANULE => alloc::allocate_cached(Kind::UNCOLLECTABLE, layout.size(), 0),
            _ => None,
        };
        cached
            .or_else(|| {
                native::allocate_with_alignment(Kind::UNCOLLECTABLE, layout.size(), 0, layout.align())
            })
            .map_or(null_mut(), NonNull::as_ptr)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `alloc` asks no more of the layout than this function does, and zeroes every block.
        unsafe { self.alloc(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller gives the block up.
        let _ = unsafe { alloc::free(block as usize) };
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block is ours and is given up, `GlobalAlloc` requires a size that is valid for the alignment,
        // and both blocks hold the bytes that are copied.
        unsafe {
            if let Some(object) = Object::at(block as usize).filter(|_| layout.align() <= GRANULE) {
                return alloc::resize(object, size, 0).map_or(null_mut(), NonNull::as_ptr);
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new
        }
    }
}
