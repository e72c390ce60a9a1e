//! Procedures that see a kind's dead objects: `gc_disclaim.h`.

use super::allocation::allocate;
use super::kinds::{self, LazyKind};
use super::leaks::GC_find_leak;
use super::start;
use crate::collect::finalizers::FinalizeFn;
use crate::heap::cards;
use crate::heap::kind::Tracing;
use crate::heap::{Disclaimer, Kind};
use crate::mark::interior;
use crate::sys::WORD;
use core::ffi::{c_int, c_void};

pub type DisclaimFn = unsafe extern "C" fn(*mut c_void) -> c_int;

#[repr(C)]
pub struct Closure {
    function: FinalizeFn,
    data: *mut c_void,
}

/// The first word of a finalized object is its closure's address plus this, which tells it from the link
/// in an unused one.
const CLOSURE_TAG: usize = 1;

pub static FINALIZED: LazyKind = LazyKind::new(|| {
    let kind = kinds::define(Tracing::Words, true);
    interior::allow(CLOSURE_TAG);
    interior::allow(super::debug::HEADER + CLOSURE_TAG);
    interior::allow(WORD);
    register(kind, Some(run_closure), true);
    kind
});

pub fn register(kind: Kind, procedure: Option<DisclaimFn>, keeps_referents: bool) {
    let locked = start::lock();
    if !GC_find_leak.is_on() {
        locked.heap().set_disclaimer(kind, procedure.map(|reclaim| Disclaimer { reclaim, keeps_referents }));
    }
}

unsafe extern "C" fn run_closure(object: *mut c_void) -> c_int {
    // SAFETY: a tagged first word names a closure, which the object has kept alive.
    unsafe {
        let first = object.cast::<usize>().read();
        if first & CLOSURE_TAG != 0 {
            let closure = &*((first - CLOSURE_TAG) as *const Closure);
            (closure.function)(object.byte_add(WORD), closure.data);
        }
    }
    0
}

/// Allocates an object whose closure runs when it is swept.
#[inline]
pub fn allocate_finalized(size: usize, closure: *const Closure) -> *mut usize {
    let object = allocate(FINALIZED.get(), size.saturating_add(WORD)).cast::<usize>();
    if object.is_null() {
        return object;
    }
    // SAFETY: the object is new, and has a word before the program's bytes.
    unsafe {
        cards::store(object, closure as usize + CLOSURE_TAG);
        object.add(1)
    }
}
