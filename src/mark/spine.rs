//! Sharing one long list among markers.
//!
//! A list's frontier is too narrow to halve. But following its *spine*, the chain of links alone, is much quicker than
//! tracing its cells and all that hangs from them. So one marker runs ahead along the spine, and leaves the cells that
//! it has marked for others to trace.

use super::lookup::Lookup;
use super::marker::Marker;
use super::narrow::{NARROW, SHORT};
use super::{Work, interior, lookahead};
use crate::heap::entry::MarkStackEntry;
use crate::heap::window::read_racy;
use crate::sys::WORD;

/// How many cells are marked at a time.
const MOST_CELLS: usize = 2048;
/// A chain with fewer cells than this is not taken for a spine.
const LEAST_CELLS: usize = 256;

impl Marker {
    /// Whether the stack can be halved, or may lead to a list that is worth sharing.
    pub(super) fn has_work_to_share(&self) -> bool {
        self.stack.len() > 1
            || self.stack.iter().any(|&entry| is_worth_sharing(Lookup::new(self.epoch), entry))
    }

    /// Looks for a long list that starts in a narrow frontier. If there is one, it returns true, with many cells on the
    /// stack and the last of them on top. Shorter chains that it tried are left on the stack in either case.
    pub(super) fn run_along_spine(&mut self) -> bool {
        let lookup = Lookup::new(self.epoch);
        let frontier = self.stack.len();
        if frontier > NARROW {
            return false;
        }
        for index in 0..frontier {
            let entry = self.stack[index];
            if !is_worth_sharing(lookup, entry) {
                continue;
            }
            let start = lookup.window().base + entry.offset();
            for field in (0..entry.bytes()).step_by(WORD) {
                // SAFETY: the field lies in what a plain entry names.
                let cells = unsafe {
                    if interior::is_restricted() {
                        self.follow::<true>(lookup, start, field)
                    } else {
                        self.follow::<false>(lookup, start, field)
                    }
                };
                if cells >= LEAST_CELLS {
                    // Whoever traces the cells counts the rest, but overlaps the misses that were taken here in turn.
                    if is_scattered(&self.stack) {
                        self.report.work += Work::MISS * cells;
                    }
                    return true;
                }
            }
        }
        false
    }

    /// Marks and pushes the chain of objects that are linked through the word at `field` bytes from their starts.
    /// Returns their number.
    ///
    /// # Safety
    /// That word of `cell` must lie in the heap.
    #[inline(never)]
    unsafe fn follow<const RESTRICTED: bool>(
        &mut self,
        lookup: Lookup,
        mut cell: usize,
        field: usize,
    ) -> usize {
        let window = lookup.window();
        let mut displacement = 0;
        for cells in 0..MOST_CELLS {
            // SAFETY: the word lies in the first cell, or in an object that is longer than `field`.
            let offset = window.offset(unsafe { read_racy(cell + field) });
            if offset >= window.len {
                return cells;
            }
            // SAFETY: the offset lies in the heap, and no span is freed during marking.
            let marked = unsafe { lookup.mark_speculating::<RESTRICTED>(offset, &mut displacement) };
            let Some((like, next)) = marked.filter(|(like, _)| !like.is_leaf()) else { return cells };
            self.push(like.with_offset(next - window.base));
            // A tracing function may not count the word as a pointer.
            if like.is_special() || like.bytes() <= field {
                return cells + 1;
            }
            lookahead::prefetch_link(cell + field, next + field);
            cell = next;
        }
        MOST_CELLS
    }
}

/// Whether an entry is plain, and tracing it takes much more than following one link does.
fn is_worth_sharing(lookup: Lookup, entry: MarkStackEntry) -> bool {
    if entry.is_special() {
        return false;
    }
    let start = lookup.window().base + entry.offset();
    let mut children = 0;
    // SAFETY: a plain entry names whole granules of the heap, and each offset that is visited lies in the heap.
    unsafe {
        lookup.window().for_each_aligned(start..start + entry.bytes(), |_, offset| {
            children += usize::from(lookup.is_unmarked(lookup.find(offset)));
        });
    }
    children > 1 || entry.bytes() > SHORT
}

/// Whether the last of some cells lies far from the few before it.
fn is_scattered(cells: &[MarkStackEntry]) -> bool {
    let Some([earlier @ .., last]) = cells.last_chunk::<8>() else { return false };
    earlier.iter().all(|cell| cell.offset().abs_diff(last.offset()) >= lookahead::NEAR)
}
