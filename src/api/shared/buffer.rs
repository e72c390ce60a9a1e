//! The allocator of the collections' buffers.

use crate::api::{Kind, place_exact};
use allocator_api2::alloc::{AllocError, Allocator, Layout};
use core::ptr::NonNull;

/// How many elements a collection first makes room for. Outgrown buffers are garbage, which brings collections on,
/// so small elements skip the smallest sizes.
pub const fn first_capacity<T>() -> usize {
    if size_of::<T>() <= 16 { 7 } else { 1 }
}

/// A block of [`Collected`] for `capacity` elements.
#[inline]
pub fn allocate<T>(capacity: usize) -> Option<NonNull<T>> {
    Some(Collected.allocate(Layout::array::<T>(capacity).ok()?).ok()?.cast())
}

/// Gives scanned blocks that live while the collector can see them.
pub struct Collected;

// SAFETY: a block fits its layout and never moves. The type is private, and its collections keep a pointer into each
// block in a scanned object, or in a local variable while they grow, so no block is reclaimed while it is in use.
unsafe impl Allocator for Collected {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let block = place_exact(Kind::SCANNED, layout).map_err(|_| AllocError)?;
        Ok(NonNull::slice_from_raw_parts(block, layout.size()))
    }

    /// Leaves the block to the collector, but keeps it up to this point, while its elements are moved or dropped.
    #[inline]
    unsafe fn deallocate(&self, block: NonNull<u8>, _: Layout) {
        core::hint::black_box(block);
    }
}
