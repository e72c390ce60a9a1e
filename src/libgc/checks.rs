//! Checks on pointers, for code that a preprocessor has instrumented.

use super::allocation::GC_all_interior_pointers;
use super::messages;
use super::variables::variables;
use crate::heap::Object;
use crate::mark::interior;
use crate::sys::WORD;

pub type Complaint = unsafe extern "C-unwind" fn(usize);
pub type PairComplaint = unsafe extern "C-unwind" fn(usize, usize);

variables! {
    #[unsafe(no_mangle)] pub GC_same_obj_print_proc: Option<PairComplaint> = Some(not_same);
    #[unsafe(no_mangle)] pub GC_is_visible_print_proc: Option<Complaint> = Some(not_visible);
    #[unsafe(no_mangle)] pub GC_is_valid_displacement_print_proc: Option<Complaint> = Some(not_valid);
}

extern "C-unwind" fn not_same(pointer: usize, other: usize) {
    messages::abort(format_args!("{pointer:#x} and {other:#x} are not in the same object"));
}

extern "C-unwind" fn not_visible(slot: usize) {
    messages::abort(format_args!("the collector would not see a pointer at {slot:#x}"));
}

extern "C-unwind" fn not_valid(pointer: usize) {
    messages::abort(format_args!("{pointer:#x} would not keep its object"));
}

fn complain_unless(passed: bool, complaint: Option<Complaint>, pointer: usize) -> usize {
    if !passed && let Some(complain) = complaint {
        // SAFETY: the program gave the function for this check.
        unsafe { complain(pointer) };
    }
    pointer
}

pub fn check_same(pointer: usize, other: usize) -> usize {
    let [own, others] =
        [pointer, other].map(|address| Object::containing(address).map(|object| object.start));
    if own != others
        && let Some(complain) = GC_same_obj_print_proc.get()
    {
        // SAFETY: the program gave the function for this check.
        unsafe { complain(pointer, other) };
    }
    pointer
}

/// Memory outside the heap may be a stack or a hook's, so it passes.
pub fn check_visible(slot: usize) -> usize {
    let vacant = Object::page_at(slot).is_some() && Object::containing(slot).is_none();
    complain_unless(slot.is_multiple_of(WORD) && !vacant, GC_is_visible_print_proc.get(), slot)
}

pub fn check_displacement(pointer: usize) -> usize {
    let counts = |offset| offset == 0 || GC_all_interior_pointers.is_on() || interior::is_allowed(offset);
    let passed = Object::containing(pointer).is_none_or(|object| counts(pointer - object.start));
    complain_unless(passed, GC_is_valid_displacement_print_proc.get(), pointer)
}

pub fn stepped(pointer: usize, bytes: isize) -> usize {
    check_displacement(check_same(pointer.wrapping_add_signed(bytes), pointer))
}
