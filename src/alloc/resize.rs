//! Changing an object's size.

use super::free::{free, free_slowly, is_cacheable};
use super::{allocate_cached, allocate_slowly, described};
use crate::collect;
use crate::heap::class::{LARGEST_SMALL, Rounding};
use crate::heap::space::Page;
use crate::heap::{Ceiling, Class, GRANULE, Kind, Object, cards, layout};
use crate::sys::SavedErrno;
use crate::threads::Mutator;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

/// What an interface promises of the bytes beyond those that were asked for.
#[derive(Clone, Copy)]
pub enum Tail {
    /// They are zero, so each resize has to zero them again.
    Zeroed,
    Arbitrary,
}

impl Tail {
    /// How long it may be in a large object of `bytes`, so that few of a series of appends take the lock or copy.
    #[inline(always)]
    fn slack(self, bytes: usize) -> usize {
        match self {
            Self::Zeroed => 512,
            Self::Arbitrary => bytes / 4,
        }
    }
}

/// Whether a small slot should keep an object that now has `bytes`. As in libgc, it moves to save half.
#[inline(always)]
pub fn suits_small(slot_size: usize, bytes: usize) -> bool {
    bytes <= slot_size && (2 * bytes > slot_size || slot_size == GRANULE)
}

/// Whether an object is large, and should stay as it is when it is to hold `bytes`.
#[inline(always)]
pub fn suits_large(object: Object, bytes: usize, tail: Tail) -> bool {
    let size = object.size();
    object.is_large()
        && (LARGEST_SMALL..=size).contains(&bytes)
        && size - bytes <= tail.slack(bytes) + GRANULE
}

/// The size to give an object that is to hold `bytes`. A large one that grows by small steps gets room for more.
#[inline(always)]
pub fn room_to_grow(object: Object, bytes: usize, tail: Tail) -> usize {
    let size = object.size();
    if object.is_large() && bytes > size { bytes.max(size + tail.slack(size)) } else { bytes }
}

/// Makes an object hold `bytes` without moving it, if that can be done and wastes little.
#[inline(always)]
pub fn fit_in_place(object: Object, bytes: usize, tail: Tail) -> bool {
    if !object.is_large() {
        return suits_small(object.size(), bytes);
    }
    suits_large(object, bytes, tail)
        || (bytes >= LARGEST_SMALL && resize_large(object, room_to_grow(object, bytes, tail)))
}

/// Does what [`resize`] does, if the object is a plain small one that stays small, and the thread's cache is enough.
///
/// # Safety
/// As for [`resize`].
#[inline(always)]
pub unsafe fn resize_cached(address: usize, size: usize, rounding: Rounding) -> Option<NonNull<u8>> {
    let page = Object::page_at(address).filter(|page| is_cacheable(page, address))?;
    let (bin, shape, mutator) = (page.bin(), page.shape.load(Relaxed), Mutator::current()?);
    let (class, old_size) = (Class::rounding(size, rounding)?, usize::from(shape & Page::SIZE));
    // A described object's layout would have to move to the end of the new slot.
    if bin.kind() == Kind::DESCRIBED || size == 0 {
        return None;
    }
    // SAFETY: both slots hold the bytes that are written, and the caller gives up the old one.
    unsafe {
        if suits_small(old_size, size + rounding.pad()) {
            if shape & Page::CLEARED != 0 {
                (address as *mut u8).add(size).write_bytes(0, old_size - size);
            }
            return NonNull::new(address as *mut u8);
        }
        let (new, bytes) = (mutator.pop_of(bin.kind(), class)?, size.min(old_size));
        new.as_ptr().copy_from_nonoverlapping(address as *const u8, bytes);
        cards::wrote(new.addr().get(), bytes);
        if !mutator.push(bin, shape, address) {
            let _ = free_slowly(address);
        }
        Some(new)
    }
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
    let tail = if kind.traits().cleared { Tail::Zeroed } else { Tail::Arbitrary };
    // A layout is named by the slot's last word, which is in the way.
    if layout.is_none() && fit_in_place(object, bytes, tail) {
        if kind.traits().cleared && size < old_size {
            // SAFETY: the tail is part of the object.
            unsafe { old.add(size).write_bytes(0, object.size() - size) };
        }
        return super::observer::allocated(NonNull::new(old), size);
    }
    let room = room_to_grow(object, bytes, tail) - pad;
    let (new, old_size) = match layout {
        Some(layout) => (described::allocate(layout, size)?, old_size - layout::TRAILER),
        None => (allocate_cached(kind, room, pad).or_else(|| allocate_slowly(kind, room, pad))?, old_size),
    };
    // SAFETY: both objects hold that many bytes, and the caller gives up the old one.
    unsafe {
        if object.has_flag(Page::FINALIZABLE) {
            move_finalizer(object, new)?;
        }
        super::move_contents(object, new, size.min(old_size));
        let _ = free(object.start);
    }
    Some(new)
}

/// Changes the size of a large object, if the pages after it allow.
#[inline(never)]
fn resize_large(object: Object, bytes: usize) -> bool {
    let _errno = SavedErrno::save();
    let traits = object.kind().traits();
    if traits.has_tracing_function() {
        return false;
    }
    let Some(added) = take_pages(object, bytes) else { return false };
    if traits.cleared {
        // SAFETY: the range has just become part of the object.
        unsafe { (added.start as *mut u8).write_bytes(0, added.len()) };
    }
    true
}

/// Gives a large object the pages for `bytes`. Returns the added part that may not be zero.
fn take_pages(object: Object, bytes: usize) -> Option<Range<usize>> {
    let (locked, _) = collect::enter().ok()?;
    let growth = bytes.saturating_sub(object.size());
    let ceiling = if growth > 0 { locked.allowance(growth)? } else { Ceiling::Unlimited };
    let added = locked.heap().resize_large(object, bytes, ceiling)?;
    if let Some(profiler) = super::sampling::profiler() {
        profiler.resized(&locked, object);
    }
    locked.trim();
    Some(added)
}

#[cold]
fn move_finalizer(from: Object, to: NonNull<u8>) -> Option<()> {
    let (locked, _) = collect::enter().ok()?;
    let mut finalizers = locked.finalizers();
    let finalizer = finalizers.find(from.start);
    // SAFETY: the finalizer was fit for the object, which has only moved.
    unsafe { finalizers.set(Object::at(to.as_ptr() as usize)?, finalizer) }.ok()?;
    Some(())
}
