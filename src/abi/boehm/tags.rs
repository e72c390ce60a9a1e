//! Tagged pointers, and the callback with which a program marks its ephemerons.

use crate::libgc::ephemerons::{EmptyFn, ON_EMPTY};
use crate::libgc::tags;
use core::ffi::c_uint;

#[unsafe(no_mangle)]
extern "C" fn GC_set_pointer_mask(mask: usize) {
    tags::set_mask(mask);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_pointer_mask() -> usize {
    tags::MASK.get()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_pointer_shift(shift: c_uint) {
    tags::set_shift(shift);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_pointer_shift() -> c_uint {
    tags::SHIFT.get()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_on_mark_stack_empty(callback: Option<EmptyFn>) {
    let _no_collection_meanwhile = crate::lock::lock();
    ON_EMPTY.set(callback);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_on_mark_stack_empty() -> Option<EmptyFn> {
    ON_EMPTY.get()
}
