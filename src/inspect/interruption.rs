//! Lets a signal end a long search, although signals are blocked while the world is stopped.

use super::Failure;
use crate::sys;
use core::cell::Cell;
use core::ptr::{null, null_mut};
use core::time::Duration;

/// The signals with which a user or a supervisor tells a process to end.
const ENDINGS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
/// A search that takes less than this is finished first.
const GRACE: Duration = Duration::from_secs(1);
/// A signal that is sent to a process group, and is also relayed by the parent, has come twice within this time.
const ECHO: Duration = Duration::from_millis(200);

pub struct Interruption {
    began: u64,
    /// A signal whose second arrival does not count.
    echo: Cell<Option<i32>>,
    has_come: Cell<bool>,
}

impl Interruption {
    pub(super) fn new() -> Self {
        Self { began: sys::now(), echo: Cell::new(None), has_come: Cell::new(false) }
    }

    /// Says that the process is dying of `signal`, and makes this search on its way.
    pub fn is_dying_of(&self, signal: i32) {
        self.echo.set(Some(signal));
    }

    /// Fails if the search should be given up. Call it every few milliseconds.
    pub fn poll(&self) -> Result<(), Failure> {
        let elapsed = Duration::from_nanos(sys::now() - self.began);
        if elapsed > ECHO
            && let Some(signal) = self.echo.take()
        {
            let (set, at_once) = (1u64 << (signal - 1), libc::timespec { tv_sec: 0, tv_nsec: 0 });
            // SAFETY: the set has the kernel's size, and both pointers are to locals.
            unsafe {
                libc::syscall(libc::SYS_rt_sigtimedwait, &set, null_mut::<u8>(), &at_once, size_of_val(&set))
            };
        }
        if elapsed > GRACE && !self.has_come.get() {
            self.has_come.set(is_told_to_end());
        }
        if self.has_come.get() { Err("a signal ended the check") } else { Ok(()) }
    }
}

fn is_told_to_end() -> bool {
    // SAFETY: zeros are valid for both structures, which the calls only fill in.
    unsafe {
        let (mut pending, mut action) = (core::mem::zeroed(), core::mem::zeroed::<libc::sigaction>());
        libc::sigpending(&mut pending);
        ENDINGS.into_iter().any(|signal| {
            // A blocked signal stays pending even if it is ignored, as SIGHUP is under `nohup`.
            libc::sigismember(&pending, signal) == 1
                && libc::sigaction(signal, null(), &mut action) == 0
                && action.sa_sigaction != libc::SIG_IGN
        })
    }
}
