//! Registering threads, their stack bottoms, and blocking calls.

use super::{Callback, DUPLICATE, SUCCESS};
use crate::libgc::threads::{
    CORRECTOR, Corrector, Transition, current, is_registered, own_stack_bottom, register, set_stack_bottom,
    stack_bottom,
};
use crate::libgc::{control, start};
use crate::lock;
use crate::sys::WORD;
use crate::threads::{Context, Thread};
use core::ffi::{c_int, c_uint, c_void};

/// `struct GC_stack_base`.
#[repr(C)]
struct StackBase(usize);

accessors! {
    GC_set_sp_corrector, GC_get_sp_corrector => CORRECTOR: Option<Corrector>;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_stack_base(base: *mut StackBase) -> c_int {
    // SAFETY: the caller passes a writable structure.
    unsafe { base.write(StackBase(own_stack_bottom())) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_call_with_stack_base(
    function: unsafe extern "C-unwind" fn(*mut StackBase, *mut c_void) -> *mut c_void,
    data: *mut c_void,
) -> *mut c_void {
    let mut base = StackBase(0);
    base.0 = &raw const base as usize;
    // SAFETY: the caller gave the function for this data.
    unsafe { function(&mut base, data) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_my_stackbottom(base: *mut StackBase) -> &'static Thread {
    let thread = current();
    // SAFETY: the caller passes a writable structure.
    unsafe { base.write(StackBase(stack_bottom(thread))) };
    thread
}

/// Takes no lock: fibers call it at every switch, and hooks while the world is stopped.
#[unsafe(no_mangle)]
extern "C" fn GC_set_stackbottom(thread: Option<&'static Thread>, base: &StackBase) {
    set_stack_bottom(thread.or_else(|| start::has_started().then(current)), base.0);
}

#[unsafe(no_mangle)]
extern "C" fn GC_allow_register_threads() {
    control::publish_markers(&start::lock());
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_my_thread(base: &StackBase) -> c_int {
    let thread = current();
    if register(thread) {
        return DUPLICATE;
    }
    set_stack_bottom(Some(thread), base.0);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn GC_thread_is_registered() -> c_int {
    Thread::current().is_some_and(is_registered).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_unregister_my_thread() -> c_int {
    let locked = lock::lock();
    locked.threads().leave(&mut locked.heap());
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_do_blocking(function: Callback, data: *mut c_void) -> *mut c_void {
    Context::capture(|context| {
        let _blocked = Transition::to_blocked(context);
        // SAFETY: the caller gave the function for this data.
        unsafe { function(data) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_call_with_gc_active(function: Callback, data: *mut c_void) -> *mut c_void {
    let _active = current().activity.is_blocked().then(Transition::to_active);
    // SAFETY: the caller gave the function for this data.
    unsafe { function(data) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_custom_push_regs_and_stack(
    push: unsafe extern "C-unwind" fn(low: usize, high: usize, data: *mut c_void, hint: c_uint),
    data: *mut c_void,
    base: &StackBase,
) {
    /// `GC_CUSTOM_PUSH_HINT_EAGER`: the range does not outlast the call.
    const EAGER: c_uint = 1;
    Context::capture(|context| {
        for range in [context.registers.clone(), context.stack_pointer..base.0 & !(WORD - 1)] {
            // SAFETY: the caller gave the function for this data, and for ranges of its stack.
            unsafe { push(range.start, range.end, data, EAGER) };
        }
    });
}
