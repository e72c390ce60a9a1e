//! libgc's interface.

#![allow(non_snake_case)]

use super::or_null;
use crate::alloc::{self, PAD};
use crate::collect::finalizers::{FinalizeFn, Finalizer, Order};
use crate::collect::stats::HISTORY;
use crate::collect::{self, SHORT};
use crate::heap::{Kind, Object};
use core::ffi::{c_int, c_void};

#[inline(always)]
fn allocate(kind: Kind, size: usize) -> *mut c_void {
    or_null(alloc::allocate_cached(kind, size, PAD).or_else(|| alloc::allocate_slowly(kind, size, PAD)))
}

#[unsafe(no_mangle)]
extern "C" fn GC_init() {
    let _ = collect::enter();
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_malloc(size: usize) -> *mut c_void {
    allocate(Kind::LIBGC_SCANNED, size)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_malloc_atomic(size: usize) -> *mut c_void {
    allocate(Kind::LIBGC_POINTER_FREE, size)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_realloc(object: *mut c_void, size: usize) -> *mut c_void {
    match Object::at(object as usize) {
        // SAFETY: the caller gives up the old address.
        Some(object) => or_null(unsafe { alloc::resize(object, size, PAD) }),
        None => allocate(Kind::LIBGC_SCANNED, size),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_gcollect() {
    collect::collect();
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_gc_no() -> usize {
    HISTORY.collections.get() + 1
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_invoke_finalizers() -> c_int {
    collect::run_finalizers() as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_register_finalizer(
    object: *mut c_void,
    function: Option<FinalizeFn>,
    data: *mut c_void,
) {
    let finalizer =
        function.map(|function| Finalizer { function, data: data as usize, order: Order::Before, offset: 0 });
    if let (Some(object), Ok((mut collector, _))) = (Object::at(object as usize), collect::enter()) {
        // SAFETY: the caller's promise.
        let _ = unsafe { collector.finalizers.set(object, finalizer) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_general_register_disappearing_link(link: usize, target: usize) -> c_int {
    // SAFETY: the caller's promise.
    collect::enter()
        .and_then(|(mut collector, _)| unsafe { collector.links[SHORT].insert(link, target) })
        .map_or(2, c_int::from)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    body: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> c_int {
    collect::lock().scope = crate::threads::Scope::All;
    // SAFETY: the caller's promise.
    unsafe { libc::pthread_create(thread, attributes, body, argument) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_pthread_join(thread: libc::pthread_t, result: *mut *mut c_void) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { libc::pthread_join(thread, result) }
}
