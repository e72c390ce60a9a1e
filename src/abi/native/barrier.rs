//! The write barrier.

use super::status;
use crate::api;
use crate::heap::cards;
use core::ffi::{c_int, c_void};

/// Has the collector learn of writes from the program instead of the kernel. Minor collections and short pauses
/// then work on any kernel and in any sandbox. It may be called at any time, and cannot be undone.
///
/// From then on, all code in the process must use gc_write, gc_wrote, gc_wrote_range or gc_memmove for each pointer
/// that it stores in a collectable object, even a new one. Roots and uncollectable objects are exempt.
///
/// May wait for the lock. Returns 0, or -1 with ENOMEM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_enable_write_barrier() -> c_int {
    // SAFETY: the caller makes the promise.
    status(unsafe { api::enable_write_barrier() })
}

/// Stores `value` in the aligned pointer at `field`, which may lie anywhere, through the write barrier.
/// Never blocks, and usually compiles into its caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_write(field: *mut c_void, value: *const c_void) {
    // SAFETY: the caller passes a writable word.
    unsafe { cards::store(field.cast(), value as usize) }
}

/// The second half of gc_write, for a `value` that has just been stored in another way, such as atomically.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_wrote(field: *const c_void, value: *const c_void) {
    // SAFETY: the caller has just written the field.
    unsafe { cards::wrote_word(field as usize, value as usize) }
}

/// Tells the write barrier that `bytes` from `start` on have been written. Until it returns, something else must
/// keep what they point to. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_wrote_range(start: *const c_void, bytes: usize) {
    // SAFETY: the caller has just written the range.
    unsafe { cards::wrote(start as usize, bytes) }
}

/// Does what memmove does, through the write barrier, and keeps the pointers that it moves meanwhile. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_memmove(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void {
    // SAFETY: the caller's promises are those of `memmove`.
    unsafe { cards::copy(to.cast(), from.cast(), bytes) };
    to
}
