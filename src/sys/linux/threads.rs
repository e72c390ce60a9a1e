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
