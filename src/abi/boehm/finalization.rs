//! Registering and running finalizers.

use crate::collect;
use crate::collect::finalizers::{self, FinalizeFn, Order};
use crate::libgc::finalization::{
    GC_finalize_on_demand, GC_finalizer_notifier, ON_DUE, finalize_all, register,
};
use crate::libgc::finalization::{LIMIT, limit};
use core::ffi::c_uint;
use core::ffi::{c_int, c_void};

accessors! {
    GC_set_interrupt_finalizers, GC_get_interrupt_finalizers => LIMIT: c_uint;
    GC_set_finalize_on_demand, GC_get_finalize_on_demand => GC_finalize_on_demand: c_int;
    GC_set_finalizer_notifier, GC_get_finalizer_notifier => GC_finalizer_notifier: Option<unsafe extern "C-unwind" fn()>;
    GC_set_await_finalize_proc, GC_get_await_finalize_proc => ON_DUE: Option<unsafe extern "C" fn(*mut c_void)>;
}

macro_rules! registrations {
    ($($order:ident => $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(
            address: usize,
            function: Option<FinalizeFn>,
            data: usize,
            old_function: *mut Option<FinalizeFn>,
            old_data: *mut usize,
        ) {
            // SAFETY: the caller passes a finalizer that suits the object, and null or writable results.
            unsafe {
                let Ok(old) = register(address, function, data, Order::$order) else { return };
                if !old_function.is_null() {
                    old_function.write(old.map(|old| old.function));
                }
                if !old_data.is_null() {
                    old_data.write(old.map_or(0, |old| old.data));
                }
            }
        }
    )*)*};
}

registrations! {
    Before => GC_register_finalizer GC_debug_register_finalizer;
    BeforeIgnoringSelf => GC_register_finalizer_ignore_self GC_debug_register_finalizer_ignore_self;
    Any => GC_register_finalizer_no_order GC_debug_register_finalizer_no_order;
    Last => GC_register_finalizer_unreachable GC_debug_register_finalizer_unreachable;
}

#[unsafe(no_mangle)]
extern "C" fn GC_should_invoke_finalizers() -> c_int {
    finalizers::any_due().into()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_invoke_finalizers() -> c_int {
    collect::run_some_finalizers(limit()) as c_int
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_finalize_all() {
    finalize_all();
}
