//! Adding and removing roots.

use crate::libgc::roots::{FILTER, GC_no_dls, SegmentFilter, allow_offset, is_in_scanned_data};
use crate::libgc::{messages, start};
use crate::lock;
use core::ffi::c_int;

accessors! {
    GC_set_no_dls, GC_get_no_dls => GC_no_dls: c_int;
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_has_static_roots_callback(filter: Option<SegmentFilter>) {
    FILTER.set(filter);
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_tmp_root(address: usize) -> c_int {
    is_in_scanned_data(address).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_add_roots(low: usize, high: usize) {
    messages::or_abort(start::lock().roots().add_range(low..high));
}

#[unsafe(no_mangle)]
extern "C" fn GC_remove_roots(low: usize, high: usize) {
    lock::lock().roots().remove_ranges(low..high);
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_roots() {
    lock::lock().roots().remove_ranges(0..usize::MAX);
}

/// Without the memory to record it, the range is still scanned, which loses nothing.
#[unsafe(no_mangle)]
extern "C" fn GC_exclude_static_roots(low: usize, high: usize) {
    if low < high {
        let _ = lock::lock().roots().exclude(low..high);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_exclusion_table() {
    lock::lock().roots().clear_exclusions();
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_displacement(offset: usize) {
    allow_offset(offset);
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_stack(result: usize) -> usize {
    crate::sys::wipe_stack::<2048>();
    result
}
