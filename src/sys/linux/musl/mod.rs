//! All that depends on the C library being musl. It provides the same items as the module for glibc.
//!
//! It uses musl's functions, the list of modules that its loader publishes for debuggers, and the two words
//! of a thread's descriptor that are part of its ABI. `docs/musl.md` lists what that cannot tell.

mod handle;
pub mod link_map;
mod locals;
mod search;
pub mod thread_lists;

/// musl does not tell where the frames end, so the arguments count among them.
pub use super::threads::main_stack_top as main_stack_arguments;
/// musl's `clone` refuses to start a thread.
pub(super) use crate::sys::arch::clone_thread;
pub use locals::expose_keys;

use super::handle::Handle;
use crate::sys::arch::weak_symbol;
use crate::sys::{SavedErrno, print};

#[cfg(feature = "malloc")]
compile_error!("the feature `malloc`, and so the checks and the profiler, need glibc");

/// The signal that musl keeps for `setuid`. It has two others, which cancelled threads and timers' threads block.
pub const STOP_SIGNAL: i32 = 34;

/// musl cannot load this library later than at the program's start, so this runs on the main thread.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    let _errno = SavedErrno::save();
    handle::note_main_thread();
    thread_lists::note_emulator();
}

/// Checks what the collector assumes of the C library. If that does not hold, it says what, and aborts.
pub fn check_assumptions() {
    // A static link takes the constructor only if something refers to it.
    core::hint::black_box(&AT_LOAD);
    locals::start();
    if let Err(what) = handle::check_own().and_then(|()| link_map::check()) {
        print::fatal(format_args!("this C library is not supported: {what} is not as in musl 1.2"));
    }
}

/// Whether the program is known never to have started a thread. musl does not tell.
#[inline]
pub fn is_single_threaded() -> bool {
    false
}

/// `makecontext`, which musl leaves to other libraries.
pub fn make_context() -> Option<super::threads::MakeContext> {
    let address = match weak_symbol!("makecontext") {
        0 => weak_symbol!("libucontext_makecontext"),
        address => address,
    };
    // SAFETY: both names belong to a function of this type, and a missing one is null.
    unsafe { core::mem::transmute::<usize, Option<super::threads::MakeContext>>(address) }
}
