//! Receiving on a socket that has a time limit (`SO_RCVTIMEO`), without a collection cutting it short.
//!
//! The kernel restarts these calls after the collector's signal unless the socket has such a limit.

use core::ffi::{c_int, c_void};
use core::time::Duration;

use libc::{msghdr, pollfd, sockaddr, socklen_t, timeval};

use crate::deadline::{Deadline, from_timeval, to_milliseconds};
use crate::waits::{fortify, repeat, replace};
use crate::{next, set_errno};

/// Making the call again would start its limit afresh each time, so the rest of the wait is a poll.
/// The limit counts from the first interruption, which spares every other `read` a look at the clock.
fn repeat_receive<T: PartialEq + From<i8>>(fd: c_int, mut receive: impl FnMut() -> T) -> T {
    let mut deadline = None;
    repeat(|again| {
        if again && let Some(deadline) = deadline.get_or_insert_with(|| limit_of(fd).map(Deadline::after)) {
            let mut input = pollfd { fd, events: libc::POLLIN, revents: 0 };
            // SAFETY: `input` is one writable entry.
            let ready = unsafe { next::poll(&mut input, 1, to_milliseconds(deadline.left())) };
            if ready == 0 {
                set_errno(libc::EAGAIN);
            }
            if ready <= 0 {
                return T::from(-1);
            }
        }
        receive()
    })
}

fn limit_of(fd: c_int) -> Option<Duration> {
    let (mut limit, mut length) = (timeval { tv_sec: 0, tv_usec: 0 }, size_of::<timeval>() as socklen_t);
    // SAFETY: `limit` has room for `length` bytes. It stays zero if `fd` is no socket.
    unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_RCVTIMEO, (&raw mut limit).cast(), &mut length)
    };
    Some(from_timeval(limit)).filter(|limit| !limit.is_zero())
}

replace! {
    fn read(fd: c_int, buffer: *mut c_void, size: usize) -> isize {
        repeat_receive(fd, || next::read(fd, buffer, size))
    }

    fn __read_chk(fd: c_int, buffer: *mut c_void, size: usize, room: usize) -> isize {
        fortify(size, room);
        repeat_receive(fd, || next::read(fd, buffer, size))
    }

    fn recv(fd: c_int, buffer: *mut c_void, size: usize, flags: c_int) -> isize {
        repeat_receive(fd, || next::recv(fd, buffer, size, flags))
    }

    fn __recv_chk(fd: c_int, buffer: *mut c_void, size: usize, room: usize, flags: c_int) -> isize {
        fortify(size, room);
        repeat_receive(fd, || next::recv(fd, buffer, size, flags))
    }

    fn recvfrom(
        fd: c_int, buffer: *mut c_void, size: usize, flags: c_int, from: *mut sockaddr, length: *mut socklen_t
    ) -> isize {
        repeat_receive(fd, || next::recvfrom(fd, buffer, size, flags, from, length))
    }

    fn __recvfrom_chk(
        fd: c_int, buffer: *mut c_void, size: usize, room: usize, flags: c_int,
        from: *mut sockaddr, length: *mut socklen_t
    ) -> isize {
        fortify(size, room);
        repeat_receive(fd, || next::recvfrom(fd, buffer, size, flags, from, length))
    }

    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize {
        repeat_receive(fd, || next::recvmsg(fd, message, flags))
    }

    fn accept(fd: c_int, from: *mut sockaddr, length: *mut socklen_t) -> c_int {
        repeat_receive(fd, || next::accept(fd, from, length))
    }

    fn accept4(fd: c_int, from: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int {
        repeat_receive(fd, || next::accept4(fd, from, length, flags))
    }
}
