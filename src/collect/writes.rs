//! Which scanned pages may have been written since their marked objects were traced.
//!
//! A page is clean only if we asked the kernel to watch it and the kernel says that it is unwritten. When
//! tracking is refused or lost no page is watched, so every page is dirty and nothing can be missed.

use crate::heap::pages::REGION;
use crate::heap::sets::{Group, Set};
use crate::heap::space::SPACE;
use crate::heap::{Heap, PAGE};
use crate::sys::memory;
use crate::sys::write_watch::WriteWatch;
use core::ops::Range;

pub struct Writes {
    kernel: Option<WriteWatch>,
    /// How many pages the kernel has been told of.
    registered: usize,
    /// Whether the last attempt to start tracking failed.
    pub refused: bool,
    /// System pages that were found written, and pages that were put under watch, ever.
    pub faults: usize,
    pub protections: usize,
}

fn watched(group: &Group) -> u64 {
    group[Set::Watched]
}

/// How many of our pages the kernel watches as one.
fn unit() -> usize {
    memory::system_page().div_ceil(PAGE)
}

/// Visits the parts of `range` that lie in wanted pages.
fn for_each_run(
    heap: &mut Heap,
    range: Range<usize>,
    wanted: impl Fn(&Group) -> u64,
    mut visit: impl FnMut(&mut Heap, Range<usize>),
) {
    let mut pages = SPACE.pages_of(range.clone());
    while let Some(run) = heap.pages.sets.run(pages.clone(), usize::MAX, &wanted) {
        pages.start = run.end;
        let run = SPACE.addresses(run);
        visit(heap, run.start.max(range.start)..run.end.min(range.end));
    }
}

impl Writes {
    pub const fn new() -> Self {
        Self { kernel: None, registered: 0, refused: false, faults: 0, protections: 0 }
    }

    pub fn is_on(&self) -> bool {
        self.kernel.is_some()
    }

    /// Starts tracking unless it is on. Returns whether it is.
    pub fn turn_on(&mut self, heap: &mut Heap) -> bool {
        if !self.confirm(heap) {
            self.kernel = WriteWatch::open();
            self.register(heap);
            self.refused = !self.is_on();
        }
        self.is_on()
    }

    pub fn turn_off(&mut self, heap: &mut Heap) {
        (self.kernel, self.registered) = (None, 0);
        heap.pages.sets.assign(Set::Watched, |_| 0);
    }

    /// Stops tracking, and restores the huge pages that it split.
    pub fn abandon(&mut self, heap: &mut Heap) {
        let tracked = self.registered / REGION;
        self.turn_off(heap);
        for region in (1..tracked).map(|index| index * REGION..(index + 1) * REGION) {
            if heap.pages.sets.count(region.clone(), |group| group[Set::Resident]) == REGION {
                memory::rejoin_huge_pages(SPACE.addresses(region));
            }
        }
    }

    /// Checks that the program has not forked, closed our descriptors or installed a filter.
    /// Call it before the methods below whenever the program has run.
    pub fn confirm(&mut self, heap: &mut Heap) -> bool {
        if self.kernel.as_ref().is_some_and(|kernel| !kernel.is_intact()) {
            self.turn_off(heap);
        }
        self.is_on()
    }

    fn register(&mut self, heap: &mut Heap) {
        let new = core::mem::replace(&mut self.registered, SPACE.page_count())..self.registered;
        if !new.is_empty()
            && self.kernel.as_ref().and_then(|kernel| kernel.register(SPACE.addresses(new))).is_none()
        {
            self.turn_off(heap);
        }
    }

    /// Visits the dirty parts of the scanned pages among `pages`.
    ///
    /// A watched page that was written either stops being watched, or with `keep_watching` has just its
    /// written part made clean. Watching all of it anew would erase what a running thread wrote to the rest.
    pub fn for_each_dirty(
        &mut self,
        heap: &mut Heap,
        pages: Range<usize>,
        keep_watching: bool,
        mut visit: impl FnMut(&mut Heap, Range<usize>),
    ) {
        let unwatched = |group: &Group| group[Set::Scanned] & !group[Set::Watched];
        for_each_run(heap, SPACE.addresses(pages.clone()), unwatched, &mut visit);

        let sets = &heap.pages.sets;
        let (Some(first), Some(last), Some(kernel)) =
            (sets.first(pages.clone(), watched), sets.last(pages.clone(), watched), &self.kernel)
        else {
            return;
        };
        let asked = SPACE.addresses(first / unit() * unit()..(last + 1).next_multiple_of(unit()));
        let system_page = memory::system_page();
        // A page can be reported in several parts, so it stays in the set until the reports have passed it.
        let mut reported = 0..0;
        let answer = kernel.for_each_written(asked, |range| {
            let now = SPACE.pages_of(range.clone());
            heap.pages.sets.remove(Set::Watched, reported.start..reported.end.min(now.start));
            for_each_run(
                heap,
                range,
                |group| group[Set::Scanned] & group[Set::Watched],
                |heap, part| {
                    self.faults += part.len().div_ceil(system_page);
                    let whole =
                        part.start / system_page * system_page..part.end.next_multiple_of(system_page);
                    // If this fails the part stays dirty, which is safe.
                    keep_watching.then(|| kernel.set_watched(whole, true));
                    visit(heap, part);
                },
            );
            reported = if keep_watching { 0..0 } else { now };
        });
        heap.pages.sets.remove(Set::Watched, reported);
        if answer.is_none() {
            self.turn_off(heap);
            for_each_run(heap, SPACE.addresses(pages), unwatched, visit);
        }
    }

    /// Watches the scanned pages among `pages`, or only those that are `dense`. Every marked object in
    /// them must be traced from now on, or have been since the program last ran.
    pub fn watch(&mut self, heap: &mut Heap, mut pages: Range<usize>, dense: bool) {
        self.register(heap);
        let eligible = |page: usize| !dense || Heap::is_dense(SPACE.page(page).first());
        while let Some(mut run) =
            heap.pages.sets.run(pages.clone(), usize::MAX, |group| group[Set::Scanned] & !group[Set::Watched])
        {
            pages.start = run.end;
            while let Some(start) = run.find(|&page| eligible(page)) {
                let end = run.find(|&page| !eligible(page)).unwrap_or(run.end);
                self.set_watched(heap, start.next_multiple_of(unit())..end / unit() * unit(), true);
            }
        }
    }

    /// Stops watching free pages, so that allocating from them takes no faults. Returns whether `most` runs were all.
    pub fn unwatch_free(&mut self, heap: &mut Heap, most: usize) -> bool {
        let mut pages = 0..SPACE.page_count();
        for _ in 0..most {
            let Some(run) = heap
                .pages
                .sets
                .run(pages.clone(), 4 * REGION, |group| group[Set::Free] & group[Set::Watched])
            else {
                return true;
            };
            pages.start = run.end;
            self.set_watched(heap, run.start / unit() * unit()..run.end.next_multiple_of(unit()), false);
        }
        false
    }

    fn set_watched(&mut self, heap: &mut Heap, pages: Range<usize>, watched: bool) {
        let Some(kernel) = self.kernel.as_ref().filter(|_| !pages.is_empty()) else { return };
        self.protections += pages.len() + 4;
        match kernel.set_watched(SPACE.addresses(pages.clone()), watched) {
            None => self.turn_off(heap),
            Some(()) if watched => heap.pages.sets.insert(Set::Watched, pages),
            Some(()) => heap.pages.sets.remove(Set::Watched, pages),
        }
    }
}
