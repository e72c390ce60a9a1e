//! The C interfaces. They only translate, and no export calls another by its public name, which a program
//! may have taken for a function of its own.

#[cfg(feature = "libgc")]
mod boehm;
#[cfg(feature = "malloc")]
pub mod malloc;
mod native;

use core::ffi::{c_char, c_void};
use core::ptr::NonNull;

/// An allocation's result as C wants it.
#[inline(always)]
fn or_null(object: Option<NonNull<u8>>) -> *mut c_void {
    object.map_or(core::ptr::null_mut(), |object| object.as_ptr().cast())
}

/// A bound for [`copy_string`] that no string reaches.
const WHOLE_STRING: usize = isize::MAX as usize;

/// Copies at most `most` bytes of a string, and a terminator, to what `allocate` gives. Null gives null.
///
/// # Safety
/// `text` is null, or readable up to its terminator or for `most` bytes. `allocate` gives null or a new block.
#[inline]
unsafe fn copy_string(
    text: *const c_char,
    most: usize,
    allocate: impl FnOnce(usize) -> *mut c_void,
) -> *mut c_char {
    if text.is_null() {
        return core::ptr::null_mut();
    }
    // SAFETY: `strnlen` stops at the terminator or after `most` bytes, and the text is readable that far.
    let length = unsafe { libc::strnlen(text, most) };
    let copy = allocate(length + 1).cast::<c_char>();
    if !copy.is_null() {
        // SAFETY: the block is new, and has room for the text and a terminator.
        unsafe {
            copy.copy_from_nonoverlapping(text, length);
            copy.add(length).write(0);
        }
    }
    copy
}
