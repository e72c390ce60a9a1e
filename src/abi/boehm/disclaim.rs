//! `gc_disclaim.h`.

use crate::libgc::allocation::kind_numbered;
use crate::libgc::disclaim::{Closure, DisclaimFn, FINALIZED, allocate_finalized, register};
use core::ffi::c_int;

#[unsafe(no_mangle)]
extern "C" fn GC_register_disclaim_proc(kind: c_int, procedure: Option<DisclaimFn>, keeps_referents: c_int) {
    register(kind_numbered(kind), procedure, keeps_referents != 0);
}

#[unsafe(no_mangle)]
extern "C" fn GC_init_finalized_malloc() {
    FINALIZED.get();
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_finalized_malloc(size: usize, closure: *const Closure) -> *mut usize {
    allocate_finalized(size, closure)
}
