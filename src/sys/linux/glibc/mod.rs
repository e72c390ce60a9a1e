//! All that depends on the C library being glibc. The module for musl provides the same items.
//!
//! glibc has no public way to find another thread's stack and thread-locals, or to list threads, without
//! allocating or taking a lock. So this module reads its private structures. `layout` finds and checks what
//! that takes, and `docs/limits.md` lists it.

mod handle;
mod layout;
pub mod link_map;
mod symbols;
pub mod thread_lists;

pub use libc::clone as clone_thread;

use super::handle::Handle;
use crate::sys::arch::weak_symbol;
use crate::sys::memory::peek;

/// The signal that glibc keeps for `setuid`.
pub const STOP_SIGNAL: i32 = 33;

/// Checks what the collector assumes of the C library. If that does not hold, it says what, and aborts.
pub fn check_assumptions() {
    layout::get();
}

/// Whether the program has never started a thread.
#[inline]
pub fn is_single_threaded() -> bool {
    let flag = weak_symbol!("__libc_single_threaded");
    // SAFETY: the symbol is a `char`.
    flag != 0 && unsafe { peek::<u8>(flag) } != 0
}

/// The address on the main thread's stack at which its frames end and its arguments begin.
pub fn main_stack_arguments() -> usize {
    // SAFETY: the symbol is a pointer.
    unsafe { peek(weak_symbol!("__libc_stack_end")) }
}

/// `makecontext`.
pub fn make_context() -> Option<super::threads::MakeContext> {
    Some(libc::makecontext)
}

/// Does nothing, since [`Handle::for_each_key_block`] finds the values of a thread's keys.
#[inline]
pub fn expose_keys() {}
