//! Starting at the first call that needs it, which is also when the environment is read.

use super::allocation::GC_all_interior_pointers;
use super::time_limit::GC_time_limit;
use super::variables::{GC_full_freq, GC_use_entire_heap, Variable};
use super::{control, hooks, kinds, leaks, messages, statistics, threads};
use crate::collect;
use crate::lock;
use crate::lock::{Locked, Once};
use crate::settings::{self, count, read, size};
use crate::sys::{self, SavedErrno};
use crate::threads::Thread;
use core::ffi::{CStr, c_int};

static STARTED: Once = Once::new();

#[inline]
pub fn has_started() -> bool {
    STARTED.is_done()
}

/// Only the thread that really starts the collector joins it.
#[inline]
pub fn start() {
    if !has_started() {
        start_now();
    }
}

/// Takes the lock, with the calling thread joined.
#[inline]
pub fn enter() -> (Locked, &'static Thread) {
    start();
    messages::or_abort(collect::enter())
}

/// Takes the lock, for a call that gives the thread no object.
pub fn lock() -> Locked {
    start();
    lock::lock()
}

#[cold]
fn start_now() {
    let _errno = SavedErrno::save();
    let (locked, thread) = messages::or_abort(collect::enter());
    STARTED.call(&locked, || {
        threads::adopt_first(thread);
        kinds::publish_bounds();
        super::tags::apply(&locked);
        read_environment(&locked);
        hooks::install(&locked);
        super::profiler_hook::install(&locked);
    });
    drop(locked);
    leaks::arrange_final_check();
}

/// libgc asks only whether its switches are set, not to what.
pub fn is_set(name: &CStr) -> bool {
    sys::variable(name).is_some()
}

fn read_environment(locked: &Locked) {
    let switches: [(_, &Variable<c_int>); 4] = [
        (c"GC_ALL_INTERIOR_POINTERS", &GC_all_interior_pointers),
        (c"GC_DONT_GC", &control::GC_dont_gc),
        (c"GC_FIND_LEAK", &leaks::GC_find_leak),
        (c"GC_USE_ENTIRE_HEAP", &GC_use_entire_heap),
    ];
    for (name, switch) in switches {
        if is_set(name) {
            switch.set(1);
        }
    }
    hooks::LOGS.set(is_set(c"GC_PRINT_STATS") || is_set(c"GC_PRINT_VERBOSE_STATS"));
    hooks::DUMPS.set(is_set(c"GC_DUMP_REGULARLY"));
    if let Some(path) = sys::variable(c"GC_LOG_FILE") {
        messages::log_to_file(path, is_set(c"GC_ONLY_LOG_TO_FILE"));
    }

    let number = |name| read(name, "a number above zero", |text| count(text).filter(|&number| number > 0));
    if let Some(divisor) = number(c"GC_FREE_SPACE_DIVISOR") {
        control::GC_free_space_divisor.set(divisor);
    }
    if let Some(frequency) = number(c"GC_FULL_FREQUENCY") {
        GC_full_freq.set(frequency as c_int);
    }
    if let Some(milliseconds) = number(c"GC_PAUSE_TIME_TARGET") {
        GC_time_limit.set(milliseconds);
    }
    if let Some(on) = read(c"GC_FORCE_UNMAP_ON_GCOLLECT", "0 or 1", settings::flag) {
        control::UNMAPS.set(on.into());
    }
    let asked = Some(control::MARKERS.get() as usize).filter(|&markers| markers > 0);
    if let Some(markers) = number(c"GC_MARKERS").or(asked).or_else(|| number(c"GC_NPROCS")) {
        locked.markers().set_limit(markers);
    }
    if is_set(c"GC_ENABLE_INCREMENTAL") {
        control::enable_incremental(locked);
    }

    let bytes = |name| read(name, "a size such as 65536, 512k, 64M or 2G", size);
    if let Some(limit) = bytes(c"GC_MAXIMUM_HEAP_SIZE").or(control::EARLY_LIMIT.get().map(Into::into)) {
        locked.set_heap_limit(limit);
    }
    statistics::note_promised_size(locked);
    if let Some(initial) =
        bytes(c"GC_INITIAL_HEAP_SIZE").filter(|&initial| !control::expand_to(locked, initial))
    {
        messages::complain(format_args!("ignoring GC_INITIAL_HEAP_SIZE: no room for {initial} bytes"));
    }
}
