//! A set of the heap's granules, for the verifier.

use super::GRANULE;
use super::space::SPACE;
use crate::array::Array;
use crate::sys::print;
use core::ops::Range;

pub struct Granules(Array<u64>);

impl Granules {
    pub const fn new() -> Self {
        Self(Array::new())
    }

    fn place(address: usize) -> (usize, u64) {
        let granule = (address - SPACE.address(0)) / GRANULE;
        (granule / 64, 1 << (granule % 64))
    }

    pub fn contains(&self, address: usize) -> bool {
        let (index, bit) = Self::place(address);
        self.0.get(index).is_some_and(|word| word & bit != 0)
    }

    pub fn insert(&mut self, address: usize) {
        let (index, bit) = Self::place(address);
        self.0
            .extend_to(index + 1, 0)
            .unwrap_or_else(|error| print::fatal(format_args!("heap verifier: {error}")));
        self.0[index] |= bit;
    }

    #[cold]
    pub fn insert_range(&mut self, range: Range<usize>) {
        range.step_by(GRANULE).for_each(|address| self.insert(address));
    }
}
