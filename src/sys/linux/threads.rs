//! The program's threads: who they are, where their roots lie, and how to interrupt them.
//!
//! A thread has two names. The *id* is the kernel's, by which it is signalled. The [`Handle`] is the C library's.

pub use super::c_library::thread_lists::{
    Records, for_each_cached_handle, for_each_handle, for_each_unborn, is_alone, prefers_stopping_all,
};
pub use super::c_library::{check_assumptions, expose_keys, is_single_threaded, main_stack_arguments};
pub use super::handle::Handle;
pub use super::helper::Helper;
pub use super::signal::{
    Handler, Interrupted, Masked, Turn, install, interruptions, signal_stack, stacks_left_for,
};
pub use super::signaller::{Delivery, Signaller};
pub use super::stack::Stack;
pub use super::tasks::{count, for_each_id, is_gone, is_inert};

use crate::sys::{WORD, arch};

/// A running thread changed a list while it was being read.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Changed;

/// Whether a listing of threads has them all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Whole,
    /// Threads started or ended meanwhile.
    Partial,
    /// There is no list to read.
    Unavailable,
}

/// The highest address of the main thread's stack that can hold a pointer: the end of its vectors of
/// arguments, environment and auxiliary values.
pub fn main_stack_top() -> usize {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_RANDOM) as usize & !(WORD - 1) }
}

/// The type of `makecontext`.
pub(super) type MakeContext = unsafe extern "C" fn(*mut libc::ucontext_t, extern "C" fn(), i32, ...);

/// The return address that `makecontext` leaves at the top of every stack that it prepares.
/// In a program without that function, it is an address that no stack holds.
#[inline(never)]
pub fn fiber_entry_mark() -> usize {
    extern "C" fn never_run() {}
    let Some(make_context) = super::c_library::make_context() else { return never_run as *const () as usize };
    let mut stack = [0usize; 16];
    // SAFETY: `makecontext` only writes to the context and to the stack given, and neither is ever run.
    let context = unsafe {
        let mut context: libc::ucontext_t = core::mem::zeroed();
        context.uc_stack =
            libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: size_of_val(&stack) };
        make_context(&mut context, never_run, 0);
        context
    };
    // SAFETY: the context's stack pointer lies in `stack`.
    unsafe { arch::return_address(&context) }
}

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
    // SAFETY: zeros are valid signal sets, attributes and a handle, and each is filled before it is read.
    unsafe {
        let [mut all, mut earlier]: [libc::sigset_t; 2] = core::mem::zeroed();
        let mut thread: libc::pthread_t = core::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut earlier);
        let mut small: libc::pthread_attr_t = core::mem::zeroed();
        libc::pthread_attr_init(&mut small);
        libc::pthread_attr_setstacksize(&mut small, 256 << 10);
        // The program's thread-locals come out of the stack, and may not fit a small one.
        let is_started = [&raw const small, core::ptr::null()]
            .into_iter()
            .any(|attributes| libc::pthread_create(&mut thread, attributes, run, body as *mut _) == 0);
        libc::pthread_attr_destroy(&mut small);
        libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, core::ptr::null_mut());
        if is_started {
            libc::pthread_detach(thread);
        }
        is_started
    }
}
