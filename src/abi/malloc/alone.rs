//! The leak check for a program that has the collector but not `libtidemark_malloc.so`.
//!
//! Its `malloc` is glibc's, whose memory is scanned like any other mapping, so only the collector's own
//! objects can be reported. Nothing is replaced, so the one ending that gives a report is `exit`.

use super::checks::tidemark_report_exit;
use super::mode::{self, Mode};
use crate::leak::triggers;
use crate::sys::arch::weak_symbol;
use crate::sys::{self, print};
use crate::unwind;
use core::ffi::{c_int, c_void};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = start_if_asked;

extern "C" fn start_if_asked() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    let mode = sys::variable(c"TIDEMARK_MODE").and_then(|name| Mode::named(name.trim_ascii()));
    match mode.filter(|_| weak_symbol!("gc_set_mode") == 0) {
        Some(Mode::Leaks) if mode::start() => {
            unwind::poll_for_unloads();
            triggers::promise_report(None);
            // SAFETY: the handler stays loaded, and takes no data.
            unsafe { on_exit(report, core::ptr::null_mut()) };
        }
        Some(_) => print::line(format_args!("ignoring TIDEMARK_MODE: that mode needs libtidemark_malloc.so")),
        None => {}
    }
}

extern "C" fn report(status: c_int, _: *mut c_void) {
    let verdict = tidemark_report_exit(0, libc::exit as *const () as usize);
    if status & 0xff == 0 && verdict != 0 {
        // SAFETY: glibc lets a handler call `exit`. It runs the remaining ones and flushes the streams.
        unsafe { libc::exit(verdict) }
    }
}
