//! The Rust interface: typed pointers, and here the untyped allocation that they are built on.

mod allocator;
mod anchor;
mod barrier;
mod contents;
mod finalize;
mod forward;
mod gc;
#[cfg(feature = "malloc")]
mod profile;
mod root;
#[cfg(feature = "shared")]
mod shared;
mod tags;
mod weak;

pub use crate::collect::stats::{Mode, Stats};
pub use crate::heap::Kind;
pub use crate::heap::tracer::{TraceFn, Tracer};
pub use crate::sys::memory::OutOfMemory;
pub use allocator::Allocator;
pub use barrier::{copy, enable_write_barrier, write, wrote};
pub use contents::{Described, Plain, PointerFree};
pub use finalize::{FinalizersDeferred, defer_finalizers, run_finalizers};
pub use gc::Gc;
#[cfg(feature = "malloc")]
pub use profile::{profile_heap, write_heap_snapshot};
pub use root::{Root, add_roots, remove_roots};
#[cfg(feature = "shared")]
pub use shared::*;
pub use tags::{MaskError, set_pointer_mask};
pub use weak::Weak;

use crate::alloc::{PAD, native};
use crate::collect::stats::HISTORY;
use crate::heap::GRANULE;
use crate::heap::kind::{Tracing, Traits};
use core::alloc::Layout;
use core::ptr::NonNull;

impl Kind {
    /// A kind of zeroed object whose pointers `trace` reports. `None` if there are about fifty already.
    ///
    /// # Safety
    /// `trace` must report every pointer that keeps an object alive. It runs while the program is stopped,
    /// perhaps on several threads, and may see an object that is half written, or zero but for its first word.
    /// It must read only the object and constant data, and not allocate, lock, panic or use a thread-local.
    pub unsafe fn with_tracer(trace: TraceFn) -> Option<Self> {
        Self::define(Traits { tracing: Tracing::Pure(trace), cleared: true, collected: true })
    }

    /// How many objects of this kind the last collection kept.
    pub fn live_objects(self) -> usize {
        HISTORY.objects[self.index()].get()
    }
}

/// Allocates `size` bytes, aligned to 16. A pointer to any of them, or just past them, keeps the object.
///
/// The pointer is raw: whoever uses it answers for having kept it [where the collector looks](Gc#the-promise).
///
/// ```
/// let words = tidemark::allocate(tidemark::Kind::SCANNED, 24)?.cast::<[usize; 3]>();
/// tidemark::collect();
/// // SAFETY: a local variable has kept the object, and a scanned object starts as zeros.
/// assert_eq!(unsafe { words.read() }, [0; 3]);
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
#[inline(always)]
pub fn allocate(kind: Kind, size: usize) -> Result<NonNull<u8>, OutOfMemory> {
    native::allocate(kind, size, PAD).ok_or(OutOfMemory)
}

/// Like [`allocate`], but a pointer just past the end does not keep the object, so 16 bytes take only 16.
#[inline(always)]
pub fn allocate_exact(kind: Kind, size: usize) -> Result<NonNull<u8>, OutOfMemory> {
    native::allocate(kind, size, 0).ok_or(OutOfMemory)
}

/// Allocates for a typed value. A reference to an empty tail of it points just past it, so there is a pad byte.
#[inline]
fn place(kind: Kind, layout: Layout) -> Result<NonNull<u8>, OutOfMemory> {
    place_padded(kind, layout, PAD)
}

/// Allocates for a value that a pointer to its start will keep, so that only an empty one needs a pad byte.
#[inline(always)]
fn place_exact(kind: Kind, layout: Layout) -> Result<NonNull<u8>, OutOfMemory> {
    place_padded(kind, layout, if layout.size() == 0 { PAD } else { 0 })
}

#[inline(always)]
fn place_padded(kind: Kind, layout: Layout, pad: usize) -> Result<NonNull<u8>, OutOfMemory> {
    let object = match layout.align() {
        ..=GRANULE => native::allocate(kind, layout.size(), pad),
        alignment => crate::alloc::with_finalizers(|| {
            native::allocate_with_alignment(kind, layout.size(), pad, alignment)
        }),
    };
    object.ok_or(OutOfMemory)
}

/// Collects the whole heap, and runs the finalizers that are then due.
pub fn collect() {
    native::start();
    crate::collect::collect();
    finalize::drop_due();
}

/// Keeps collections from happening until it is dropped.
#[must_use = "collections resume when this is dropped"]
#[non_exhaustive]
pub struct CollectionsDisabled;

/// Stops collections, on every thread, while the result lives. The heap grows instead. Calls nest.
///
/// ```
/// let disabled = tidemark::disable_collections();
/// let before = tidemark::stats().collections;
/// for _ in 0..1000 {
///     tidemark::allocate(tidemark::Kind::POINTER_FREE, 50_000)?;
/// }
/// assert_eq!(tidemark::stats().collections, before);
/// drop(disabled);
/// tidemark::collect();
/// assert!(tidemark::stats().collections > before);
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
pub fn disable_collections() -> CollectionsDisabled {
    crate::lock::lock().config().disable();
    CollectionsDisabled
}

impl Drop for CollectionsDisabled {
    fn drop(&mut self) {
        crate::lock::lock().enable_collections();
    }
}

/// Collects as [`collect()`] does, and gives all free memory back to the system, that of every thread's cache too.
pub fn release_memory() {
    collect();
    // Finalizers may have let go of more.
    let _ = crate::collect::with_context(|locked, context| locked.collect_and_release(context));
}

/// Counts `bytes` outside the heap, which a destructor will release, towards the next collection as if they had
/// been allocated.
pub fn add_external_bytes(bytes: usize) {
    if let Ok(locked) = native::enter() {
        locked.add_outside_bytes(bytes);
    }
}

/// Takes back bytes that [`add_external_bytes`] has counted, when the program releases them without a collection.
pub fn remove_external_bytes(bytes: usize) {
    crate::lock::lock().remove_outside_bytes(bytes);
}

/// Zeroes the 32 KiB of stack below the caller, where functions that have returned leave addresses behind.
///
/// Later calls reuse that memory without writing all of it, so those addresses can keep garbage alive. This
/// is never needed for safety. It helps a runtime whose main loop never returns, and a test of what is freed.
#[inline(always)]
pub fn wipe_stack() {
    crate::sys::wipe_stack::<{ 32 << 10 }>();
}

/// Makes allocation fail rather than use more than `bytes` for objects. Zero removes the limit.
pub fn set_heap_limit(bytes: usize) {
    if let Ok(locked) = native::enter() {
        locked.set_heap_limit(bytes);
    }
}

/// Asks for pauses of at most about `goal`, or with `None` for every collection in one pause.
pub fn set_pause_goal(goal: Option<core::time::Duration>) {
    if let Ok(locked) = native::enter() {
        locked.config().set_pause_goal(goal);
    }
}

/// Collects at every so many allocations, to flush out pointers that the collector cannot see. Zero ends that.
pub fn set_stress(every: usize) {
    if let Ok(locked) = native::enter() {
        locked.set_stress(every);
    }
}

/// Figures about the heap.
///
/// ```
/// let before = tidemark::stats().collections;
/// tidemark::collect();
/// assert!(tidemark::stats().collections > before);
/// ```
pub fn stats() -> Stats {
    native::enter().map(|locked| locked.stats()).unwrap_or_default()
}
