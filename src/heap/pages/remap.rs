//! Moving the memory of pages to other pages, by changing the kernel's page tables.
//!
//! Moved memory takes its mapping along. That mapping never merges with its new neighbours, it has the huge
//! pages of its source, and it is no longer registered for write tracking.

use super::Pages;
use crate::heap::PAGE;
use crate::heap::sets::{Group, Set};
use crate::heap::space::SPACE;
use crate::sys::{memory, paging};
use core::ops::Range;

/// The most mappings that moves may cost, of the 65,530 that Linux allows a process by default.
const MOST_SEAMS: usize = 2048;

impl Pages {
    /// Moves the memory of as many of the last of `from` as lie in one mapping, to their places in a range of
    /// the same length that begins at page `to`. Returns how many pages it moved, which may be none.
    ///
    /// # Safety
    /// Both ranges must belong to the caller. The moved pages of `from` become zeros, and whatever the result,
    /// any page at `to` may have been zeroed.
    pub unsafe fn remap_last(&mut self, from: Range<usize>, to: usize) -> usize {
        let seams = self.sets.count(0..SPACE.page_count(), |group| group[Set::Seam]);
        if from.is_empty() || self.is_tracked || seams >= MOST_SEAMS || memory::system_page() > PAGE {
            return 0;
        }
        let is_huge = self.sets.contains(Set::Huge, from.end - 1);
        let differs = |group: &Group| if is_huge { !group[Set::Huge] } else { group[Set::Huge] };
        let alike = self.sets.last(from.clone(), differs).map_or(from.start, |page| page + 1);
        let first = self.sets.last(alike..from.end, |group| group[Set::Seam]).unwrap_or(alike);
        let (source, target) = (first..from.end, to + (first - from.start)..to + from.len());

        self.fills.close_within(SPACE.addresses(source.clone()));
        // SAFETY: the caller owns both ranges, and gives up what they hold.
        if !unsafe { paging::move_pages(SPACE.addresses(source), SPACE.address(target.start)) } {
            if !memory::is_mapped(SPACE.addresses(target.clone())) {
                SPACE.map_again(target.clone());
                self.note_new_mapping(target, |huge, mask| huge & !mask);
            }
            return 0;
        }
        self.note_new_mapping(target.clone(), |huge, mask| if is_huge { huge | mask } else { huge & !mask });
        target.len()
    }

    /// Records that some pages are now one mapping of their own. See [`Pages::change_huge`] for `change`.
    fn note_new_mapping(&mut self, pages: Range<usize>, change: impl Fn(u64, u64) -> u64) {
        self.change_huge(pages.clone(), change);
        self.sets.remove(Set::Seam, pages.clone());
        for end in [pages.start, pages.end] {
            self.sets.insert(Set::Seam, end..end + 1);
        }
    }
}
