//! `malloc` and `realloc` in the modes that keep no notes.
//!
//! A block that can be collected is handed out zeroed. Old pointers in it would keep lost blocks alive,
//! whose old pointers would keep others. The exception is a long one that the program itself freed: that
//! is mostly a buffer in constant reuse, whose zeroing would cost many times what the allocation does.

use super::Allocated;
use super::mode::Mode;
use crate::alloc::slots::{self, Use};
use crate::alloc::{self, PAD};
use crate::heap::class::LARGEST_SMALL;
use crate::heap::space::Page;
use crate::heap::{Class, GRANULE, Object};
use crate::sys;
use crate::threads::Thread;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

/// Slots up to this size are cheap enough to zero every time.
const SHORT: usize = 256;
/// The two words of [`Thread::spare`] for the block that the thread resized last, and the size it asked for.
const LAST_RESIZED: usize = 5;

/// The common case, which needs no stack frame.
#[inline(always)]
pub fn allocate_cached(purpose: Use, class: Class, zeroed: bool) -> Allocated {
    let slot = slots::take_cached(purpose, class)?;
    let start = slot.as_ptr() as usize;
    // SAFETY: the slot is ours, and `fill` returns it.
    unsafe {
        if zeroed || (purpose == Use::Collected && (class.size() <= SHORT || !slots::is_marked(start))) {
            return Some(NonNull::new_unchecked(slots::fill(start..start + class.size(), 0)));
        }
        slots::unmark(slot);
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
        None => slots::take_buffer(purpose, bytes),
    };
    at_hand.or_else(|| {
        let slot = slots::take_slowly(purpose, bytes, alignment, zeroed || purpose == Use::Collected)?;
        // SAFETY: the slot is ours.
        class.inspect(|_| unsafe { slots::unmark(slot) });
        Some(slot)
    })
}

/// The size of a page's slots, or zero if they are not small.
#[inline(always)]
pub fn slot_size(page: &Page) -> usize {
    usize::from(page.shape.load(Relaxed) & Page::SIZE)
}

/// Notes the thread's latest `realloc`, and returns the one before.
#[inline(always)]
fn note_resized(address: usize, size: usize) -> [usize; 2] {
    let Some(words) = Thread::current().map(|thread| &thread.spare[LAST_RESIZED..][..2]) else {
        return [0; 2];
    };
    let before = [words[0].load(Relaxed), words[1].load(Relaxed)];
    words[0].store(address, Relaxed);
    words[1].store(size, Relaxed);
    before
}

/// `realloc` of a block to a size that is not zero. Each case ends in a jump to the next dearer one, so that a
/// block which stays as it is costs no stack frame.
///
/// # Safety
/// The program must not use the old address again, unless that is the result or the call fails.
/// So for all the functions below.
#[inline(always)]
pub unsafe fn reallocate(address: usize, size: usize) -> Allocated {
    // SAFETY: the caller's promise.
    unsafe {
        match Object::page_at(address).filter(|page| alloc::is_cacheable(page, address)) {
            Some(page) if size < LARGEST_SMALL && alloc::suits_small(slot_size(page), size + PAD) => {
                note_resized(address, size);
                NonNull::new(address as *mut u8)
            }
            Some(page) => move_small(address, size, page),
            None => reallocate_large(address, size),
        }
    }
}

/// A block that the thread keeps growing by small steps gets room for more of them. One that is resized once,
/// or that the program doubles, gets no more than it needs.
#[inline(never)]
unsafe extern "C-unwind" fn move_small(address: usize, size: usize, page: &Page) -> Allocated {
    let [last, last_size] = note_resized(address, size);
    let ample = |size: usize| size.saturating_add(size / 4 * 3);
    let creeps = last == address && last_size < size && size <= ample(last_size);
    let room = if creeps { ample(size).min(LARGEST_SMALL - 1 - PAD).max(size) } else { size };
    // SAFETY: the caller's promise.
    let new = unsafe { relocate(address, size, slot_size(page), room, || slots::give_small(page, address)) }?;
    note_resized(new.as_ptr() as usize, size);
    Some(new)
}

#[inline(never)]
unsafe extern "C-unwind" fn reallocate_large(address: usize, size: usize) -> Allocated {
    match Object::at(address).is_some_and(|object| slots::suits_large(object.size(), size.wrapping_add(PAD)))
    {
        true => NonNull::new(address as *mut u8),
        // SAFETY: the caller's promise.
        false => unsafe { reallocate_any(address, size) },
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn reallocate_any(address: usize, size: usize) -> Allocated {
    let Some(object) = Object::at(address) else {
        sys::set_errno(libc::ENOMEM);
        return None;
    };
    let keeps_all = Mode::current() == Mode::IgnoreFree && size < object.size();
    if keeps_all || slots::fit_in_place(object, size.saturating_add(PAD)) {
        return NonNull::new(address as *mut u8);
    }
    let room = slots::room_to_grow(object, size);
    // SAFETY: the caller's promise.
    unsafe { relocate(address, size, object.size(), room, || slots::give(address)) }
}

/// Copies a block to a new one of `room` bytes. If frees are ignored, the old one stays whole for whoever still
/// points to it.
#[inline(always)]
unsafe fn relocate(address: usize, size: usize, slot: usize, room: usize, free: impl FnOnce()) -> Allocated {
    let mode = Mode::current();
    let new = match mode {
        Mode::IgnoreFree if size < slot => return NonNull::new(address as *mut u8),
        Mode::Collect | Mode::IgnoreFree => allocate(Use::Collected, room, GRANULE, false),
        _ => allocate(Use::Kept, room, GRANULE, false),
    }?;
    // SAFETY: both blocks hold that many bytes.
    unsafe { new.as_ptr().copy_from_nonoverlapping(address as *const u8, size.min(slot)) };
    if mode != Mode::IgnoreFree {
        free();
    }
    Some(new)
}
