//! `malloc` and `realloc` in the modes that keep no notes.
//!
//! A block that can be collected is handed out zeroed. Old pointers in it would keep lost blocks alive,
//! whose old pointers would keep others. The exception is a long one that the program itself freed: that
//! is mostly a buffer in constant reuse, whose zeroing would cost many times what the allocation does.

use super::slots::{self, Use};
use super::{Allocated, Mode, offload, tuning};
use crate::alloc::{self, PAD};
use crate::heap::space::Page;
use crate::heap::{Class, GRANULE, Object, cards};
use crate::sys;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

/// Slots up to this size are cheap enough to zero every time.
const SHORT: usize = 256;

/// The common case, which needs no stack frame.
#[inline(always)]
pub fn allocate_cached(purpose: Use, class: Class, zeroed: bool) -> Allocated {
    let slot = slots::take_cached(purpose, class)?;
    let start = slot.as_ptr() as usize;
    // SAFETY: the slot is ours, and `fill` returns it.
    unsafe {
        if zeroed || (purpose == Use::Collected && (class.size() <= SHORT || !slots::has_freed_tag(start))) {
            return Some(NonNull::new_unchecked(slots::fill(start..start + class.size(), 0)));
        }
        slots::clear_freed_tag(slot);
    }
    Some(slot)
}

/// `alignment` is a power of two.
#[inline(always)]
pub fn allocate(purpose: Use, size: usize, alignment: usize, zeroed: bool) -> Allocated {
    let bytes = size.saturating_add(PAD);
    let class = Class::aligned(bytes, alignment);
    let at_hand = match class {
        Some(class) => allocate_cached(purpose, class, zeroed),
        None if alignment > GRANULE || zeroed => None,
        None => slots::take_cached_large(purpose, bytes),
    };
    if at_hand.is_some() {
        return at_hand;
    }
    let slot = slots::take_slowly(purpose, bytes, alignment, zeroed || purpose == Use::Collected)?;
    if class.is_some() {
        // SAFETY: the slot has just been taken, and nothing else refers to it.
        unsafe { slots::clear_freed_tag(slot) };
    }
    Some(slot)
}

/// The size of the small slots in a page.
#[inline(always)]
pub fn slot_size(page: &Page) -> usize {
    (page.shape.load(Relaxed) & Page::SIZE).into()
}

/// `realloc` of a block to a size that is not zero.
///
/// # Safety
/// The program must not use the old address again, unless that is the result or the call fails.
#[inline(always)]
pub unsafe fn reallocate(address: usize, size: usize) -> Allocated {
    let bytes = size.saturating_add(PAD);
    // A block that stays as it is needs no stack frame.
    if let Some(page) = Object::page_at(address).filter(|page| alloc::is_cacheable(page, address)) {
        if !alloc::suits_small(slot_size(page), bytes) {
            // SAFETY: the caller gives up the slot, which has just been checked.
            return unsafe { move_small(address, size, page) };
        }
    } else if !Object::at(address)
        .is_some_and(|object| alloc::suits_large(object, bytes, alloc::Tail::Arbitrary))
    {
        // SAFETY: the caller gives up the old address.
        return unsafe { reallocate_slowly(address, size) };
    }
    NonNull::new(address as *mut u8)
}

/// `realloc` of a small block to another class, which the thread's cache can mostly serve.
///
/// # Safety
/// As for [`reallocate`], and the address must pass [`alloc::is_cacheable`] in this page.
#[inline(never)]
unsafe fn move_small(address: usize, size: usize, page: &Page) -> Allocated {
    let new = match Class::fitting(size, PAD).filter(|_| !slots::may_be_protected()) {
        Some(class) if Mode::current() == Mode::Plain => allocate_cached(Use::Kept, class, false),
        Some(class) if Mode::current() == Mode::Collect => allocate_cached(Use::Collected, class, false),
        _ => None,
    };
    // SAFETY: both blocks hold the bytes that are copied, and the caller gives up the old one.
    unsafe {
        let Some(new) = new else { return reallocate_slowly(address, size) };
        let bytes = size.min(slot_size(page));
        new.as_ptr().copy_from_nonoverlapping(address as *const u8, bytes);
        cards::wrote(new.addr().get(), bytes);
        slots::give_small(page, address);
        Some(new)
    }
}

/// `realloc` of any block.
///
/// # Safety
/// As for [`reallocate`].
#[inline(never)]
unsafe fn reallocate_slowly(address: usize, size: usize) -> Allocated {
    let Some(object) = Object::at(address) else {
        // SAFETY: the caller gives up the old address.
        return unsafe { reallocate_offloaded(address, size) };
    };
    let (mode, old_size) = (Mode::current(), object.size());
    // If frees are ignored, the old block stays whole for whoever still points to it.
    let keeps_old = mode == Mode::IgnoreFree;
    if (keeps_old && size < old_size)
        || alloc::fit_in_place(object, size.saturating_add(PAD), alloc::Tail::Arbitrary)
    {
        if size < old_size && object.size() < old_size {
            tuning::after_free(old_size - object.size());
        }
        return NonNull::new(address as *mut u8);
    }
    let purpose = if matches!(mode, Mode::Plain | Mode::Profile) { Use::Kept } else { Use::Collected };
    let new = allocate(purpose, alloc::room_to_grow(object, size, alloc::Tail::Arbitrary), GRANULE, false)?;
    // SAFETY: both blocks hold the bytes that are copied, and the caller gives up the old one.
    unsafe {
        if keeps_old {
            new.as_ptr().copy_from_nonoverlapping(address as *const u8, size.min(object.size()));
        } else {
            slots::unprotect(object);
            crate::alloc::move_contents(object, new, size.min(object.size()));
            slots::give(address);
        }
    }
    Some(new)
}

/// `realloc` of an address that is no block in the heap. It fails unless the block has left the heap.
///
/// # Safety
/// The program must not use the old address again, unless the call fails.
#[cold]
unsafe fn reallocate_offloaded(address: usize, size: usize) -> Allocated {
    let Some(slot) = offload::slot_containing(address).filter(|slot| slot.start == address) else {
        sys::set_errno(libc::ENOMEM);
        return None;
    };
    let new = allocate(Use::Collected, size, GRANULE, false)?;
    // SAFETY: both blocks hold the bytes that are copied, and the caller gives up the old one.
    unsafe {
        new.as_ptr().copy_from_nonoverlapping(address as *const u8, size.min(slot.len()));
        offload::free(address);
    }
    Some(new)
}
