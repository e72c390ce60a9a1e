//! Explicit frees.

use super::sampling;
use crate::collect;
use crate::heap::Object;
use crate::heap::space::{Page, SPACE};
use crate::lock;
use crate::sys::SavedErrno;
use crate::threads::Mutator;
use core::sync::atomic::Ordering::Relaxed;

/// Why a pointer could not be freed. Nothing was changed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum BadFree {
    /// It does not point into the heap. Null is such a pointer.
    Foreign,
    /// It is not the start of an object, or that is free already. Not every double free is noticed.
    Invalid,
}

/// Whether `address`, which lies in `page`, is the start of a small slot that can simply join a cache.
#[inline(always)]
pub fn is_cacheable(page: &Page, address: usize) -> bool {
    is_slot_without(page, address, Page::FINALIZABLE | Page::LINKED | Page::SAMPLED)
}

/// Whether `address`, which lies in `page`, is the start of a small slot whose span has none of these flags.
#[inline(always)]
pub(super) fn is_slot_without(page: &Page, address: usize, flags: u16) -> bool {
    // Lemire's divisibility test: the low half of the product is below the reciprocal only for a multiple of the size.
    // Large objects and free pages have no reciprocal, so they fail this test too.
    let in_span = ((address - SPACE.address(0)) as u32).wrapping_sub(page.origin.load(Relaxed));
    let reciprocal = page.reciprocal.load(Relaxed);
    in_span.wrapping_mul(reciprocal) < reciprocal && page.tag.load(Relaxed) & flags == 0
}

/// Frees an object now. Its finalizer, if any, is cancelled.
///
/// # Safety
/// The program must not use the object again.
#[inline(always)]
pub unsafe fn free(address: usize) -> Result<(), BadFree> {
    let page = Object::page_at(address).ok_or(BadFree::Foreign)?;
    if is_cacheable(page, address)
        && let Some(mutator) = Mutator::current()
        // SAFETY: the program has given the slot up, and the bin and the shape are its page's.
        && unsafe { mutator.push(page.bin(), page.shape.load(Relaxed), address) }
    {
        return Ok(());
    }
    // SAFETY: the program will not use the object again.
    unsafe { free_slowly(address) }
}

/// Frees an object that cannot simply join the thread's cache.
///
/// # Safety
/// The program must not use the object again.
#[inline(never)]
pub(super) unsafe fn free_slowly(address: usize) -> Result<(), BadFree> {
    // SAFETY: the program will not use the object again.
    unsafe { if sampling::try_recycle(address).is_some() { Ok(()) } else { free_with_lock(address) } }
}

/// # Safety
/// The program must not use the object again.
#[inline(never)]
unsafe fn free_with_lock(address: usize) -> Result<(), BadFree> {
    let _errno = SavedErrno::save();
    // A thread for whose record there is no memory can still give some back.
    let (locked, thread) = match collect::enter() {
        Ok((locked, thread)) => (locked, Some(thread)),
        Err(_) => (lock::lock(), None),
    };
    let object = Object::at(address).ok_or(BadFree::Invalid)?;
    let is_cached = !object.is_large() && !locked.config().is_unbatched(object.kind());
    let thread = thread.filter(|_| is_cached);
    if thread.is_some_and(|thread| thread.mutator().is_first(object.bin(), address)) {
        return Err(BadFree::Invalid);
    }
    if object.has_flag(Page::FINALIZABLE) {
        super::observer::freed(object);
        locked.finalizers().withdraw(address);
    }
    // A weak link may lead here, and must not come to name another object. A collection then frees it.
    if object.has_flag(Page::LINKED)
        // SAFETY: the program has given the object up.
        && (object.kind().traits().collected || unsafe { locked.weak_links().take_over_freed(object) })
    {
        return Ok(());
    }
    if let Some(profiler) = sampling::profiler() {
        profiler.freed(&locked, object);
    }
    match thread {
        Some(thread) if sampling::covers(object.kind()) => {
            // SAFETY: the program has given the object up.
            unsafe { sampling::recycle(&locked, thread, object) }
        }
        Some(thread) => {
            let mutator = thread.mutator();
            // SAFETY: the program has given the object up, and the bin and the shape are its own.
            let push = || unsafe { mutator.push(object.bin(), object.shape(), address) };
            if !push() {
                mutator.flush_half(object.bin(), &mut locked.heap());
                push();
            }
        }
        None => locked.heap().free(object),
    }
    locked.trim();
    Ok(())
}
