//! A set of the heap's granules, for searches that must leave the mark bytes alone.

use super::GRANULE;
use super::space::SPACE;
use crate::array::Array;
use crate::sys::memory::OutOfMemory;
use crate::sys::print;
use core::ops::Range;

/// One bit for each granule. Any address in a granule stands for it.
pub struct Granules(Array<u64>);

impl Granules {
    /// An empty set, which grows as addresses are inserted.
    pub const fn new() -> Self {
        Self(Array::new())
    }

    /// An empty set with room for the heap as it is, so that inserting takes no memory.
    pub fn covering_heap() -> Result<Self, OutOfMemory> {
        let mut words = Array::new();
        words.extend_to(SPACE.mapped().len() / GRANULE / 64, 0)?;
        Ok(Self(words))
    }

    /// Another set with the same members.
    pub fn copy(&self) -> Result<Self, OutOfMemory> {
        let mut words = Array::new();
        words.extend_from_slice(&self.0)?;
        Ok(Self(words))
    }

    #[inline(always)]
    fn place(address: usize) -> (usize, u64) {
        let granule = (address - SPACE.address(0)) / GRANULE;
        (granule / 64, 1 << (granule % 64))
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        let (index, bit) = Self::place(address);
        self.0.get(index).is_some_and(|word| word & bit != 0)
    }

    #[inline(always)]
    pub fn prefetch(&self, address: usize) {
        crate::sys::arch::prefetch(self.0.as_ptr().wrapping_add(Self::place(address).0) as usize);
    }

    /// Adds an address of the heap, and returns whether it is new. Aborts if the set must grow and cannot.
    #[inline(always)]
    pub fn insert(&mut self, address: usize) -> bool {
        let (index, bit) = Self::place(address);
        if index >= self.0.len() && self.0.extend_to(index + 1, 0).is_err() {
            print::fatal(format_args!("there is no memory for a set of the heap's addresses"));
        }
        let word = self.0[index];
        self.0[index] = word | bit;
        word & bit == 0
    }

    #[cold]
    pub fn insert_range(&mut self, range: Range<usize>) {
        for address in range.step_by(GRANULE) {
            self.insert(address);
        }
    }
}
