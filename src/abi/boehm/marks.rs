//! The calls with which mark procedures and the other-roots hook take part in marking.

use super::start;
use super::variables::variables;
use crate::heap::Object;
use crate::heap::tracer::{Reach, Tracer};
use crate::lock;
use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::ptr::null_mut;

// Only the collecting thread runs the program's code, so one of each is enough.
variables! {
    /// The tracer, while the program's code may use it, and the bytes that it has pushed to it.
    LENT: *mut c_void = null_mut();
    PUSHED: usize = 0;
    /// Whether a collection has begun and is not yet sweeping.
    pub MARKING: bool = false;
}

/// Runs code of the program's that may push roots, with the tracer's address. Returns the bytes pushed.
#[inline]
pub fn lend<R>(tracer: &mut Tracer, body: impl FnOnce(*mut c_void) -> R) -> usize {
    let top = core::ptr::from_mut(tracer).cast();
    LENT.set(top);
    PUSHED.set(0);
    body(top);
    LENT.set(null_mut());
    PUSHED.get()
}

fn lent<'a>() -> Option<&'a mut Tracer<'a>> {
    // SAFETY: the holder of the lock is inside `lend`, where nothing else uses the tracer.
    lock::is_held().then(|| unsafe { LENT.get().cast::<Tracer>().as_mut() })?
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_mark_and_push(word: usize, top: *mut c_void) -> *mut c_void {
    // SAFETY: the caller passes on what `lend` gave its mark procedure.
    unsafe { &mut *top.cast::<Tracer>() }.visit(word);
    top
}

/// Scans at once, so the range need not outlast the call.
unsafe fn push(range: Range<usize>, reach: Reach) {
    if let Some(tracer) = lent().filter(|_| !range.is_empty()) {
        PUSHED.set(PUSHED.get() + range.len());
        // SAFETY: the caller promises a readable range.
        unsafe { tracer.visit_range(range, reach) }
    }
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
    Object::containing(address).is_some_and(|object| object.is_marked(locked.heap().epoch)).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_mark_bit(address: usize) {
    let locked = lock::lock();
    let Some(object) = Object::containing(address) else { return };
    // If the program runs again before marking ends, it can reach the object, which must then have been traced.
    match lent() {
        _ if !(MARKING.get() && locked.is_incremental()) => object.mark(locked.heap().epoch),
        Some(tracer) => {
            tracer.visit(object.start);
            tracer.flush();
        }
        None => locked.markers().keep(object),
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_mark_bit(address: usize) {
    let locked = lock::lock();
    if let Some(object) = Object::containing(address) {
        object.unmark();
    }
    // A minor collection takes for granted that what old objects point to is marked.
    locked.distrust_marks();
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_enumerate_reachable_objects_inner(
    visit: unsafe extern "C-unwind" fn(object: usize, bytes: usize, data: *mut c_void),
    data: *mut c_void,
) {
    let locked = start::lock();
    let epoch = locked.heap().epoch;
    // The function may allocate, so the heap is not borrowed while it runs.
    let next_span = |from: usize| locked.heap().next_span(from);
    for span in core::iter::successors(next_span(0), |span| next_span(span.first_page() + 1)) {
        for object in span.objects() {
            if object.is_marked(epoch) || !object.kind().traits().collected {
                // SAFETY: the caller gave the function for this data.
                unsafe { visit(object.start, object.size(), data) };
            }
        }
    }
}
