//! Filters, which gather the candidates in a range of memory: the words that point into the heap.

#[cfg_attr(target_arch = "x86_64", path = "avx2.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
mod vector;

use crate::heap::bitmap;
use crate::heap::window::Window;
use core::ops::Range;
pub use vector::VectorFilter;

/// Picks the words that point into the heap out of memory.
pub trait Filter: Copy {
    /// How many entries past the last kept one [`Filter::keep`] may overwrite.
    const SPILL: usize = 4;

    /// # Safety
    /// The processor must have the instructions that the filter uses.
    unsafe fn new(window: Window) -> Self;

    /// Runs `body`, which should be `#[inline(always)]`, in a function of its own that is compiled for
    /// the filter's instructions.
    ///
    /// # Safety
    /// As for [`Filter::new`].
    #[inline(never)]
    unsafe fn compiled<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    /// Appends to `out` the heap offsets of those words in `from..from + bytes` that lie in the
    /// window, and returns the new end of `out`.
    ///
    /// # Safety
    /// The range must be readable, and `bytes` a non-zero multiple of 16. `out` must have room for
    /// every word and `SPILL` more.
    unsafe fn keep(self, from: usize, bytes: usize, out: *mut usize) -> *mut usize;

    /// Does what [`Filter::keep`] does, and is faster for words that are likely to be pointers.
    ///
    /// # Safety
    /// As for [`Filter::keep`], except that `bytes` may be zero.
    #[inline(always)]
    unsafe fn keep_dense(self, from: usize, bytes: usize, out: *mut usize) -> *mut usize {
        // SAFETY: `keep` asks what the caller has promised, and a range that is not empty.
        if bytes == 0 { out } else { unsafe { self.keep(from, bytes, out) } }
    }
}

/// The candidates that a filter has written from `first` up to `end`.
///
/// # Safety
/// Nothing may overwrite them while the slice is in use.
#[inline(always)]
pub unsafe fn gathered<'a>(first: *const usize, end: *const usize) -> &'a [usize] {
    // SAFETY: a filter initialises all that lies before the end that it returns.
    unsafe { core::slice::from_raw_parts(first, end.offset_from_unsigned(first)) }
}

/// Does what [`Filter::keep`] does, for the words that the bitmap at the end of a slot lists.
///
/// # Safety
/// The slot must be readable, and `out` must have room for each of its words.
#[inline(always)]
pub unsafe fn keep_listed(window: Window, slot: Range<usize>, mut out: *mut usize) -> *mut usize {
    // SAFETY: the caller vouches for the slot and the room.
    unsafe {
        let (bits, object) = bitmap::split_off(slot);
        bitmap::for_each_word(bits, object, |word| {
            out.write(window.offset(word));
            out = out.add(usize::from(window.offset(word) < window.len));
        });
    }
    out
}

/// The filter that runs anywhere.
#[derive(Clone, Copy)]
pub struct ScalarFilter(Window);

impl Filter for ScalarFilter {
    #[inline(always)]
    unsafe fn new(window: Window) -> Self {
        Self(window)
    }

    #[inline(always)]
    unsafe fn keep(self, from: usize, bytes: usize, mut out: *mut usize) -> *mut usize {
        // SAFETY: the caller promises that the range is readable and that `out` has room for every word.
        unsafe {
            self.0.for_each_aligned(from..from + bytes, |_, offset| {
                out.write(offset);
                out = out.add(1);
            });
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    fn kept<F: Filter>(window: Window, words: &[usize]) -> Vec<usize> {
        let mut out = std::vec![0; words.len() + F::SPILL];
        // SAFETY: the test checks for vectors first, and `out` has the room that `keep` needs.
        let count = unsafe {
            let end = F::new(window).keep(words.as_ptr() as usize, size_of_val(words), out.as_mut_ptr());
            end.offset_from_unsigned(out.as_ptr())
        };
        out.truncate(count);
        out
    }

    #[test]
    fn filters_keep_exactly_the_words_in_the_window() {
        let window = Window { base: 0x1000, len: 0x100, mask: usize::MAX >> 16 };
        let values = [0, 0xfff, 0x1000, 0x10ff, 0x1100, usize::MAX, 0xabcd << 48 | 0x1010, 1 << 63, 0x1080];
        for length in (2..40).step_by(2) {
            for stride in 1..values.len() {
                let words: Vec<_> =
                    (0..length).map(|i| values[(i * stride + length) % values.len()]).collect();
                let inside =
                    words.iter().map(|word| word & window.mask).filter(|at| (0x1000..0x1100).contains(at));
                let expected: Vec<_> = inside.map(|at| at - 0x1000).collect();
                assert_eq!(kept::<ScalarFilter>(window, &words), expected);
                if crate::sys::arch::has_vectors() {
                    assert_eq!(kept::<VectorFilter>(window, &words), expected);
                }
            }
        }
    }
}
