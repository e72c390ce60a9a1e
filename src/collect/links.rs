//! Weak links: words that are set to zero when their target dies.
//!
//! They are cleared with the world stopped, so a thread that loads one gets zero or a live object.

use super::table::{Table, Verdict};
use crate::heap::Object;
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::space::Page;
use crate::mark::Lookup;
use crate::sys::WORD;
use crate::sys::memory::OutOfMemory;
use core::ops::Range;

/// Each link's address and its target.
pub struct Links(Table<usize>);

impl Links {
    pub const fn new() -> Self {
        Self(Table::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The target of a link that is being watched.
    #[inline]
    pub fn target_of(&self, link: usize) -> Option<usize> {
        self.0.get(link)
    }

    /// Each link and its target, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize)> {
        self.0.iter()
    }

    /// See [`Table::shrink`].
    pub(super) fn shrink(&mut self, most: usize) -> bool {
        self.0.shrink(most)
    }

    /// Has the collection in progress look at every link again.
    pub(super) fn unsettle(&mut self) {
        self.0.unsettle();
    }

    /// Watches a link, or gives it a new target. Returns whether it was watched already.
    ///
    /// # Safety
    /// The link must stay writable until it is cleared or removed, or its object in the heap dies.
    #[inline(always)]
    pub unsafe fn insert(&mut self, link: usize, target: usize) -> Result<bool, OutOfMemory> {
        Object::set_flag_at(link, Page::LINKED);
        Object::set_flag_at(target, Page::LINKED);
        Ok(self.0.insert(link, target)?.is_some())
    }

    /// Stops watching a link. Returns its target.
    #[inline]
    pub fn remove(&mut self, link: usize) -> Option<usize> {
        self.0.remove(link)
    }

    /// Stops watching the links in memory that is about to be reused.
    pub fn remove_within(&mut self, range: Range<usize>) {
        if self.0.len() > 0 {
            for link in range.step_by(WORD) {
                self.remove(link);
            }
        }
    }

    /// Settles links that marking has already decided. See [`Table::review_some`].
    pub(super) fn settle_some(&mut self, cursor: &mut usize, most: usize, epoch: MarkEpoch) -> bool {
        let lookup = Lookup::new(epoch);
        let verdict = |link, &mut target: &mut usize| {
            if lookup.is_dying(link) || lookup.is_dying(target) { Verdict::Leave } else { Verdict::Settle }
        };
        self.0.review_some(cursor, most, verdict)
    }

    /// Clears the links whose target is unmarked. Once marking is `complete`, forgets those that lie in dead objects.
    pub(super) fn clear_dead(&mut self, epoch: MarkEpoch, complete: bool) {
        let lookup = Lookup::new(epoch);
        self.0.review(|link, &mut target| {
            if lookup.is_dying(target) {
                // SAFETY: `insert` was promised a writable link, and dead objects are not swept yet.
                unsafe { (link as *mut usize).write_volatile(0) };
                return Verdict::Remove;
            }
            match (lookup.is_dying(link), complete) {
                (false, _) => Verdict::Settle,
                (true, false) => Verdict::Leave,
                (true, true) => Verdict::Remove,
            }
        });
    }
}
