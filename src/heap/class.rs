//! Size classes: every 16 bytes up to 256, then eight to each doubling, and four from 8 KiB on.

use super::{GRANULE, PAGE};

/// The number of classes, with the one that stands for large objects.
pub const CLASSES: usize = 64;
/// The largest slot. A larger object has pages of its own.
pub const LARGEST_SMALL: usize = 28 << 10;
/// The most slots in a span.
pub const MOST_SLOTS: usize = PAGE / GRANULE;

const SIZES: [u16; CLASSES] = {
    let mut sizes = [0; CLASSES];
    let (mut class, mut size) = (1, 0usize);
    while class < CLASSES {
        size += match size {
            ..256 => GRANULE,
            256..8192 => 1 << (size.ilog2() - 3),
            _ => 1 << (size.ilog2() - 2),
        };
        sizes[class] = size as u16;
        class += 1;
    }
    assert!(size == LARGEST_SMALL);
    sizes
};

const RECIPROCALS: [u32; CLASSES] = {
    let mut reciprocals = [0; CLASSES];
    let mut class = 1;
    while class < CLASSES {
        reciprocals[class] = u32::MAX / SIZES[class] as u32 + 1;
        class += 1;
    }
    reciprocals
};

/// What [`BY_GRANULES`] multiplies classes by. It is the size of a thread's list, which saves allocation a shift.
pub const CLASS_STRIDE: usize = 32;

/// The class for each number of granules, times [`CLASS_STRIDE`].
const BY_GRANULES: &[u16; LARGEST_SMALL / GRANULE + 1] = &{
    let mut classes = [0; _];
    let (mut granules, mut class) = (0, 1);
    while granules <= LARGEST_SMALL / GRANULE {
        if granules * GRANULE > SIZES[class] as usize {
            class += 1;
        }
        classes[granules] = (class * CLASS_STRIDE) as u16;
        granules += 1;
    }
    classes
};

/// The pages and slots of each class's spans: the fewest pages that waste at most a sixteenth.
static SPANS: [(u16, u16); CLASSES] = {
    let mut spans = [(0, 1); CLASSES];
    let mut class = 1;
    while class < CLASSES {
        let (size, mut pages) = (SIZES[class] as usize, 1);
        while pages * PAGE % size > pages * PAGE / 16 {
            pages += 1;
        }
        assert!(pages <= 8); // which keeps division by a 32-bit reciprocal exact
        spans[class] = (pages as u16, (pages * PAGE / size) as u16);
        class += 1;
    }
    spans
};

/// What to add to a size before it is cut down to whole granules: all but a byte of one, and the pad.
#[derive(Clone, Copy)]
pub struct Rounding(usize);

impl Rounding {
    /// `pad` is 0 or 1.
    #[inline(always)]
    pub const fn new(pad: usize) -> Self {
        Self(GRANULE - 1 + (pad & 1))
    }

    #[inline(always)]
    pub fn pad(self) -> usize {
        self.0 - (GRANULE - 1)
    }
}

/// A size of slot.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Class(pub(super) u8);

impl Class {
    /// The class of objects that have a span to themselves.
    pub const LARGE: Self = Self(0);

    /// The smallest class that holds `size` bytes and `pad`, which is 0 or 1, more.
    #[inline(always)]
    pub fn fitting(size: usize, pad: usize) -> Option<Self> {
        Self::rounding(size, Rounding::new(pad))
    }

    /// The smallest class that holds `size` bytes and the pad of `rounding`.
    #[inline(always)]
    pub fn rounding(size: usize, rounding: Rounding) -> Option<Self> {
        (size < LARGEST_SMALL).then(|| {
            // SAFETY: a rounding is at most a granule, and the table holds classes times the stride.
            unsafe {
                let scaled = usize::from(*BY_GRANULES.get_unchecked((size + rounding.0) / GRANULE));
                core::hint::assert_unchecked(scaled % CLASS_STRIDE == 0 && scaled < CLASSES * CLASS_STRIDE);
                Self((scaled / CLASS_STRIDE) as u8)
            }
        })
    }

    /// The smallest class that holds `bytes`, and all of whose slots are aligned to a power of two.
    #[inline(always)]
    pub fn aligned(bytes: usize, alignment: usize) -> Option<Self> {
        // No smaller class is aligned, and with today's sizes this one always is.
        let rounded = if alignment > GRANULE {
            bytes.max(1).checked_add(alignment - 1)? & !(alignment - 1)
        } else {
            bytes
        };
        let smallest = Self::fitting(rounded, 0).filter(|_| alignment <= PAGE)?;
        if alignment <= GRANULE {
            return Some(smallest);
        }
        (smallest.0..CLASSES as u8).map(Self).find(|class| class.size() & (alignment - 1) == 0)
    }

    #[cfg(test)]
    fn all_small() -> impl Iterator<Item = Self> {
        (1..CLASSES as u8).map(Self)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    pub fn size(self) -> usize {
        SIZES[self.index()].into()
    }

    /// The pages of a span.
    pub fn pages(self) -> usize {
        SPANS[self.index()].0.into()
    }

    /// The slots of a span.
    pub fn slots(self) -> usize {
        SPANS[self.index()].1.into()
    }

    /// How many slots fill a page, or one if they are larger.
    pub fn slots_per_page(self) -> usize {
        ((PAGE * self.reciprocal() as usize) >> 32).max(1)
    }

    /// What to multiply an offset by to find its slot in the top half of the product.
    #[inline]
    pub fn reciprocal(self) -> u32 {
        RECIPROCALS[self.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_gets_the_smallest_class_that_holds_it() {
        for (size, pad) in (0..LARGEST_SMALL).flat_map(|size| [(size, 0), (size, 1)]) {
            assert_eq!(
                Class::fitting(size, pad),
                Class::all_small().find(|class| class.size() >= size + pad)
            );
        }
    }

    #[test]
    fn the_least_alignment_changes_no_class() {
        for size in 0..2 * LARGEST_SMALL {
            assert_eq!(Class::aligned(size, GRANULE), Class::fitting(size, 0));
        }
    }

    #[test]
    fn reciprocals_divide_exactly() {
        for class in Class::all_small() {
            for offset in 0..class.pages() * PAGE {
                assert_eq!((offset * class.reciprocal() as usize) >> 32, offset / class.size());
            }
        }
    }
}
