//! The write barrier of libgc's manual mode. Each call stands for the whole object that its address lies in.

use crate::heap::cards;
use crate::libgc::checks;
use crate::libgc::control::MANUAL_DIRTY_BITS;
use core::ffi::c_int;

accessors! {
    GC_set_manual_vdb_allowed, GC_get_manual_vdb_allowed => MANUAL_DIRTY_BITS: c_int;
}

#[unsafe(no_mangle)]
extern "C" fn GC_end_stubborn_change(address: usize) {
    cards::wrote_object(address);
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_end_stubborn_change(address: usize) {
    cards::wrote_object(address);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_ptr_store_and_dirty(slot: *mut usize, value: usize) {
    // SAFETY: the caller passes a writable word.
    unsafe { cards::store_in_object(slot, value) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_ptr_store_and_dirty(slot: *mut usize, value: usize) {
    checks::check_visible(slot as usize);
    // SAFETY: the caller passes a writable word.
    unsafe { cards::store_in_object(slot, checks::check_displacement(value)) }
}
