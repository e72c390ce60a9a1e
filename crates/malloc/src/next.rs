//! The C library's own definitions of the functions that this library replaces.

use core::ffi::{CStr, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// A function in a library that was loaded after this one.
pub struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("a name ends in a zero") };
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    /// Null if no library defines the function.
    pub fn address(&self) -> *mut c_void {
        let known = self.address.load(Relaxed);
        if !known.is_null() {
            return known;
        }
        // SAFETY: the name is a C string.
        let found = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) };
        // The first answer stays, since a later one may come after `rebind` and be our own function.
        self.address.compare_exchange(null_mut(), found, Relaxed, Relaxed).err().unwrap_or(found)
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }
}

/// Declares the C library's functions under their own names, as `next::poll` and so on.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        mod found {
            $(#[allow(non_upper_case_globals)]
            pub static $name: super::Next = super::Next::new(concat!(stringify!($name), "\0"));)*
        }

        $(pub unsafe fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            // SAFETY: this is the function's type, and the caller keeps to its contract.
            // Every glibc since 2.30 has all of these.
            unsafe { core::mem::transmute::<*mut c_void, Function>(found::$name.address())($($argument),*) }
        })*

        /// Looks every function up now, since `dlsym` is not safe in a signal handler or after `vfork`.
        pub fn find_all() {
            $(found::$name.address();)*
        }
    };
}

use crate::terms::Strings;
use libc::{
    c_char, c_int, c_long, clockid_t, epoll_event, fd_set, msghdr, nfds_t, pid_t, pollfd, sem_t, sembuf,
    sighandler_t, siginfo_t, sigset_t, sockaddr, socklen_t, timespec, timeval,
};

functions! {
    clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int;
    poll(fds: *mut pollfd, count: nfds_t, milliseconds: c_int) -> c_int;
    ppoll(fds: *mut pollfd, count: nfds_t, time: *const timespec, mask: *const sigset_t) -> c_int;
    select(count: c_int, read: *mut fd_set, write: *mut fd_set, error: *mut fd_set, time: *mut timeval) -> c_int;
    pselect(
        count: c_int, read: *mut fd_set, write: *mut fd_set, error: *mut fd_set,
        time: *const timespec, mask: *const sigset_t
    ) -> c_int;
    epoll_wait(epoll: c_int, events: *mut epoll_event, count: c_int, milliseconds: c_int) -> c_int;
    epoll_pwait(
        epoll: c_int, events: *mut epoll_event, count: c_int, milliseconds: c_int, mask: *const sigset_t
    ) -> c_int;
    pause() -> c_int;
    sigsuspend(mask: *const sigset_t) -> c_int;
    sigtimedwait(set: *const sigset_t, info: *mut siginfo_t, time: *const timespec) -> c_int;
    sem_timedwait(semaphore: *mut sem_t, until: *const timespec) -> c_int;
    sem_clockwait(semaphore: *mut sem_t, clock: clockid_t, until: *const timespec) -> c_int;
    semtimedop(set: c_int, operations: *mut sembuf, count: usize, time: *const timespec) -> c_int;
    msgrcv(queue: c_int, message: *mut c_void, size: usize, kind: c_long, flags: c_int) -> isize;
    msgsnd(queue: c_int, message: *const c_void, size: usize, flags: c_int) -> c_int;
    read(fd: c_int, buffer: *mut c_void, size: usize) -> isize;
    recv(fd: c_int, buffer: *mut c_void, size: usize, flags: c_int) -> isize;
    recvfrom(
        fd: c_int, buffer: *mut c_void, size: usize, flags: c_int, from: *mut sockaddr, length: *mut socklen_t
    ) -> isize;
    recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize;
    accept(fd: c_int, from: *mut sockaddr, length: *mut socklen_t) -> c_int;
    accept4(fd: c_int, from: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int;
    sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    sigset(signal: c_int, handler: sighandler_t) -> sighandler_t;
    madvise(address: *mut c_void, length: usize, advice: c_int) -> c_int;
    pkey_mprotect(address: *mut c_void, length: usize, protection: c_int, key: c_int) -> c_int;
    mprotect(address: *mut c_void, length: usize, protection: c_int) -> c_int;
    daemon(keep_directory: c_int, keep_streams: c_int) -> c_int;
    execve(path: *const c_char, arguments: Strings, environment: Strings) -> c_int;
    execvpe(file: *const c_char, arguments: Strings, environment: Strings) -> c_int;
    fexecve(file: c_int, arguments: Strings, environment: Strings) -> c_int;
    execveat(at: c_int, path: *const c_char, arguments: Strings, environment: Strings, flags: c_int) -> c_int;
    posix_spawn(
        out: *mut pid_t, path: *const c_char, actions: *const c_void, attributes: *const c_void,
        arguments: Strings, environment: Strings
    ) -> c_int;
    posix_spawnp(
        out: *mut pid_t, file: *const c_char, actions: *const c_void, attributes: *const c_void,
        arguments: Strings, environment: Strings
    ) -> c_int;
    system(command: *const c_char) -> c_int;
    popen(command: *const c_char, mode: *const c_char) -> *mut libc::FILE;
    quick_exit(status: c_int) -> ();
    _exit(status: c_int) -> ();
}
