//! Pushing roots, and reading and writing marks.

use crate::heap::tracer::{Reach, Tracer};
use crate::heap::{Object, SpanId};
use crate::libgc::kinds::Descriptor;
use crate::libgc::marks::push_described;
use crate::libgc::marks::{mark, push, unmark};
use crate::libgc::start;
use crate::lock;
use core::ffi::{c_int, c_void};

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_mark_and_push(word: usize, top: *mut c_void) -> *mut c_void {
    // SAFETY: the caller passes on what `lend` gave its mark procedure.
    unsafe { &mut *top.cast::<Tracer>() }.visit(word);
    top
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_push_all(low: usize, high: usize) {
    // SAFETY: the caller passes a readable range.
    unsafe { push(low..high, Reach::AsInHeap) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_push_conditional(low: usize, high: usize, _even_if_unchanged: c_int) {
    // SAFETY: the caller passes a readable range.
    unsafe { push(low..high, Reach::AsInHeap) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_push_all_eager(low: usize, high: usize) {
    // SAFETY: the caller passes a readable range.
    unsafe { push(low..high, Reach::Interior) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_marked(address: usize) -> c_int {
    let locked = lock::lock();
    Object::containing(address).is_some_and(|object| object.is_marked(locked.heap().epoch())).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_mark_bit(address: usize) {
    mark(address);
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_mark_bit(address: usize) {
    unmark(address);
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_enumerate_reachable_objects_inner(
    visit: unsafe extern "C-unwind" fn(object: usize, bytes: usize, data: *mut c_void),
    data: *mut c_void,
) {
    let locked = start::lock();
    let epoch = locked.heap().epoch();
    for object in locked.spans().flat_map(SpanId::objects) {
        if object.is_marked(epoch) || !object.kind().traits().collected {
            // SAFETY: the caller gave the function for this data.
            unsafe { visit(object.start, object.size(), data) };
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_ms_push_all(low: usize, high: usize, top: *mut c_void) -> *mut c_void {
    // SAFETY: the caller passes a readable range.
    unsafe { push(low..high, Reach::AsInHeap) };
    top
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_push_obj_descr(start: usize, descriptor: Descriptor) {
    // SAFETY: the caller passes memory that the descriptor describes.
    unsafe { push_described(start, descriptor) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_ms_push_obj_descr(
    start: usize,
    descriptor: Descriptor,
    top: *mut c_void,
) -> *mut c_void {
    // SAFETY: the caller passes memory that the descriptor describes.
    unsafe { push_described(start, descriptor) };
    top
}
