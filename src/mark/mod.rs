//! Marking: everything reachable from what is reported here gets the heap's mark epoch.

mod batch;
mod crew;
pub mod interior;
mod lookup;
mod marker;

pub use lookup::Lookup;
pub use marker::LOOKUP_WORK;

use crate::heap::entry::Entry;
use crate::heap::mark_bytes::{self, MarkEpoch};
use crate::heap::sets::Set;
use crate::heap::space::SPACE;
use crate::heap::tracer::Tracer;
use crate::heap::{Class, Heap, Object};
use crate::sys::memory::OutOfMemory;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use crew::Crew;
use lookup::Found;
use marker::Marker;

/// A budget of work that never runs out. Only such marking is parallel.
pub const UNLIMITED: usize = usize::MAX;

/// The collecting thread's marker and its helpers.
pub struct Markers {
    leader: Marker,
    pub crew: Crew,
    /// The last large object with a tracing function that was pushed again.
    last_rescanned: usize,
    /// How often entries have been dropped for lack of memory.
    pub overflows: usize,
}

impl Markers {
    pub const fn new() -> Self {
        Self { leader: Marker::new(), crew: Crew::new(), last_rescanned: 0, overflows: 0 }
    }

    /// Takes the memory with which marking can finish, however little is left by then.
    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        self.leader.start()
    }

    /// Prepares for a collection.
    pub fn begin(&mut self, epoch: MarkEpoch) {
        (self.leader.epoch, self.leader.work) = (epoch, 0);
    }

    /// Ends a collection.
    pub fn end(&mut self) {
        self.leader.shrink();
    }

    /// The work done since [`Markers::begin`], in bytes scanned or their equivalent.
    pub fn work(&self) -> usize {
        self.leader.work
    }

    /// Counts work that was done on marking's behalf.
    pub fn charge(&mut self, work: usize) {
        self.leader.work += work;
    }

    /// Marks what is reported to it, and remembers to trace that.
    pub fn tracer(&mut self) -> Tracer<'_> {
        Tracer::new(&mut self.leader)
    }

    /// Marks an object and remembers to trace it, even if it was marked before.
    pub fn keep(&mut self, object: Object) {
        object.mark(self.leader.epoch);
        if let Some(entry) = object.entry() {
            self.leader.push(entry);
        }
    }

    /// Marks what a [`Lookup`] found, and remembers to `trace` it if that is still to do.
    #[inline]
    pub fn keep_found(&mut self, found: Found, trace: bool) {
        found.set(self.leader.epoch);
        if trace && !found.entry.is_leaf() {
            self.leader.push(found.entry);
        }
    }

    /// Remembers to trace an object that stays unmarked. Returns false if that takes a [`Markers::tracer`].
    /// So it does if [`Markers::overflows`] goes up meanwhile, since only marked objects are found again then.
    #[inline]
    pub fn trace_only(&mut self, found: Found) -> bool {
        found.entry.is_leaf() || (!found.entry.is_special() && self.leader.stack.push(found.entry).is_ok())
    }

    /// Traces for about `budget`. Returns whether everything reachable is now marked.
    pub fn drain(&mut self, heap: &mut Heap, budget: usize) -> bool {
        if budget != UNLIMITED && !self.leader.run(budget) {
            return false;
        }
        self.last_rescanned = 0;
        self.finish_stack();
        // Objects that found no room on the stack are marked but not traced. Tracing every marked object
        // again finds them, and each pass marks more.
        while core::mem::take(&mut self.leader.overflowed) {
            self.overflows += 1;
            let mut from = 1;
            while let Some(page) =
                heap.pages.sets.first(from..SPACE.page_count(), |group| group[Set::Scanned])
            {
                self.rescan(heap, SPACE.addresses(page..page + 1));
                self.leader.run(UNLIMITED);
                from = page + 1;
            }
            self.last_rescanned = 0;
        }
        true
    }

    fn finish_stack(&mut self) {
        while !self.leader.stack.is_empty() {
            self.crew.drain(&mut self.leader);
        }
    }

    /// Starts a pass of [`Markers::rescan`] over ascending addresses.
    pub fn begin_rescan(&mut self) {
        self.last_rescanned = 0;
    }

    /// Remembers to trace the marked objects in a range of scanned pages again.
    pub fn rescan(&mut self, heap: &mut Heap, range: Range<usize>) {
        let mut from = range.start;
        while from < range.end {
            let first = SPACE.page(SPACE.pages_of(from..from).start).first();
            let span = SPACE.addresses(Heap::pages_of(first));
            self.rescan_span(heap, first, from..range.end.min(span.end));
            from = span.end;
        }
    }

    fn rescan_span(&mut self, heap: &mut Heap, first: usize, range: Range<usize>) {
        let (page, span_start) = (SPACE.page(first), SPACE.address(first));
        let (class, size) = (page.bin().class(), SPACE.span(first).bytes.load(Relaxed));
        let by_function = !matches!(page.bin().kind().traits().tracing, crate::heap::kind::Tracing::Words);
        let end = (range.end - span_start).div_ceil(size).min(class.slots());
        let slots = (range.start - span_start) / size..end;
        self.leader.work += 2 * LOOKUP_WORK + slots.len();
        mark_bytes::for_each_marked_run(heap.mark_bytes_of(first), slots, self.leader.epoch, |run| {
            let run = span_start + run.start * size..span_start + run.end * size;
            self.leader.work += LOOKUP_WORK;
            if !by_function {
                return self.leader.push_range(run.start.max(range.start)..run.end.min(range.end));
            }
            for start in run.step_by(size) {
                if class != Class::LARGE || core::mem::replace(&mut self.last_rescanned, start) != start {
                    self.leader.push(Entry::special(start - SPACE.address(0)));
                }
            }
        });
    }
}
