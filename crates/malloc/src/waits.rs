//! Sleeps and polls that a collection does not cut short.
//!
//! The collector stops a thread with a signal, and the kernel ends these calls with `EINTR` after any
//! handler, `SA_RESTART` or not. Each is made again, for the time that is left, if the only handler
//! that ran was the collector's. A signal of the program's own ends the wait as ever.

use core::ffi::{c_int, c_long, c_uint, c_void};
use core::ptr::{null, null_mut};
use core::time::Duration;

use libc::{
    clockid_t, epoll_event, fd_set, nfds_t, pollfd, sem_t, sembuf, siginfo_t, sigset_t, timespec, timeval,
};

use crate::collector::tidemark_interruptions;
use crate::deadline::{Deadline, from_timespec, from_timeval, to_milliseconds, to_timespec};
use crate::{errno, next, set_errno};

/// Calls `wait(false)`, and then `wait(true)` for as long as only the collector interrupts it.
pub fn repeat<T: PartialEq + From<i8>>(mut wait: impl FnMut(bool) -> T) -> T {
    let (errno_before, at_start) = (errno(), tidemark_interruptions());
    let (mut before, mut again) = (at_start, false);
    loop {
        let result = wait(again);
        if result != T::from(-1) || errno() != libc::EINTR {
            return result;
        }
        let after = tidemark_interruptions();
        if after.by_collector == before.by_collector || after.by_program != at_start.by_program {
            return result;
        }
        set_errno(errno_before);
        before = after;
        again = true;
    }
}

/// For a call whose limit is in milliseconds, and negative for none.
fn repeat_milliseconds(limit: c_int, mut wait: impl FnMut(c_int) -> c_int) -> c_int {
    let deadline = u64::try_from(limit).ok().map(|limit| Deadline::after(Duration::from_millis(limit)));
    repeat(|again| wait(deadline.filter(|_| again).map_or(limit, |end| to_milliseconds(end.left()))))
}

/// For a call whose `limit` is readable, or null for none.
unsafe fn repeat_timespec(
    clock: clockid_t,
    limit: *const timespec,
    mut wait: impl FnMut(*const timespec) -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let deadline = unsafe { limit.as_ref() }.map(|&limit| Deadline::on(clock, from_timespec(limit)));
    repeat(|again| match deadline {
        Some(deadline) if again => wait(&to_timespec(deadline.left())),
        _ => wait(limit),
    })
}

/// Defines replacements whose bodies hand the program's arguments on to the C library.
macro_rules! replace {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        $(#[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the program keeps to the contract of the function that it called.
            unsafe { $body }
        })*
    };
}
pub(crate) use replace;

const MONOTONIC: clockid_t = libc::CLOCK_MONOTONIC;

/// Sleeps as `clock_nanosleep` does, but fails as `nanosleep` does.
unsafe fn sleep_on(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int {
    // SAFETY: the caller keeps to the contract of `clock_nanosleep`.
    unsafe {
        let sleep = |time| match next::clock_nanosleep(clock, flags, time, left) {
            0 => 0,
            error => {
                set_errno(error);
                -1
            }
        };
        if flags & libc::TIMER_ABSTIME != 0 {
            return repeat(|_| sleep(time));
        }
        // Setting the date does not change the length of a sleep.
        repeat_timespec(if clock == libc::CLOCK_REALTIME { MONOTONIC } else { clock }, time, sleep)
    }
}

unsafe extern "C" {
    safe fn __chk_fail() -> !;
}

/// The test that `_FORTIFY_SOURCE` asks for. glibc's checking functions would bypass the replacements.
pub fn fortify(needed: usize, room: usize) {
    if needed > room {
        __chk_fail();
    }
}

replace! {
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int {
        let errno_before = errno();
        let error = if sleep_on(clock, flags, time, left) == 0 { 0 } else { errno() };
        set_errno(errno_before);
        error
    }

    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
        sleep_on(libc::CLOCK_REALTIME, 0, time, left)
    }

    fn usleep(microseconds: c_uint) -> c_int {
        sleep_on(libc::CLOCK_REALTIME, 0, &to_timespec(Duration::from_micros(microseconds.into())), null_mut())
    }

    fn sleep(seconds: c_uint) -> c_uint {
        let time = to_timespec(Duration::from_secs(seconds.into()));
        let mut left = time;
        if sleep_on(libc::CLOCK_REALTIME, 0, &time, &mut left) == 0 { 0 } else { left.tv_sec as c_uint }
    }

    fn thrd_sleep(time: *const timespec, left: *mut timespec) -> c_int {
        match sleep_on(libc::CLOCK_REALTIME, 0, time, left) {
            0 => 0,
            _ if errno() == libc::EINTR => -1,
            _ => -2,
        }
    }

    fn poll(fds: *mut pollfd, count: nfds_t, limit: c_int) -> c_int {
        repeat_milliseconds(limit, |limit| next::poll(fds, count, limit))
    }

    fn __poll_chk(fds: *mut pollfd, count: nfds_t, limit: c_int, room: usize) -> c_int {
        fortify(count as usize, room / size_of::<pollfd>());
        repeat_milliseconds(limit, |limit| next::poll(fds, count, limit))
    }

    fn ppoll(fds: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t) -> c_int {
        repeat_timespec(MONOTONIC, limit, |limit| next::ppoll(fds, count, limit, mask))
    }

    fn __ppoll_chk(fds: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t, room: usize) -> c_int {
        fortify(count as usize, room / size_of::<pollfd>());
        repeat_timespec(MONOTONIC, limit, |limit| next::ppoll(fds, count, limit, mask))
    }

    fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, error: *mut fd_set, limit: *mut timeval) -> c_int {
        // Linux writes the time that is left back to `limit`, but emulators do not.
        let deadline = limit.as_ref().map(|&limit| Deadline::after(from_timeval(limit)));
        repeat(|again| {
            if let Some(left) = deadline.filter(|_| again).map(|end| to_timespec(end.left())) {
                limit.write(timeval { tv_sec: left.tv_sec, tv_usec: (left.tv_nsec + 999).min(999_999_000) / 1000 });
            }
            next::select(count, read, write, error, limit)
        })
    }

    fn pselect(
        count: c_int, read: *mut fd_set, write: *mut fd_set, error: *mut fd_set,
        limit: *const timespec, mask: *const sigset_t
    ) -> c_int {
        repeat_timespec(MONOTONIC, limit, |limit| next::pselect(count, read, write, error, limit, mask))
    }

    fn epoll_wait(epoll: c_int, events: *mut epoll_event, count: c_int, limit: c_int) -> c_int {
        repeat_milliseconds(limit, |limit| next::epoll_wait(epoll, events, count, limit))
    }

    fn epoll_pwait(epoll: c_int, events: *mut epoll_event, count: c_int, limit: c_int, mask: *const sigset_t) -> c_int {
        repeat_milliseconds(limit, |limit| next::epoll_pwait(epoll, events, count, limit, mask))
    }

    fn epoll_pwait2(epoll: c_int, events: *mut epoll_event, count: c_int, limit: *const timespec, mask: *const sigset_t) -> c_int {
        // glibc has this one only since 2.35. The last argument is the size of the kernel's signal set.
        repeat_timespec(MONOTONIC, limit, |limit| {
            libc::syscall(libc::SYS_epoll_pwait2, epoll, events, count, limit, mask, 8usize) as c_int
        })
    }

    fn pause() -> c_int {
        repeat(|_| next::pause())
    }

    fn sigsuspend(mask: *const sigset_t) -> c_int {
        repeat(|_| next::sigsuspend(mask))
    }

    fn sigwaitinfo(set: *const sigset_t, info: *mut siginfo_t) -> c_int {
        repeat(|_| next::sigtimedwait(set, info, null()))
    }

    fn sigtimedwait(set: *const sigset_t, info: *mut siginfo_t, limit: *const timespec) -> c_int {
        repeat_timespec(MONOTONIC, limit, |limit| next::sigtimedwait(set, info, limit))
    }

    fn sem_timedwait(semaphore: *mut sem_t, until: *const timespec) -> c_int {
        repeat(|_| next::sem_timedwait(semaphore, until))
    }

    fn sem_clockwait(semaphore: *mut sem_t, clock: clockid_t, until: *const timespec) -> c_int {
        repeat(|_| next::sem_clockwait(semaphore, clock, until))
    }

    fn semop(set: c_int, operations: *mut sembuf, count: usize) -> c_int {
        repeat(|_| next::semtimedop(set, operations, count, null()))
    }

    fn semtimedop(set: c_int, operations: *mut sembuf, count: usize, limit: *const timespec) -> c_int {
        repeat_timespec(MONOTONIC, limit, |limit| next::semtimedop(set, operations, count, limit))
    }

    fn msgrcv(queue: c_int, message: *mut c_void, size: usize, kind: c_long, flags: c_int) -> isize {
        repeat(|_| next::msgrcv(queue, message, size, kind, flags))
    }

    fn msgsnd(queue: c_int, message: *const c_void, size: usize, flags: c_int) -> c_int {
        repeat(|_| next::msgsnd(queue, message, size, flags))
    }
}
