//! The objects that a search has met. The collector's mark bytes may be in use between collections.

use super::{Failure, NO_MEMORY};
use crate::array::Array;
use crate::heap::space::SPACE;
use crate::heap::{GRANULE, Object};

/// A set of objects: one bit for each granule of the heap.
pub struct Seen(Array<u64>);

impl Seen {
    pub(super) fn new() -> Result<Self, Failure> {
        let mut words = Array::new();
        words.extend_to(SPACE.mapped().len() / GRANULE / 64, 0).map_err(|_| NO_MEMORY)?;
        Ok(Self(words))
    }

    #[inline(always)]
    fn place(object: Object) -> (usize, u64) {
        let granule = (object.start - SPACE.address(0)) / GRANULE;
        (granule / 64, 1 << (granule % 64))
    }

    /// Returns whether the object is new to the set.
    #[inline(always)]
    pub fn insert(&mut self, object: Object) -> bool {
        let (index, bit) = Self::place(object);
        let word = self.0[index];
        self.0[index] = word | bit;
        word & bit == 0
    }

    #[inline(always)]
    pub fn contains(&self, object: Object) -> bool {
        let (index, bit) = Self::place(object);
        self.0[index] & bit != 0
    }

    pub fn copy(&self) -> Result<Self, Failure> {
        let mut words = Array::new();
        words.extend_from_slice(&self.0).map_err(|_| NO_MEMORY).map(|()| Self(words))
    }
}
