//! Toggle references: objects that are held strongly or weakly as the program says before each pause.

use super::variables::variables;
use super::{NO_MEMORY, SUCCESS, start};
use crate::array::Array;
use crate::heap::tracer::Tracer;
use crate::lock::LockCell;
use crate::lock::Locked;
use crate::mark::Lookup;
use core::ffi::c_int;

/// Values of `GC_ToggleRefStatus`. The third is weak.
const DROP: c_int = 0;
const STRONG: c_int = 1;

#[derive(Clone, Copy)]
struct Toggle {
    object: usize,
    strong: bool,
}

static TOGGLES: LockCell<Array<Toggle>> = LockCell::new(Array::new());

variables! {
    DECIDE: Option<unsafe extern "C" fn(usize) -> c_int> = None, GC_set_toggleref_func, GC_get_toggleref_func;
}

pub fn review(locked: &Locked) {
    let Some(decide) = DECIDE.get() else { return };
    TOGGLES.borrow_mut(locked).retain(|toggle| {
        // SAFETY: the program gave the function for its objects, and this one is alive.
        let status = unsafe { decide(toggle.object) };
        toggle.strong = status == STRONG;
        status != DROP
    });
}

pub fn trace(locked: &Locked, tracer: &mut Tracer) {
    TOGGLES
        .borrow_mut(locked)
        .iter()
        .filter(|toggle| toggle.strong)
        .for_each(|toggle| tracer.visit(toggle.object));
}

pub fn forget_dead(locked: &Locked) {
    let lookup = Lookup::new(locked.heap().epoch);
    TOGGLES.borrow_mut(locked).retain(|toggle| !lookup.is_dying(toggle.object));
}

#[unsafe(no_mangle)]
extern "C" fn GC_toggleref_add(object: usize, strong: c_int) -> c_int {
    let locked = &start::enter().0;
    let toggle = Toggle { object, strong: strong != 0 };
    if DECIDE.get().is_none() || TOGGLES.borrow_mut(locked).push(toggle).is_ok() {
        SUCCESS
    } else {
        NO_MEMORY
    }
}
