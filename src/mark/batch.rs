//! A batch of entries, and gathering the candidates in what they name.

use crate::heap::GRANULE;
use crate::heap::entry::MarkStackEntry;
use crate::sys::arch;

pub const BATCH: usize = 32;
/// Objects up to this size are copied side by side and filtered together, with no branch on their sizes.
const SHORT: usize = 4 * GRANULE;

/// The most bytes that the copies of a batch take.
pub const COPIES: usize = BATCH * SHORT;

type Granule = [usize; 2];

pub struct Batch {
    /// Those beyond `len` are left from earlier batches, so they too name something in the heap.
    entries: [MarkStackEntry; BATCH],
    len: usize,
    /// The sum of their sizes.
    pub bytes: usize,
    /// Whether none is special or longer than two granules.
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

    /// Takes the last of `stack`, and returns how many that leaves.
    #[inline(always)]
    pub fn take_from(&mut self, stack: &[MarkStackEntry]) -> usize {
        let mut fill = |entries: &[MarkStackEntry]| {
            let (mut bytes, mut excess) = (0, 0);
            for (place, &entry) in self.entries.iter_mut().zip(entries) {
                (*place, bytes, excess) =
                    (entry, bytes + entry.bytes(), excess | entry.bytes().wrapping_sub(GRANULE));
            }
            (self.len, self.bytes, self.is_tiny) = (entries.len(), bytes, excess <= GRANULE);
        };
        // A whole batch has a constant length, which the compiler turns into a few vector operations.
        match stack.last_chunk::<BATCH>() {
            Some(whole) => fill(whole),
            None => fill(stack),
        }
        stack.len() - self.len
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
        let prefetch = |entry: MarkStackEntry, middle: bool| {
            let start = base + entry.offset();
            arch::prefetch(start);
            arch::prefetch(start + entry.bytes() - 1);
            if middle {
                arch::prefetch(start + entry.bytes() / 2);
            }
        };
        next.entries().iter().skip(self.len).for_each(|&entry| prefetch(entry, true));
        let mut end = start;
        // SAFETY: a plain entry names whole granules of the heap, and there is room for every short one.
        let mut append = |entry: MarkStackEntry, offsets: &[usize]| unsafe {
            for &offset in offsets {
                ((end + offset) as *mut Granule)
                    .write(((base + entry.offset() + offset) as *const Granule).read());
            }
            end += entry.bytes();
        };
        let pairs = self.entries().iter().zip(&next.entries);
        if self.is_tiny && next.is_tiny {
            for (&entry, &later) in pairs {
                prefetch(later, false);
                append(entry, &[0, entry.bytes() - GRANULE]);
            }
        } else {
            for (&entry, &later) in pairs {
                prefetch(later, true);
                match entry.bytes().wrapping_sub(GRANULE) {
                    last @ ..SHORT => append(entry, &[0, last.min(GRANULE), last.min(2 * GRANULE), last]),
                    _ => long(entry),
                }
            }
        }
        start..end
    }
}
