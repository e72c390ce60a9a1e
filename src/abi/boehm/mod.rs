//! libgc's interface, as `include/compat/` declares and documents it. The work is done in [`crate::libgc`].
//!
//! The exports trust their arguments as C's do: each pointer is whatever the header says that it is.

#![allow(non_snake_case)]

/// Exports a setter and a getter for each variable.
macro_rules! accessors {
    ($($set:ident, $get:ident => $variable:ident: $type:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $set(value: $type) {
            $variable.set(value);
        }

        #[unsafe(no_mangle)]
        extern "C" fn $get() -> $type {
            $variable.get()
        }
    )*};
}

mod allocation;
mod barrier;
mod blocks;
mod checks;
mod control;
mod debug;
mod disclaim;
mod dump;
mod finalization;
mod hooks;
mod kinds;
mod leaks;
mod links;
mod marks;
mod messages;
mod pthreads;
mod roots;
mod start;
mod statistics;
mod suspension;
mod tags;
mod threads;
mod time_limit;
mod toggles;
mod typed;
mod variables;

use core::ffi::{c_int, c_void};

/// A function that the program hands us together with its one argument.
type Callback = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

const SUCCESS: c_int = 0;
const DUPLICATE: c_int = 1;
const NO_MEMORY: c_int = 2;
const UNIMPLEMENTED: c_int = 3;
const NOT_FOUND: c_int = 4;
