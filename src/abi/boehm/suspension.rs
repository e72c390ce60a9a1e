//! Suspending threads, and stopping the world.

use crate::libgc::suspension::{is_suspended, resume, start_world, stop_world, suspend};
use crate::sys::threads::Handle;
use core::ffi::c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_suspend_thread(handle: Handle) {
    // SAFETY: the program may name only a thread that has not been joined.
    unsafe { suspend(handle) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_resume_thread(handle: Handle) {
    resume(handle);
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_thread_suspended(handle: Handle) -> c_int {
    is_suspended(handle).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_stop_world_external() {
    stop_world();
}

#[unsafe(no_mangle)]
extern "C" fn GC_start_world_external() {
    start_world();
}
