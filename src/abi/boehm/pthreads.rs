//! The functions to which `gc_pthread_redirects.h` sends a program's calls.
//!
//! A new thread's argument is on its creator's stack until the thread has joined the collector. Its result
//! is kept here from its end until it is joined.

use super::{Callback, control, messages, start, threads};
use crate::heap::Object;
use crate::heap::tracer::{Reach, Tracer};
use crate::lock;
use crate::lock::LockCell;
use crate::sys::array::Array;
use crate::sys::memory;
use crate::sys::sync;
use core::ffi::{c_char, c_int, c_void};
use core::mem::MaybeUninit;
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
    fn pthread_attr_getdetachstate(_: *const pthread_attr_t, state: *mut c_int) -> c_int;
}

/// Ended threads whose results point into the heap. A handle can be used again the moment that its thread
/// is joined, so it may be here twice.
static RESULTS: LockCell<Array<(pthread_t, usize)>> = LockCell::new(Array::new());

pub fn trace_results(tracer: &mut Tracer) {
    for (_, result) in RESULTS.lock().iter() {
        // SAFETY: the range is a word of the array.
        unsafe { tracer.visit_range(memory::range_of(result), Reach::Interior) };
    }
}

fn forget_result(matches: impl Fn(&(pthread_t, usize)) -> bool) {
    let locked = lock::lock();
    let mut results = RESULTS.borrow_mut(&locked);
    if let Some(index) = results.iter().position(matches) {
        let last = results.len() - 1;
        results.swap(index, last);
        results.pop();
    }
}

fn is_detached(thread: pthread_t) -> bool {
    let (mut attributes, mut state) = (MaybeUninit::uninit(), libc::PTHREAD_CREATE_JOINABLE);
    // SAFETY: the thread is the caller, and the attributes are used only once they are filled in.
    unsafe {
        if libc::pthread_getattr_np(thread, attributes.as_mut_ptr()) == 0 {
            pthread_attr_getdetachstate(attributes.as_ptr(), &mut state);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    state == libc::PTHREAD_CREATE_DETACHED
}

/// Keeps the result of the calling thread, which is about to end.
fn keep_result(result: usize) {
    if Object::containing(result).is_some() {
        let (locked, thread) = start::enter();
        messages::or_abort(RESULTS.lock().push((thread.handle(), result)));
        drop(locked);
        if is_detached(thread.handle()) {
            forget_result(|&entry| entry == (thread.handle(), result));
        }
    }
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
    let result = unsafe {
        let (body, argument, taken) = ((*launch).body, (*launch).argument, &(*launch).taken);
        taken.store(1, Release);
        sync::wake(taken, 1);
        body(argument)
    };
    keep_result(result as usize);
    result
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
        sync::wait(&launch.taken, 0, None);
    }
    error
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_pthread_exit(result: usize) -> ! {
    keep_result(result);
    // SAFETY: the caller asks for this.
    unsafe { pthread_exit(result) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_pthread_join(thread: pthread_t, destination: *mut usize) -> c_int {
    let mut result = 0;
    // SAFETY: the caller's arguments are `pthread_join`'s.
    let error = unsafe { pthread_join(thread, &mut result) };
    if error == 0 {
        if !destination.is_null() {
            // SAFETY: as above.
            unsafe { destination.write(result) };
        }
        forget_result(|&entry| entry == (thread, result));
    }
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_pthread_detach(thread: pthread_t) -> c_int {
    // Afterwards the handle may be another thread's.
    forget_result(|&(owner, _)| owner == thread);
    // SAFETY: the caller's argument is `pthread_detach`'s.
    unsafe { libc::pthread_detach(thread) }
}

// The rest need nothing from the collector: no mask blocks its signal, and it has no cancellation point.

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
