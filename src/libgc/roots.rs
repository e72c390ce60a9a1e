//! Adding roots, and taking static data out of them.

use super::messages;
use super::variables::variables;
use crate::collect::Rules;
use crate::lock;
use crate::mark::interior;
use crate::sys::modules::{self, Module};
use core::ffi::{c_char, c_int};
use core::ops::Range;

pub type SegmentFilter = unsafe extern "C" fn(module: *const c_char, start: usize, bytes: usize) -> c_int;

variables! {
    #[unsafe(no_mangle)] pub GC_no_dls: c_int = 0;
    pub FILTER: Option<SegmentFilter> = None;
}

/// The program speaks only for its own objects. If it uses our other interfaces too, all data counts.
pub fn scans_data(module: &Module, segment: Range<usize>) -> bool {
    // SAFETY: the program gave the filter for this purpose.
    let accepts =
        |filter: SegmentFilter| unsafe { filter(module.name.as_ptr(), segment.start, segment.len()) } != 0;
    (!GC_no_dls.is_on() && FILTER.get().is_none_or(accepts)) || lock::lock().config().rules() > Rules::Libgc
}

/// Whether `address` lies in static data that is a root.
pub fn is_in_scanned_data(address: usize) -> bool {
    let mut found = false;
    modules::while_locked(&mut || {
        let _locked = lock::lock();
        let holds =
            |module: &Module| module.data().any(|data| data.contains(&address) && scans_data(module, data));
        // SAFETY: the loader is locked.
        unsafe { modules::for_each_module(|module| found |= holds(module)) };
    });
    found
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
