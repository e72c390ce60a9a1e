//! Setting the callbacks of a collection.

use crate::libgc::hooks::{GC_push_other_roots, Hook, ON_EVENT, ON_START, ON_THREAD};
use crate::sys::threads::Handle;
use core::ffi::c_int;

accessors! {
    GC_set_push_other_roots, GC_get_push_other_roots => GC_push_other_roots: Option<Hook>;
    GC_set_start_callback, GC_get_start_callback => ON_START: Option<Hook>;
    GC_set_on_collection_event, GC_get_on_collection_event => ON_EVENT: Option<unsafe extern "C" fn(c_int)>;
    GC_set_on_thread_event, GC_get_on_thread_event => ON_THREAD: Option<unsafe extern "C" fn(c_int, Handle)>;
}
