//! Starting collections, holding them off, sizing the heap, and the lock.

use super::leaks::GC_find_leak;
use super::start::{self, has_started};
use super::variables::variables;
use super::{Callback, statistics};
use crate::collect::{self, Cause, Collector, embedder};
use crate::heap::PAGE;
use crate::heap::space::SPACE;
use core::ffi::{c_int, c_uint, c_void};
use core::num::NonZeroUsize;

type StopFn = unsafe extern "C" fn() -> c_int;

const DEFAULT_DIVISOR: usize = 3;

variables! {
    #[unsafe(no_mangle)] pub GC_dont_gc: c_int = 0;
    #[unsafe(no_mangle)]
    pub GC_free_space_divisor: usize = DEFAULT_DIVISOR, GC_set_free_space_divisor, GC_get_free_space_divisor;
    #[unsafe(no_mangle)] pub GC_parallel: c_int = 0;
    pub UNMAPS: c_int = 0, GC_set_force_unmap_on_gcollect, GC_get_force_unmap_on_gcollect;
    /// The program's stop function, and the one that replaces it during one explicit collection.
    STOP: Option<StopFn> = None;
    STOP_INSTEAD: Option<StopFn> = None;
    /// Settings that wait for the start, where the environment can overrule them.
    pub MARKERS: c_uint = 0;
    pub EARLY_LIMIT: Option<NonZeroUsize> = None;
    /// How many calls of `GC_alloc_lock` found the lock held by their own thread.
    NESTED_LOCKS: usize = 0;
}

extern "C" fn never_stop() -> c_int {
    0
}

#[inline]
pub fn may_collect() -> bool {
    // SAFETY: the program gave the function to be called under the lock.
    !GC_dont_gc.is_on() && STOP_INSTEAD.get().or(STOP.get()).is_none_or(|stop| unsafe { stop() } == 0)
}

/// The room for garbage that the divisor asks for, as a percentage of the default.
pub fn room_percent() -> usize {
    (100 * DEFAULT_DIVISOR).checked_div(GC_free_space_divisor.get()).map_or(100, |percent| percent.max(1))
}

/// Does a full collection and lets finalizers run. Returns whether it took place.
pub fn collect(stop: Option<StopFn>, cause: Cause, unmap: bool) -> bool {
    start::start();
    let collected = collect::with_context(|collector, context| {
        STOP_INSTEAD.set(stop);
        let collected = collector.collect(context, cause);
        STOP_INSTEAD.set(None);
        if collected && unmap {
            collector.heap.pages.release_beyond(0);
        }
        collected
    });
    embedder::current().at_safe_point();
    collected == Ok(true)
}

/// A stop function has no say once memory has run out. Returns whether there was one to overrule.
#[cold]
pub fn collect_despite_stop_function() -> bool {
    STOP.get().is_some() && collect(Some(never_stop), Cause::Scarcity, false)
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

/// Does a paced collection, or a slice of one, if `wanted`. Returns whether further slices are to come.
fn advance_if(wanted: impl Fn(&Collector) -> bool) -> bool {
    if !wanted(&start::lock()) {
        return false;
    }
    let more = collect::with_context(|collector, context| {
        if wanted(collector) {
            collector.advance(context);
        }
        collector.is_collecting() && collector.is_incremental() && collector.may_collect()
    });
    embedder::current().at_safe_point();
    more == Ok(true)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_collect_a_little() -> c_int {
    let is_due =
        |collector: &Collector| !collector.manual && collector.pacer.allocated() >= collector.pacer.room();
    advance_if(|collector| collector.is_collecting() || is_due(collector)).into()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_start_incremental_collection() {
    advance_if(Collector::is_incremental);
}

pub fn enable_incremental(collector: &mut Collector) {
    collector.settings.incremental |= !GC_find_leak.is_on() && !start::is_set(c"GC_DISABLE_INCREMENTAL");
}

#[unsafe(no_mangle)]
extern "C" fn GC_enable_incremental() {
    enable_incremental(&mut start::lock());
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_incremental_mode() -> c_int {
    collect::lock().is_incremental().into()
}

/// `GC_PROTECTS_NONE`: tracked pages can be written by system calls too.
#[unsafe(no_mangle)]
extern "C" fn GC_incremental_protection_needs() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn GC_disable() {
    let _locked = collect::lock();
    GC_dont_gc.set(GC_dont_gc.get() + 1);
}

#[unsafe(no_mangle)]
extern "C" fn GC_enable() {
    let _locked = collect::lock();
    GC_dont_gc.set((GC_dont_gc.get() - 1).max(0));
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_disabled() -> c_int {
    GC_dont_gc.is_on().into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_disable_automatic_collection(disabled: c_int) {
    collect::lock().manual = disabled != 0;
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_disable_automatic_collection() -> c_int {
    collect::lock().manual.into()
}

/// Lets the heap reach `bytes` before it collects. The pages are mapped, and not touched.
pub fn expand_to(collector: &mut Collector, bytes: usize) -> bool {
    let missing = (bytes / PAGE).saturating_sub(SPACE.page_count());
    let granted = bytes / PAGE <= collector.heap.pages.limit
        && (missing == 0 || collector.heap.pages.grow(missing).is_ok());
    if granted {
        collector.pacer.least_heap = collector.pacer.least_heap.max(bytes);
        statistics::note_promised_size(collector);
    }
    granted
}

#[unsafe(no_mangle)]
extern "C" fn GC_expand_hp(bytes: usize) -> c_int {
    let mut collector = start::lock();
    let granted = expand_to(&mut collector, statistics::heap_size().saturating_add(bytes));
    statistics::announce_resize();
    granted.into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_max_heap_size(bytes: usize) {
    let mut collector = collect::lock();
    EARLY_LIMIT.set(NonZeroUsize::new(bytes));
    if has_started() {
        collector.set_heap_limit(bytes);
        statistics::note_promised_size(&collector);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_markers_count(markers: c_uint) {
    MARKERS.set(markers);
}

/// Markers are started for each collection that repays them, so this only says how many there may be.
pub fn publish_markers(collector: &Collector) {
    if !GC_parallel.is_on() {
        GC_parallel.set(collector.markers.limit() as c_int - 1);
    }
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
    let _locked = start::enter();
    // SAFETY: the caller gave the function for this data.
    unsafe { function(data) }
}

/// Takes the lock until [`let_go`].
pub fn hold() {
    if collect::holds_lock() {
        NESTED_LOCKS.set(NESTED_LOCKS.get() + 1);
    } else {
        core::mem::forget(start::enter());
    }
}

/// Undoes one [`hold`], if the calling thread has made one.
pub fn let_go() {
    match NESTED_LOCKS.get() {
        _ if !collect::holds_lock() => {}
        // SAFETY: the outermost `hold` forgot its guard.
        0 => unsafe { collect::unlock() },
        nested => NESTED_LOCKS.set(nested - 1),
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_alloc_lock() {
    hold();
}

#[unsafe(no_mangle)]
extern "C" fn GC_alloc_unlock() {
    let_go();
}
