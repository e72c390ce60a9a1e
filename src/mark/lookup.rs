//! From a candidate to its object's state, and marking that.
//!
//! Two markers may both find an object unmarked; it is then scanned twice, which does no harm. A free page
//! has a state like any object's, and marking that blacklists the page.

use super::interior;
use crate::heap::PAGE_SHIFT;
use crate::heap::entry::Entry;
use crate::heap::space::{PageTable, SPACE};
use crate::heap::state::Colour;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

/// How many candidates are looked up before any of them is marked.
const GROUP: usize = 128;

/// A slot that a candidate points into.
#[derive(Clone, Copy)]
pub struct Found {
    state: &'static AtomicU8,
    pub entry: Entry,
}

/// What a lookup needs, in registers.
#[derive(Clone, Copy)]
pub struct Lookup {
    table: PageTable,
    marked: u8,
    unmarked: u8,
}

impl Lookup {
    #[inline(always)]
    pub fn new(colour: Colour) -> Self {
        Self { table: SPACE.table(), marked: colour.state(), unmarked: colour.unmarked() }
    }

    /// The slot at `offset`, and whether it is an unmarked object that the offset keeps.
    ///
    /// # Safety
    /// The offset must lie in the heap.
    #[inline(always)]
    pub unsafe fn find<const RESTRICTED: bool>(self, offset: usize) -> (Found, bool) {
        // SAFETY: the caller's promise.
        let page = unsafe { self.table.page(offset >> PAGE_SHIFT) };
        let first = Entry(page.entry.load(Relaxed));
        let slot = ((offset - first.offset()) * page.reciprocal.load(Relaxed) as usize) >> 32;
        let (state, entry) = (page.state(slot), Entry(first.0 + slot * page.stride.load(Relaxed) as usize));
        let allowed = if RESTRICTED { interior::mask(offset - entry.offset()) } else { u8::MAX };
        (Found { state, entry }, state.load(Relaxed) & self.unmarked & allowed != 0)
    }

    /// Marks a slot that was found unmarked. Returns whether to push its entry.
    #[inline(always)]
    pub fn mark(self, found: Found) -> bool {
        found.state.store(self.marked, Relaxed);
        !found.entry.is_leaf()
    }

    /// Marks what the offsets point to, and pushes from `top` on. Returns the new top.
    ///
    /// Looking up and marking are separate loops. In one, the processor would hold each load of a state back
    /// behind the stores to the states before, and take their cache misses one at a time.
    ///
    /// # Safety
    /// The offsets must lie in the heap, and there must be room for an entry for each.
    #[inline(never)]
    pub unsafe fn mark_each<const RESTRICTED: bool>(
        self,
        offsets: &[usize],
        mut top: *mut Entry,
    ) -> *mut Entry {
        let mut unmarked = [const { MaybeUninit::<Found>::uninit() }; GROUP];
        let first = unmarked.as_mut_ptr().cast::<Found>();
        for group in offsets.chunks(GROUP) {
            // SAFETY: the caller's promise; each offset adds at most one element to `unmarked`.
            unsafe {
                let mut end = first;
                for &offset in group {
                    let (found, is_unmarked) = self.find::<RESTRICTED>(offset);
                    end.write(found);
                    end = end.add(is_unmarked.into());
                }
                for &found in core::slice::from_raw_parts(first, end.offset_from_unsigned(first)) {
                    // A group may name an object twice.
                    if found.state.load(Relaxed) != self.marked {
                        top.write(found.entry);
                        top = top.add(self.mark(found).into());
                    }
                }
            }
        }
        top
    }
}
