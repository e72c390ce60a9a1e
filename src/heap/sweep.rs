//! Sweeping: freeing what marking did not reach. It reads mark bytes and never touches an object.

use super::mark_bytes::{self, Swept};
use super::sets::Set;
use super::space::SPACE;
use super::usage::USAGE;
use super::{Heap, Kind, SpanId};
use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

/// How many pages ahead of the sweep mark bytes are prefetched. Markers leave them in other processors' caches.
const PREFETCHED_AHEAD: usize = 3;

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
    /// Gives a kind a disclaimer, or takes it away.
    pub fn set_disclaimer(&mut self, kind: Kind, disclaimer: Option<Disclaimer>) {
        self.disclaimers[kind.index()] = disclaimer;
        let mut from = 0;
        while let Some(span) = self.next_span(from) {
            if span.bin().kind() == kind {
                self.pages.sets.insert(Set::Rooted, span.first_page()..span.first_page() + 1);
            }
            from = span.pages().end;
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

    /// How many of the bytes that the last sweep kept may hold pointers, and lie in spans that will be allocated from.
    pub fn sparse(&self) -> usize {
        self.sweep.sparse
    }

    /// Sweeps up to `most` spans, and returns whether that was all. Those that have a disclaimer are left
    /// for [`Heap::next_disclaimed_span`].
    pub fn sweep(&mut self, most: usize) -> bool {
        for _ in 0..most {
            let Some(page) = self.first_unswept(self.sweep.next) else { return true };
            self.sweep.next = page + 1;
            if let Some(later) = self.first_unswept(page + PREFETCHED_AHEAD).and_then(SpanId::containing) {
                later.mark_bytes().prefetch();
            }
            match SpanId::containing(page) {
                None => self.sweep_free_page(page),
                Some(span) if self.has_disclaimer(span.bin().kind()) => self.sweep.next = span.pages().end,
                Some(span) => self.sweep_span(span),
            }
        }
        false
    }

    fn first_unswept(&self, from: usize) -> Option<usize> {
        self.pages.sets.first(from..SPACE.page_count(), |group| group[Set::Unswept])
    }

    /// The next span that [`Heap::sweep`] has left, with its disclaimer unless that has since been removed.
    pub fn next_disclaimed_span(&mut self) -> Option<(SpanId, Option<Disclaimer>)> {
        let span = SpanId::containing(self.first_unswept(self.sweep.next_disclaimed)?)?;
        self.sweep.next_disclaimed = span.first_page();
        Some((span, self.disclaimers[span.bin().kind().index()]))
    }

    /// Sweeps a span whose disclaimer has seen its dead objects, unless that has freed the whole span.
    pub fn sweep_disclaimed_span(&mut self, span: SpanId) {
        if self.pages.sets.contains(Set::Unswept, span.first_page()) {
            self.sweep_span(span);
        }
    }

    /// Blacklists a free page if marking has found a false pointer to it.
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

    /// Frees the unmarked slots of a span.
    pub(super) fn sweep_span(&mut self, span: SpanId) {
        if let Some(report) = self.on_sweep {
            for object in span.objects().filter(|object| !object.is_marked(self.epoch)) {
                report(object.start);
            }
        }
        let (kind, size, used) = (span.bin().kind(), span.slot_size(), span.used());
        let Swept { kept, died_young } = span.mark_bytes().sweep(used, self.epoch);
        let freed = used.checked_sub(kept).expect("a free slot is marked");
        self.sweep.died_young += died_young * size;
        USAGE.give(&USAGE.reclaimed, kind, freed, freed * size);
        self.pages.sets.remove(Set::Unswept, span.pages());
        self.set_used(span, kept, self.sweep.reuse);
        if kept > 0 && !span.is_dense() && kind.traits().holds_pointers() {
            self.sweep.sparse += kept * size;
        }
    }
}
