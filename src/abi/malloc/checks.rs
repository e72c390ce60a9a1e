//! The exports that make checks. Those named `gc_*` are in `include/tidemark_malloc.h`, and work with or
//! without `libtidemark_malloc.so`.

use super::entry::jump_with_caller;
use super::mode::{self, Mode};
use crate::inspect::{Boundary, CallerFrame};
use crate::leak::report::{Outcome, launch};
use crate::leak::terms::{Launch, Strings};
use crate::leak::{tracked, triggers, why};
use crate::profile;
use crate::sys::SavedErrno;
use crate::sys::threads::Interrupted;
use core::ffi::{CStr, c_char, c_int, c_long, c_void};

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_set_mode(name: *const c_char) -> c_int {
    // SAFETY: the program passes null or a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes());
    if name.and_then(Mode::named).is_some_and(mode::choose) { 0 } else { -1 }
}

/// Makes the final report, and returns the status to end with in place of zero. The program's stack ends at
/// the caller of `exit_function`, or if that is zero at `caller_sp`.
#[unsafe(no_mangle)]
pub(super) extern "C-unwind" fn tidemark_report_exit(caller_sp: usize, exit_function: usize) -> c_int {
    profile::triggers::at_end("exit", || None);
    let boundary =
        if exit_function == 0 { Boundary::Frame(caller_sp) } else { Boundary::CallerOf(exit_function) };
    triggers::at_exit(boundary).into()
}

/// Makes the final report for a fatal signal. If that cannot be done now and the signal `can_wait`,
/// it returns false instead.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_report_signal(
    signal: c_int,
    interrupted: &Interrupted,
    can_wait: bool,
) -> bool {
    if !profile::triggers::at_end("a signal", || Some(CallerFrame::of_signal(interrupted))) && can_wait {
        return false;
    }
    triggers::at_fatal_signal(signal, interrupted, can_wait)
}

/// Calls `start` with `context`, and with the environment that the program which it runs should get.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_launch(
    program: &Launch,
    start: unsafe extern "C-unwind" fn(*mut c_void, Strings) -> c_int,
    context: *mut c_void,
) {
    // SAFETY: `libtidemark_malloc.so` passes the program's own arguments, and a function that suits `context`.
    unsafe { launch::launch(program, |environment| start(context, environment)) }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_restore_environment() {
    launch::restore_environment();
}

/// Returns 1 for findings, 0 for none, and -1 if there is no report.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_check_leaks(list_reachable: bool, caller_sp: usize) -> c_int {
    match triggers::on_call(list_reachable, CallerFrame::at(Boundary::Frame(caller_sp)).as_ref()).outcome {
        Outcome::Clean => 0,
        Outcome::Findings => 1,
        Outcome::Failed => -1,
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_is_checking() -> bool {
    Mode::current().reports()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_ignore_new_blocks(change: c_int) {
    tracked::ignore_new_blocks(change as isize);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_ignore_block(address: usize) {
    tracked::ignore_block(address);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_root_region(start: usize, len: usize, add: bool) {
    // Without memory for it, what the region holds is reported.
    let _ = triggers::set_root_region(start, len, add);
}

/// `gc_chain_link`.
#[repr(C)]
struct ChainLink {
    block: usize,
    size: usize,
    pointer_at: usize,
    root: *const c_char,
    thread: c_int,
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn gc_why_alive() {
    unsafe extern "C-unwind" fn run(
        address: usize,
        out: *mut ChainLink,
        capacity: usize,
        _pc: usize,
        sp: usize,
    ) -> c_long {
        let _errno = SavedErrno::save();
        let Ok(chain) = why::chain(address, CallerFrame::at(Boundary::Frame(sp)).as_ref()) else { return -1 };
        for (index, link) in chain.iter().enumerate().take(capacity) {
            let link = ChainLink {
                block: link.start,
                size: link.size,
                pointer_at: link.pointer_at.unwrap_or(0),
                root: link.root.map_or(core::ptr::null(), |label| label.name().as_ptr()),
                thread: link.root.and_then(|label| label.thread()).unwrap_or(0),
            };
            // SAFETY: the program passes room for `capacity` links.
            unsafe { out.add(index).write(link) };
        }
        chain.len() as c_long
    }
    jump_with_caller!(run)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn gc_print_why_alive() {
    extern "C-unwind" fn run(address: usize, _: usize, _: usize, _pc: usize, sp: usize) -> c_long {
        let _errno = SavedErrno::save();
        let chain = why::chain(address, CallerFrame::at(Boundary::Frame(sp)).as_ref());
        let printed = why::print(&chain);
        chain.ok().filter(|_| printed).map_or(-1, |chain| chain.len() as c_long)
    }
    jump_with_caller!(run)
}
