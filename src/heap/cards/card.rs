//! The protocol between a mutator that dirties a card and a collector that cleans it meanwhile.

use crate::sys::futex::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A byte that says whether some part of the heap has been written.
#[repr(transparent)]
pub struct Card(pub(super) AtomicU8);

impl Card {
    /// Records the stores that this thread has made. It writes even a dirty card, because a test could be
    /// answered before those stores are visible to a collector that is about to clean it.
    ///
    /// If a second mutator writes the card too, the cleaner sees the stores of both on x86-64 and aarch64,
    /// where a store reaches all other processors at once.
    #[inline(always)]
    pub fn dirty(&self) {
        self.0.store(1, Release);
    }

    /// Cleans the card, and returns whether it was dirty. Each store that it recorded is visible from here on.
    #[inline]
    pub fn clean(&self) -> bool {
        self.0.load(Relaxed) != 0 && self.0.swap(0, Acquire) != 0
    }
}
