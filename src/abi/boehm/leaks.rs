//! The settings of find-leak mode.

use crate::libgc::leaks::{DescribeFn, GC_find_leak, arrange_final_check, set_describer};
use core::ffi::c_int;

#[unsafe(no_mangle)]
extern "C" fn GC_set_find_leak(on: c_int) {
    GC_find_leak.set(on);
    arrange_final_check();
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_find_leak() -> c_int {
    GC_find_leak.get()
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_describe_type_fn(kind: c_int, describe: Option<DescribeFn>) {
    set_describer(kind as usize, describe);
}
