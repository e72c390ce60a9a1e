//! Tidemark, a fast conservative garbage collector.
//!
//! The items at the top level are its Rust interface: start at [`Root`], which is safe, and [`Gc`], which forms
//! cycles. [`allocate`] and [`Kind`] are for a runtime with its own values.
//! C programs use `include/tidemark.h`, or libgc's.
//!
//! Inside, each layer uses only those listed after it:
//!
//! | Module | Job |
//! |---|---|
//! | `api`, `abi` | The Rust and C interfaces, which only translate |
//! | `profile` | The heap profiler |
//! | `leak` | Leak and heap checks, for the `malloc` interface |
//! | `inspect`, `unwind` | The heap as an object graph; call stacks |
//! | `malloc` | What `malloc` and `free` do in each mode |
//! | `alloc` | Allocating, resizing and freeing |
//! | `collect` | The lock, the collection cycle, pacing, finalizers and weak links |
//! | `mark`, `roots` | Tracing the heap; finding where to start |
//! | `threads` | Thread records, their caches of free slots, and stopping the world |
//! | `heap` | Pages, spans, slots and their mark bytes |
//! | `settings`, `sys` | Environment variables; Linux, glibc and the processor |

// The collector may be `malloc`, so it must not use it. `std` is linked only so that exceptions and
// thread cancellation can unwind through callbacks.
#![no_std]
extern crate std;

mod abi;
mod alloc;
mod api;
mod array;
mod collect;
mod heap;
mod inspect;
mod leak;
mod lock;
mod malloc;
mod mark;
mod mutex;
mod profile;
mod roots;
mod settings;
mod sys;
mod threads;
mod unwind;

pub use api::*;
