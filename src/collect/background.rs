//! The thread that does a collection's slices on a spare processor, for programs that ask for short pauses.
//!
//! It is an ordinary thread of the C library's, so `setuid` reaches it. It takes no signal of the program's, runs
//! none of its code, and ends when it has had nothing to do for a while.

use super::crowding::Crowding;
use super::slices::Chore;
use super::trigger::now;
use super::writes::Errand;
use crate::lock::{self, LockCell, Locked};
use crate::mark::background::{self, Step};
use crate::sys::memory::OutOfMemory;
use crate::sys::protection_keys::AllKeys;
use crate::sys::{self, QuietFloats, SavedErrno, futex, threads};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use core::time::Duration;

/// How long the thread waits for work before it ends. A process whose other threads have ended waits as long.
const LONGEST_IDLE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Absent,
    Present,
    /// It has been asked to end.
    Dismissed,
    /// The system would not start it, or there is no processor for it. The next collection asks again.
    Unavailable,
}

static PRESENCE: LockCell<Presence> = LockCell::new(Presence::Absent);
/// Whether a mutator should start the thread, once it has let go of the lock.
static SHOULD_START: AtomicBool = AtomicBool::new(false);
/// Whether a mutator should wait for the thread's end, once it has let go of the lock.
static SHOULD_SEE_OFF: AtomicBool = AtomicBool::new(false);
/// The id of the thread that ended last, until a mutator has seen it off.
static ENDED: AtomicI32 = AtomicI32::new(0);
/// Changes when there may be work. The thread sleeps on it.
static CALLS: AtomicU32 = AtomicU32::new(0);
static IS_ASLEEP: AtomicBool = AtomicBool::new(false);

impl Locked {
    pub(super) fn has_background_thread(&self) -> bool {
        *PRESENCE.borrow_mut(self) == Presence::Present
    }

    /// Whether the next slices are likely to be done in the background.
    pub(super) fn wants_background_thread(&self) -> bool {
        *PRESENCE.borrow_mut(self) != Presence::Unavailable
    }

    /// Decides, as a collection in slices begins, whether a processor is spare.
    pub(super) fn consider_background_thread(&self) {
        if matches!(*PRESENCE.borrow_mut(self), Presence::Absent | Presence::Unavailable) {
            let is_spare = self.markers().has_spare_processor();
            *PRESENCE.borrow_mut(self) = if is_spare { Presence::Absent } else { Presence::Unavailable };
        }
    }

    /// Tells the thread of work, or calls for [`attend_if_called_for`].
    pub(super) fn wake_background_thread(&self) {
        if !self.is_collecting() {
            return;
        }
        match *PRESENCE.borrow_mut(self) {
            Presence::Absent => SHOULD_START.store(true, Relaxed),
            Presence::Present if IS_ASLEEP.swap(false, Relaxed) => {
                CALLS.fetch_add(1, Release);
                futex::wake(&CALLS, 1);
            }
            _ => {}
        }
    }

    /// Asks the thread to end, so that a program can get back to one thread by collecting.
    pub(super) fn dismiss_background_thread(&self) {
        let was_present = self.has_background_thread();
        if was_present {
            *PRESENCE.borrow_mut(self) = Presence::Dismissed;
            CALLS.fetch_add(1, Release);
            futex::wake(&CALLS, 1);
        }
        // A thread that has left of its own accord may still be in the process.
        if was_present || ENDED.load(Relaxed) != 0 {
            SHOULD_SEE_OFF.store(true, Relaxed);
        }
    }

    /// Lets the background marker run, until the heap must change under it or the world is to stop.
    pub(super) fn resume_background(&self) -> Result<(), OutOfMemory> {
        self.heap().exclude_markers_with(Some(|| lock::lock().markers().halt_background()));
        self.markers().resume_background()
    }

    /// Waits until the background thread does nothing without the lock, and keeps it so.
    pub(super) fn halt_background(&self) {
        self.heap().exclude_markers_with(None);
        self.markers().halt_background();
        Errand::await_end(self);
    }

    /// Forgets the thread, in a forked child.
    pub(super) fn forget_background_thread(&self) {
        self.forget_own_thread();
        *PRESENCE.borrow_mut(self) = Presence::Absent;
    }
}

/// Starts the thread, or waits for its end, if a collection has called for that. Both take the C library's locks, so ours must be open.
pub(super) fn attend_if_called_for() {
    let take = |flag: &AtomicBool| flag.load(Relaxed) && !lock::is_held() && flag.swap(false, Relaxed);
    if take(&SHOULD_SEE_OFF) {
        await_end();
    }
    if take(&SHOULD_START) {
        start();
    }
}

#[cold]
fn start() {
    let _errno = SavedErrno::save();
    let locked = lock::lock();
    if locked.is_collecting() && *PRESENCE.borrow_mut(&locked) == Presence::Absent {
        *PRESENCE.borrow_mut(&locked) = Presence::Present;
        drop(locked);
        if !threads::start_detached(run) {
            *PRESENCE.lock() = Presence::Unavailable;
        }
    }
}

/// Waits until a thread that is ending has left the process. Its exit may need a lock that the caller holds, so the
/// wait has an end.
#[cold]
fn await_end() {
    const NAP: Duration = Duration::from_micros(100);
    const NAPS: usize = 2000;
    let _errno = SavedErrno::save();
    let mut ended = 0;
    for _ in 0..NAPS {
        let has_returned = *PRESENCE.lock() != Presence::Dismissed;
        ended = ENDED.load(Relaxed);
        if has_returned && (ended == 0 || threads::is_gone(sys::process_id(), ended)) {
            break;
        }
        futex::sleep(NAP);
    }
    // The kernel may give the id to a thread of the program's. If another thread has ended since, its id stays.
    let _ = ENDED.compare_exchange(ended, 0, Relaxed, Relaxed);
}

fn run() {
    let _floats = QuietFloats::begin();
    let _keys = AllKeys::grant();
    lock::lock().declare_own_thread();
    let mut crowding = Crowding::new();
    let mut chore = Chore::Wait;
    let mut last_work = now();
    loop {
        let locked = lock::lock();
        if chore == Chore::Leave {
            return leave(&locked, Presence::Unavailable);
        }
        let mut unfinished = locked.unfinished().take();
        chore = unfinished.as_mut().map_or(Chore::Wait, |collection| collection.serve(&locked, chore));
        *locked.unfinished() = unfinished;
        if chore != Chore::Wait {
            last_work = now();
            *PRESENCE.borrow_mut(&locked) = Presence::Present;
        } else if !locked.has_background_thread() || now() - last_work >= LONGEST_IDLE {
            return leave(&locked, Presence::Absent);
        }
        IS_ASLEEP.store(chore == Chore::Wait, Relaxed);
        let calls = CALLS.load(Acquire);
        match Errand::claim(&locked) {
            Some(errand) => {
                drop(locked);
                errand.perform();
            }
            None => lock::hand_over(locked),
        }
        match chore {
            Chore::Wait => {
                futex::wait(&CALLS, calls, Some(LONGEST_IDLE));
                crowding.restart();
            }
            Chore::Mark => chore = mark(&mut crowding),
            _ if crowding.is_crowded() => chore = Chore::Leave,
            _ => {}
        }
    }
}

/// Notes that the thread is about to end. Mutators take over what it has left.
fn leave(locked: &Locked, presence: Presence) {
    locked.forget_own_thread();
    ENDED.store(sys::thread_id(), Relaxed);
    *PRESENCE.borrow_mut(locked) = presence;
}

/// Marks without the lock for as long as it can. Returns [`Chore::Slice`] if it ran dry.
fn mark(crowding: &mut Crowding) -> Chore {
    /// About as long as a slice takes.
    const MOST_SPINS: usize = 300;
    let mut spins = 0;
    loop {
        match background::step() {
            Step::Marked if crowding.is_crowded() => return Chore::Leave,
            Step::Marked => {
                spins = 0;
                sys::yield_now();
            }
            // A mutator that assists hands its entries back soon. Sleeping on the lock would cost it a system call.
            _ if !lock::is_open() && spins < MOST_SPINS => {
                spins += 1;
                lock::let_waiters_in();
            }
            Step::Idle => return Chore::Slice,
            Step::Halted => return Chore::Mark,
        }
    }
}
