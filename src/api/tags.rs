//! Tagged pointers.

use super::OutOfMemory;
use crate::alloc::native;
use crate::collect::BadMask;
use core::fmt;

/// Why [`set_pointer_mask`] failed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum MaskError {
    /// The mask would hide plain pointers, because it lacks one of the `needed` bits.
    TooNarrow {
        /// The bits of the heap's addresses in this process.
        needed: usize,
    },
    /// The collector could not start.
    OutOfMemory,
}

impl fmt::Display for MaskError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TooNarrow { needed } => BadMask { needed }.fmt(out),
            Self::OutOfMemory => OutOfMemory.fmt(out),
        }
    }
}

impl core::error::Error for MaskError {}

/// Makes a word count as a pointer whatever it holds outside `mask`, wherever the collector looks.
///
/// Call it before the first tagged word is made. Plain pointers still count, and so do the tags of an earlier call.
/// A mask with bits 4 to 47 is always wide enough.
///
/// ```
/// const PAYLOAD: usize = (1 << 48) - 1;
/// tidemark::set_pointer_mask(PAYLOAD)?;
///
/// let object = tidemark::allocate(tidemark::Kind::SCANNED, 8)?;
/// let boxed = std::hint::black_box(object.as_ptr().map_addr(|address| address | 0xfffc << 48));
/// tidemark::collect();
/// // SAFETY: the tagged word has kept the object, which started as zeros.
/// assert_eq!(unsafe { boxed.map_addr(|word| word & PAYLOAD).read() }, 0);
///
/// assert!(tidemark::set_pointer_mask(0xffff_ffff).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn set_pointer_mask(mask: usize) -> Result<(), MaskError> {
    let locked = native::enter().map_err(|OutOfMemory| MaskError::OutOfMemory)?;
    locked.set_pointer_mask(mask).map_err(|BadMask { needed }| MaskError::TooNarrow { needed })
}
