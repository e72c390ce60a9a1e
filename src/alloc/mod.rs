//! Allocating and freeing. The fast paths touch only the calling thread's cache.

pub mod described;
mod free;
pub mod native;
pub mod observer;
mod obtain;
mod refill;
mod resize;
pub mod sampling;
mod transfer;

pub use free::{BadFree, free, is_cacheable};
pub use obtain::with_finalizers;
pub use refill::{allocate_aligned, allocate_batch, allocate_slowly};
pub use resize::{Tail, fit_in_place, resize, resize_cached, room_to_grow, suits_large, suits_small};
pub use transfer::move_contents;

use crate::heap::class::Rounding;
use crate::heap::{Class, Kind};
use crate::threads::Mutator;
use core::ptr::NonNull;

/// The byte added to a request, so that a pointer just past the object's end still lies in its slot.
pub const PAD: usize = 1;

/// Takes a slot for `size + pad` bytes from the thread's cache, if there is one. `pad` is 0 or 1.
#[inline(always)]
pub fn allocate_cached(kind: Kind, size: usize, pad: usize) -> Option<NonNull<u8>> {
    allocate_rounded(kind, size, Rounding::new(pad))
}

/// Does what [`allocate_cached`] does, for a pad that is not a constant.
#[inline(always)]
pub fn allocate_rounded(kind: Kind, size: usize, rounding: Rounding) -> Option<NonNull<u8>> {
    crate::sys::arch::align_function();
    let class = Class::rounding(size, rounding)?;
    Mutator::current()?.pop_of(kind, class)
}
