//! Prefetching the cells of a list before their addresses are known.
//!
//! Programs mostly build a list in the order of allocation, so its later cells lie a little above or below the
//! present one. The processor's own prefetcher finds that pattern only where the cells are short and adjacent.

use super::queue::Waiting;
use crate::heap::GRANULE;
use crate::sys::arch;

/// Objects within this distance of each other are taken to lie along one list.
pub const NEAR: usize = 4096;

/// Prefetches along a list of adjacent short cells. Lists mostly grow at their heads, and so lead to lower addresses.
#[inline(always)]
pub fn prefetch_older_cell(start: usize) {
    arch::prefetch(start - NEAR);
}

/// Whether the last of some traced objects lie in order, but with more than a cache line of garbage between them.
pub fn has_gaps(traced: &[Waiting]) -> bool {
    const SAMPLE: usize = 32;
    const LEAST_NEAR: usize = 4;
    const LEAST_GAP: usize = 72;
    let Some(sample @ [.., last]) = traced.last_chunk::<SAMPLE>() else { return false };
    // Where pairs and longer objects mix, the longer ones tend to form the list.
    let cell = sample.iter().rfind(|object| object.like.bytes() > GRANULE).unwrap_or(last);
    let (mut near, mut bytes, mut reach) = (0, 0, 0);
    for object in sample {
        let distance = object.start.abs_diff(cell.start);
        if distance < NEAR {
            near += 1;
            bytes += object.like.bytes();
            reach = reach.max(distance);
        }
    }
    near >= LEAST_NEAR && reach > bytes + LEAST_GAP * near
}

/// Prefetches lines in which a list with gaps may have a later cell, whichever way it leads. Their number is fixed,
/// since a mispredicted loop would cost more than the wasted ones do.
#[inline(always)]
pub fn prefetch_across_gaps(start: usize) {
    const AHEAD: usize = 2048;
    const BYTES: usize = 256;
    arch::prefetch_range(start + AHEAD, BYTES);
    arch::prefetch_range(start - AHEAD - BYTES, BYTES);
}

/// Prefetches later links of a list, given the addresses of two in a row: the one that even steps lead to, and some
/// lines for when the steps are short and uneven.
#[inline(always)]
pub fn prefetch_link(last: usize, link: usize) {
    const STEPS_AHEAD: isize = 32;
    const AHEAD: isize = 4096;
    const BYTES: usize = 256;
    let step = link.wrapping_sub(last).cast_signed();
    arch::prefetch(link.wrapping_add_signed(STEPS_AHEAD * step));
    arch::prefetch_range(link.wrapping_add_signed(if step < 0 { -AHEAD } else { AHEAD }), BYTES);
}

/// Prefetches along a list of long objects, and the gaps between them.
pub struct Stride {
    last: usize,
}

impl Stride {
    /// How far ahead to prefetch, so that memory has time to answer.
    const LEAST_AHEAD: usize = 6 << 10;
    const STEPS_AHEAD: usize = 3;
    const MOST_BYTES: usize = 2048;

    pub const fn new() -> Self {
        Self { last: 0 }
    }

    #[inline(always)]
    pub fn prefetch_ahead(&mut self, start: usize, bytes: usize) {
        let step = start.abs_diff(self.last);
        if step <= Self::MOST_BYTES.max(4 * bytes) {
            let distance = Self::LEAST_AHEAD.max(Self::STEPS_AHEAD * step);
            let ahead = if start > self.last { self.last + distance } else { start.wrapping_sub(distance) };
            arch::prefetch_range(ahead, step.min(Self::MOST_BYTES));
        }
        self.last = start;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::entry::{MarkStackEntry, Target};
    use std::vec::Vec;

    /// The objects of lists that are traced in turns. Each list has its cells' size, and the step between them.
    fn traced(lists: &[(usize, isize)]) -> Vec<Waiting> {
        let cells = |turn: isize| {
            lists.iter().enumerate().map(move |(index, &(bytes, step))| Waiting {
                like: MarkStackEntry::new(Target::Words, 0, bytes),
                start: ((index + 1) << 30).wrapping_add_signed(turn * step),
            })
        };
        (0..100).flat_map(cells).collect()
    }

    #[test]
    fn only_lists_in_order_with_much_garbage_between_their_cells_have_gaps() {
        for step in [288, -288] {
            assert!(has_gaps(&traced(&[(64, step)])));
            assert!(has_gaps(&traced(&[(64, step), (16, -16), (16, -16)])), "with pairs that hang from it");
        }
        assert!(!has_gaps(&traced(&[(16, -16)])), "adjacent pairs");
        assert!(!has_gaps(&traced(&[(16, -64)])), "a pair in each cache line");
        assert!(!has_gaps(&traced(&[(256, 256)])), "adjacent long cells");
        assert!(!has_gaps(&traced(&[(64, 1 << 20)])), "cells far apart");
        assert!(!has_gaps(&traced(&[(64, 288)])[..3]), "too few to tell");
    }
}
