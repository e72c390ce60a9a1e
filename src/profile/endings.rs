//! The ways of ending that give a last snapshot, as far as they can be seen without replacing any function.
//! `libtidemark_malloc.so` sees more of them, and calls [`triggers::at_end`] itself.

use super::triggers;
use crate::heap::Object;
use crate::inspect::{Boundary, CallerFrame};
use crate::sys::arch::weak_symbol;
use crate::sys::threads::Interrupted;
use crate::sys::{self, SavedErrno, WORD, memory};
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

unsafe extern "C" {
    fn __cxa_thread_atexit_impl(
        handler: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *const c_void,
    ) -> c_int;
}

static IS_WATCHING: AtomicBool = AtomicBool::new(false);

/// The data that is registered with the exit handler. No block of the program's holds this address.
fn marker() -> *mut c_void {
    (&raw const IS_WATCHING).cast_mut().cast()
}

/// Whether a block is glibc's record of the exit handler. While the handler runs, only the frames of `exit` point to
/// the record, so it would pass for lost. The world must be stopped.
pub(super) fn is_record_of_handler(object: Object) -> bool {
    const LARGEST_RECORD: usize = 64;
    // SAFETY: each word is in the block, which nobody can free while the world is stopped.
    let is_marker = |at| usize::from_ne_bytes(unsafe { memory::peek(at) }) == marker().addr();
    object.size() <= LARGEST_RECORD && object.range().step_by(WORD).any(is_marker)
}

/// Promises a last snapshot. It must not be called from within `malloc`.
pub fn watch() {
    extern "C" fn on_exit() {
        triggers::at_end("exit", || CallerFrame::at(Boundary::CallerOf(libc::exit as *const () as usize)));
    }
    extern "C" fn before_destructors(_: *mut c_void) {
        on_exit();
    }
    if IS_WATCHING.swap(true, Relaxed) {
        return;
    }
    let _errno = SavedErrno::save();
    triggers::promise_last_snapshot();
    // SAFETY: the handlers stay loaded and ignore their data. The last argument only has to lie in this library.
    unsafe {
        libc::pthread_atfork(None, None, Some(triggers::after_fork_in_child));
        libc::atexit(on_exit);
        // `exit` runs the calling thread's destructors first. After those of static objects, little would be left.
        if sys::thread_id() == sys::process_id() {
            __cxa_thread_atexit_impl(before_destructors, marker(), marker());
        }
    }
    if weak_symbol!("gc_set_mode") == 0 {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            catch_if_fatal(signal);
        }
    }
}

fn catch_if_fatal(signal: c_int) {
    // SAFETY: zeros are a valid action, and the handler has the type that `SA_SIGINFO` says.
    unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        libc::sigaction(signal, core::ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigfillset(&mut action.sa_mask);
            libc::sigaction(signal, &action, null_mut());
        }
    }
}

extern "C" fn on_signal(signal: c_int, _: *mut libc::siginfo_t, interrupted: &Interrupted) {
    let _errno = SavedErrno::save();
    // SAFETY: zeros are a valid action, and it is writable. Restoring the default installs no handler.
    unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        libc::sigaction(signal, core::ptr::null(), &mut action);
        // A handler of the program's may pass signals on to the one that it replaced.
        if action.sa_sigaction != on_signal as *const () as usize {
            return;
        }
        if triggers::at_end("a signal", || Some(CallerFrame::of_signal(interrupted))) || !repeat_soon(signal)
        {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// Has the signal come again in a millisecond, when the thread may have left the collector. It gives up after
/// some seconds, so that a process which is stuck there can still be ended.
fn repeat_soon(signal: c_int) -> bool {
    const MOST_REPEATS: u32 = 3000;
    static REPEATS: AtomicU32 = AtomicU32::new(0);
    if REPEATS.fetch_add(1, Relaxed) >= MOST_REPEATS || !sys::sandbox::allows_optional_calls() {
        return false;
    }
    // SAFETY: zeros are valid for both structures, and each address is that of a local.
    unsafe {
        let (mut event, mut delay): (libc::sigevent, libc::itimerspec) = core::mem::zeroed();
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = signal;
        delay.it_value.tv_nsec = 1_000_000;
        let mut timer: c_int = 0;
        libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &raw mut event, &raw mut timer) == 0
            && libc::syscall(libc::SYS_timer_settime, timer, 0, &raw const delay, 0usize) == 0
    }
}
