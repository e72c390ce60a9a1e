//! All that depends on the C library being glibc. A port to another C library provides the same items.
//!
//! glibc has no public way to find another thread's stack and thread-locals, or to list threads, without
//! allocating or taking a lock. So this module reads its private structures. `layout` finds and checks what
//! that takes, and `docs/limits.md` lists it.

mod handle;
mod layout;
pub mod link_map;
mod symbols;
pub mod thread_lists;

pub use handle::Handle;

use crate::sys::WORD;
use crate::sys::arch::{self, weak_symbol};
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

/// The highest address of the main thread's stack that can hold a pointer: the end of its vectors of
/// arguments, environment and auxiliary values.
pub fn main_stack_top() -> usize {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_RANDOM) as usize & !(WORD - 1) }
}

/// The return address that `makecontext` leaves at the top of every stack that it prepares.
#[inline(never)]
pub fn fiber_entry_mark() -> usize {
    extern "C" fn never_run() {}
    let mut stack = [0usize; 16];
    // SAFETY: `makecontext` only writes to the context and to the stack given, and neither is ever run.
    let context = unsafe {
        let mut context: libc::ucontext_t = core::mem::zeroed();
        context.uc_stack =
            libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: size_of_val(&stack) };
        libc::makecontext(&mut context, never_run, 0);
        context
    };
    // SAFETY: the context's stack pointer lies in `stack`.
    unsafe { arch::return_address(&context) }
}
