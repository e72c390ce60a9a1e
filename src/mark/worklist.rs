//! The worklist that markers share.
//!
//! Each marker works on its own mark stack. While another is idle, it moves its oldest entries, which lead to
//! the most work, to an *outbox* of its own, from which any marker may steal. Each outbox has its own lock.
//!
//! Halving the frontier of one long list gives a thief too little. After a few such thefts it says so, and the list's
//! marker then keeps its outbox stocked with cells: see `spine`.
//!
//! A helper passes the objects that only the leader may trace to the leader's outbox at once, since they may lead to
//! much else.
//!
//! A marker counts as busy from before it steals until its stack and its outbox are both empty. So when no marker
//! is busy, nothing is left anywhere but such objects.

use super::Work;
use super::marker::Marker;
use super::report::Report;
use super::thresholds::{LEAST_SPLIT, MOST_MARKERS, MOST_POOR_THEFTS};
use crate::array::Array;
use crate::heap::entry::MarkStackEntry;
use crate::mutex::Mutex;
use crate::sys::futex::{self, AtomicBool, AtomicU32};
use crate::sys::memory::OutOfMemory;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use core::time::Duration;

/// How much a marker does between looks at the others: a few microseconds.
pub const QUANTUM: Work = Work::from_bytes(128 << 10);
/// The most entries that change hands at once. An empty mark stack has room for them.
const MOST_MOVED: usize = 2048;

/// A theft repays if the thief could trace this many of the entries, however little they led to.
const MANY_ENTRIES: usize = 128;
/// A theft of fewer than [`MANY_ENTRIES`] repays if it led to this much work.
const WORTH_STEALING: Work = Work::from_bytes(512 << 10);
/// Each nap is twice as long as the last.
const FIRST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_micros(800);

/// A marker's number, which is also its outbox's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MarkerId(pub usize);

impl MarkerId {
    pub const LEADER: Self = Self(0);
}

struct Contents {
    entries: Array<MarkStackEntry>,
    /// What the owner has done since the leader last asked. The leader's own has what helpers have deferred.
    report: Report,
}

#[repr(align(128))]
struct Outbox {
    contents: Mutex<Contents>,
    /// How many entries there are, to be read without the lock.
    stock: AtomicU32,
}

impl Outbox {
    fn stock(&self) -> usize {
        self.stock.load(Relaxed) as usize
    }

    fn set_stock(&self, entries: usize) {
        self.stock.store(entries.try_into().unwrap_or(u32::MAX), Relaxed);
    }
}

#[repr(align(128))]
pub struct SharedWorklist {
    outboxes: [Outbox; MOST_MARKERS],
    /// Whether the leader's outbox may have deferred entries.
    has_deferred: AtomicBool,
    /// Whether a marker has begun a nap after poor thefts, and no other has responded yet.
    is_starved: AtomicBool,
    busy: AtomicU32,
    /// How many markers are asking for entries.
    idle: AtomicU32,
    /// Changes whenever a marker that waits has something to look at.
    generation: AtomicU32,
    sleepers: AtomicU32,
}

pub static WORKLIST: SharedWorklist = SharedWorklist {
    outboxes: [const {
        Outbox {
            contents: Mutex::new(Contents { entries: Array::new(), report: Report::new() }),
            stock: AtomicU32::new(0),
        }
    }; _],
    has_deferred: AtomicBool::new(false),
    is_starved: AtomicBool::new(false),
    busy: AtomicU32::new(0),
    idle: AtomicU32::new(0),
    generation: AtomicU32::new(0),
    sleepers: AtomicU32::new(0),
};

impl SharedWorklist {
    /// Moves the oldest `count` entries of a marker's stack to its outbox.
    pub fn publish(&self, id: MarkerId, marker: &mut Marker, count: usize) -> Result<(), OutOfMemory> {
        if count == 0 {
            return Ok(());
        }
        let outbox = &self.outboxes[id.0];
        let mut contents = outbox.contents.lock();
        contents.entries.extend_from_slice(&marker.stack[..count])?;
        outbox.set_stock(contents.entries.len());
        drop(contents);
        // The newest entries fill the gap, so that a deep stack is not moved whole.
        let rest = marker.stack.len() - count;
        marker.stack.copy_within(rest.max(count).., 0);
        marker.stack.truncate(rest);
        self.announce(1);
        Ok(())
    }

    /// Publishes half of a marker's stack, unless its outbox still has entries.
    pub fn share(&self, id: MarkerId, marker: &mut Marker) {
        if self.outboxes[id.0].stock() == 0 {
            marker.shuffle_narrow_frontier();
            // Without memory for sharing, the marker does the work itself.
            let _ = self.publish(id, marker, (marker.stack.len() / 2).min(MOST_MOVED));
        }
    }

    /// Publishes the next cells of a long list, unless the marker's outbox still has plenty. Returns false if it
    /// found no such list, or no memory.
    fn share_spine(&self, id: MarkerId, marker: &mut Marker) -> bool {
        self.outboxes[id.0].stock() > MOST_MOVED / 2
            || (marker.run_along_spine() && self.publish(id, marker, marker.stack.len() - 1).is_ok())
    }

    /// Moves entries from an outbox to an empty stack. Returns whether there were any.
    fn take(&self, from: MarkerId, marker: &mut Marker) -> bool {
        let outbox = &self.outboxes[from.0];
        let mut contents = outbox.contents.lock();
        let len = contents.entries.len();
        let rest = if len <= LEAST_SPLIT { 0 } else { len - (len / 2).min(MOST_MOVED) };
        marker.stack.extend_from_slice(&contents.entries[rest..]).expect("an empty mark stack has room");
        contents.entries.truncate(rest);
        outbox.set_stock(rest);
        drop(contents);
        if rest > 0 {
            self.announce(1);
        }
        len > 0
    }

    /// The outboxes that seem to have entries. Each marker looks at its own first, and so in its own order.
    fn stocked(&self, id: MarkerId) -> impl Iterator<Item = MarkerId> {
        let ids = (0..MOST_MARKERS).map(move |step| MarkerId((id.0 + step) % MOST_MARKERS));
        ids.filter(|id| self.outboxes[id.0].stock() > 0)
    }

    /// Moves entries from any outbox to an empty stack. Returns whether it found any.
    pub fn steal(&self, id: MarkerId, marker: &mut Marker) -> bool {
        self.stocked(id).any(|from| self.take(from, marker))
    }

    /// Leaves a marker's report for the leader.
    pub fn hand_in(&self, id: MarkerId, marker: &mut Marker) {
        self.outboxes[id.0].contents.lock().report.absorb(&mut marker.report);
    }

    /// Adds what a marker has handed in to the leader's report.
    pub fn collect_report(&self, id: MarkerId, leader: &mut Marker) {
        leader.report.absorb(&mut self.outboxes[id.0].contents.lock().report);
    }

    /// The work that a marker has handed in, and the leader has not yet collected.
    pub fn uncollected_work(&self, id: MarkerId) -> Work {
        self.outboxes[id.0].contents.lock().report.work
    }

    /// Releases the memory that an unusually full outbox took.
    pub fn shrink(&self, id: MarkerId) {
        self.outboxes[id.0].contents.lock().entries.shrink_to(4 * MOST_MOVED);
    }

    /// Whether any marker of a pause has entries. If not, all that they did is visible to the caller.
    pub fn has_busy(&self) -> bool {
        self.busy.load(Acquire) > 0
    }

    /// Makes every marker that waits look again at whether marking is over.
    pub fn wake_all(&self) {
        self.announce(i32::MAX);
    }

    fn announce(&self, sleepers: i32) {
        self.generation.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            futex::wake(&self.generation, sleepers);
        }
    }

    fn sleep(&self, generation: u32, limit: Option<Duration>) {
        self.sleepers.fetch_add(1, SeqCst);
        futex::wait(&self.generation, generation, limit);
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Takes part in the marking of a pause until `is_over`, which is asked whenever the marker is idle.
    /// Whoever makes it true calls [`SharedWorklist::wake_all`]. `between` is called after each quantum.
    pub fn take_part(
        &self,
        id: MarkerId,
        marker: &mut Marker,
        mut between: impl FnMut(&Marker),
        is_over: impl Fn() -> bool,
    ) {
        let mut poor_thefts = 0u32;
        loop {
            let began = marker.report.work;
            let entries = self.work_while_busy(id, marker, &mut between);
            let done = marker.report.work - began;
            poor_thefts = if entries < MANY_ENTRIES && done < WORTH_STEALING { poor_thefts + 1 } else { 0 };
            if id != MarkerId::LEADER {
                self.hand_in(id, marker);
            }
            if self.busy.fetch_sub(1, AcqRel) == 1 {
                self.wake_all();
            }
            if let Some(naps) = poor_thefts.checked_sub(MOST_POOR_THEFTS + 1) {
                // The frontier is narrow. A marker that kept asking would spin, and slow the one that works.
                let generation = self.generation.load(SeqCst);
                self.is_starved.store(true, Relaxed);
                if !is_over() {
                    self.sleep(generation, Some((FIRST_NAP * (1 << naps.min(8))).min(LONGEST_NAP)));
                }
            }
            if !self.wait_for_entries(id, &is_over) {
                return;
            }
        }
    }

    /// Counts the marker as busy, and marks until it finds nothing more. Returns how many entries it began with,
    /// less those that it has deferred.
    fn work_while_busy(&self, id: MarkerId, marker: &mut Marker, between: &mut impl FnMut(&Marker)) -> usize {
        self.busy.fetch_add(1, AcqRel);
        self.exchange_deferred(id, marker);
        if marker.stack.is_empty() && !self.steal(id, marker) {
            return 0;
        }
        let mut entries = marker.stack.len();
        let mut has_spine = false;
        loop {
            while !marker.run(QUANTUM) {
                between(marker);
                entries = entries.saturating_sub(self.exchange_deferred(id, marker));
                let is_wanted = self.idle.load(Relaxed) > 0;
                let is_starved = self.is_starved.load(Relaxed) && self.is_starved.swap(false, Relaxed);
                let may_have_spine = has_spine || is_starved || (is_wanted && marker.stack.len() == 1);
                has_spine = may_have_spine && self.share_spine(id, marker);
                if is_wanted && !has_spine {
                    self.share(id, marker);
                }
            }
            entries = entries.saturating_sub(self.exchange_deferred(id, marker));
            // Only the lock shows for certain that the outbox is empty, and that its last thief counts as busy.
            if marker.stack.is_empty() && !self.take(id, marker) {
                return entries;
            }
        }
    }

    /// Has a helper pass on the entries that it has deferred, and returns their number. The leader pushes those
    /// that were passed on.
    fn exchange_deferred(&self, id: MarkerId, marker: &mut Marker) -> usize {
        if id == MarkerId::LEADER {
            if self.has_deferred.load(Relaxed) && self.has_deferred.swap(false, Acquire) {
                self.collect_report(MarkerId::LEADER, marker);
                marker.push_deferred();
            }
            return 0;
        }
        let count = marker.report.deferred.len();
        if count > 0 {
            self.outboxes[MarkerId::LEADER.0].contents.lock().report.absorb_deferred(&mut marker.report);
            if !self.has_deferred.swap(true, AcqRel) {
                self.wake_all();
            }
        }
        count
    }

    /// Asks for entries, and waits until some outbox has any. Returns false if marking is over instead.
    fn wait_for_entries(&self, id: MarkerId, is_over: impl Fn() -> bool) -> bool {
        self.idle.fetch_add(1, Relaxed);
        let has_entries = loop {
            let generation = self.generation.load(SeqCst);
            if is_over() {
                break false;
            }
            if self.stocked(id).next().is_some()
                || (id == MarkerId::LEADER && self.has_deferred.load(Relaxed))
            {
                break true;
            }
            if !futex::spin_until(|| self.generation.load(Relaxed) != generation) {
                self.sleep(generation, None);
            }
        };
        self.idle.fetch_sub(1, Relaxed);
        has_entries
    }
}
