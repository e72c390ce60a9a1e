//! `tidemark.h`. The header is generated from these files, doc comments included.

mod allocation;
mod barrier;
mod control;
mod ephemerons;
mod finalization;
mod precise;
#[cfg(feature = "malloc")]
mod profile;
mod roots;

use crate::sys::{self, memory::OutOfMemory};
use core::ffi::c_int;

/// Zero, or -1 with `errno` set.
fn status(result: Result<(), OutOfMemory>) -> c_int {
    result.map_or_else(|OutOfMemory| fail(libc::ENOMEM), |()| 0)
}

fn fail(errno: c_int) -> c_int {
    sys::set_errno(errno);
    -1
}
