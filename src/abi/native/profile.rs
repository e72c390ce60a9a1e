//! Heap profiles.

use super::fail;
use crate::profile::triggers;
use core::ffi::{CStr, c_char, c_int};

/// Starts the heap profiler, as TIDEMARK_HEAP_PROFILE does. When the process ends, a snapshot is written to `path`
/// unless that is NULL; `%p` in it stands for the process's id. Until then, `tidemark heap --pid` gets one on
/// request. Returns 0, or -1 with ENOMEM, or with EBUSY in a process that is being checked for leaks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_profile_heap(path: *const c_char) -> c_int {
    // SAFETY: the caller passes null or a C string.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes());
    triggers::start_on_call(path).map_or_else(fail, |()| 0)
}

/// Writes a snapshot of the heap to `path` now, and starts the profiler if that is still to do. The other threads
/// stand still meanwhile. Returns 0, or -1 with errno set as by gc_profile_heap, open or write.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_write_heap_snapshot(path: *const c_char) -> c_int {
    if path.is_null() {
        return fail(libc::EINVAL);
    }
    // SAFETY: the caller passes a C string.
    triggers::write_on_call(unsafe { CStr::from_ptr(path) }.to_bytes()).map_or_else(fail, |()| 0)
}
