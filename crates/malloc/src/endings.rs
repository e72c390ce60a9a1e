//! The report at each way in which a process ends by itself.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::allocate::exports;
use crate::collector::tidemark_report_exit;
use crate::next::{self, Next};
use crate::signals;

static EXIT: Next = Next::new("exit\0");
static QUICK_EXIT: Next = Next::new("quick_exit\0");
static QUICK_STATUS: AtomicI32 = AtomicI32::new(0);

unsafe extern "C" {
    fn on_exit(handler: extern "C-unwind" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C-unwind" fn(), library: *mut c_void) -> c_int;
}

/// Handlers run in reverse, so those that are registered before `main` follow the program's
/// own and every destructor.
pub fn watch() {
    EXIT.address();
    QUICK_EXIT.address();
    // SAFETY: the handlers stay loaded, and take no data.
    unsafe {
        on_exit(after_exit_handlers, null_mut());
        __cxa_at_quick_exit(after_quick_exit_handlers, null_mut());
    }
}

/// Makes the final report, and returns the status to end with. The program's own failure wins.
pub fn report(status: c_int, caller_sp: usize, exit_function: *mut c_void) -> c_int {
    signals::die_if_put_off();
    let verdict = tidemark_report_exit(caller_sp, exit_function.addr());
    if status & 0xff == 0 && verdict != 0 { verdict } else { status }
}

extern "C-unwind" fn after_exit_handlers(status: c_int, _: *mut c_void) {
    let new_status = report(status, 0, EXIT.address());
    if new_status != status {
        // SAFETY: glibc lets a handler call `exit`. It runs the remaining ones and flushes the streams.
        unsafe { libc::exit(new_status) }
    }
}

extern "C-unwind" fn after_quick_exit_handlers() {
    let status = QUICK_STATUS.load(Relaxed);
    let new_status = report(status, 0, QUICK_EXIT.address());
    if new_status != status {
        // SAFETY: ending the process has no precondition.
        unsafe { next::_exit(new_status) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn quick_exit(status: c_int) {
    QUICK_STATUS.store(status, Relaxed);
    // SAFETY: the program's own call.
    unsafe { next::quick_exit(status) }
}

exports! {
    _exit | _Exit => (exit_at_once);
    daemon => (become_daemon);
}

extern "C-unwind" fn exit_at_once(status: c_int, _: usize, _: usize, _pc: usize, sp: usize) {
    // SAFETY: ending the process has no precondition.
    unsafe { next::_exit(report(status, sp, null_mut())) }
}

/// The parent ends inside the C library, where no replacement sees it.
extern "C-unwind" fn become_daemon(
    keep_directory: c_int,
    keep_streams: c_int,
    _: usize,
    _pc: usize,
    sp: usize,
) -> c_int {
    report(0, sp, null_mut());
    // SAFETY: the program's own call.
    unsafe { next::daemon(keep_directory, keep_streams) }
}
