//! Collected pointers and collections for safe Rust.
//!
//! Safe code can put a pointer where no collector looks, so nothing here depends on finding one. A [`Shared`] has two
//! states. Outside the heap it is *rooted*: it leads to a [slot](slots), which the collector always scans. Inside
//! a collected object it is the bare address, which keeps its target only while that object lives.
//!
//! The invariant is that **an unrooted pointer is never owned or mutably borrowed by safe code**:
//!
//! - A value is unrooted in place, after it has moved into the heap, and rooted in place, before it moves out or
//!   is lent mutably. [`Trace`] finds the pointers for both steps, on the thread that makes the move.
//! - Cloning a pointer gives a rooted one.
//! - A reference into the heap is borrowed from a rooted pointer, through read guards that keep each link in place.
//! - A type with unrooted fields has no `Drop`, so no destructor can follow a pointer to a dead object.
//!
//! The collector never calls `Trace`. It scans objects and the collections' buffers as it does a C program's, and all
//! of them are in its heap. So it needs no structure to be consistent when it stops a thread.
//!
//! Other code in the process may enable the [write barrier](crate::enable_write_barrier), so both ways of putting a
//! pointer in the heap pass through it: unrooting, while the slot still keeps the target, and the growth of a
//! collection, while the old buffer does. Nothing else may move an unrooted pointer, even within a buffer.

mod buffer;
mod ephemeron;
mod lock;
mod map;
mod pointer;
mod rwlock;
mod slots;
mod trace;
mod vec;

pub use ephemeron::Ephemeron;
pub use lock::{Lock, ReadGuard, WriteGuard};
pub use map::{MapGuard, SharedMap};
pub use pointer::Shared;
pub use tidemark_derive::Trace;
pub use trace::{Leaf, Trace, derived};
pub use vec::{SharedVec, VecGuard};

/// Ends an operation that has no way to report a full heap.
#[cold]
fn out_of_memory() -> ! {
    panic!("the collected heap is out of memory")
}
