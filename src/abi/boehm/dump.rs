//! Printing the heap.

use crate::libgc::allocation::kind_numbered;
use crate::libgc::dump::{dump, dump_finalization, dump_free_list, dump_spans};
use crate::libgc::start;
use core::ffi::{CStr, c_char, c_int};

#[unsafe(no_mangle)]
extern "C" fn GC_dump() {
    dump(None);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_dump_named(name: *const c_char) {
    // SAFETY: the caller passes null or a string.
    dump((!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }));
}

#[unsafe(no_mangle)]
extern "C" fn GC_dump_regions() {
    dump_spans(&start::lock().heap());
}

#[unsafe(no_mangle)]
extern "C" fn GC_dump_finalization() {
    dump_finalization();
}

#[unsafe(no_mangle)]
extern "C" fn GC_print_free_list(kind: c_int, granules: usize) {
    dump_free_list(kind_numbered(kind), granules);
}
