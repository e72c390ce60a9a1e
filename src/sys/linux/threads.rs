//! The program's threads: who they are, where their roots lie, and how to interrupt them.
//!
//! A thread has two names. The *id* is the kernel's, by which it is signalled. The [`Handle`] is the C library's.

pub use super::c_library::thread_lists::{
    Changed, Records, for_each_cached_handle, for_each_handle, is_alone, newest,
};
pub use super::c_library::{
    Handle, check_assumptions, fiber_entry_mark, is_single_threaded, main_stack_arguments, main_stack_top,
};
pub use super::helper::Helper;
pub use super::signal::{
    Handler, Interrupted, Masked, Turn, install, interruptions, signal_stack, stacks_left_for,
};
pub use super::signaller::{Delivery, Signaller};
pub use super::stack::Stack;
pub use super::tasks::{count, for_each_id, is_gone, is_inert};

/// Has the three functions called around every fork: before it, and after it in the parent and in the child.
/// Those that were registered earlier run later before a fork, and earlier after it.
pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions are safe to call, and the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Starts a detached thread of the C library's that takes none of the program's signals. Returns false if the system
/// or a sandbox refuses. It may call `malloc`, and takes the C library's locks.
pub fn start_detached(body: fn()) -> bool {
    extern "C" fn run(body: *mut core::ffi::c_void) -> *mut core::ffi::c_void {
        // SAFETY: `start_detached` passes a function of this type.
        let body = unsafe { core::mem::transmute::<*mut core::ffi::c_void, fn()>(body) };
        // SAFETY: the name is a C string of less than 16 bytes.
        unsafe { libc::prctl(libc::PR_SET_NAME, super::helper::NAME.as_ptr()) };
        body();
        core::ptr::null_mut()
    }

    if !super::sandbox::allows_optional_calls() {
        return false;
    }
    // SAFETY: zeros are valid signal sets and a valid handle, and each is filled before it is read.
    unsafe {
        let [mut all, mut earlier]: [libc::sigset_t; 2] = core::mem::zeroed();
        let mut thread: libc::pthread_t = core::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut earlier);
        let is_started = libc::pthread_create(&mut thread, core::ptr::null(), run, body as *mut _) == 0;
        libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, core::ptr::null_mut());
        if is_started {
            libc::pthread_detach(thread);
        }
        is_started
    }
}
