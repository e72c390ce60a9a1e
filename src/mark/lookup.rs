//! From a candidate to its object's mark byte, and marking that.
//!
//! Two markers may both find an object unmarked; it is then scanned twice, which does no harm. A free page
//! has a mark byte like any object's, and marking that blacklists the page.

use super::interior;
use crate::heap::entry::{MarkStackEntry, Target};
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::sets::set_bits;
use crate::heap::space::{Page, PageTable, SPACE};
use crate::heap::window::Window;
use crate::heap::{GRANULE, Kind, PAGE_SHIFT};
use crate::sys::arch;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

/// How many candidates are looked up before any of them is marked.
const GROUP: usize = u64::BITS as usize;

/// A slot that a candidate points into.
#[derive(Clone, Copy)]
pub struct Found {
    mark_byte: &'static AtomicU8,
    pub(super) entry: MarkStackEntry,
}

impl Found {
    /// Whether the object holds no pointers.
    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.entry.is_leaf()
    }

    #[inline(always)]
    pub(super) fn set(self, epoch: MarkEpoch) {
        self.mark_byte.store(epoch.marked(), Relaxed);
    }
}

/// Where a candidate points, as far as its mark byte.
#[derive(Clone, Copy)]
struct Location {
    page: &'static Page,
    slot: usize,
    mark_byte: &'static AtomicU8,
    /// True only if the candidate is the start of a small slot, by the divisibility test of Lemire, Kaser and
    /// Kurz (2019).
    is_small_start: bool,
}

impl Location {
    /// The entry of the span's first slot.
    #[inline(always)]
    fn first(self) -> MarkStackEntry {
        MarkStackEntry(self.page.entry.load(Relaxed))
    }

    #[inline(always)]
    fn found(self) -> Found {
        let entry = MarkStackEntry(self.first().0 + self.slot * self.page.stride.load(Relaxed) as usize);
        Found { mark_byte: self.mark_byte, entry }
    }
}

/// What a lookup needs, in registers.
#[derive(Clone, Copy)]
pub struct Lookup {
    table: PageTable,
    window: Window,
    marked: u8,
    unmarked: u8,
}

impl Lookup {
    #[inline(always)]
    pub fn new(epoch: MarkEpoch) -> Self {
        Self {
            table: SPACE.table(),
            window: SPACE.window(),
            marked: epoch.marked(),
            unmarked: epoch.unmarked(),
        }
    }

    /// Tells the compiler that words have no tags, which saves an instruction for each and a register.
    #[inline(always)]
    pub(super) fn without_mask(self) -> Self {
        debug_assert!(self.window.mask == usize::MAX);
        Self { window: Window { mask: usize::MAX, ..self.window }, ..self }
    }

    #[inline(always)]
    pub(super) fn window(self) -> Window {
        self.window
    }

    /// # Safety
    /// The offset must lie in the heap, and no span may be freed meanwhile.
    #[inline(always)]
    unsafe fn locate(self, offset: usize) -> Location {
        // SAFETY: the page is in the heap, and the product is a slot of its span or the waste after the last.
        // A free page's reciprocal is zero, and a new span's is stored last. So if the span is being made at
        // this moment, the slot is zero, which the old mark bytes and the new both have.
        unsafe {
            let page = self.table.page(offset >> PAGE_SHIFT);
            let reciprocal = page.reciprocal.load(Acquire);
            let in_span = (offset as u32).wrapping_sub(page.origin.load(Relaxed));
            let product = in_span as usize * reciprocal as usize;
            let slot = product >> 32;
            let mark_byte = &*((page.marks.load(Relaxed) + slot) as *const AtomicU8);
            Location { page, slot, mark_byte, is_small_start: (product as u32) < reciprocal }
        }
    }

    /// The slot that `offset` lies in, in use or not.
    ///
    /// # Safety
    /// The offset must lie in the heap, and no span may be freed meanwhile.
    #[inline(always)]
    pub(super) unsafe fn find(self, offset: usize) -> Found {
        // SAFETY: `locate` asks just what the caller has promised.
        unsafe { self.locate(offset) }.found()
    }

    /// Marks the slot that `offset` lies in, if it is unmarked and such a pointer counts. Returns an entry with its
    /// header, and its address, which the processor can mostly use before it has read the page table.
    /// `displacement` is how far into its object the last interior pointer led.
    ///
    /// # Safety
    /// The offset must lie in the heap, and no span may be freed meanwhile.
    #[inline(always)]
    pub(super) unsafe fn mark_speculating<const RESTRICTED: bool>(
        self,
        offset: usize,
        displacement: &mut usize,
    ) -> Option<(MarkStackEntry, usize)> {
        // SAFETY: `locate` asks just what the caller has promised.
        let location = unsafe { self.locate(offset) };
        if location.mark_byte.load(Relaxed) & self.unmarked == 0 {
            return None;
        }
        if location.is_small_start {
            location.mark_byte.store(self.marked, Relaxed);
            return Some((location.first(), self.window.base.wrapping_add(offset)));
        }
        arch::out_of_line();
        let found = location.found();
        if !self.mark::<RESTRICTED>(offset, found) {
            return None;
        }
        // A tagged pointer still leads to its object's first granule.
        let mut start = offset / GRANULE * GRANULE;
        if arch::opaque(start) != found.entry.offset() {
            // An embedded link mostly lies as far into its object as the last one did.
            start = offset.wrapping_sub(*displacement);
            if arch::opaque(start) != found.entry.offset() {
                start = core::hint::black_box(found.entry.offset());
                *displacement = offset - start;
            }
        }
        Some((location.first(), self.window.base + start))
    }

    /// The kind of the span that `offset` lies in.
    ///
    /// # Safety
    /// The offset must lie in the heap.
    #[inline(always)]
    pub(super) unsafe fn kind_at(self, offset: usize) -> Kind {
        // SAFETY: the page is in the heap.
        unsafe { self.table.page(offset >> PAGE_SHIFT) }.bin().kind()
    }

    /// False for a [`Target::Traced`] entry whose object the program has freed since, between two slices of
    /// marking. Stale entries of other sorts do no harm, or are checked as they are traced.
    #[inline(always)]
    pub(super) fn is_current(self, entry: MarkStackEntry) -> bool {
        if entry.target() != Target::Traced {
            return true;
        }
        // SAFETY: such an entry comes from the page table, and the heap never shrinks.
        let found = unsafe { self.find(entry.offset()) };
        found.entry == entry && found.mark_byte.load(Relaxed) == self.marked
    }

    #[inline(always)]
    pub(super) fn is_unmarked(self, found: Found) -> bool {
        found.mark_byte.load(Relaxed) & self.unmarked != 0
    }

    /// The unmarked object that `address` lies in, if it does. The caller holds the lock.
    #[inline(always)]
    pub fn dying(self, address: usize) -> Option<Found> {
        let offset = address.wrapping_sub(self.window.base);
        if offset >= self.window.len {
            return None;
        }
        // SAFETY: the offset lies in the heap, and only the holder of the lock frees spans.
        let (found, page) = unsafe { (self.find(offset), self.table.page(offset >> PAGE_SHIFT)) };
        (self.is_unmarked(found) && page.tag.load(Relaxed) != 0).then_some(found)
    }

    #[inline(always)]
    pub fn is_dying(self, address: usize) -> bool {
        self.dying(address).is_some()
    }

    /// Marks the slot that `offset` lies in, if it is unmarked and such a pointer counts. Returns whether it did.
    #[inline(always)]
    pub fn mark<const RESTRICTED: bool>(self, offset: usize, found: Found) -> bool {
        let within = offset - found.entry.offset();
        let marks = self.is_unmarked(found) && (!RESTRICTED || within == 0 || interior::is_allowed(within));
        if marks {
            found.mark_byte.store(self.marked, Relaxed);
        }
        marks
    }

    /// Marks what the offsets point to, and pushes from `top` on. Returns the new top.
    ///
    /// Finding mark bytes, testing them and marking are separate loops. In one, the processor would take the cache
    /// misses one at a time, and mispredict. The test is skipped while `mostly_unmarked`, as in a tree.
    ///
    /// # Safety
    /// The offsets must lie in the heap, no span may be freed meanwhile, and there must be room for an entry for
    /// each offset.
    #[inline(always)]
    pub unsafe fn mark_each<const RESTRICTED: bool>(
        self,
        offsets: &[usize],
        mut top: *mut MarkStackEntry,
        mostly_unmarked: &mut bool,
    ) -> *mut MarkStackEntry {
        let mut found = [const { MaybeUninit::<Found>::uninit() }; GROUP];
        for group in offsets.chunks(GROUP) {
            // SAFETY: the caller vouches for the offsets and the room. Each offset of the group has its element
            // of `found`, and its bit.
            unsafe {
                for (place, &offset) in found.iter_mut().zip(group) {
                    arch::prefetch(place.write(self.find(offset)).mark_byte.as_ptr() as usize);
                }
                let found = found[..group.len()].assume_init_ref();
                let mut missed = 0;
                let mut mark = |offset: usize, found: Found| {
                    if self.mark::<RESTRICTED>(offset, found) {
                        top.write(found.entry);
                        top = top.add(usize::from(!found.entry.is_leaf()));
                    } else {
                        missed += 1;
                    }
                };
                if *mostly_unmarked {
                    for (&offset, &found) in group.iter().zip(found) {
                        mark(offset, found);
                    }
                } else {
                    let bits =
                        found.iter().rfold(0, |bits, &found| 2 * bits + u64::from(self.is_unmarked(found)));
                    for index in set_bits(bits) {
                        mark(*group.get_unchecked(index), *found.get_unchecked(index));
                    }
                    missed += group.len() - bits.count_ones() as usize;
                }
                *mostly_unmarked = missed <= group.len() / 16;
            }
        }
        top
    }
}
