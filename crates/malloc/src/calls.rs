//! The calls of `include/tidemark_malloc.h` that mean nothing without this library.

use core::ffi::{c_char, c_int};

use crate::allocate::exports;
use crate::collector;

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn gc_set_mode(name: *const c_char) -> c_int {
    // SAFETY: the program passes null or a C string.
    unsafe { collector::tidemark_set_mode(name) }
}

exports! {
    gc_check_leaks => (check::<false>);
    gc_report_reachable => (check::<true>);
}

extern "C-unwind" fn check<const LIST_REACHABLE: bool>(
    _: usize,
    _: usize,
    _: usize,
    _pc: usize,
    sp: usize,
) -> c_int {
    collector::tidemark_check_leaks(LIST_REACHABLE, sp)
}
