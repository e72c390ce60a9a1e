//! Sets of pages, as bitmaps.

use crate::array::Array;
use crate::sys::memory::OutOfMemory;
use core::ops::{Index, IndexMut, Range};

/// A property that a page has or lacks.
#[derive(Clone, Copy)]
pub enum Set {
    /// It belongs to no span.
    Free,
    /// It has been used since it was mapped or released, so it takes memory and may not be zero.
    Resident,
    /// It is free, and a false pointer named it in the last full collection.
    Blacklisted,
    /// It begins a span that was allocated from since the last collection.
    Young,
    /// It begins a span whose objects need attention in every collection.
    Rooted,
    /// Its objects may hold pointers.
    Scanned,
    /// The kernel is recording writes to it. Any other page counts as written.
    Watched,
    /// Marking has ended, and its dead objects have not been freed yet.
    Unswept,
    /// It has been taken out of the heap, so it is neither free nor part of a span.
    Withdrawn,
    /// The kernel may back it with a huge page.
    Huge,
    /// One of the kernel's mappings begins here, because memory was moved to this page or the one before.
    Seam,
}

/// The number of sets.
const SETS: usize = Set::Seam as usize + 1;

/// The membership of 64 consecutive pages in every set.
#[derive(Clone, Copy)]
pub struct Group([u64; SETS]);

impl Index<Set> for Group {
    type Output = u64;

    #[inline(always)]
    fn index(&self, set: Set) -> &u64 {
        &self.0[set as usize]
    }
}

impl IndexMut<Set> for Group {
    #[inline(always)]
    fn index_mut(&mut self, set: Set) -> &mut u64 {
        &mut self.0[set as usize]
    }
}

/// The places of a word's bits, in ascending order.
#[inline(always)]
pub fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let place = core::num::NonZero::new(word)?.trailing_zeros();
        word &= word - 1;
        Some(place as usize)
    })
}

/// The index and mask of each word that a range of pages touches.
#[inline(always)]
fn words(mut pages: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    core::iter::from_fn(move || {
        if pages.is_empty() {
            return None;
        }
        let (index, below) = (pages.start / 64, pages.start % 64);
        let count = (pages.end - pages.start).min(64 - below);
        pages.start += count;
        Some((index, u64::MAX >> (64 - count) << below))
    })
}

/// Searches take a function that combines a group's sets into the pages wanted.
pub struct Sets(Array<Group>);

impl Sets {
    pub const fn new() -> Self {
        Self(Array::new())
    }

    /// Covers at least `pages` pages. New ones are in no set.
    pub fn cover(&mut self, pages: usize) -> Result<(), OutOfMemory> {
        self.0.extend_to(pages.div_ceil(64), Group([0; SETS]))
    }

    #[inline]
    pub fn contains(&self, set: Set, page: usize) -> bool {
        self.0[page / 64][set] >> (page % 64) & 1 == 1
    }

    /// Calls `change` with each group that the pages lie in, and their bits in it.
    #[inline(always)]
    pub fn update(&mut self, pages: Range<usize>, mut change: impl FnMut(&mut Group, u64)) {
        for (index, mask) in words(pages) {
            change(&mut self.0[index], mask);
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, set: Set, pages: Range<usize>) {
        self.update(pages, |group, mask| group[set] |= mask);
    }

    #[inline(always)]
    pub fn remove(&mut self, set: Set, pages: Range<usize>) {
        self.update(pages, |group, mask| group[set] &= !mask);
    }

    /// Removes pages from several sets in one pass.
    #[inline(always)]
    pub fn remove_from_each<const N: usize>(&mut self, sets: [Set; N], pages: Range<usize>) {
        self.update(pages, |group, mask| {
            for set in sets {
                group[set] &= !mask;
            }
        });
    }

    /// Replaces a whole set.
    pub fn assign(&mut self, set: Set, wanted: impl Fn(&Group) -> u64) {
        for group in self.0.iter_mut() {
            group[set] = wanted(group);
        }
    }

    /// The wanted pages in the group with this index. A group that is not covered has none.
    #[inline]
    pub fn word(&self, index: usize, wanted: impl Fn(&Group) -> u64) -> u64 {
        self.0.get(index).map_or(0, wanted)
    }

    /// Whether every one of the pages is wanted.
    #[inline]
    pub fn all(&self, pages: Range<usize>, wanted: impl Fn(&Group) -> u64) -> bool {
        self.first(pages, |group| !wanted(group)).is_none()
    }

    #[inline]
    pub fn count(&self, pages: Range<usize>, wanted: impl Fn(&Group) -> u64) -> usize {
        words(pages).map(|(index, mask)| (wanted(&self.0[index]) & mask).count_ones() as usize).sum()
    }

    #[inline]
    pub fn first(&self, pages: Range<usize>, wanted: impl Fn(&Group) -> u64) -> Option<usize> {
        words(pages).find_map(|(index, mask)| {
            let bits = wanted(&self.0[index]) & mask;
            (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)
        })
    }

    #[inline]
    pub fn last(&self, pages: Range<usize>, wanted: impl Fn(&Group) -> u64) -> Option<usize> {
        let mut end = pages.end;
        while end > pages.start {
            let start = pages.start.max((end - 1) & !63);
            let (index, mask) = words(start..end).next()?;
            if let Some(bit) = (wanted(&self.0[index]) & mask).checked_ilog2() {
                return Some(index * 64 + bit as usize);
            }
            end = start;
        }
        None
    }

    /// The first run of wanted pages, cut off at `most` of them.
    #[inline]
    pub fn run(
        &self,
        pages: Range<usize>,
        most: usize,
        wanted: impl Fn(&Group) -> u64,
    ) -> Option<Range<usize>> {
        let start = self.first(pages.clone(), &wanted)?;
        let end = pages.end.min(start.saturating_add(most));
        Some(start..self.first(start + 1..end, |group| !wanted(group)).unwrap_or(end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_agree_with_testing_each_page() {
        let mut sets = Sets::new();
        sets.cover(320).unwrap();
        for pages in [3..4, 60..70, 128..256, 319..320] {
            sets.insert(Set::Free, pages);
        }
        sets.remove(Set::Free, 191..193);
        let free = |group: &Group| group[Set::Free];
        for (start, end) in (0..=320).flat_map(|start| (start..=320).step_by(7).map(move |end| (start, end)))
        {
            let members = || (start..end).filter(|&page| sets.contains(Set::Free, page));
            assert_eq!(sets.count(start..end, free), members().count());
            assert_eq!(sets.first(start..end, free), members().next());
            assert_eq!(sets.last(start..end, free), members().next_back());
            let run = members()
                .next()
                .map(|first| first..first + members().zip(first..).filter(|(a, b)| a == b).count());
            assert_eq!(sets.run(start..end, usize::MAX, free), run);
        }
    }
}
