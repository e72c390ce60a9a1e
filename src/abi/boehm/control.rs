//! Collections, the size of the heap, and the lock.

use super::Callback;
use crate::collect::{Cause, Schedule};
use crate::heap::cards;
use crate::libgc::control::{
    GC_dont_gc, GC_free_space_divisor, GC_parallel, MARKERS, STOP, StopFn, UNMAPS, advance_if, collect,
    enable_incremental, expand_to, hold, let_go, never_stop, publish_markers, set_heap_limit,
};
use crate::libgc::control::{disable, finish_and_disable};
use crate::libgc::start::{self};
use crate::libgc::statistics;
use crate::lock;
use crate::lock::Locked;
use core::ffi::{c_int, c_uint, c_void};

accessors! {
    GC_set_free_space_divisor, GC_get_free_space_divisor => GC_free_space_divisor: usize;
    GC_set_force_unmap_on_gcollect, GC_get_force_unmap_on_gcollect => UNMAPS: c_int;
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_gcollect() {
    collect(None, Cause::Explicit, UNMAPS.is_on());
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_gcollect_and_unmap() {
    collect(Some(never_stop), Cause::Explicit, true);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_try_to_collect(stop: Option<StopFn>) -> c_int {
    collect(stop, Cause::Explicit, false).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_stop_func(stop: Option<StopFn>) {
    STOP.set(stop);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_stop_func() -> StopFn {
    STOP.get().unwrap_or(never_stop)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_collect_a_little() -> c_int {
    advance_if(|locked| locked.is_collecting() || locked.is_collection_due()).into()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_start_incremental_collection() {
    advance_if(Locked::is_incremental);
}

#[unsafe(no_mangle)]
extern "C" fn GC_enable_incremental() {
    enable_incremental(&start::lock());
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_incremental_mode() -> c_int {
    lock::lock().is_incremental().into()
}

/// `GC_VDB_UFFDWP`: the kernel records writes, by way of `userfaultfd`.
const WRITE_TRACKING: c_uint = 0x80;
/// `GC_VDB_MANUAL`: the program records them.
const WRITE_BARRIER: c_uint = 2;

#[unsafe(no_mangle)]
extern "C" fn GC_get_supported_vdbs() -> c_uint {
    WRITE_TRACKING | WRITE_BARRIER
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_actual_vdb() -> c_uint {
    let in_use = if cards::is_on() { WRITE_BARRIER } else { WRITE_TRACKING };
    if lock::lock().is_incremental() { in_use } else { 0 }
}

/// `GC_PROTECTS_NONE`: tracked pages can be written by system calls too.
#[unsafe(no_mangle)]
extern "C" fn GC_incremental_protection_needs() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn GC_disable() {
    disable(&lock::lock());
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_finish_and_disable() {
    finish_and_disable();
}

#[unsafe(no_mangle)]
extern "C" fn GC_enable() {
    let locked = lock::lock();
    GC_dont_gc.set((GC_dont_gc.get() - 1).max(0));
    locked.catch_up();
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_disabled() -> c_int {
    GC_dont_gc.is_on().into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_disable_automatic_collection(disabled: c_int) {
    lock::lock().config().set_schedule(if disabled != 0 { Schedule::Manual } else { Schedule::Automatic });
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_disable_automatic_collection() -> c_int {
    (lock::lock().config().schedule() == Schedule::Manual).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_expand_hp(bytes: usize) -> c_int {
    let locked = start::lock();
    let granted = expand_to(&locked, statistics::heap_size().saturating_add(bytes));
    statistics::announce_resize();
    granted.into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_max_heap_size(bytes: usize) {
    set_heap_limit(bytes);
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_markers_count(markers: c_uint) {
    MARKERS.set(markers);
}

#[unsafe(no_mangle)]
extern "C" fn GC_start_mark_threads() {
    publish_markers(&start::lock());
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_parallel() -> c_int {
    GC_parallel.get()
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_call_with_alloc_lock(function: Callback, data: *mut c_void) -> *mut c_void {
    let (locked, _) = start::enter();
    locked.count_towards_bias();
    // SAFETY: the caller gave the function for this data.
    unsafe { function(data) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_alloc_lock() {
    hold();
}

#[unsafe(no_mangle)]
extern "C" fn GC_alloc_unlock() {
    let_go();
}

/// The lock has no shared mode, so readers take turns.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_call_with_reader_lock(
    function: Callback,
    data: *mut c_void,
    _release: c_int,
) -> *mut c_void {
    // SAFETY: the caller gave the function for this data.
    unsafe { GC_call_with_alloc_lock(function, data) }
}
