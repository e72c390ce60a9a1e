//! Toggle references.

use super::{NO_MEMORY, SUCCESS};
use crate::heap::Object;
use crate::libgc::toggles::{DECIDE, add};
use crate::sys::memory::OutOfMemory;
use core::ffi::c_int;

accessors! {
    GC_set_toggleref_func, GC_get_toggleref_func => DECIDE: Option<unsafe extern "C" fn(usize) -> c_int>;
}

#[unsafe(no_mangle)]
extern "C" fn GC_toggleref_add(object: usize, strong: c_int) -> c_int {
    status(add(object, strong != 0))
}

/// The deciding function gets the start of the header, as it does in libgc.
#[unsafe(no_mangle)]
extern "C" fn GC_debug_toggleref_add(object: usize, strong: c_int) -> c_int {
    status(add(Object::containing(object).map_or(object, |object| object.start), strong != 0))
}

fn status(result: Result<(), OutOfMemory>) -> c_int {
    if result.is_ok() { SUCCESS } else { NO_MEMORY }
}
