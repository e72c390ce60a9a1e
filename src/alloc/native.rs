//! What our own interfaces, for C and for Rust, have in common: they put the native rules in force.

use super::{allocate_aligned, allocate_cached, allocate_slowly, observer, with_finalizers};
use crate::collect::{self, Ephemeron, Rules};
use crate::heap::Kind;
use crate::lock::{self, Locked, Once};
use crate::sys::memory::OutOfMemory;
use core::ptr::NonNull;

/// Makes every thread and every interior pointer count.
#[inline]
pub fn start() {
    static STARTED: Once = Once::new();
    if !STARTED.is_done() {
        let locked = lock::lock();
        STARTED.call(&locked, || locked.adopt_rules(Rules::Native));
    }
}

/// Takes the lock, with the collector started under the native rules.
pub fn enter() -> Result<Locked, OutOfMemory> {
    start();
    collect::enter().map(|(locked, _)| locked)
}

/// Allocates `size + pad` bytes of a kind that only native interfaces use. It may run finalizers.
#[inline(always)]
pub fn allocate(kind: Kind, size: usize, pad: usize) -> Option<NonNull<u8>> {
    allocate_cached(kind, size, pad).or_else(|| start_and_allocate(size, pad, kind))
}

#[cold]
#[inline(never)]
fn start_and_allocate(size: usize, pad: usize, kind: Kind) -> Option<NonNull<u8>> {
    start();
    with_finalizers(|| allocate_slowly(kind, size, pad))
}

/// Allocates `size + pad` bytes at a multiple of `alignment`, a power of two. It runs no finalizer.
#[inline(never)]
pub fn allocate_with_alignment(kind: Kind, size: usize, pad: usize, alignment: usize) -> Option<NonNull<u8>> {
    start();
    observer::allocated(allocate_aligned(kind, size.saturating_add(pad), alignment, false), size)
}

/// Allocates an ephemeron. It may run finalizers.
pub fn new_ephemeron(key: usize, value: usize) -> Result<NonNull<Ephemeron>, OutOfMemory> {
    let place = allocate(Kind::POINTER_FREE, size_of::<Ephemeron>(), 0).ok_or(OutOfMemory)?.cast();
    // SAFETY: the object is new, pointer-free and large enough.
    unsafe { enter()?.weak_links().add_ephemeron(place.as_ptr(), key, value) }?;
    Ok(place)
}
