//! The vector filter of x86-64.

use super::Filter;
use crate::heap::window::{Window, read_racy};
use crate::sys::arch::{prefetch_for_later, with_vectors};
use core::arch::x86_64::*;

/// For each set of lanes, the permutation that moves them to the front.
const PACK: [__m256i; 16] = {
    let mut table = [[0u32; 8]; 16];
    let mut lanes = 0;
    while lanes < 16 {
        let (mut lane, mut kept) = (0, 0);
        while lane < 4 {
            if lanes >> lane & 1 == 1 {
                table[lanes][kept] = 2 * lane;
                table[lanes][kept + 1] = 2 * lane + 1;
                kept += 2;
            }
            lane += 1;
        }
        lanes += 1;
    }
    // SAFETY: any 32 bytes are a vector.
    unsafe { core::mem::transmute(table) }
};

/// How far ahead to prefetch in a long range.
const SCAN_AHEAD: usize = 2048;

/// Four words at a time with AVX2.
#[derive(Clone, Copy)]
pub struct VectorFilter {
    mask: __m256i,
    base: __m256i,
    len: __m256i,
}

impl VectorFilter {
    /// The words' offsets, and a sign bit for each that lies in the window.
    #[inline(always)]
    unsafe fn test(self, words: __m256i) -> (__m256i, __m256d) {
        // SAFETY: a filter exists only where AVX2 does.
        unsafe {
            let offsets = _mm256_sub_epi64(_mm256_and_si256(words, self.mask), self.base);
            let inside = _mm256_andnot_si256(offsets, _mm256_sub_epi64(offsets, self.len));
            (offsets, _mm256_castsi256_pd(inside))
        }
    }

    #[inline(always)]
    unsafe fn append(self, words: __m256i, out: *mut usize) -> *mut usize {
        // SAFETY: a filter exists only where AVX2 does, the lane mask is below 16, and the caller leaves room in `out`.
        unsafe {
            let (offsets, inside) = self.test(words);
            let lanes = _mm256_movemask_pd(inside) as usize;
            _mm256_storeu_si256(out.cast(), _mm256_permutevar8x32_epi32(offsets, *PACK.as_ptr().add(lanes)));
            out.add(lanes.count_ones() as usize)
        }
    }
}

impl Filter for VectorFilter {
    #[inline(always)]
    unsafe fn compiled<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: the caller promises AVX2.
        unsafe { with_vectors(body) }
    }

    #[inline(always)]
    unsafe fn new(window: Window) -> Self {
        // SAFETY: the caller promises AVX2.
        unsafe {
            Self {
                mask: _mm256_set1_epi64x(window.mask as i64),
                base: _mm256_set1_epi64x(window.base as i64),
                len: _mm256_set1_epi64x(window.len as i64),
            }
        }
    }

    #[inline(always)]
    unsafe fn keep_dense(self, from: usize, bytes: usize, mut out: *mut usize) -> *mut usize {
        // SAFETY: the loads cover just the caller's range, and the caller leaves room in `out`.
        unsafe {
            for index in 0..bytes / 32 {
                out = self.append(read_racy(from + 32 * index), out);
            }
            if bytes & 16 != 0 {
                out = self.append(_mm256_zextsi128_si256(read_racy(from + bytes - 16)), out);
            }
        }
        out
    }

    #[inline(always)]
    unsafe fn keep(self, from: usize, bytes: usize, mut out: *mut usize) -> *mut usize {
        let end = from + bytes;
        // SAFETY: every load lies in the caller's range, and the caller leaves room in `out`.
        unsafe {
            let mut at = from;
            if bytes & 16 != 0 {
                out = self.append(_mm256_zextsi128_si256(read_racy(at)), out);
                at += 16;
            }
            let load = |at: usize| read_racy::<__m256i>(at);
            while at < end {
                if end - at < 128 {
                    out = self.append(load(at), out);
                    at += 32;
                    continue;
                }
                prefetch_for_later(at + SCAN_AHEAD);
                prefetch_for_later(at + SCAN_AHEAD + 64);
                // Long ranges are mostly numbers and zeros: pass over sixteen such words with one test.
                let (a, b, c, d) = (load(at), load(at + 32), load(at + 64), load(at + 96));
                let any = _mm256_or_pd(
                    _mm256_or_pd(self.test(a).1, self.test(b).1),
                    _mm256_or_pd(self.test(c).1, self.test(d).1),
                );
                if _mm256_movemask_pd(any) != 0 {
                    out = self.append(d, self.append(c, self.append(b, self.append(a, out))));
                }
                at += 128;
            }
        }
        out
    }
}
