//! The pointer mask and shift.

use super::variables::variables;
use super::{messages, start};
use crate::heap::second_pass::Encoding;
use crate::lock::{self, Locked};

variables! {
    pub MASK: usize = usize::MAX;
    pub SHIFT: u32 = 0;
}

/// Puts the program's mask and shift in force. The collector must have started.
pub fn apply(locked: &Locked) {
    let (mask, shift) = (MASK.get(), SHIFT.get());
    // A mask that keeps plain pointers costs nothing, and any other takes a second pass.
    if shift != 0 || locked.set_pointer_mask(mask).is_err() {
        Encoding { mask, shift }.adopt();
        locked.distrust_marks();
    }
}

pub fn set_mask(mask: usize) {
    change(|| MASK.set(mask));
}

pub fn set_shift(shift: u32) {
    if shift >= usize::BITS {
        messages::abort(format_args!("the pointer shift {shift} is not below {}", usize::BITS));
    }
    change(|| SHIFT.set(shift));
}

/// Changes a setting without starting the collector.
fn change(set: impl FnOnce()) {
    let locked = lock::lock();
    set();
    if start::has_started() {
        apply(&locked);
    }
}
