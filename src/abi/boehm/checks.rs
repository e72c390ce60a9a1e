//! The pointer checks.

use crate::libgc::checks::{check_displacement, check_same, check_visible, stepped};

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_same_obj(pointer: usize, other: usize) -> usize {
    check_same(pointer, other)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_is_visible(slot: usize) -> usize {
    check_visible(slot)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_is_valid_displacement(pointer: usize) -> usize {
    check_displacement(pointer)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_pre_incr(pointer: &mut usize, bytes: isize) -> usize {
    *pointer = stepped(*pointer, bytes);
    *pointer
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_post_incr(pointer: &mut usize, bytes: isize) -> usize {
    core::mem::replace(pointer, stepped(*pointer, bytes))
}
