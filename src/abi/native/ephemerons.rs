//! Ephemerons, of which weak maps are made.

use super::fail;
use crate::alloc::native;
use crate::collect;
use core::ffi::c_void;
use core::ptr::null_mut;

/// A key and a value. It never keeps the key, and keeps the value only while the key is reachable without it. It is
/// itself collected when it is no longer reachable.
pub struct Ephemeron(collect::Ephemeron);

/// Makes an ephemeron. `key` and `value` may point anywhere into their objects, and may be tagged as
/// gc_set_pointer_mask allows. A key outside the heap never dies, and the value may be any word.
///
/// It is cleared by the collection that finds the key unreachable, before the key's finalizer runs.
///
/// May collect. NULL means ENOMEM, or EINVAL if `key` is NULL.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_ephemeron_new(key: *mut c_void, value: *mut c_void) -> *mut Ephemeron {
    if key.is_null() {
        fail(libc::EINVAL);
        return null_mut();
    }
    match native::new_ephemeron(key as usize, value as usize) {
        Ok(ephemeron) => ephemeron.as_ptr().cast(),
        Err(_) => {
            fail(libc::ENOMEM);
            null_mut()
        }
    }
}

/// The key that `ephemeron` was made with, or NULL once it is cleared. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_ephemeron_key(ephemeron: *const Ephemeron) -> *mut c_void {
    // SAFETY: the caller passes null or an ephemeron.
    unsafe { ephemeron.as_ref() }.map_or(null_mut(), |ephemeron| ephemeron.0.key() as *mut c_void)
}

/// The value that `ephemeron` was made with, or NULL once it is cleared. The result is an ordinary pointer, which
/// keeps its object even if the key then dies. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_ephemeron_value(ephemeron: *const Ephemeron) -> *mut c_void {
    // SAFETY: the caller passes null or an ephemeron.
    unsafe { ephemeron.as_ref() }.map_or(null_mut(), |ephemeron| ephemeron.0.value() as *mut c_void)
}
