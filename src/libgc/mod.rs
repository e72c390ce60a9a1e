//! What libgc does beyond collecting. `abi::boehm` exports it, each file from the module of the same name.
//!
//! The exported variables are defined here, since the variable that a program assigns to is the only copy.
//!
//! | Modules | Job |
//! |---|---|
//! | `start`, `variables` | Starting at the first call; the exported variables and other settings |
//! | `allocation`, `kinds`, `typed`, `disclaim` | Objects and their layouts |
//! | `control`, `hooks`, `roots`, `marks` | Collections, and the program's part in them |
//! | `finalization`, `toggles` | Finalizers and toggle references |
//! | `threads`, `suspension` | Threads and their stacks |
//! | `debug`, `leaks`, `checks` | The checking allocator, find-leak mode and pointer checks |
//! | `statistics`, `dump`, `messages`, `profiler_hook` | What the program and its profiler are told |

#![allow(non_upper_case_globals)]

pub mod allocation;
pub mod checks;
pub mod control;
pub mod debug;
pub mod disclaim;
pub mod dump;
pub mod ephemerons;
pub mod finalization;
pub mod hooks;
pub mod kinds;
pub mod leaks;
pub mod marks;
pub mod messages;
mod profiler_hook;
pub mod roots;
pub mod start;
pub mod statistics;
pub mod suspension;
pub mod tags;
pub mod threads;
pub mod time_limit;
pub mod toggles;
pub mod typed;
pub mod variables;
