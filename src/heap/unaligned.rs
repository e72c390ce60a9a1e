//! Finding pointers that are not aligned, as a program written for `malloc` may keep in packed structures.
//!
//! Testing a word at every byte would make scanning eight times slower. But all addresses in the heap have
//! nearly the same two leading bytes, so sixteen positions at a time are tested for those, and few pass.

use super::space::SPACE;
use super::window::{Window, read_racy, read_sixteen};
use super::{Object, PAGE};
use crate::sys::{WORD, arch};
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// How far a word can reach into the part of memory before the one in which it ends.
pub const OVERLAP: usize = WORD - 1;

/// Where to begin reading so as to find the words that end at or after `start`. Nothing before a span is read,
/// because a withdrawn page there may be on disk or unmapped.
#[inline(always)]
pub fn with_overlap(start: usize) -> usize {
    let begins_span = start.is_multiple_of(PAGE)
        && Object::page_at(start)
            .is_some_and(|page| page.is_in_use() && SPACE.address(0) + page.span_offset() == start);
    if begins_span { start } else { start - OVERLAP }
}

const LANES: usize = 16;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// From now on, a pointer counts at any byte offset of the roots and of conservatively scanned objects.
pub fn turn_on() {
    IS_ON.store(true, Relaxed);
    super::second_pass::turn_on();
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// The values that one byte of an address in the heap can have: `least` and the `spread` after it, modulo 256.
#[derive(Clone, Copy)]
struct ByteRange {
    least: [u8; LANES],
    spread: [u8; LANES],
}

impl ByteRange {
    fn new(window: Window, position: usize) -> Self {
        let first = window.base >> (8 * position);
        let last = (window.base + window.len) >> (8 * position);
        Self { least: [first as u8; LANES], spread: [(last - first).min(0xff) as u8; LANES] }
    }

    /// Zero if the byte is in the range.
    #[inline(always)]
    fn excess(&self, bytes: &[u8; LANES], lane: usize) -> u8 {
        bytes[lane].wrapping_sub(self.least[lane]).saturating_sub(self.spread[lane])
    }
}

/// Picks out the misaligned words that point into the heap.
#[derive(Clone, Copy)]
pub struct MisalignedFilter {
    window: Window,
    /// Which byte of an address is the lower of the two leading ones.
    position: usize,
    lower: ByteRange,
    upper: ByteRange,
}

impl MisalignedFilter {
    #[inline]
    pub fn new(window: Window) -> Self {
        let position = ((window.base + window.len) | 0x100).ilog2() as usize / 8 - 1;
        let lower = ByteRange::new(window, position);
        Self { window, position, lower, upper: ByteRange::new(window, position + 1) }
    }

    /// Calls `visit` with the address of each misaligned word that lies wholly in `range` and points into the
    /// heap, and with the heap offset that the word points to.
    ///
    /// # Safety
    /// The range must be readable.
    #[inline(always)]
    pub unsafe fn for_each(&self, range: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        let misaligned: u16 = !(0x0101 << (range.start.wrapping_neg() % WORD));
        let mut block = range.start;
        while block + WORD <= range.end {
            let words = range.end - OVERLAP - block;
            let mut suspects = misaligned;
            if words >= LANES {
                // SAFETY: sixteen words that start at consecutive bytes of the block lie in the range.
                suspects &= unsafe { self.matches(block) };
            } else {
                suspects &= (1 << words) - 1;
            }
            while suspects != 0 {
                let at = block + suspects.trailing_zeros() as usize;
                suspects &= suspects - 1;
                // SAFETY: only words that lie in the range are suspects.
                let offset = self.window.offset(unsafe { read_racy(at) });
                if offset < self.window.len {
                    visit(at, offset);
                }
            }
            block += LANES;
        }
    }

    /// A bit for each of the sixteen words from `block` on whose leading bytes suit the heap.
    ///
    /// # Safety
    /// All sixteen words must be readable.
    #[inline(always)]
    unsafe fn matches(&self, block: usize) -> u16 {
        let at = block + self.position;
        // SAFETY: each load takes one byte from each of the words.
        let (lower, upper) = unsafe { (read_sixteen(at), read_sixteen(at + 1)) };
        arch::zero_bytes(&core::array::from_fn(|lane| {
            self.lower.excess(&lower, lane) | self.upper.excess(&upper, lane)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn finds_each_misaligned_pointer_that_lies_wholly_in_the_range() {
        // In the last two windows, a leading byte wraps around.
        for (base, len) in
            [(0x1c20_9000_0000, 1 << 20), (0x1cff_f000_0000, 5 << 32), (0x1c_f000_0000, 3 << 32)]
        {
            let window = Window { base, len, mask: usize::MAX >> 16 };
            for (offset, counts) in [(0, true), (len - 1, true), (len, false), (usize::MAX, false)] {
                for place in 0..56 {
                    let mut bytes = [0x55u8; 64];
                    let word = base.wrapping_add(offset) | 0xabcd << 48;
                    bytes[place..place + WORD].copy_from_slice(&word.to_le_bytes());
                    let first = core::hint::black_box(&bytes).as_ptr() as usize;
                    for (start, end) in (0..20).flat_map(|start| (36..=64).map(move |end| (start, end))) {
                        let mut found = Vec::new();
                        let visit = |at, offset| found.push((at, offset));
                        // SAFETY: the range lies in the array.
                        unsafe { MisalignedFilter::new(window).for_each(first + start..first + end, visit) };
                        let is_inside = start <= place && place + WORD <= end;
                        let is_due = counts && is_inside && !(first + place).is_multiple_of(WORD);
                        assert_eq!(found, Vec::from_iter(is_due.then_some((first + place, offset))));
                    }
                }
            }
        }
    }
}
