//! Marking on several processors.
//!
//! Each marker works on its own stack. While another is idle it moves its oldest entries, which lead to
//! the most work, to a shared pool. Marking is over when all are idle and the pool is empty. Helpers are
//! started only once a collection proves or promises to be long enough, and end with it.

use super::marker::Marker;
use crate::heap::entry::MarkStackEntry;
use crate::sys::array::Array;
use crate::sys::helper::Helper;
use crate::sys::limits;
use crate::sys::lock::{self, Lock};
use crate::sys::sync::{AtomicBool, AtomicU32};
use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

/// The most markers, the collecting thread included.
pub const MOST_MARKERS: usize = 16;
/// How much work a marker does between looks at the pool.
const QUANTUM: usize = 64 << 10;
/// The least work, about as long as starting a thread takes, that comes before the first helper.
const LEAST_HEAD_START: usize = 1 << 20;

struct Pool {
    entries: Array<MarkStackEntry>,
    /// Markers that have entries of their own.
    busy: usize,
}

/// What the markers share.
#[repr(align(128))]
struct SharedWorklist {
    pool: Lock<Pool>,
    /// Whether a marker is waiting for entries.
    has_idle: AtomicBool,
    /// Changes whenever the pool is filled or marking ends.
    generation: AtomicU32,
    sleepers: AtomicU32,
}

static WORKLIST: SharedWorklist = SharedWorklist {
    pool: Lock::new(Pool { entries: Array::new(), busy: 0 }),
    has_idle: AtomicBool::new(false),
    generation: AtomicU32::new(0),
    sleepers: AtomicU32::new(0),
};

impl SharedWorklist {
    fn announce(&self) {
        self.generation.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            lock::wake(&self.generation, i32::MAX);
        }
    }

    fn share(&self, marker: &mut Marker) {
        let (len, count) = (marker.stack.len(), (marker.stack.len() / 2).min(2048));
        if count > 0 && self.pool.lock().entries.extend_from_slice(&marker.stack[..count]).is_ok() {
            marker.stack.copy_within(len - count.., 0);
            marker.stack.truncate(len - count);
            self.has_idle.store(false, Relaxed);
            self.announce();
        }
    }

    /// Waits for entries. Returns false when marking is over.
    fn refill(&self, marker: &mut Marker, mut was_busy: bool) -> bool {
        loop {
            let mut pool = self.pool.lock();
            pool.busy -= usize::from(was_busy);
            if !pool.entries.is_empty() {
                let rest = pool.entries.len().saturating_sub(1024);
                pool.entries[rest..].iter().for_each(|&entry| marker.push(entry));
                pool.entries.truncate(rest);
                pool.busy += 1;
                return true;
            }
            if pool.busy == 0 {
                drop(pool);
                self.announce();
                return false;
            }
            let generation = self.generation.load(Acquire);
            self.has_idle.store(true, Relaxed);
            drop(pool);
            was_busy = false;
            if !lock::spin_until(|| self.generation.load(Acquire) != generation) {
                self.sleepers.fetch_add(1, SeqCst);
                lock::wait(&self.generation, generation, None);
                self.sleepers.fetch_sub(1, SeqCst);
            }
        }
    }

    /// Marks until nothing is left anywhere, calling `between` after each quantum.
    fn work(&self, marker: &mut Marker, mut busy: bool, mut between: impl FnMut(&Marker)) {
        loop {
            while !marker.run(QUANTUM) {
                between(marker);
                if self.has_idle.load(Relaxed) {
                    self.share(marker);
                }
            }
            if !self.refill(marker, core::mem::replace(&mut busy, true)) {
                return;
            }
        }
    }
}

struct Worker {
    marker: Marker,
    thread: Helper,
    /// Set by the helper when it runs, and when it is done with its marker.
    begun: AtomicBool,
    finished: AtomicBool,
}

extern "C" fn help(hand: *mut c_void) -> i32 {
    let hand = hand.cast::<Worker>();
    // SAFETY: the pool leaves the marker to this thread until `finished` is set.
    unsafe {
        (*hand).begun.store(true, Relaxed);
        WORKLIST.work(&mut (*hand).marker, false, |_| {});
        (*hand).finished.store(true, Release);
    }
    0
}

/// The helpers. It must not move while any runs.
pub struct MarkerPool {
    hands: [Worker; MOST_MARKERS - 1],
    /// How many markers may run; zero for one for each processor.
    pub limit: usize,
    /// The work that comes before the first helper; each further one waits twice as long. It grows when
    /// helpers come too late to be of use, as they do on a busy machine, where waiting for them costs much.
    head_start: usize,
    /// The work that the collection is likely to take. Helpers that half of it would justify start at once.
    pub expected: usize,
}

impl MarkerPool {
    pub const fn new() -> Self {
        Self {
            hands: [const {
                Worker {
                    marker: Marker::new(),
                    thread: Helper::new(),
                    begun: AtomicBool::new(false),
                    finished: AtomicBool::new(false),
                }
            }; _],
            limit: 0,
            head_start: LEAST_HEAD_START,
            expected: 0,
        }
    }

    pub fn markers(&self) -> usize {
        if self.limit == 0 {
            limits::processors().min(MOST_MARKERS / 2)
        } else {
            self.limit.min(MOST_MARKERS)
        }
    }

    /// More markers than a control group has time for would get the whole program throttled.
    fn helpers(&self) -> usize {
        match self.markers() {
            markers @ 2.. if self.limit == 0 => markers.min(limits::processor_quota()) - 1,
            markers => markers - 1,
        }
    }

    /// Empties `leader`'s stack, with as many helpers as the work turns out to justify.
    /// Entries that only the leader may trace end up on its stack again.
    pub fn drain(&mut self, leader: &mut Marker) {
        let began = leader.work;
        let expected = core::mem::take(&mut self.expected).saturating_sub(began) / 2;
        let (mut started, mut most, mut late_at, mut alone) = (0, None, usize::MAX, None);
        WORKLIST.pool.lock().busy = 1;
        WORKLIST.has_idle.store(false, Relaxed);
        WORKLIST.work(leader, true, |leader| {
            let done = leader.work - began;
            if done > late_at {
                late_at = usize::MAX;
                self.hands[..started]
                    .iter_mut()
                    .filter(|hand| !hand.begun.load(Relaxed))
                    .for_each(|hand| hand.thread.send_away());
            }
            let worthwhile = done.max(expected) >= self.head_start << started && leader.stack.len() >= 4;
            if worthwhile && started < *most.get_or_insert_with(|| self.helpers()) {
                alone.get_or_insert(done);
                match self.hands[started].start(leader) {
                    true => (started, late_at) = (started + 1, done + LEAST_HEAD_START / 2),
                    false => most = Some(started),
                }
            }
        });
        let own = leader.work - began;
        self.hands[..started].iter_mut().for_each(|hand| hand.hand_in(leader));
        let helped = leader.work - began - own;
        let meanwhile = own - alone.unwrap_or(own);
        let head_start = match started {
            0 if own < LEAST_HEAD_START => self.head_start,
            0 => self.head_start - self.head_start / 32,
            _ if helped > (meanwhile / 8).max(LEAST_HEAD_START / 2) => self.head_start / 2,
            // A helper that had no time to be of use says little about the machine.
            _ if meanwhile < 4 * LEAST_HEAD_START => {
                (2 * self.head_start).min(4 * LEAST_HEAD_START).max(self.head_start)
            }
            _ => 4 * self.head_start,
        };
        self.head_start = head_start.clamp(LEAST_HEAD_START, 64 * LEAST_HEAD_START);
    }

    /// Waits until every helper has left the process.
    pub fn dismiss(&mut self) {
        self.hands.iter_mut().for_each(|hand| hand.thread.join());
    }
}

impl Worker {
    fn start(&mut self, leader: &Marker) -> bool {
        self.thread.join();
        (self.marker.epoch, self.marker.is_helper) = (leader.epoch, true);
        self.begun.store(false, Relaxed);
        self.finished.store(false, Relaxed);
        let hand = (&raw mut *self).cast();
        // SAFETY: the pool stays in place, and marking uses no thread-local.
        self.marker.start().is_ok() && unsafe { self.thread.start(help, hand) }
    }

    fn hand_in(&mut self, leader: &mut Marker) {
        // The kernel promises no ordering when it reports a thread's end, so the flag is read after that too.
        while !lock::spin_until(|| self.finished.load(Acquire)) {
            self.thread.join();
        }
        leader.work += core::mem::take(&mut self.marker.work);
        leader.overflowed |= core::mem::take(&mut self.marker.overflowed);
        self.marker.deferred.iter().for_each(|&entry| leader.push(entry));
        self.marker.deferred.clear();
        self.marker.shrink();
    }
}
