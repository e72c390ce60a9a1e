//! Sweeping: freeing what marking did not reach. It reads mark bytes and never touches an object.

use super::sets::Set;
use super::space::SPACE;
use super::usage::USAGE;
use super::{Heap, Kind, mark_bytes};
use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

/// Has the last word on each dead object of a kind.
#[derive(Clone, Copy)]
pub struct Disclaimer {
    /// Runs under the lock, with the world running. A non-zero result keeps the object until next time.
    pub reclaim: unsafe extern "C" fn(object: *mut c_void) -> i32,
    /// Whether what an object refers to is kept even when the object is dead.
    pub keeps_referents: bool,
}

/// Which spans a sweep visits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SweepScope {
    /// Every span, and every free page for the blacklist.
    All,
    /// The spans that were allocated from since the last collection.
    Young,
}

/// Which spans with free slots are offered to threads again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// Spans with over an eighth free. A claim from a fuller one would hardly repay the lock, and would dirty an old page.
    Worthwhile,
    /// Every span that has a free slot, because memory is scarce.
    EverySlot,
}

pub(super) struct Progress {
    /// The pages at which the sweep goes on, for spans without a disclaimer and with one.
    next: usize,
    next_disclaimed: usize,
    reuse: Reuse,
    /// How many more resident pages may be blacklisted, so that the list cannot inflate the heap.
    blacklist_room: usize,
    died_young: usize,
    sparse: usize,
}

impl Progress {
    pub const fn new() -> Self {
        Self {
            next: 0,
            next_disclaimed: 0,
            reuse: Reuse::Worthwhile,
            blacklist_room: 0,
            died_young: 0,
            sparse: 0,
        }
    }
}

impl Heap {
    pub fn set_disclaimer(&mut self, kind: Kind, disclaimer: Option<Disclaimer>) {
        self.disclaimers[kind.index()] = disclaimer;
        let mut from = 1;
        while let Some(first) = self.next_span(from) {
            if SPACE.page(first).bin().kind() == kind {
                self.pages.sets.insert(Set::Rooted, first..first + 1);
            }
            from = Self::pages_of(first).end;
        }
    }

    pub fn has_disclaimer(&self, kind: Kind) -> bool {
        self.disclaimers[kind.index()].is_some()
    }

    pub fn keeps_referents(&self, kind: Kind) -> bool {
        self.disclaimers[kind.index()].is_some_and(|disclaimer| disclaimer.keeps_referents)
    }

    /// Starts a sweep of everything, or of the spans that hold new objects.
    pub fn start_sweep(&mut self, scope: SweepScope, reuse: Reuse) {
        self.pages.reset_lanes();
        let sets = &mut self.pages.sets;
        sets.assign(Set::Unswept, |group| {
            if scope == SweepScope::All { !group[Set::Withdrawn] } else { group[Set::Young] }
        });
        sets.assign(Set::Young, |_| 0);
        self.sweep = Progress {
            next: 1,
            next_disclaimed: 1,
            reuse,
            blacklist_room: 64 + USAGE.span_pages.get() / 8,
            died_young: 0,
            sparse: 0,
        };
    }

    /// How many of the bytes that the last sweep freed had never survived a collection.
    pub fn died_young(&self) -> usize {
        self.sweep.died_young
    }

    /// How many of the bytes that it kept may hold pointers, and lie in spans that will be allocated from.
    pub fn sparse(&self) -> usize {
        self.sweep.sparse
    }

    /// Sweeps up to `most` spans, and returns whether that was all. Those that have a disclaimer are left
    /// for [`Heap::next_disclaimed_span`].
    pub fn sweep(&mut self, most: usize) -> bool {
        for _ in 0..most {
            let Some(page) = self.first_unswept(self.sweep.next) else { return true };
            self.sweep.next = page + 1;
            if self.pages.sets.contains(Set::Free, page) {
                self.sweep_free_page(page);
            } else if self.has_disclaimer(SPACE.page(page).bin().kind()) {
                self.sweep.next = Self::pages_of(page).end;
            } else {
                self.sweep_span(page);
            }
        }
        false
    }

    fn first_unswept(&self, from: usize) -> Option<usize> {
        self.pages.sets.first(from..SPACE.page_count(), |group| group[Set::Unswept])
    }

    /// The next span that [`Heap::sweep`] has left, with its disclaimer unless that has since been removed.
    pub fn next_disclaimed_span(&mut self) -> Option<(usize, Option<Disclaimer>)> {
        let first = self.first_unswept(self.sweep.next_disclaimed)?;
        self.sweep.next_disclaimed = first;
        Some((first, self.disclaimers[SPACE.page(first).bin().kind().index()]))
    }

    /// Sweeps a span whose disclaimer has seen its dead objects, unless that has freed the whole span.
    pub fn sweep_disclaimed_span(&mut self, first: usize) {
        if self.pages.sets.contains(Set::Unswept, first) {
            self.sweep_span(first);
        }
    }

    fn sweep_free_page(&mut self, page: usize) {
        let mark_byte = SPACE.page(page).mark_byte(0);
        let cost = usize::from(self.pages.sets.contains(Set::Resident, page));
        let named = mark_byte.load(Relaxed) == self.epoch.marked() && self.sweep.blacklist_room >= cost;
        self.sweep.blacklist_room -= if named { cost } else { 0 };
        mark_byte.store(mark_bytes::NEW, Relaxed);
        if named {
            self.pages.blacklist(page);
        } else {
            self.pages.unblacklist(page);
        }
        self.pages.sets.remove(Set::Unswept, page..page + 1);
    }

    pub(super) fn sweep_span(&mut self, first: usize) {
        let (kind, span, epoch) = (SPACE.page(first).bin().kind(), SPACE.span(first), self.epoch);
        let used = span.used.load(Relaxed) as usize;
        let [kept, new] = mark_bytes::sweep(self.mark_bytes_of(first), used, epoch);
        self.sweep.died_young += new * span.bytes.load(Relaxed);
        let freed = used - kept;
        USAGE.give(&USAGE.reclaimed, kind, freed, freed * span.bytes.load(Relaxed));
        self.pages.sets.remove(Set::Unswept, Self::pages_of(first));
        self.set_used(first, kept, self.sweep.reuse);
        if kept > 0 && !Self::is_dense(first) && kind.traits().holds_pointers() {
            self.sweep.sparse += kept * span.bytes.load(Relaxed);
        }
    }
}
