//! Starting collections, holding them off, sizing the heap, and the lock.

use super::leaks::GC_find_leak;
use super::start::{self, has_started};
use super::statistics;
use super::variables::variables;
use crate::collect::{self, Cause};
use crate::heap::cards;
use crate::lock;
use crate::lock::Locked;
use core::ffi::{c_int, c_uint};
use core::num::NonZeroUsize;

pub type StopFn = unsafe extern "C" fn() -> c_int;

const DEFAULT_DIVISOR: usize = 3;

variables! {
    #[unsafe(no_mangle)] pub GC_dont_gc: c_int = 0;
    #[unsafe(no_mangle)]
    pub GC_free_space_divisor: usize = DEFAULT_DIVISOR;
    #[unsafe(no_mangle)] pub GC_parallel: c_int = 0;
    pub UNMAPS: c_int = 0;
    /// The program's stop function, and the one that replaces it during one explicit collection.
    pub STOP: Option<StopFn> = None;
    STOP_INSTEAD: Option<StopFn> = None;
    /// Settings that wait for the start, where the environment can overrule them.
    pub MARKERS: c_uint = 0;
    pub EARLY_LIMIT: Option<NonZeroUsize> = None;
    /// How many calls of [`hold`] the lock's holder has not undone.
    HOLDS: usize = 0;
}

pub extern "C" fn never_stop() -> c_int {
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
    let collected = if stop.is_none() && cause == Cause::Explicit && !unmap {
        collect::collect_explicitly().is_ok()
    } else {
        collect::with_context(|locked, context| {
            STOP_INSTEAD.set(stop);
            let result =
                if unmap { locked.collect_and_release(context) } else { locked.collect(context, cause) };
            STOP_INSTEAD.set(None);
            result.is_ok()
        }) == Ok(true)
    };
    collect::after_slow_path();
    collected
}

/// A stop function has no say once memory has run out. Returns whether there was one to overrule.
#[cold]
pub fn collect_despite_stop_function() -> bool {
    STOP.get().is_some() && collect(Some(never_stop), Cause::Scarcity, false)
}

/// Does a paced collection, or a slice of one, if `wanted`. Returns whether further slices are to come.
pub fn advance_if(wanted: impl Fn(&Locked) -> bool) -> bool {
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

variables! {
    /// Whether the program promises a write barrier. Only the first [`enable_incremental`] asks.
    pub MANUAL_DIRTY_BITS: c_int = 0;
    WAS_INCREMENTAL: bool = false;
}

pub fn enable_incremental(locked: &Locked) {
    if GC_find_leak.is_on() || start::is_set(c"GC_DISABLE_INCREMENTAL") {
        return;
    }
    locked.config().request_short_pauses();
    // Without memory for the cards, the kernel still reports writes.
    if !WAS_INCREMENTAL.get() && MANUAL_DIRTY_BITS.is_on() && locked.enable_write_barrier().is_ok() {
        // libgc never marks a new object before the next allocation, so its clients may leave those stores out.
        cards::forgive_initialisation();
    }
    WAS_INCREMENTAL.set(true);
}

/// Lets the heap reach `bytes` before it collects. The pages are mapped, and not touched.
pub fn expand_to(locked: &Locked, bytes: usize) -> bool {
    let granted = locked.heap().map_at_least(bytes).is_ok();
    if granted {
        locked.config().raise_least_heap(bytes);
        statistics::note_promised_size(locked);
    }
    granted
}

/// Limits the heap, now or at the start. Zero removes the limit.
pub fn set_heap_limit(bytes: usize) {
    let locked = lock::lock();
    EARLY_LIMIT.set(NonZeroUsize::new(bytes));
    if has_started() {
        locked.set_heap_limit(bytes);
        statistics::note_promised_size(&locked);
    }
}

/// Markers are started for each collection that repays them, so this only says how many there may be.
pub fn publish_markers(locked: &Locked) {
    if !GC_parallel.is_on() {
        GC_parallel.set(locked.markers().limit() as c_int - 1);
    }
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

/// Holds collections off until the matching `GC_enable`.
pub fn disable(_: &Locked) {
    GC_dont_gc.set(GC_dont_gc.get() + 1);
}

/// Completes a collection that is between its slices, and lets no other begin.
pub fn finish_and_disable() {
    start::start();
    let result = collect::with_context(|locked, context| {
        if locked.is_incremental() && locked.is_collecting() {
            // A collection that is held off already, or whose threads do not stop, stays unfinished.
            let _ = locked.collect(context, Cause::Explicit);
        }
        disable(locked);
    });
    if result.is_err() {
        disable(&lock::lock());
    }
}
