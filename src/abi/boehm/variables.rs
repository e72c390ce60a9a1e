//! Settings that are only remembered, and functions that have nothing to do here.

use crate::libgc::variables::{
    BYTES_PER_FINALIZER, GC_dont_expand, GC_dont_precollect, GC_full_freq, GC_java_finalization,
    GC_max_retries, GC_non_gc_bytes, LEAST_BYTES, MAY_PROTECT_PAGES, PRIOR_ATTEMPTS, RATE, RESTART_SIGNAL,
    SUSPEND_SIGNAL,
};
use core::ffi::c_int;

accessors! {
    GC_set_dont_expand, GC_get_dont_expand => GC_dont_expand: c_int;
    GC_set_dont_precollect, GC_get_dont_precollect => GC_dont_precollect: c_int;
    GC_set_full_freq, GC_get_full_freq => GC_full_freq: c_int;
    GC_set_java_finalization, GC_get_java_finalization => GC_java_finalization: c_int;
    GC_set_max_retries, GC_get_max_retries => GC_max_retries: usize;
    GC_set_non_gc_bytes, GC_get_non_gc_bytes => GC_non_gc_bytes: usize;
    GC_set_allocd_bytes_per_finalizer, GC_get_allocd_bytes_per_finalizer => BYTES_PER_FINALIZER: usize;
    GC_set_mprotect_vdb_allowed, GC_get_mprotect_vdb_allowed => MAY_PROTECT_PAGES: c_int;
    GC_set_max_prior_attempts, GC_get_max_prior_attempts => PRIOR_ATTEMPTS: c_int;
    GC_set_min_bytes_allocd, GC_get_min_bytes_allocd => LEAST_BYTES: usize;
    GC_set_rate, GC_get_rate => RATE: c_int;
    GC_set_suspend_signal, GC_get_suspend_signal => SUSPEND_SIGNAL: c_int;
    GC_set_thr_restart_signal, GC_get_thr_restart_signal => RESTART_SIGNAL: c_int;
}

/// Exports functions that have nothing to do here. C lets a callee ignore its arguments.
macro_rules! needless {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {}
    )*};
}

// A change is reported once it is over.
needless!(GC_change_stubborn GC_debug_change_stubborn);
// The collector's own handlers see to every fork.
needless!(GC_set_handle_fork GC_atfork_prepare GC_atfork_parent GC_atfork_child);
// A stopped thread tells where its signal stack is, and the finalizers' tables are always roots.
needless!(GC_register_altstack GC_push_finalizer_structures);
// These exist to be opaque to the caller's compiler.
needless!(GC_noop1 GC_noop1_ptr);
// It frees handles on Windows.
needless!(GC_deinit);
