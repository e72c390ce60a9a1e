//! `malloc` and `realloc` in the modes that keep no notes.
//!
//! A block that can be collected is handed out zeroed. Old pointers in it would keep lost blocks alive,
//! whose old pointers would keep others. The exception is a long one that the program itself freed: that
//! is mostly a buffer in constant reuse, whose zeroing would cost many times what the allocation does.

use crate::alloc::PAD;
use crate::alloc::slots::{self, Use};
use crate::heap::{GRANULE, Object};
use crate::sys;
use core::ptr::NonNull;

/// Slots up to this size are cheap enough to zero every time.
const SHORT: usize = 256;

/// The common case, which needs no stack frame.
#[inline(always)]
pub fn allocate_cached(purpose: Use, size: usize, zeroed: bool) -> Option<NonNull<u8>> {
    let (slot, slot_size) = slots::take_cached(purpose, size, PAD)?;
    let start = slot.as_ptr() as usize;
    // SAFETY: the slot is ours.
    unsafe {
        if zeroed || (purpose == Use::Collected && (slot_size <= SHORT || !slots::is_marked(start))) {
            slots::fill(start..start + slot_size, 0)
        } else {
            slots::unmark(slot)
        }
    }
    Some(slot)
}

/// `alignment` is a power of two.
#[inline]
pub fn allocate(purpose: Use, size: usize, alignment: usize, zeroed: bool) -> Option<NonNull<u8>> {
    if alignment <= GRANULE
        && let Some(slot) = allocate_cached(purpose, size, zeroed)
    {
        return Some(slot);
    }
    let bytes = size.saturating_add(PAD);
    if purpose == Use::Collected
        && !zeroed
        && alignment <= GRANULE
        && let Some(last) = slots::last_freed_if_like(bytes)
    {
        let slot = slots::take_of_kind(slots::kind(purpose, false), bytes, alignment, false)?;
        let start = slot.as_ptr() as usize;
        if start != last {
            // SAFETY: the slot is ours.
            unsafe { slots::fill(start..start + bytes.next_multiple_of(GRANULE), 0) };
        }
        return Some(slot);
    }
    let slot = slots::take_slowly(purpose, bytes, alignment, zeroed || purpose == Use::Collected)?;
    if crate::heap::Class::aligned(bytes, alignment).is_some() {
        // SAFETY: the slot is ours.
        unsafe { slots::unmark(slot) };
    }
    Some(slot)
}

/// Unless it `frees`, the old block stays as it is for whoever still points to it.
///
/// # Safety
/// The program must not use the old address again, unless that is the result or the call fails.
#[inline]
pub unsafe fn reallocate(purpose: Use, address: usize, size: usize, frees: bool) -> Option<NonNull<u8>> {
    let Some(object) = Object::at(address) else {
        sys::set_errno(libc::ENOMEM);
        return None;
    };
    let bytes = size.saturating_add(PAD);
    if (!frees && bytes <= object.size()) || slots::fit_in_place(object, bytes) {
        return NonNull::new(address as *mut u8);
    }
    let new = allocate(purpose, slots::room_to_grow(object, size), GRANULE, false)?;
    // SAFETY: both blocks hold that many bytes, and the caller gives up the old one.
    unsafe {
        new.as_ptr().copy_from_nonoverlapping(address as *const u8, size.min(object.size()));
        if frees {
            slots::give(address);
        }
    }
    Some(new)
}
