//! The pointers that the usual scan misses: misaligned ones, and those that the program stores shifted.
//!
//! Few programs have either, so marking loops look for both in a second pass, behind one test.

use super::unaligned::{self, MisalignedFilter};
use super::window::{Window, read_racy};
use crate::sys::WORD;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

static IS_ON: AtomicBool = AtomicBool::new(false);
/// The [`Encoding`] in force. A mask of zero stands for none.
static MASK: AtomicUsize = AtomicUsize::new(0);
static SHIFT: AtomicU32 = AtomicU32::new(0);

/// Whether this process needs a second pass.
#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub(super) fn turn_on() {
    IS_ON.store(true, Relaxed);
}

/// A way to store addresses that plain pointers do not follow. The address is `(word & mask) << shift`.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub mask: usize,
    pub shift: u32,
}

impl Encoding {
    /// Makes aligned words in this encoding count, beside plain pointers. It replaces any earlier one.
    pub fn adopt(self) {
        MASK.store(self.mask, Relaxed);
        SHIFT.store(self.shift, Relaxed);
        turn_on();
    }

    #[inline]
    pub fn in_force() -> Option<Self> {
        let mask = MASK.load(Relaxed);
        (mask != 0).then(|| Self { mask, shift: SHIFT.load(Relaxed) })
    }

    pub fn decode(self, word: usize) -> usize {
        (word & self.mask) << self.shift
    }

    /// Calls `visit` with the address of each aligned word of `range` that encodes a pointer into the heap, and with
    /// the heap offset that the word points to.
    ///
    /// # Safety
    /// The range must be readable.
    #[inline(always)]
    pub unsafe fn for_each(self, window: Window, range: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        for at in (range.start.next_multiple_of(WORD)..range.end & !(WORD - 1)).step_by(WORD) {
            // SAFETY: the word is aligned, and lies in the readable range.
            let offset = window.offset(self.decode(unsafe { read_racy(at) }));
            if offset < window.len {
                visit(at, offset);
            }
        }
    }
}

/// Picks out the words that only a second pass finds.
#[derive(Clone, Copy)]
pub struct SecondPass {
    window: Window,
    misaligned: Option<MisalignedFilter>,
}

impl SecondPass {
    #[inline]
    pub fn if_on(window: Window) -> Option<Self> {
        is_on()
            .then(|| Self { window, misaligned: unaligned::is_on().then(|| MisalignedFilter::new(window)) })
    }

    /// Calls `visit` with the address of each such word that lies wholly in `range`, and with the heap offset that
    /// the word points to.
    ///
    /// # Safety
    /// The range must be readable.
    #[inline(always)]
    pub unsafe fn for_each(&self, range: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        // SAFETY: both searches only read the range.
        unsafe {
            if let Some(filter) = &self.misaligned {
                filter.for_each(range.clone(), &mut visit);
            }
            if let Some(encoding) = Encoding::in_force() {
                encoding.for_each(self.window, range, visit);
            }
        }
    }
}
