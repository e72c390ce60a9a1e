//! `libtidemark_malloc.so`: the C library's names, on the process's one collector.
//!
//! The heap and the checks are in `libtidemark.so`. This library holds only what must not be there,
//! because it replaces functions of the C and C++ libraries:
//!
//! | Module | Replaces | So that |
//! |---|---|---|
//! | `allocate` | `malloc` and its kin | blocks come from the collector |
//! | `operators` | `new` and `delete` | a mismatched `free` can be told |
//! | `rebind` | `dlopen` | libraries that prefer glibc's symbols get ours too |
//! | `waits`, `sockets` | sleeps, polls and calls with a time limit | a collection does not cut them short |
//! | `signals` | `sigaction` and `signal` | a fatal signal gives a report, unseen by the program |
//! | `endings` | `_exit`, `quick_exit`, `daemon` and `syscall` | every other ending gives one too |
//! | `launches` | `exec`, `posix_spawn`, `system` and their kin | the next program is checked too |
//! | `lsan` | `__lsan_*` | programs written for LeakSanitizer work |
//! | `calls` | nothing | the program can choose a mode and ask for checks |
//!
//! Nothing here may panic, need dropping, or stop an unwinding as an `extern "C"` caller of the collector would.
//! That leaves out `std`'s code for panics, which is five times this library's size and slows every start.

#![no_std]
// C++ exceptions and thread cancellation pass through these functions, and only `std` allows unwinding.
extern crate std as _;

mod allocate;
mod calls;
mod collector;
mod deadline;
mod endings;
#[path = "../../../src/abi/malloc/entry.rs"]
mod entry;
mod launches;
mod lsan;
mod next;
mod operators;
mod rebind;
mod signals;
mod sockets;
#[path = "../../../src/leak/terms.rs"]
mod terms;
mod waits;

use core::ffi::c_int;

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C-unwind" fn() = start;

/// Runs before `main`, though often after other libraries have allocated.
extern "C-unwind" fn start() {
    next::find_all();
    collector::tidemark_start(lsan::hooks(), watch_endings);
    if collector::tidemark_is_offloading() {
        signals::watch_faults();
    }
}

/// The collector calls this once, when a mode that reports is chosen.
extern "C-unwind" fn watch_endings() {
    endings::watch();
    signals::watch_all();
}

/// Takes the place of `std`'s personality routine, which LLD would keep, with all that it calls, even though no
/// frame of this library has anything to clean up.
#[unsafe(export_name = "__wrap_rust_eh_personality")]
extern "C" fn pass_through() -> c_int {
    const CONTINUE_UNWIND: c_int = 8;
    CONTINUE_UNWIND
}
core::arch::global_asm!(".hidden __wrap_rust_eh_personality");

fn errno() -> c_int {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() }
}

fn set_errno(value: c_int) {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = value };
}
