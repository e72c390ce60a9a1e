//! Telling a heap profiler, such as heaptrack, of freed objects.
//!
//! The profiler defines `GC_free_profiler_hook` in a library that comes before this one, as it does `GC_malloc`.
//! Unless something does, the function is not called, and sweeping need not look at single objects.

use super::variables::Variable;
use crate::lock::Locked;
use core::ptr::NonNull;

type Hook = unsafe extern "C" fn(usize);

/// The definition that replaces ours, if there is one.
static REPLACEMENT: Variable<Option<Hook>> = Variable::new(None);

/// Does nothing. The hidden label names this definition, whichever the loader chooses for the exported name.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn GC_free_profiler_hook(object: usize) {
    core::arch::naked_asm!(
        ".globl tidemark_own_hook",
        ".hidden tidemark_own_hook",
        "tidemark_own_hook:",
        "ret"
    )
}

unsafe extern "C" {
    fn tidemark_own_hook(object: usize);
}

/// Has freed objects reported from now on, if the function has been replaced.
pub(super) fn install(locked: &Locked) {
    // The compiler would take two functions to have different addresses.
    let [chosen, own]: [Hook; 2] = core::hint::black_box([GC_free_profiler_hook, tidemark_own_hook]);
    if !core::ptr::fn_addr_eq(chosen, own) {
        REPLACEMENT.set(Some(chosen));
        locked.heap().on_sweep = Some(report);
        // Generations sweep while the world is stopped, and a stopped thread may hold the profiler's lock.
        locked.config().forbid_write_tracking();
    }
}

/// Reports an object that is freed.
#[inline(always)]
pub(super) fn report(object: usize) {
    if let Some(hook) = REPLACEMENT.get()
        && object != 0
    {
        // SAFETY: whoever defines the function expects to be called with any freed object.
        unsafe { hook(object) };
    }
}

/// Reports the `old` object of a resize if that moved it, and passes the `new` one on.
#[inline(always)]
pub(super) fn report_move(old: usize, new: NonNull<u8>) -> *mut core::ffi::c_void {
    if new.addr().get() != old {
        report(old);
    }
    new.as_ptr().cast()
}
