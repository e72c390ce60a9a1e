//! Tagged pointers: words of which only some bits are an address.

use crate::heap::GRANULE;
use crate::heap::space::SPACE;
use crate::lock::Locked;
use core::fmt;

/// A pointer mask that would hide plain pointers, such as the compiler keeps in registers.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct BadMask {
    /// The bits that a mask must have in this process. They are among the lowest 48.
    pub needed: usize,
}

impl fmt::Display for BadMask {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a pointer mask must keep the address bits {:#x}", self.needed)
    }
}

impl Locked {
    /// Makes words count as pointers whatever they hold outside `mask`, or outside any earlier one.
    /// The collector must have started.
    pub fn set_pointer_mask(&self, mask: usize) -> Result<(), BadMask> {
        let needed = usize::MAX >> (SPACE.extent().end - 1).leading_zeros() & !(GRANULE - 1);
        if mask & needed != needed {
            return Err(BadMask { needed });
        }
        if SPACE.window().mask & !mask != 0 {
            SPACE.narrow_mask(mask);
            // Old objects were traced under the old mask.
            self.distrust_marks();
        }
        Ok(())
    }
}
