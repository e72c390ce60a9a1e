//! The write barrier, for runtimes that can pass every store through it.

use super::OutOfMemory;
use crate::alloc::native;
use crate::heap::cards;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

/// Has the collector learn of writes from the program instead of the kernel. Minor collections and short pauses
/// then work on any kernel and in any sandbox, and take no page faults. It cannot be undone.
///
/// ```
/// use tidemark::Kind;
///
/// // SAFETY: the only store into an object goes through `write`.
/// unsafe {
///     tidemark::enable_write_barrier()?;
///     let holder = tidemark::allocate(Kind::SCANNED, 8)?.cast();
///     tidemark::write(holder, tidemark::allocate(Kind::POINTER_FREE, 100)?);
/// }
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
///
/// # Safety
/// From now on, all code in the process must use [`write()`], [`wrote`] or [`copy`] for each pointer that it stores
/// in a collectable object, even a new one, and even through a `Cell`. Roots and uncollectable objects are exempt,
/// and the constructors of `Gc` and `Root` see to their own stores. So do `Shared` and its collections, except for a `Gc`
/// or a raw pointer in a skipped field.
pub unsafe fn enable_write_barrier() -> Result<(), OutOfMemory> {
    native::enter()?.enable_write_barrier()
}

/// Does what `place.write(value)` does, through the [write barrier](enable_write_barrier).
///
/// # Safety
/// `place` must be aligned and valid for writes. It need not be in the heap.
#[inline(always)]
pub unsafe fn write<T>(place: NonNull<T>, value: T) {
    let value = ManuallyDrop::new(value);
    // SAFETY: the caller vouches for the place, and the copy that stays here is never dropped.
    unsafe {
        place.write(core::ptr::read(&*value));
        cards::wrote_keeping(place.addr().get(), extent::<T>(1), value);
    }
}

/// Tells the [write barrier](enable_write_barrier) that `count` values from `first` on have been written.
///
/// # Safety
/// The values must lie in one allocation. Until this returns, something else must keep what they point to.
#[inline(always)]
pub unsafe fn wrote<T>(first: NonNull<T>, count: usize) {
    // SAFETY: an allocation is mapped.
    unsafe { cards::wrote(first.addr().get(), extent::<T>(count)) }
}

/// How many bytes reach all the cards of `count` values. A value that is no larger than its alignment has one card,
/// which saves a loop.
#[inline(always)]
fn extent<T>(count: usize) -> usize {
    if count == 1 && size_of::<T>() <= align_of::<T>().min(cards::CARD) {
        size_of::<T>().min(1)
    } else {
        count * size_of::<T>()
    }
}

/// Does what `to.copy_from(from, count)` does, through the [write barrier](enable_write_barrier). The ranges may
/// overlap.
///
/// # Safety
/// `from` must be valid for reads, and `to` for writes, of `count` values.
#[inline]
pub unsafe fn copy<T>(to: NonNull<T>, from: NonNull<T>, count: usize) {
    // SAFETY: the caller vouches for both ranges.
    unsafe { cards::copy(to.as_ptr().cast(), from.as_ptr().cast(), count * size_of::<T>()) }
}
