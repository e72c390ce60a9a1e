//! Toggle references: objects that are held strongly or weakly as the program says before each pause.

use super::start;
use super::variables::variables;
use crate::array::Array;
use crate::heap::tracer::Tracer;
use crate::lock::LockCell;
use crate::lock::Locked;
use crate::mark::Lookup;
use crate::sys::memory::OutOfMemory;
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
    pub DECIDE: Option<unsafe extern "C" fn(usize) -> c_int> = None;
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
    for toggle in TOGGLES.borrow_mut(locked).iter().filter(|toggle| toggle.strong) {
        tracer.visit(toggle.object);
    }
}

pub fn forget_dead(locked: &Locked) {
    let lookup = Lookup::new(locked.heap().epoch());
    TOGGLES.borrow_mut(locked).retain(|toggle| !lookup.is_dying(toggle.object));
}

/// Adds a toggle reference, if the program has a function that decides on them.
pub fn add(object: usize, strong: bool) -> Result<(), OutOfMemory> {
    let (locked, _) = start::enter();
    if DECIDE.get().is_none() {
        return Ok(());
    }
    TOGGLES.borrow_mut(&locked).push(Toggle { object, strong })
}
