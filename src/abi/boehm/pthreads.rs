//! The functions to which `gc_pthread_redirects.h` sends a program's calls.
//!
//! A new thread's argument is on its creator's stack until the thread has joined the collector.

use super::Callback;
use crate::libgc::{control, start, threads};
use crate::sys::futex;
use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};
use libc::{pthread_attr_t, pthread_t};

// Exits and cancellations unwind through these.
unsafe extern "C-unwind" {
    fn pthread_create(
        thread: *mut pthread_t,
        _: *const pthread_attr_t,
        body: Callback,
        argument: *mut c_void,
    ) -> c_int;
    fn pthread_join(thread: pthread_t, result: *mut usize) -> c_int;
    fn pthread_cancel(thread: pthread_t) -> c_int;
    fn pthread_exit(result: usize) -> !;
}

struct Launch {
    body: Callback,
    argument: *mut c_void,
    /// Becomes 1 when the new thread has no more use for this.
    taken: AtomicU32,
}

unsafe extern "C-unwind" fn run(launch: *mut c_void) -> *mut c_void {
    threads::register(start::enter().1);
    let launch = launch.cast::<Launch>();
    // SAFETY: the creator waits until `taken` is set, and after that its address is only a futex's key.
    // The program gave the body for this argument.
    unsafe {
        let (body, argument, taken) = ((*launch).body, (*launch).argument, &(*launch).taken);
        taken.store(1, Release);
        futex::wake(taken, 1);
        body(argument)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    body: Callback,
    argument: *mut c_void,
) -> c_int {
    control::publish_markers(&start::enter().0);
    let launch = Launch { body, argument, taken: AtomicU32::new(0) };
    // SAFETY: the caller's arguments are `pthread_create`'s, and `launch` outlasts its use.
    let error = unsafe { pthread_create(thread, attributes, run, (&raw const launch).cast_mut().cast()) };
    while error == 0 && launch.taken.load(Acquire) == 0 {
        futex::wait(&launch.taken, 0, None);
    }
    error
}

// The rest need nothing from the collector. It finds a thread's result in the C library's record of the thread,
// no mask blocks its signal, and it has no cancellation point.

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_pthread_exit(result: usize) -> ! {
    // SAFETY: the caller asks for its thread to end.
    unsafe { pthread_exit(result) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_pthread_join(thread: pthread_t, result: *mut usize) -> c_int {
    // SAFETY: the caller's arguments are `pthread_join`'s.
    unsafe { pthread_join(thread, result) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_pthread_detach(thread: pthread_t) -> c_int {
    // SAFETY: the caller's argument is `pthread_detach`'s.
    unsafe { libc::pthread_detach(thread) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_pthread_cancel(thread: pthread_t) -> c_int {
    // SAFETY: the caller's argument is `pthread_cancel`'s.
    unsafe { pthread_cancel(thread) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_pthread_sigmask(
    how: c_int,
    set: *const libc::sigset_t,
    old: *mut libc::sigset_t,
) -> c_int {
    // SAFETY: the caller's arguments are `pthread_sigmask`'s.
    unsafe { libc::pthread_sigmask(how, set, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_dlopen(path: *const c_char, mode: c_int) -> *mut c_void {
    // SAFETY: the caller's arguments are `dlopen`'s.
    unsafe { libc::dlopen(path, mode) }
}
