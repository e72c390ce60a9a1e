//! What our own interfaces, for C and for Rust, have in common: they put the native rules in force.

use super::{allocate_aligned, allocate_cached, allocate_slowly};
use crate::collect::{self, Locked};
use crate::heap::Kind;
use crate::sys::memory::OutOfMemory;
use core::ptr::NonNull;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Starts the collector, with every thread and every interior pointer counting.
#[inline]
pub fn start() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.load(Acquire) {
        collect::lock().use_native_rules();
        STARTED.store(true, Release);
    }
}

/// Takes the lock.
pub fn enter() -> Result<Locked, OutOfMemory> {
    start();
    collect::enter().map(|(locked, _)| locked)
}

/// Allocates `size + pad` bytes of a kind that only native interfaces use. See [`allocate_slowly`].
#[inline(always)]
pub fn allocate(kind: Kind, size: usize, pad: usize) -> Option<NonNull<u8>> {
    allocate_cached(kind, size, pad).or_else(|| start_and_allocate(size, pad, kind))
}

#[cold]
#[inline(never)]
fn start_and_allocate(size: usize, pad: usize, kind: Kind) -> Option<NonNull<u8>> {
    start();
    allocate_slowly(kind, size, pad)
}

/// See [`allocate_aligned`].
pub fn allocate_with_alignment(kind: Kind, bytes: usize, alignment: usize) -> Option<NonNull<u8>> {
    start();
    super::observer::allocated(
        allocate_aligned(kind, bytes, alignment, false),
        bytes.saturating_sub(super::PAD),
    )
}
