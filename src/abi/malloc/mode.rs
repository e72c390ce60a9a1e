//! Choosing the mode, by `TIDEMARK_MODE` or by a call.

pub use crate::malloc::Mode;

use crate::leak::terms::LsanHooks;
use crate::leak::{tracked, triggers};
use crate::lock::LockCell;
use crate::profile;
use crate::sys::SavedErrno;
use crate::sys::arch::weak_symbol;
use crate::sys::memory::peek;
use crate::{malloc, settings};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// What `libtidemark_malloc.so` hands over when it is initialised, until a mode that reports needs it.
static LIBRARY: LockCell<Option<(LsanHooks, extern "C-unwind" fn())>> = LockCell::new(None);

/// Readies the collector to serve as `malloc`, and reads the environment if that exists yet.
/// Returns false if there is no memory.
#[cold]
pub fn start() -> bool {
    static HAS_READ: AtomicBool = AtomicBool::new(false);
    let _errno = SavedErrno::save();
    if malloc::start().is_err() {
        return false;
    }
    // SAFETY: the symbol is a pointer, which is null until the C library is initialised.
    let has_environment = unsafe { peek::<usize>(weak_symbol!("environ")) } != 0;
    if has_environment && !HAS_READ.swap(true, Relaxed) {
        malloc::tuning::read_environment();
        let expected = "offload, collect, ignore-free, leaks or check";
        if let Some(mode) = settings::read(c"TIDEMARK_MODE", expected, Mode::named) {
            switch_to(mode);
        }
    }
    if has_environment {
        profile::triggers::start_if_asked();
    }
    true
}

/// Returns false if another mode has been chosen.
fn switch_to(mode: Mode) -> bool {
    if mode.reports() {
        tracked::start(mode);
    } else {
        malloc::start_collecting(mode);
    }
    // A program that asks to be collected is, even if the command line chose the more careful way.
    Mode::current() == mode || (Mode::current(), mode) == (Mode::Offload, Mode::Collect)
}

/// Chooses a mode for the program. Returns false if it already has another.
pub fn choose(mode: Mode) -> bool {
    let chosen = start() && switch_to(mode);
    promise_report_if_due();
    chosen
}

pub fn library_is_ready(hooks: LsanHooks, watch_endings: extern "C-unwind" fn()) {
    start();
    if profile::triggers::is_on() {
        watch_endings();
    }
    *LIBRARY.lock() = Some((hooks, watch_endings));
    promise_report_if_due();
}

fn promise_report_if_due() {
    let library = LIBRARY.lock().take_if(|_| Mode::current().reports());
    if let Some((hooks, watch_endings)) = library {
        let _errno = SavedErrno::save();
        triggers::promise_report(Some(hooks));
        watch_endings();
    }
}
