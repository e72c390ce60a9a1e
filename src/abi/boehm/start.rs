//! Starting, and the version.

use crate::libgc::start::{has_started, start};
use core::ffi::{c_int, c_uint};

#[unsafe(no_mangle)]
extern "C" fn GC_init() {
    start();
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_init_called() -> c_int {
    has_started().into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_version() -> c_uint {
    u32::from_be_bytes([0, 8, 2, 12])
}
