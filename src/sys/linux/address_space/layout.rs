//! The bounds of the program's mappings, read at most once in a pause however many threads run on
//! undeclared stacks.

use crate::array::Array;
use crate::sys::linux::procfs;
use crate::sys::own_mappings;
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

    /// The program's mapping that contains `address`.
    ///
    /// The kernel merges neighbours that are alike, so the collector's tables are cut off. They are full of
    /// addresses that are no roots, and may move while they are scanned.
    pub fn containing(&mut self, address: usize) -> Option<Range<usize>> {
        let mut mapping = self.merged_containing(address)?;
        for own in own_mappings::all() {
            if own.start > address {
                mapping.end = mapping.end.min(own.start);
            } else if own.end <= address {
                mapping.start = mapping.start.max(own.end);
            }
        }
        Some(mapping)
    }

    fn merged_containing(&mut self, address: usize) -> Option<Range<usize>> {
        if self.0.is_empty() && self.read().is_none() {
            self.forget();
            return procfs::mapping_containing(address);
        }
        let &(start, end) = self.0.get(self.0.partition_point(|&(_, end)| end <= address))?;
        (start <= address).then_some(start..end)
    }

    fn read(&mut self) -> Option<()> {
        super::fill(&mut self.0, |add| procfs::for_each_mapping(|mapping| add((mapping.start, mapping.end))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::memory;

    #[test]
    fn a_table_that_merged_with_the_programs_mapping_is_cut_off() {
        let page = memory::system_page();
        // One mapping to the kernel, of which the collector lists the first and the last page as its own.
        let start = memory::map(4 * page).unwrap().as_ptr() as usize;
        own_mappings::remove(start);
        own_mappings::add(start, page, || None);
        own_mappings::add(start + 3 * page, page, || None);
        assert_eq!(Layout::new().containing(start + 2 * page), Some(start + page..start + 3 * page));
    }
}
