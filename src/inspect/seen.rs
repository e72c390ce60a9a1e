//! The objects that a search has met. The collector's mark bytes may be in use between collections.

use super::{Failure, NO_MEMORY};
use crate::heap::Object;
use crate::heap::granules::Granules;

/// A set of objects.
pub struct Seen(Granules);

impl Seen {
    pub(super) fn new() -> Result<Self, Failure> {
        Granules::covering_heap().map(Self).map_err(|_| NO_MEMORY)
    }

    /// Returns whether the object is new to the set.
    #[inline(always)]
    pub fn insert(&mut self, object: Object) -> bool {
        self.0.insert(object.start)
    }

    #[inline(always)]
    pub fn contains(&self, object: Object) -> bool {
        self.0.contains(object.start)
    }

    #[inline(always)]
    pub fn prefetch(&self, object: Object) {
        self.0.prefetch(object.start);
    }

    pub fn copy(&self) -> Result<Self, Failure> {
        self.0.copy().map(Self).map_err(|_| NO_MEMORY)
    }
}
