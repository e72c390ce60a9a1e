//! Adding kinds and mark procedures.

use crate::libgc::kinds::{Descriptor, MarkFn, add_procedure, define_by_template};
use crate::libgc::messages;
use crate::sys::memory::{self};
use core::ffi::{c_int, c_uint};

/// Exports each function also under its name for holders of the lock, which here can be taken again.
macro_rules! with_inner {
    ($(fn $name:ident | $inner:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> $result $body
        #[unsafe(no_mangle)]
        extern "C" fn $inner $parameters -> $result $body
    )*};
}

with_inner! {
    fn GC_new_proc | GC_new_proc_inner(procedure: Option<MarkFn>) -> c_uint {
        add_procedure(procedure) as c_uint
    }

    // The collector does not use the lists, but a program may look into them, and finds them empty.
    fn GC_new_free_list | GC_new_free_list_inner() -> *mut u8 {
        messages::or_abort(memory::map(memory::system_page())).as_ptr()
    }

    fn GC_new_kind | GC_new_kind_inner(_lists: *mut u8, template: Descriptor, add_size: c_int, cleared: c_int) -> c_uint {
        define_by_template(template, add_size != 0, cleared != 0).index() as c_uint
    }
}
