//! The pointer checks.

use crate::libgc::checks::{
    Complaint, GC_is_valid_displacement_print_proc, GC_is_visible_print_proc, GC_same_obj_print_proc,
    PairComplaint,
};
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

accessors! {
    GC_set_same_obj_print_proc, GC_get_same_obj_print_proc => GC_same_obj_print_proc: Option<PairComplaint>;
    GC_set_is_visible_print_proc, GC_get_is_visible_print_proc => GC_is_visible_print_proc: Option<Complaint>;
    GC_set_is_valid_displacement_print_proc, GC_get_is_valid_displacement_print_proc
        => GC_is_valid_displacement_print_proc: Option<Complaint>;
}
