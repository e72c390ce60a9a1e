//! Explicit frees.

use crate::collect;
use crate::heap::Object;
use crate::heap::space::{Page, SPACE};
use crate::sys::SavedErrno;
use crate::threads::Thread;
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
    // An offset is a multiple of the size if its product with the reciprocal has no fraction to speak of.
    // Large objects and free pages have no reciprocal, so they fail this test too.
    let (offset, reciprocal) =
        (address - SPACE.address(0) - page.span_offset(), page.reciprocal.load(Relaxed) as u32);
    (offset as u32).wrapping_mul(reciprocal) < reciprocal
        && page.tag.load(Relaxed) & (Page::FINALIZABLE | Page::LINKED) == 0
}

/// Frees an object now. Its finalizer, if any, is cancelled.
///
/// # Safety
/// The program must not use the object again.
#[inline(always)]
pub unsafe fn free(address: usize) -> Result<(), BadFree> {
    let page = Object::page_at(address).ok_or(BadFree::Foreign)?;
    if is_cacheable(page, address)
        && let Some(thread) = Thread::current()
        // SAFETY: the caller's promise.
        && unsafe { thread.cache.push(page.bin(), page.shape.load(Relaxed), address) }
    {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { free_slowly(address) }
}

#[inline(never)]
pub(super) unsafe fn free_slowly(address: usize) -> Result<(), BadFree> {
    let _errno = SavedErrno::save();
    // A thread for whose record there is no memory can still give some back.
    let (mut locked, thread) =
        collect::enter().map_or_else(|_| (collect::lock(), None), |(locked, thread)| (locked, Some(thread)));
    let collector = &mut *locked;
    let object = Object::at(address).ok_or(BadFree::Invalid)?;
    let unbatched = collector.unbatched_kinds >> object.kind().index() & 1 == 1;
    let cache = thread.map(|thread| &thread.cache).filter(|_| !object.is_large() && !unbatched);
    if cache.is_some_and(|cache| cache.is_first(object.bin(), address)) {
        return Err(BadFree::Invalid);
    }
    if object.has_flag(Page::FINALIZABLE) {
        super::observer::freed(object);
        collector.finalizers.withdraw(address);
    }
    if object.has_flag(Page::LINKED) {
        if object.kind().traits().collected {
            // A weak link may lead here, and must not come to name another object. The collector frees it.
            return Ok(());
        }
        collector.links.iter_mut().for_each(|links| links.remove_within(object.range()));
        // SAFETY: the caller's promise.
        if unsafe { collector.targets.adopt(object) } {
            return Ok(());
        }
    }
    // SAFETY: the caller's promise.
    let push =
        |cache: &crate::threads::cache::Cache| unsafe { cache.push(object.bin(), object.shape(), address) };
    match cache {
        Some(cache) => {
            if !push(cache) {
                cache.flush_half(object.bin(), &mut collector.heap);
                push(cache);
            }
        }
        None => collector.heap.free(object),
    }
    collector.trim();
    Ok(())
}
