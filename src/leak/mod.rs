//! Leak and heap checks, for programs whose `malloc` is the collector's.
//!
//! In a mode that checks, nothing is reclaimed, and every block has a note beside the heap with its
//! size and the id of the stack of its allocation. A check stops the world, follows pointers from the
//! collector's own roots, and sends what is left over as a [`report`].
//!
//! | Module | Job |
//! |---|---|
//! | [`tracked`] | `malloc`, `free` and `realloc` that keep notes |
//! | `notes`, `local` | What is kept for each block, and for each thread |
//! | `guard`, `quarantine` | Red zones, poison, and the heap errors that they reveal |
//! | `node` | Blocks as nodes of the object graph |
//! | `lost`, [`why`] | The two questions that are asked of it |
//! | [`occasions`] | When a check is made: at the end, on request, by a call |
//!
//! The shared state is guarded by the collector's own lock. So it is whole whenever the world is
//! stopped and in a forked child, and there is no lock order to keep.

mod guard;
mod local;
mod lost;
mod node;
mod notes;
pub mod occasions;
mod quarantine;
pub mod report;
pub mod terms;
pub mod tracked;
pub mod why;

pub use guard::allow_mismatched_frees;

use crate::collect::{self, Locked};
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};

/// A value that only the holder of the collector's lock may use.
pub struct UnderLock<T>(UnsafeCell<T>);

// SAFETY: the value is reached only through `Held`, which holds the lock.
unsafe impl<T: Send> Sync for UnderLock<T> {}

impl<T> UnderLock<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// The lock can be taken twice, so the holder must not come here again for the same value.
    pub fn lock(&'static self) -> Held<T> {
        Held { value: self, _locked: collect::lock() }
    }
}

pub struct Held<T: 'static> {
    value: &'static UnderLock<T>,
    _locked: Locked,
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held, and this is the only guard for the value.
        unsafe { &*self.value.0.get() }
    }
}

impl<T> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.value.0.get() }
    }
}
