//! Starting collections, holding them off, sizing the heap, and the lock.

use super::leaks::GC_find_leak;
use super::start::{self, has_started};
use super::variables::variables;
use super::{Callback, statistics};
use crate::collect::{self, Cause, Schedule};
use crate::heap::PAGE;
use crate::heap::space::SPACE;
use crate::lock;
use crate::lock::Locked;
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
    /// How many calls of [`hold`] the lock's holder has not undone.
    HOLDS: usize = 0;
}

extern "C" fn never_stop() -> c_int {
    0
}

#[inline]
pub fn may_collect() -> bool {
    // SAFETY: the program gave the function to be called under the lock.
    !GC_dont_gc.is_on() && STOP_INSTEAD.get().or(STOP.get()).is_none_or(|stop| unsafe { stop() } == 0)
}

/// The headroom that the divisor asks for, as a percentage of the default.
pub fn headroom_percent() -> usize {
    (100 * DEFAULT_DIVISOR).checked_div(GC_free_space_divisor.get()).map_or(100, |percent| percent.max(1))
}

/// Does a full collection and lets finalizers run. Returns whether it took place.
pub fn collect(stop: Option<StopFn>, cause: Cause, unmap: bool) -> bool {
    start::start();
    let collected = collect::with_context(|locked, context| {
        STOP_INSTEAD.set(stop);
        let result = if unmap { locked.collect_and_release(context) } else { locked.collect(context, cause) };
        STOP_INSTEAD.set(None);
        result.is_ok()
    });
    collect::after_slow_path();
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
fn advance_if(wanted: impl Fn(&Locked) -> bool) -> bool {
    if !wanted(&start::lock()) {
        return false;
    }
    let more = collect::with_context(|locked, context| {
        if wanted(locked) {
            locked.advance(context);
        }
        locked.is_collecting() && locked.is_incremental() && locked.may_collect()
    });
    collect::after_slow_path();
    more == Ok(true)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_collect_a_little() -> c_int {
    advance_if(|locked| locked.is_collecting() || locked.is_collection_due()).into()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_start_incremental_collection() {
    advance_if(Locked::is_incremental);
}

pub fn enable_incremental(locked: &Locked) {
    if !GC_find_leak.is_on() && !start::is_set(c"GC_DISABLE_INCREMENTAL") {
        locked.config().request_short_pauses();
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_enable_incremental() {
    enable_incremental(&start::lock());
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_incremental_mode() -> c_int {
    lock::lock().is_incremental().into()
}

/// `GC_PROTECTS_NONE`: tracked pages can be written by system calls too.
#[unsafe(no_mangle)]
extern "C" fn GC_incremental_protection_needs() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn GC_disable() {
    let _locked = lock::lock();
    GC_dont_gc.set(GC_dont_gc.get() + 1);
}

#[unsafe(no_mangle)]
extern "C" fn GC_enable() {
    let _locked = lock::lock();
    GC_dont_gc.set((GC_dont_gc.get() - 1).max(0));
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

/// Lets the heap reach `bytes` before it collects. The pages are mapped, and not touched.
pub fn expand_to(locked: &Locked, bytes: usize) -> bool {
    let missing = (bytes / PAGE).saturating_sub(SPACE.page_count());
    let limit = locked.heap().pages.limit;
    let granted = bytes / PAGE <= limit && (missing == 0 || locked.heap().pages.grow(missing).is_ok());
    if granted {
        locked.config().raise_least_heap(bytes);
        statistics::note_promised_size(locked);
    }
    granted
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
    let locked = lock::lock();
    EARLY_LIMIT.set(NonZeroUsize::new(bytes));
    if has_started() {
        locked.set_heap_limit(bytes);
        statistics::note_promised_size(&locked);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_markers_count(markers: c_uint) {
    MARKERS.set(markers);
}

/// Markers are started for each collection that repays them, so this only says how many there may be.
pub fn publish_markers(locked: &Locked) {
    if !GC_parallel.is_on() {
        GC_parallel.set(locked.markers().limit() as c_int - 1);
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
    start::enter().0.leave_held();
    HOLDS.set(HOLDS.get() + 1);
}

/// Undoes one [`hold`], if the calling thread has made one.
pub fn let_go() {
    if lock::is_held() && HOLDS.get() > 0 {
        HOLDS.set(HOLDS.get() - 1);
        // SAFETY: the count shows that `hold` left a token on this thread.
        drop(unsafe { Locked::reclaim() });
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
