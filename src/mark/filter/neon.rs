//! The vector filter of AArch64.

use super::Filter;
use crate::heap::window::{Window, read_racy};
use core::arch::aarch64::*;

/// Two words at a time with NEON.
#[derive(Clone, Copy)]
pub struct VectorFilter {
    mask: uint64x2_t,
    base: uint64x2_t,
    len: uint64x2_t,
}

impl VectorFilter {
    /// The offsets of the two words at `at`, and all ones for each that lies in the window.
    #[inline(always)]
    unsafe fn test(self, at: usize) -> (uint64x2_t, uint64x2_t) {
        // SAFETY: the caller promises that the words are readable.
        unsafe {
            let words = read_racy::<uint64x2_t>(at);
            let offsets = vsubq_u64(vandq_u64(words, self.mask), self.base);
            (offsets, vcltq_u64(offsets, self.len))
        }
    }
}

impl Filter for VectorFilter {
    #[inline(always)]
    unsafe fn new(window: Window) -> Self {
        // SAFETY: NEON is always there.
        let [mask, base, len] =
            [window.mask, window.base, window.len].map(|x| unsafe { vdupq_n_u64(x as u64) });
        Self { mask, base, len }
    }

    #[inline(always)]
    unsafe fn keep(self, from: usize, bytes: usize, mut out: *mut usize) -> *mut usize {
        let (mut at, end) = (from, from + bytes);
        // SAFETY: every load lies in the caller's range, and the caller leaves room in `out`.
        unsafe {
            while at < end {
                let stop = end.min(at + 64);
                // Long ranges are mostly numbers and zeros: pass over eight such words with one test.
                if stop - at == 64 {
                    let [a, b, c, d] = [0, 16, 32, 48].map(|step| self.test(at + step).1);
                    if vmaxvq_u32(vreinterpretq_u32_u64(vorrq_u64(vorrq_u64(a, b), vorrq_u64(c, d)))) == 0 {
                        at = stop;
                    }
                }
                while at < stop {
                    let (offsets, inside) = self.test(at);
                    out.write(vgetq_lane_u64::<0>(offsets) as usize);
                    out = out.add(vgetq_lane_u64::<0>(inside) as usize & 1);
                    out.write(vgetq_lane_u64::<1>(offsets) as usize);
                    out = out.add(vgetq_lane_u64::<1>(inside) as usize & 1);
                    at += 16;
                }
            }
        }
        out
    }
}
