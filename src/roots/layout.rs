//! The process's mappings, read at most once in a pause however many threads run on undeclared stacks.

use crate::sys::array::Array;
use crate::sys::procfs;
use core::ops::Range;

/// The start and end of each mapping, in order; empty until somebody asks.
pub struct Layout(Array<(usize, usize)>);

impl Layout {
    pub const fn new() -> Self {
        Self(Array::new())
    }

    /// Forgets what it has read, because the program has run.
    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// The mapping that contains `address`.
    pub fn containing(&mut self, address: usize) -> Option<Range<usize>> {
        if self.0.is_empty() {
            let mut fits = true;
            let read =
                procfs::for_each_mapping(|mapping| fits &= self.0.push((mapping.start, mapping.end)).is_ok());
            if read.is_none() || !fits {
                self.forget();
                return procfs::mapping_containing(address);
            }
        }
        let &(start, end) = self.0.get(self.0.partition_point(|&(_, end)| end <= address))?;
        (start <= address).then_some(start..end)
    }
}
