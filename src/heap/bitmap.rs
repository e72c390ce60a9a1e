//! Bitmaps that say which words of an object may be pointers. The highest bit stands for the first word.

use super::second_pass::Encoding;
use super::tracer::Tracer;
use super::window::read_racy;
use crate::sys::{WORD, arch};
use core::ops::Range;

/// The bytes that a bitmap of one word describes.
pub const COVERED: usize = usize::BITS as usize * WORD;

/// The bitmap with which a slot ends, and the addresses before it.
///
/// # Safety
/// The slot must be readable.
#[inline(always)]
pub unsafe fn split_off(slot: Range<usize>) -> (usize, Range<usize>) {
    let end = slot.end - WORD;
    // SAFETY: the word lies in the slot.
    (unsafe { read_racy(end) }, slot.start..end)
}

/// Visits the words of `object` whose bits are set.
///
/// # Safety
/// The object must be readable.
#[inline(always)]
pub unsafe fn for_each_word(mut bits: usize, object: Range<usize>, mut visit: impl FnMut(usize)) {
    let mut at = object.start;
    // Branches on the bits are predicted, so the loads need not wait for the bitmap.
    while bits != 0 && at + WORD <= object.end {
        if bits.cast_signed() < 0 {
            // SAFETY: the word lies in the object.
            visit(unsafe { read_racy(at) });
        }
        bits <<= 1;
        at += WORD;
    }
}

/// Reports the words of `object` whose bits are set, as they are and in any encoding that is in force.
///
/// # Safety
/// The object must be readable.
#[inline(always)]
pub unsafe fn trace(bits: usize, object: Range<usize>, tracer: &mut Tracer) {
    // SAFETY: both calls only read the object.
    unsafe {
        for_each_word(bits, object.clone(), |word| tracer.visit(word));
        if let Some(encoding) = Encoding::in_force() {
            arch::out_of_line();
            for_each_word(bits, object, |word| tracer.visit(encoding.decode(word)));
        }
    }
}

/// Reports the pointers in a slot that ends with its bitmap.
///
/// # Safety
/// The slot must be readable.
#[inline(always)]
pub unsafe fn trace_slot(slot: Range<usize>, tracer: &mut Tracer) {
    // SAFETY: both parts lie in the slot.
    unsafe {
        let (bits, object) = split_off(slot);
        trace(bits, object, tracer);
    }
}
