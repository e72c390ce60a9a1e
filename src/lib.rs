//! Tidemark, a fast conservative garbage collector.
//!
//! The items at the top level are its Rust interface: start at `Shared`, which is safe and forms cycles, and comes with
//! the feature `shared`. [`Gc`], [`allocate`] and [`Kind`] are for a runtime with its own values.
//! C programs use `include/tidemark.h`, or libgc's.
//!
//! Inside, no layer uses one that is listed before it:
//!
//! | Module | Job |
//! |---|---|
//! | `abi`, `api` | The C and Rust interfaces, which only translate |
//! | `libgc` | What libgc does beyond collecting: its settings, hooks, descriptors and checking allocator |
//! | `profile` | The heap profiler |
//! | `leak` | Leak and heap checks, for the `malloc` interface |
//! | `inspect`, `unwind` | The heap as an object graph; call stacks |
//! | `malloc` | What `malloc` and `free` do in each mode |
//! | `alloc` | Allocating, resizing and freeing |
//! | `collect` | The collection cycle, pacing, finalizers and weak links |
//! | `mark`, `roots` | Tracing the heap; finding where to start |
//! | `threads` | Thread records, their caches of free slots, and stopping the world |
//! | `heap` | Pages, spans, slots and their mark bytes |
//! | `lock`, `bias`, `settings` | The collector's lock, and its bias towards one thread; environment variables |
//! | `sys`, `array`, `mutex`, `random` | The operating system and the processor; a vector and a mutex that never call `malloc`; a generator of numbers |

// The collector may be `malloc`, so it must not use it. `std` is linked only so that exceptions and
// thread cancellation can unwind through callbacks.
#![no_std]
// The lower layers have parts that only the optional interfaces use.
#![cfg_attr(
    not(all(feature = "libgc", feature = "malloc", feature = "shared")),
    allow(dead_code, unused_imports)
)]
extern crate std;
// Derived code names the crate.
#[cfg(feature = "shared")]
extern crate self as tidemark;

mod abi;
mod alloc;
mod api;
mod array;
mod bias;
mod collect;
mod heap;
#[cfg(feature = "malloc")]
mod inspect;
#[cfg(feature = "malloc")]
mod leak;
#[cfg(feature = "libgc")]
mod libgc;
mod lock;
#[cfg(feature = "malloc")]
mod malloc;
mod mark;
mod mutex;
#[cfg(feature = "malloc")]
mod profile;
mod random;
mod roots;
mod settings;
mod sys;
mod threads;
#[cfg(feature = "malloc")]
mod unwind;

pub use api::*;

/// Starts the collector and takes its lock, for the unit tests of lower layers that need the process's heap.
#[cfg(test)]
fn start_for_test() -> (lock::Locked, &'static threads::Thread) {
    collect::enter().expect("memory for the heap")
}
