//! Adding roots, and taking static data out of them.

use super::variables::variables;
use super::{messages, start};
use crate::collect::Rules;
use crate::lock;
use crate::mark::interior;
use crate::sys::modules::{self, Module};
use core::ffi::{c_char, c_int};
use core::ops::Range;

type SegmentFilter = unsafe extern "C" fn(module: *const c_char, start: usize, bytes: usize) -> c_int;

variables! {
    #[unsafe(no_mangle)] GC_no_dls: c_int = 0, GC_set_no_dls, GC_get_no_dls;
    FILTER: Option<SegmentFilter> = None;
}

/// The program speaks only for its own objects. If it uses our other interfaces too, all data counts.
pub fn scans_data(module: &Module, segment: Range<usize>) -> bool {
    // SAFETY: the program gave the filter for this purpose.
    let accepts =
        |filter: SegmentFilter| unsafe { filter(module.name.as_ptr(), segment.start, segment.len()) } != 0;
    (!GC_no_dls.is_on() && FILTER.get().is_none_or(accepts)) || lock::lock().config().rules() > Rules::Libgc
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_has_static_roots_callback(filter: Option<SegmentFilter>) {
    FILTER.set(filter);
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_tmp_root(address: usize) -> c_int {
    let mut found = false;
    modules::while_locked(&mut || {
        let _locked = lock::lock();
        let holds =
            |module: &Module| module.data().any(|data| data.contains(&address) && scans_data(module, data));
        // SAFETY: the loader is locked.
        unsafe { modules::for_each_module(|module| found |= holds(module)) };
    });
    found.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_add_roots(low: usize, high: usize) {
    messages::or_abort(start::lock().roots().registered.insert(low..high, 0));
}

#[unsafe(no_mangle)]
extern "C" fn GC_remove_roots(low: usize, high: usize) {
    lock::lock().roots().registered.remove_within(low..high);
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_roots() {
    lock::lock().roots().registered.remove_within(0..usize::MAX);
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

/// Lets a pointer this far into an object keep it.
pub fn allow_offset(offset: usize) {
    if !interior::allow(offset) {
        messages::abort(format_args!(
            "a displacement must be below {}, not {offset}",
            interior::OFFSET_LIMIT
        ));
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_displacement(offset: usize) {
    allow_offset(offset);
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_stack(result: usize) -> usize {
    core::hint::black_box(&mut [0u8; 2048]);
    result
}
