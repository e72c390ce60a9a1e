//! Toggle references.

use super::{NO_MEMORY, SUCCESS};
use crate::libgc::toggles::{DECIDE, add};
use core::ffi::c_int;

accessors! {
    GC_set_toggleref_func, GC_get_toggleref_func => DECIDE: Option<unsafe extern "C" fn(usize) -> c_int>;
}

#[unsafe(no_mangle)]
extern "C" fn GC_toggleref_add(object: usize, strong: c_int) -> c_int {
    if add(object, strong != 0).is_ok() { SUCCESS } else { NO_MEMORY }
}
