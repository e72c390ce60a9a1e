//! Settings, and the exported variables.
//!
//! A program may assign to an exported variable at any time, and the loader may have moved it into the
//! program's own data. So the variable is the only copy, and is read each time that it matters.

use core::cell::UnsafeCell;
use core::ffi::c_int;

/// A value of at most one word, which C may read and write without telling us.
#[repr(transparent)]
pub struct Variable<T>(UnsafeCell<T>);

// SAFETY: each access is one aligned load or store, which our targets do not tear.
unsafe impl<T> Sync for Variable<T> {}

impl<T: Copy> Variable<T> {
    pub const fn new(value: T) -> Self {
        const { assert!(size_of::<T>() <= size_of::<usize>()) };
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the cell always holds a value, and no reference to that is ever made.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: as in `get`.
        unsafe { self.0.get().write_volatile(value) }
    }
}

impl Variable<c_int> {
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.get() != 0
    }
}

/// Defines [`Variable`]s, each with its exported setter and getter if it names them.
macro_rules! variables {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident: $type:ty = $initial:expr $(, $set:ident, $get:ident)?;)*) => {$(
        $(#[$attribute])*
        $visibility static $name: super::variables::Variable<$type> = super::variables::Variable::new($initial);
        $(
            #[unsafe(no_mangle)]
            extern "C" fn $set(value: $type) {
                $name.set(value);
            }

            #[unsafe(no_mangle)]
            extern "C" fn $get() -> $type {
                $name.get()
            }
        )?
    )*};
}
pub(super) use variables;

// These tune mechanisms that this collector does not have, so they are only remembered.
variables! {
    #[unsafe(no_mangle)] GC_dont_expand: c_int = 0, GC_set_dont_expand, GC_get_dont_expand;
    #[unsafe(no_mangle)] GC_dont_precollect: c_int = 0, GC_set_dont_precollect, GC_get_dont_precollect;
    #[unsafe(no_mangle)] pub GC_full_freq: c_int = 19, GC_set_full_freq, GC_get_full_freq;
    #[unsafe(no_mangle)] GC_java_finalization: c_int = 1, GC_set_java_finalization, GC_get_java_finalization;
    #[unsafe(no_mangle)] GC_max_retries: usize = 0, GC_set_max_retries, GC_get_max_retries;
    #[unsafe(no_mangle)] pub GC_non_gc_bytes: usize = 0, GC_set_non_gc_bytes, GC_get_non_gc_bytes;
    #[unsafe(no_mangle)] pub GC_time_limit: usize = 999_999, GC_set_time_limit, GC_get_time_limit;
    #[unsafe(no_mangle)] pub GC_use_entire_heap: c_int = 0;
    TIME_LIMIT_NANOSECONDS: usize = 0;
    BYTES_PER_FINALIZER: usize = 10_000, GC_set_allocd_bytes_per_finalizer, GC_get_allocd_bytes_per_finalizer;
    MANUAL_DIRTY_BITS: c_int = 0, GC_set_manual_vdb_allowed, GC_get_manual_vdb_allowed;
    PRIOR_ATTEMPTS: c_int = 1, GC_set_max_prior_attempts, GC_get_max_prior_attempts;
    LEAST_BYTES: usize = 1, GC_set_min_bytes_allocd, GC_get_min_bytes_allocd;
    RATE: c_int = 10, GC_set_rate, GC_get_rate;
    SUSPEND_SIGNAL: c_int = libc::SIGPWR, GC_set_suspend_signal, GC_get_suspend_signal;
    RESTART_SIGNAL: c_int = libc::SIGXCPU, GC_set_thr_restart_signal, GC_get_thr_restart_signal;
}

#[repr(C)]
struct TimeLimit {
    milliseconds: usize,
    nanoseconds: usize,
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_time_limit_tv(limit: TimeLimit) {
    GC_time_limit.set(limit.milliseconds);
    TIME_LIMIT_NANOSECONDS.set(limit.nanoseconds);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_time_limit_tv() -> TimeLimit {
    TimeLimit { milliseconds: GC_time_limit.get(), nanoseconds: TIME_LIMIT_NANOSECONDS.get() }
}

/// Exports functions that have nothing to do here. C lets a callee ignore its arguments.
macro_rules! needless {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {}
    )*};
}

// The kernel reports writes.
needless!(GC_change_stubborn GC_end_stubborn_change GC_debug_change_stubborn GC_debug_end_stubborn_change);
// The collector's own handlers see to every fork.
needless!(GC_set_handle_fork GC_atfork_prepare GC_atfork_parent GC_atfork_child);
// A stopped thread tells where its signal stack is, and the finalizers' tables are always roots.
needless!(GC_register_altstack GC_push_finalizer_structures);
// The first exists to be opaque to the caller's compiler, and the second to free handles on Windows.
needless!(GC_noop1 GC_deinit);
