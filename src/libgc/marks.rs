//! The calls with which mark procedures and the other-roots hook take part in marking.

use super::kinds::Descriptor;
use super::variables::variables;
use crate::heap::Object;
use crate::heap::tracer::{Reach, Tracer};
use crate::lock;
use core::ffi::c_void;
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

/// A limit to go with a lent `top`, which leaves room for whatever the program may want to push.
#[inline]
pub fn limit_of(top: *mut c_void) -> *mut c_void {
    top.wrapping_byte_add(1 << 20)
}

fn lent<'a>() -> Option<&'a mut Tracer<'a>> {
    if !lock::is_held() {
        return None;
    }
    // SAFETY: the holder of the lock is inside `lend`, where nothing else uses the tracer.
    unsafe { LENT.get().cast::<Tracer>().as_mut() }
}

/// Scans a range at once, if a tracer is lent.
///
/// # Safety
/// The range must be readable.
pub unsafe fn push(range: Range<usize>, reach: Reach) {
    if let Some(tracer) = lent().filter(|_| !range.is_empty()) {
        PUSHED.set(PUSHED.get() + range.len());
        // SAFETY: the range is readable now, and the tracer does not keep it.
        unsafe { tracer.visit_range(range, reach) }
    }
}

/// Marks the object that `address` points into.
pub fn mark(address: usize) {
    let locked = lock::lock();
    let Some(object) = Object::containing(address) else { return };
    // If the program runs again before marking ends, it can reach the object, which must then have been traced.
    match lent() {
        _ if !(MARKING.get() && locked.is_incremental()) => object.mark(locked.heap().epoch()),
        Some(tracer) => {
            tracer.visit(object.start);
            tracer.flush();
        }
        None => locked.markers().keep(object),
    }
}

/// Unmarks the object that `address` points into.
pub fn unmark(address: usize) {
    let locked = lock::lock();
    if let Some(object) = Object::containing(address) {
        object.unmark();
    }
    // A minor collection takes for granted that what old objects point to is marked.
    locked.distrust_marks();
}

/// Traces memory by a descriptor at once, if a tracer is lent.
///
/// # Safety
/// The memory must be readable, and as the descriptor says.
pub unsafe fn push_described(start: usize, descriptor: Descriptor) {
    let Some(tracer) = lent() else { return };
    let end = Object::containing(start).map_or(isize::MAX as usize, |object| object.range().end);
    // A mark procedure borrows the tracer anew, and that loan ends when it returns.
    let (top, pushed) = (LENT.get(), PUSHED.get());
    // SAFETY: the descriptor, and not `end`, bounds what is read outside the heap.
    unsafe { descriptor.trace(start..end, start..end, tracer) };
    LENT.set(top);
    PUSHED.set(pushed);
}
