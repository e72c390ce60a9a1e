//! Marking: everything reachable from what is reported here gets the current mark epoch.
//!
//! [`Markers`] is the interface. `marker` is one thread's marking, with its loops in `narrow` and `wide`. Threads
//! share entries through `worklist`: the helpers of `pool` in a pause, and `background` while mutators run.

pub mod background;
mod batch;
mod filter;
pub mod interior;
mod lookahead;
mod lookup;
mod marker;
mod narrow;
mod pool;
mod queue;
mod report;
mod rescan;
mod special;
mod spine;
mod thresholds;
mod wide;
mod work;
mod worklist;

pub use lookup::Lookup;
pub use work::{Budget, Work};

use crate::heap::Object;
use crate::heap::entry::{MarkStackEntry, Target};
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::space::SPACE;
use crate::heap::tracer::Tracer;
use crate::sys::memory::OutOfMemory;
use background::Background;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use lookup::Found;
use marker::{Marker, Permit, RootScan};
use pool::MarkerPool;
use rescan::Rescan;
use worklist::QUANTUM;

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
    /// Recovering from an overflow needs that too.
    NeedsPause,
}

/// The collecting thread's marker, which is the *leader*, and its helpers.
pub struct Markers {
    leader: Marker,
    pool: MarkerPool,
    background: Background,
    rescan: Rescan,
    overflows: usize,
}

impl Markers {
    pub const fn new() -> Self {
        Self {
            leader: Marker::new(Permit::Arbitrary),
            pool: MarkerPool::new(),
            background: Background::Unused,
            rescan: Rescan::new(),
            overflows: 0,
        }
    }

    /// Takes the memory with which marking can finish, however little is left by then.
    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        self.leader.start()
    }

    /// Sets how many threads may mark in a pause, the leader included. Zero means one for each processor.
    pub fn set_limit(&mut self, markers: usize) {
        self.pool.set_limit(markers);
    }

    /// How many threads may mark in a pause, the leader included.
    pub fn limit(&self) -> usize {
        self.pool.limit()
    }

    /// Whether the limit, the processors and the quota leave room for a marker beside a mutator.
    pub fn has_spare_processor(&self) -> bool {
        self.pool.most_helpers() > 0
    }

    /// Prepares for a collection that is likely to take the `expected` work.
    pub fn begin(&mut self, epoch: MarkEpoch, expected: Work) {
        assert!(self.background == Background::Unused, "the last collection ended without a pause");
        self.leader.epoch = epoch;
        self.leader.report.work = Work::ZERO;
        self.pool.expect(expected);
    }

    /// Waits until every helper thread has left the process. Call it before the collector's lock is released.
    pub fn dismiss_helpers(&mut self) {
        self.pool.dismiss();
    }

    /// Ends a collection.
    pub fn end(&mut self) {
        self.leader.shrink();
    }

    /// The work done since [`Markers::begin`], by all markers.
    pub fn work(&self) -> Work {
        self.leader.report.work + self.background.uncollected_work()
    }

    /// Counts work that was done on marking's behalf.
    pub fn charge(&mut self, work: Work) {
        self.leader.report.work += work;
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

    /// Lets `report` name the roots of a pause. If it succeeds, a drain with this `budget` must follow in the
    /// same pause: with no limit on that, long roots are only queued, so that all markers share their scanning.
    pub fn mark_roots<T, E>(
        &mut self,
        budget: Budget,
        report: impl FnOnce(&mut Tracer) -> Result<T, E>,
    ) -> Result<T, E> {
        if budget == Budget::Unlimited {
            self.leader.root_scan = RootScan::Queued;
        }
        let reported = report(&mut self.tracer());
        self.leader.root_scan = RootScan::AtOnce;
        if reported.is_err() {
            self.leader.stack.retain(|entry| !matches!(entry.target(), Target::Root(_)));
        }
        reported
    }

    /// Traces what is queued, and all that it leads to, for about `budget`.
    ///
    /// While mutators run, this assists the background marker, and leaves the rest to it if it is resumed.
    /// Helpers take part only if mutators are stopped and the budget is unlimited.
    pub fn drain(&mut self, budget: Budget, mutators: Mutators) -> Drained {
        match mutators {
            Mutators::Stopped => self.drain_in_pause(budget),
            Mutators::Running => self.assist(budget),
        }
    }

    fn drain_in_pause(&mut self, budget: Budget) -> Drained {
        self.background.retire(&mut self.leader);
        self.leader.permit = Permit::Arbitrary;
        self.leader.push_deferred();
        match budget {
            Budget::Unlimited => self.pool.drain(&mut self.leader),
            Budget::Work(work) => {
                if !self.leader.run(work) {
                    return Drained::OutOfBudget;
                }
            }
        }
        while core::mem::take(&mut self.leader.report.overflowed) {
            self.recover_from_overflow();
        }
        Drained::Done
    }

    fn assist(&mut self, budget: Budget) -> Drained {
        self.leader.permit = Permit::Described;
        let mut done = Work::ZERO;
        while !self.leader.stack.is_empty() || self.background.refill(&mut self.leader) {
            let left = match budget {
                Budget::Unlimited => QUANTUM,
                Budget::Work(work) => work.saturating_sub(done),
            };
            if left == Work::ZERO {
                if self.background == Background::Resumed {
                    // Without memory for handing them over, the entries wait for the next drain.
                    let _ = self.background.resume(&mut self.leader);
                }
                return Drained::OutOfBudget;
            }
            let began = self.leader.report.work;
            self.leader.run(left);
            done += self.leader.report.work - began;
        }
        let report = &self.leader.report;
        if report.deferred.is_empty() && !report.overflowed { Drained::Done } else { Drained::NeedsPause }
    }

    /// Hands all that is queued to the thread that calls [`background::step`], and lets it mark.
    ///
    /// Until [`Markers::halt_background`], no span or slot may become free, and no page may be put under watch.
    /// A slot with a tracing function must be zero before a pointer can find it unmarked.
    pub fn resume_background(&mut self) -> Result<(), OutOfMemory> {
        self.pool.dismiss();
        self.background.resume(&mut self.leader)
    }

    /// Waits until the background marker is between two steps, and keeps it there. Its entries stay queued.
    pub fn halt_background(&mut self) {
        self.background.halt();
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
                while !self.leader.run(QUANTUM) {}
            }
        }
    }

    /// Starts a pass of [`Markers::rescan`] over ascending addresses.
    ///
    /// It halts the background marker. That could otherwise trace an object that the pass found unmarked, before
    /// the object's page is watched again, and a write in between would be lost.
    pub fn begin_rescan(&mut self) {
        self.background.halt();
        self.rescan = Rescan::new();
    }

    /// Remembers to trace the marked objects in a range of scanned pages again.
    pub fn rescan(&mut self, range: Range<usize>) {
        self.rescan.queue(&mut self.leader, range);
    }
}
