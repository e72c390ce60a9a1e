//! Toggle references: objects that are held strongly or weakly as the program says before each pause.

use super::variables::variables;
use super::{NO_MEMORY, SUCCESS, start};
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::tracer::Tracer;
use crate::mark::Lookup;
use crate::sys::array::Array;
use crate::sys::lock::Lock;
use core::ffi::c_int;

/// Values of `GC_ToggleRefStatus`. The third is weak.
const DROP: c_int = 0;
const STRONG: c_int = 1;

#[derive(Clone, Copy)]
struct Toggle {
    object: usize,
    strong: bool,
}

static TOGGLES: Lock<Array<Toggle>> = Lock::new(Array::new());

variables! {
    DECIDE: Option<unsafe extern "C" fn(usize) -> c_int> = None, GC_set_toggleref_func, GC_get_toggleref_func;
}

pub fn review() {
    let Some(decide) = DECIDE.get() else { return };
    TOGGLES.lock().retain(|toggle| {
        // SAFETY: the program gave the function for its objects, and this one is alive.
        let status = unsafe { decide(toggle.object) };
        toggle.strong = status == STRONG;
        status != DROP
    });
}

pub fn trace(tracer: &mut Tracer) {
    TOGGLES.lock().iter().filter(|toggle| toggle.strong).for_each(|toggle| tracer.visit(toggle.object));
}

pub fn forget_dead(epoch: MarkEpoch) {
    TOGGLES.lock().retain(|toggle| !Lookup::new(epoch).is_dying(toggle.object));
}

#[unsafe(no_mangle)]
extern "C" fn GC_toggleref_add(object: usize, strong: c_int) -> c_int {
    let _locked = start::enter();
    let toggle = Toggle { object, strong: strong != 0 };
    if DECIDE.get().is_none() || TOGGLES.lock().push(toggle).is_ok() { SUCCESS } else { NO_MEMORY }
}
