//! libgc's interface, as `include/compat/` declares and documents it.
//!
//! The exports trust their arguments as C's do: each pointer is whatever the header says that it is.
//!
//! | Modules | Job |
//! |---|---|
//! | `start`, `variables` | Starting at the first call; the exported variables and other settings |
//! | `allocation`, `kinds`, `typed`, `disclaim` | Objects and their layouts |
//! | `control`, `hooks`, `roots`, `marks` | Collections, and the program's part in them |
//! | `finalization`, `links`, `toggles` | Finalizers and weak references |
//! | `threads`, `pthreads`, `suspension` | Threads and their stacks |
//! | `debug`, `leaks`, `checks` | The checking allocator, find-leak mode and pointer checks |
//! | `statistics`, `dump`, `messages` | What the program is told |

#![allow(non_snake_case, non_upper_case_globals)]

mod allocation;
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
mod threads;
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
