//! Steering the collector, and its statistics.

use super::status;
use crate::alloc::native;
use crate::api;
use crate::collect::stats::Stats;
use core::ffi::c_int;
use core::time::Duration;

/// Starts the collector, which any other call also does. May wait for the lock.
/// Returns 0, or -1 with ENOMEM.
#[unsafe(no_mangle)]
pub extern "C" fn gc_init() -> c_int {
    status(native::enter().map(drop))
}

/// Collects the whole heap, unless collection is disabled.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_collect() {
    api::collect();
}

/// Stops all collection until the matching gc_enable; the heap grows instead. Calls nest. May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_disable() {
    crate::lock::lock().config().disable();
}

/// Undoes one gc_disable. May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_enable() {
    crate::lock::lock().enable_collections();
}

/// Asks for short pauses: automatic collections are then done in slices, where the system can track writes.
/// May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_enable_incremental() {
    if let Ok(locked) = native::enter() {
        locked.config().request_short_pauses();
    }
}

/// Asks for pauses of at most about so many `milliseconds`, as gc_enable_incremental does for 1. With 0, every
/// collection is done in one pause again. May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_set_pause_goal(milliseconds: f64) {
    let _floats = crate::sys::QuietFloats::begin();
    api::set_pause_goal(
        Duration::try_from_secs_f64(milliseconds / 1000.0).ok().filter(|goal| !goal.is_zero()),
    );
}

/// Makes allocation fail rather than use more than `bytes` for objects; 0 removes the limit.
/// May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_set_heap_limit(bytes: usize) {
    api::set_heap_limit(bytes);
}

/// Collects the whole heap and gives all free memory back to the system, that of every thread's cache too.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_release_memory() {
    api::release_memory();
}

/// Counts `bytes` outside the heap, which a finalizer will release, towards the next collection as if they had
/// been allocated. May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_add_external_bytes(bytes: usize) {
    api::add_external_bytes(bytes);
}

/// Takes back bytes that gc_add_external_bytes has counted, when the program releases them without waiting for a
/// finalizer. May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_remove_external_bytes(bytes: usize) {
    api::remove_external_bytes(bytes);
}

/// Fills in `stats`, whose `size` is sizeof(gc_stats). May wait for the lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_get_stats(stats: *mut Stats, size: usize) {
    let present = api::stats();
    // SAFETY: the caller's structure has `size` bytes.
    unsafe {
        stats.cast::<u8>().copy_from_nonoverlapping((&raw const present).cast(), size.min(size_of::<Stats>()))
    };
}
