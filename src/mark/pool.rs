//! The helper threads that mark beside the collecting thread in a pause.
//!
//! They are started only once a drain proves or promises to be long enough, and they end with it. Each new
//! helper starts two more before it marks, so the time until all run grows with the logarithm of their number.

use super::Work;
use super::marker::{Marker, Permit};
use super::thresholds::MOST_MARKERS;
use super::worklist::{MarkerId, QUANTUM, WORKLIST};
use crate::mutex::Mutex;
use crate::sys::futex::{AtomicBool, AtomicU32};
use crate::sys::limits;
use crate::sys::threads::Helper;
use core::ffi::c_void;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The least work that justifies a helper. It takes about as long as starting a thread.
const LEAST_SHARE: Work = Work::from_bytes(1 << 20);

/// A helper. The locks are hardly ever contended: they hand each part from one thread to the next.
struct Worker {
    marker: Mutex<Marker>,
    thread: Mutex<Helper>,
    has_begun: AtomicBool,
}

/// The worker at index `n` has the [`MarkerId`] `n + 1`.
static WORKERS: [Worker; MOST_MARKERS - 1] = [const {
    Worker {
        marker: Mutex::new(Marker::new(Permit::Pure)),
        thread: Mutex::new(Helper::new()),
        has_begun: AtomicBool::new(false),
    }
}; _];

/// How many helpers the leader wants. Zero tells them to leave.
static WANTED: AtomicU32 = AtomicU32::new(0);
/// How many workers have been started and not joined. A worker is started by the leader or by an earlier one.
static STARTED: AtomicU32 = AtomicU32::new(0);

fn started() -> usize {
    STARTED.load(Relaxed) as usize
}

/// Starts the next helper, if one more is wanted.
fn start_helper(starter: &Marker) {
    let wanted = WANTED.load(Relaxed);
    let claim = STARTED.fetch_update(Relaxed, Relaxed, |started| (started < wanted).then_some(started + 1));
    let Ok(index) = claim else { return };
    let worker = &WORKERS[index as usize];
    worker.marker.lock().epoch = starter.epoch;
    worker.has_begun.store(false, Relaxed);
    // SAFETY: the worker is a static that has been joined since it last ran, and marking uses no thread-local.
    // If the system refuses the thread, the other markers do its share.
    unsafe { worker.thread.lock().start(help, index as usize as *mut c_void) };
}

extern "C" fn help(index: *mut c_void) -> i32 {
    let worker = &WORKERS[index as usize];
    worker.has_begun.store(true, Relaxed);
    let mut marker = worker.marker.lock();
    start_helper(&marker);
    start_helper(&marker);
    if marker.start().is_ok() {
        WORKLIST.take_part(MarkerId(index as usize + 1), &mut marker, |_| {}, || WANTED.load(SeqCst) == 0);
        marker.shrink();
    }
    0
}

/// The leader's view of the helpers.
pub struct MarkerPool {
    /// How many markers may run; zero for one for each processor.
    limit: usize,
    /// The work that justifies each helper. It grows when helpers are of little use, as on a busy machine,
    /// where waiting for them costs much.
    share: Work,
    /// The work that the collection is likely to take, until its first drain.
    expected: Work,
}

impl MarkerPool {
    pub const fn new() -> Self {
        Self { limit: 0, share: LEAST_SHARE, expected: Work::ZERO }
    }

    pub fn set_limit(&mut self, markers: usize) {
        self.limit = markers;
    }

    pub fn limit(&self) -> usize {
        if self.limit == 0 {
            limits::processors().min(MOST_MARKERS / 2)
        } else {
            self.limit.min(MOST_MARKERS)
        }
    }

    /// Lets the next drain start at once the helpers that half of this work would justify.
    pub fn expect(&mut self, work: Work) {
        self.expected = work;
    }

    /// More markers than a control group has time for would get the whole program throttled.
    pub fn most_helpers(&self) -> usize {
        match self.limit() {
            markers @ 2.. if self.limit == 0 => markers.min(limits::processor_quota()) - 1,
            markers => markers - 1,
        }
    }

    /// Traces all that the leader's stack leads to, with as many helpers as the work justifies.
    pub fn drain(&mut self, leader: &mut Marker) {
        let began = leader.report.work;
        let expected = core::mem::take(&mut self.expected).saturating_sub(began) / 2;
        let share = self.share;
        let justified =
            |leader: &Marker| (leader.report.work - began).max(expected).as_bytes() / share.as_bytes();
        let mut most = None;
        while !leader.run(QUANTUM) {
            if justified(leader) > 0 && leader.has_work_to_share() {
                let most = *most.get_or_insert_with(|| self.most_helpers());
                if most > 0 {
                    return self.drain_together(leader, |leader| justified(leader).min(most));
                }
            }
        }
        if leader.report.work - began >= LEAST_SHARE {
            self.share = (share - share / 32).max(LEAST_SHARE);
        }
    }

    fn drain_together(&mut self, leader: &mut Marker, wanted: impl Fn(&Marker) -> usize) {
        self.dismiss();
        let began = leader.report.work;
        let mut helped = Work::ZERO;
        let mut asked = 0;
        // When to look for helpers that have not begun, which may be waiting for the leader's own processor.
        let mut roll_call = None;
        let mut between = |leader: &Marker| {
            if wanted(leader) > asked {
                asked = wanted(leader);
                WANTED.store(asked as u32, Relaxed);
            }
            if started() < asked {
                start_helper(leader);
                roll_call = Some(leader.report.work + LEAST_SHARE / 2);
            } else if roll_call.take_if(|due| leader.report.work > *due).is_some() {
                for worker in WORKERS[..started()].iter().filter(|worker| !worker.has_begun.load(Relaxed)) {
                    worker.thread.lock().send_away();
                }
            }
        };
        between(leader);
        while !leader.stack.is_empty() {
            WORKLIST.take_part(MarkerId::LEADER, leader, &mut between, || !WORKLIST.has_busy());
            let own = leader.report.work;
            for id in 0..=started() {
                WORKLIST.collect_report(MarkerId(id), leader);
            }
            helped += leader.report.work - own;
            leader.push_deferred();
        }
        WANTED.store(0, SeqCst);
        WORKLIST.wake_all();
        self.adapt(leader.report.work - began - helped, helped);
    }

    /// Learns from the work that the leader did while it had helpers, and the work that they did.
    fn adapt(&mut self, own: Work, helped: Work) {
        let share = if helped > (own / 8).max(LEAST_SHARE / 2) {
            self.share / 2
        } else if own < LEAST_SHARE * 4 {
            // A helper that had no time to be of use says little about the machine.
            (self.share * 2).min(LEAST_SHARE * 4).max(self.share)
        } else {
            self.share * 4
        };
        self.share = share.clamp(LEAST_SHARE, LEAST_SHARE * 64);
    }

    /// Waits until every helper has left the process.
    pub fn dismiss(&mut self) {
        // A late helper may still start another, but only a later one.
        let mut joined = 0;
        while joined < started() {
            WORKERS[joined].thread.lock().join();
            // The kernel promises no ordering when it reports a thread's end, but the helper's lock does.
            drop(WORKERS[joined].marker.lock());
            joined += 1;
        }
        STARTED.store(0, Relaxed);
    }
}
