//! Marking: everything reachable from what is reported here gets the heap's epoch.

mod batch;
mod filter;
pub mod interior;
mod lookup;
mod marker;
mod pool;
mod rescan;
mod work;

pub use lookup::Lookup;
pub use work::{Budget, Work};

use crate::heap::Object;
use crate::heap::entry::MarkStackEntry;
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::space::SPACE;
use crate::heap::tracer::Tracer;
use crate::sys::memory::OutOfMemory;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use lookup::Found;
use marker::Marker;
use pool::MarkerPool;
use rescan::Rescan;

/// Whether the program's threads may run during a call.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Mutators {
    Stopped,
    Running,
}

/// How far [`Markers::drain`] got.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Drained {
    /// Everything reachable from what was reported is marked.
    Done,
    /// There is more to trace.
    OutOfBudget,
    /// Only objects that the program's own functions trace are left, and they need the mutators stopped.
    NeedsPause,
}

/// The collecting thread's marker, which is the *leader*, and its helpers.
pub struct Markers {
    leader: Marker,
    pool: MarkerPool,
    rescan: Rescan,
    overflows: usize,
}

impl Markers {
    pub const fn new() -> Self {
        Self { leader: Marker::new(), pool: MarkerPool::new(), rescan: Rescan::new(), overflows: 0 }
    }

    /// Takes the memory with which marking can finish, however little is left by then.
    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        self.leader.start()
    }

    /// Sets how many threads may mark in a pause, the leader included. Zero means one for each processor.
    pub fn set_limit(&mut self, markers: usize) {
        self.pool.limit = markers;
    }

    /// How many threads may mark in a pause, the leader included.
    pub fn limit(&self) -> usize {
        self.pool.markers()
    }

    /// Prepares for a collection that is likely to take the `expected` work.
    pub fn begin(&mut self, epoch: MarkEpoch, expected: Work) {
        self.leader.epoch = epoch;
        self.leader.work = 0;
        self.pool.expected = expected.as_bytes();
    }

    /// Waits until every helper thread has left the process. Call it before the collector's lock is released.
    pub fn dismiss_helpers(&mut self) {
        self.pool.dismiss();
    }

    /// Ends a collection.
    pub fn end(&mut self) {
        self.leader.shrink();
    }

    /// The work done since [`Markers::begin`].
    pub fn work(&self) -> Work {
        Work::from_bytes(self.leader.work)
    }

    /// Counts work that was done on marking's behalf.
    pub fn charge(&mut self, work: Work) {
        self.leader.work += work.as_bytes();
    }

    /// How often entries have been dropped for lack of memory, and their objects found again by their marks.
    pub fn overflows(&self) -> usize {
        self.overflows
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
    ///
    /// If [`Markers::overflows`] goes up during the next drain, the object may have been dropped for good, and
    /// the caller must trace it with a tracer.
    #[inline]
    pub fn trace_only(&mut self, found: Found) -> bool {
        found.entry.is_leaf() || (!found.entry.is_special() && self.leader.stack.push(found.entry).is_ok())
    }

    /// Traces what is queued, and all that it leads to, for about `budget`.
    pub fn drain(&mut self, budget: Budget, mutators: Mutators) -> Drained {
        self.leader.is_helper = mutators == Mutators::Running;
        if mutators == Mutators::Stopped {
            while let Some(entry) = self.leader.deferred.pop() {
                self.leader.push(entry);
            }
        }
        if let Budget::Work(work) = budget
            && !self.leader.run(work.as_bytes())
        {
            return Drained::OutOfBudget;
        }
        while mutators == Mutators::Stopped && !self.leader.stack.is_empty() {
            self.pool.drain(&mut self.leader);
        }
        self.leader.run(usize::MAX);
        while mutators == Mutators::Stopped && core::mem::take(&mut self.leader.overflowed) {
            self.recover_from_overflow();
        }
        if self.leader.deferred.is_empty() && !self.leader.overflowed {
            Drained::Done
        } else {
            Drained::NeedsPause
        }
    }

    /// Traces every marked object again. That finds the ones that had no room on a mark stack, and marks more.
    #[cold]
    fn recover_from_overflow(&mut self) {
        self.overflows += 1;
        let mut pass = Rescan::new();
        for page in 1..SPACE.page_count() {
            // A free page has a leaf's entry too.
            if !MarkStackEntry(SPACE.page(page).entry.load(Relaxed)).is_leaf() {
                pass.queue(&mut self.leader, SPACE.addresses(page..page + 1));
                self.leader.run(usize::MAX);
            }
        }
    }

    /// Starts a pass of [`Markers::rescan`] over ascending addresses.
    pub fn begin_rescan(&mut self) {
        self.rescan = Rescan::new();
    }

    /// Remembers to trace the marked objects in a range of scanned pages again.
    pub fn rescan(&mut self, range: Range<usize>) {
        self.rescan.queue(&mut self.leader, range);
    }
}
