//! The C interfaces. They only translate, and no export calls another by its public name, which a program
//! may have taken for a function of its own.

#[cfg(feature = "libgc")]
mod boehm;
#[cfg(feature = "malloc")]
pub mod malloc;
mod native;

use core::ffi::c_void;
use core::ptr::NonNull;

/// An allocation's result as C wants it.
#[inline(always)]
fn or_null(object: Option<NonNull<u8>>) -> *mut c_void {
    object.map_or(core::ptr::null_mut(), |object| object.as_ptr().cast())
}
