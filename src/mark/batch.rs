//! A batch of entries, and gathering the candidates in what they name.

use crate::array::Array;
use crate::heap::GRANULE;
use crate::heap::entry::MarkStackEntry;
use crate::heap::window::read_sixteen;
use crate::sys::arch;

pub const BATCH: usize = 64;
/// Objects up to this size are copied side by side and filtered together, with no branch on their sizes.
const SHORT: usize = 4 * GRANULE;

/// The most bytes that the copies of a batch take.
pub const COPIES: usize = BATCH * SHORT;

pub struct Batch {
    /// The elements beyond `len` are left from earlier batches, and are only ever prefetched.
    entries: [MarkStackEntry; BATCH],
    len: usize,
    /// The sum of the entries' lengths.
    bytes: usize,
    /// Whether no entry is special or longer than two granules.
    is_tiny: bool,
}

impl Batch {
    pub const fn new() -> Self {
        Self { entries: [MarkStackEntry(GRANULE); BATCH], len: 0, bytes: 0, is_tiny: true }
    }

    #[inline(always)]
    pub fn entries(&self) -> &[MarkStackEntry] {
        &self.entries[..self.len.min(BATCH)]
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Replaces the entries with the newest of `stack`.
    #[inline(always)]
    pub fn take_from(&mut self, stack: &mut Array<MarkStackEntry>) {
        // A whole batch has a constant length, which the compiler turns into a few vector operations.
        match stack.last_chunk::<BATCH>() {
            Some(whole) => self.fill(whole),
            None => self.fill(stack),
        }
        stack.truncate(stack.len() - self.len);
    }

    #[inline(always)]
    fn fill(&mut self, entries: &[MarkStackEntry]) {
        let mut bytes = 0;
        let mut excess = 0;
        for (place, &entry) in self.entries.iter_mut().zip(entries) {
            *place = entry;
            bytes += entry.bytes();
            excess |= entry.header().wrapping_sub(GRANULE);
        }
        self.len = entries.len();
        self.bytes = bytes;
        self.is_tiny = excess <= GRANULE;
    }

    /// Copies the short objects to `start` and passes the other entries to `long`. Returns the copies' addresses.
    ///
    /// Meanwhile it prefetches the `next` batch. In one burst, most of those would wait for the first few.
    ///
    /// # Safety
    /// `base` must be the heap's, and there must be room for [`COPIES`] bytes at `start`.
    #[inline(always)]
    pub unsafe fn copy(
        &self,
        next: &Self,
        base: usize,
        start: usize,
        mut long: impl FnMut(MarkStackEntry),
    ) -> core::ops::Range<usize> {
        for &later in next.entries().iter().skip(self.len) {
            prefetch_ends(base, later);
        }
        let mut end = start;
        // SAFETY: a plain entry names whole granules of the heap, and there is room for every short one.
        let mut append = |entry: MarkStackEntry, offsets: &[usize]| unsafe {
            for &offset in offsets {
                ((end + offset) as *mut [u8; GRANULE]).write(read_sixteen(base + entry.offset() + offset));
            }
            end += entry.header();
        };
        let pairs = self.entries().iter().zip(&next.entries);
        if self.is_tiny && next.is_tiny {
            for (&entry, &later) in pairs {
                prefetch_ends(base, later);
                append(entry, &[0, entry.header() - GRANULE]);
            }
        } else {
            for (&entry, &later) in pairs {
                prefetch_ends(base, later);
                arch::prefetch(base + later.offset() + later.bytes() / 2);
                match entry.header().wrapping_sub(GRANULE) {
                    last @ ..SHORT => append(entry, &[0, last.min(GRANULE), last.min(2 * GRANULE), last]),
                    _ => long(entry),
                }
            }
        }
        start..end
    }
}

/// Starts loading the first and the last line of what an entry names.
#[inline(always)]
fn prefetch_ends(base: usize, entry: MarkStackEntry) {
    let start = base + entry.offset();
    arch::prefetch(start);
    arch::prefetch(start + entry.bytes() - 1);
}
