//! From a candidate to its object's state, and marking that.
//!
//! Two markers may both find an object unmarked; it is then scanned twice, which does no harm. A free page
//! has a state like any object's, and marking that blacklists the page.

use super::interior;
use crate::heap::PAGE_SHIFT;
use crate::heap::entry::Entry;
use crate::heap::space::{PageTable, SPACE};
use crate::heap::state::{self, Colour};
use crate::sys::arch;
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

    /// The slot that `offset` keeps, if it is in use.
    ///
    /// # Safety
    /// The offset must lie in the heap.
    #[inline(always)]
    pub unsafe fn find<const RESTRICTED: bool>(self, offset: usize) -> Found {
        static NO_SLOT: AtomicU8 = AtomicU8::new(state::FREE);
        // SAFETY: the caller's promise.
        let page = unsafe { self.table.page(offset >> PAGE_SHIFT) };
        let first = Entry(page.entry.load(Relaxed));
        let slot = ((offset - first.offset()) * page.reciprocal.load(Relaxed) as usize) >> 32;
        let entry = Entry(first.0 + slot * page.stride.load(Relaxed) as usize);
        let allowed = !RESTRICTED || interior::mask(offset - entry.offset()) != 0;
        Found { state: if allowed { page.state(slot) } else { &NO_SLOT }, entry }
    }

    #[inline(always)]
    pub fn is_unmarked(self, found: Found) -> bool {
        found.state.load(Relaxed) & self.unmarked != 0
    }

    /// Marks a slot that was found unmarked. Returns whether to push its entry.
    #[inline(always)]
    pub fn mark(self, found: Found) -> bool {
        found.state.store(self.marked, Relaxed);
        !found.entry.is_leaf()
    }

    /// Marks what the offsets point to, and pushes from `top` on. Returns the new top.
    ///
    /// Finding states, testing them and marking are separate loops. In one, the processor would hold each
    /// load of a state back behind the stores before it, and take the cache misses one at a time.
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
                for (index, &offset) in group.iter().enumerate() {
                    let found = self.find::<RESTRICTED>(offset);
                    arch::prefetch(found.state.as_ptr() as usize);
                    first.add(index).write(found);
                }
                let mut end = first;
                for index in 0..group.len() {
                    let found = first.add(index).read();
                    end.write(found);
                    end = end.add(self.is_unmarked(found).into());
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
