//! Changing an object's size.

use super::free::{free, free_slowly, is_cacheable};
use super::{allocate_cached, allocate_slowly, described};
use crate::collect;
use crate::heap::class::{LARGEST_SMALL, Rounding};
use crate::heap::kind::Tracing;
use crate::heap::space::Page;
use crate::heap::{Ceiling, Class, GRANULE, Kind, Object, layout};
use crate::sys::SavedErrno;
use crate::threads::Thread;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

/// A large object grows by this much at a time, so that few of a series of appends take the lock.
const STEP: usize = 512;

/// Whether a small slot should keep an object that now has `bytes`.
#[inline(always)]
pub fn suits_small(slot_size: usize, bytes: usize) -> bool {
    bytes <= slot_size && 2 * bytes + GRANULE > slot_size
}

/// Does what [`resize`] does, if the object is a plain small one that grows, and the thread's cache is enough.
///
/// # Safety
/// As for [`resize`].
#[inline(always)]
pub unsafe fn grow_cached(address: usize, size: usize, rounding: Rounding) -> Option<NonNull<u8>> {
    let page = Object::page_at(address).filter(|page| is_cacheable(page, address))?;
    let (bin, shape, cache) = (page.bin(), page.shape.load(Relaxed), &Thread::current()?.cache);
    let class = Class::rounding(size, rounding).filter(|class| class.index() > bin.class().index())?;
    let new = (bin.kind() != Kind::DESCRIBED).then(|| cache.pop_of(bin.kind(), class))??;
    // SAFETY: the new slot is the larger, and the caller gives up the old one.
    unsafe {
        new.as_ptr().copy_from_nonoverlapping(address as *const u8, usize::from(shape & Page::SIZE));
        if !cache.push(bin, shape, address) {
            let _ = free_slowly(address);
        }
    }
    Some(new)
}

/// Gives an object room for `size + pad` bytes, moving it if need be. It keeps its kind and its finalizer,
/// and if the kind is cleared, all beyond the old contents is zero. On failure it is left as it was.
///
/// # Safety
/// The program must not use the old address again, unless that is the result or the call fails.
#[inline(always)]
pub unsafe fn resize(object: Object, size: usize, pad: usize) -> Option<NonNull<u8>> {
    let (old, old_size, kind) = (object.start as *mut u8, object.size(), object.kind());
    let bytes = size.saturating_add(pad);
    let layout = layout::of(object);
    let stays = match object.is_large() {
        // The slot's last word is in the way.
        _ if layout.is_some() => false,
        true if bytes < LARGEST_SMALL => false,
        true if bytes > old_size => {
            bytes.checked_next_multiple_of(STEP).is_some_and(|bytes| resize_in_place(object, bytes))
        }
        true => old_size - bytes < STEP || resize_in_place(object, bytes),
        false => suits_small(old_size, bytes),
    };
    if stays {
        if kind.traits().cleared && size < old_size {
            // SAFETY: the tail is part of the object.
            unsafe { old.add(size).write_bytes(0, object.size() - size) };
        }
        return super::observer::allocated(NonNull::new(old), size);
    }
    let (new, old_size) = match layout {
        Some(layout) => (described::allocate(layout, size)?, old_size - layout::TRAILER),
        None => (allocate_cached(kind, size, pad).or_else(|| allocate_slowly(kind, size, pad))?, old_size),
    };
    // SAFETY: both objects hold that many bytes, and the caller gives up the old one.
    unsafe {
        new.as_ptr().copy_from_nonoverlapping(old, size.min(old_size));
        if object.has_flag(Page::FINALIZABLE) {
            move_finalizer(object, new)?;
        }
        let _ = free(object.start);
    }
    Some(new)
}

/// Changes the size of a large object, if the pages after it allow.
#[inline(never)]
pub fn resize_in_place(object: Object, bytes: usize) -> bool {
    let _errno = SavedErrno::save();
    let traits = object.kind().traits();
    let resized = collect::enter().ok().filter(|_| matches!(traits.tracing, Tracing::None | Tracing::Words));
    let added = resized.and_then(|(mut collector, _)| {
        let growth = bytes.saturating_sub(object.size());
        let ceiling = if growth > 0 { collector.allowance(growth)? } else { Ceiling::Unlimited };
        let added = collector.heap.resize_large(object, bytes, ceiling)?;
        collector.trim();
        Some(added)
    });
    // SAFETY: the range is part of the object.
    added
        .inspect(|added| unsafe {
            (added.start as *mut u8).write_bytes(0, if traits.cleared { added.len() } else { 0 })
        })
        .is_some()
}

#[cold]
fn move_finalizer(from: Object, to: NonNull<u8>) -> Option<()> {
    let mut collector = collect::enter().ok()?.0;
    let finalizer = collector.finalizers.find(from.start);
    // SAFETY: the finalizer was fit for the object, which has only moved.
    unsafe { collector.finalizers.set(Object::at(to.as_ptr() as usize)?, finalizer) }.ok().map(drop)
}
