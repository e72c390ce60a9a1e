//! What the slow paths of allocation and freeing ask the pacer.

use super::{Rules, Schedule, table};
use crate::heap::Ceiling;
use crate::heap::usage::USAGE;
use crate::lock::Locked;
use crate::settings::Generations;

impl Locked {
    /// The most pages that may be resident after an allocation of `bytes`, or `None` if the collector must
    /// work first.
    #[inline]
    pub fn allowance(&self, bytes: usize) -> Option<Ceiling> {
        if !self.collects_unasked() {
            return Some(Ceiling::Unlimited);
        }
        let is_incremental = self.is_incremental();
        let (mut pacer, config) = (self.pacer(), self.config());
        pacer.mind_quota(bytes);
        if config.settings().stress > 0 {
            pacer.stressed = (pacer.stressed + 1) % config.settings().stress;
            if pacer.stressed == 0 {
                return None;
            }
        }
        // Finalizers and links take memory outside the heap, which a collection frees too.
        let new_entries = self.table_entries().saturating_sub(pacer.entries_kept);
        let bytes = bytes.saturating_add(new_entries * table::ENTRY_BYTES);
        if !is_incremental {
            return Some(pacer.ceiling(bytes, &config));
        }
        let is_due = match &*self.unfinished() {
            Some(collection) => collection.slices.is_due(),
            None => pacer.wants_slices(bytes, &config),
        };
        if is_due { None } else { Some(Ceiling::Unlimited) }
    }

    #[inline]
    fn collects_unasked(&self) -> bool {
        let nothing_can_die = self.config().rules() == Rules::Malloc && !self.heap().has_collected_objects;
        self.config().schedule() == Schedule::Automatic && !nothing_can_die && self.may_collect()
    }

    /// Whether the program has used up the headroom, even if resident pages would let it go on.
    pub fn is_collection_due(&self) -> bool {
        let (pacer, config) = (self.pacer(), self.config());
        config.schedule() == Schedule::Automatic && pacer.allocated() >= pacer.headroom(&config)
    }

    /// How many bytes can be allocated between two collections.
    #[inline]
    pub fn headroom(&self) -> usize {
        self.pacer().headroom(&self.config())
    }

    /// The size up to which the heap grows without collecting.
    pub fn least_heap(&self) -> usize {
        self.pacer().least_heap(&self.config())
    }

    /// Whether the collection after this one could be a minor one.
    pub(super) fn may_choose_minor(&self) -> bool {
        let work = self.markers().work().as_bytes();
        match self.config().generations() {
            Generations::Off => false,
            Generations::WhereTheyPay => self.pacer().may_choose_minor(work),
            Generations::Always => true,
        }
    }

    pub(super) fn table_entries(&self) -> usize {
        self.finalizers().table.len() + self.weak_links().len()
    }

    /// Gives memory back if explicit frees have left much of it unused.
    pub fn trim(&self) {
        let mut pacer = self.pacer();
        if let Some(keep) = pacer.pages_to_keep_after_frees(&self.config())
            && keep.abs_diff(pacer.refused_trim) > pacer.refused_trim / 8
        {
            self.heap().release_beyond(keep);
            pacer.refused_trim = if USAGE.resident_pages.get() > keep { keep } else { 0 };
        }
    }
}
