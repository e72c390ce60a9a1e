//! Holding the collector's lock across code that may wait for a thread which needs that lock.
//!
//! `fork` has to copy the process while no other thread is in the collector, so our fork handler takes the
//! lock. But `fork` then runs the handlers that were registered before ours, and takes the C library's own locks.
//! Any of those may be held by a thread that is about to allocate.
//!
//! So the forking thread is a *lender*. A thread that has waited a while for the lock signals it. In the signal's
//! handler it releases the lock, sleeps, and takes the lock back. Whenever it runs the code of `fork`, it has the lock.

use super::handler;
use crate::lock::{self, LockCell, Locked};
use crate::sys::threads::{Masked, Signaller};
use crate::sys::{self, SavedErrno, futex};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use core::time::Duration;

/// How long the lender keeps the lock before it is asked for it, and how long it then does without.
const PERIOD: Duration = Duration::from_millis(2);

/// What the lender does around each loan.
#[derive(Clone, Copy)]
pub struct Terms {
    pub before_release: fn(&Locked),
    pub after_return: fn(&Locked),
}

/// The offer that stands. It is one structure, because `fork` has to copy each page that its handlers write.
struct Offer {
    terms: LockCell<Option<Terms>>,
    /// The lender's id, and its process's.
    thread: AtomicI32,
    process: AtomicI32,
    /// When the lender may next be asked. Zero means a [`PERIOD`] after the next thread begins to wait.
    due: AtomicU64,
    is_wanted: AtomicBool,
}

static OFFER: Offer = Offer {
    terms: LockCell::new(None),
    thread: AtomicI32::new(0),
    process: AtomicI32::new(0),
    due: AtomicU64::new(0),
    is_wanted: AtomicBool::new(false),
};

/// Keeps the lock until [`withdraw`], and lends it meanwhile to threads that wait for it.
pub fn offer(locked: Locked, terms: Terms) {
    *OFFER.terms.borrow_mut(&locked) = Some(terms);
    OFFER.thread.store(sys::thread_id(), Relaxed);
    OFFER.process.store(sys::process_id(), Relaxed);
    OFFER.due.store(0, Relaxed);
    OFFER.is_wanted.store(false, Relaxed);
    locked.set_reminder(Some(ask));
    locked.leave_held();
}

/// Ends the offer, and brings the lock's token back.
///
/// # Safety
/// The calling thread must have made an offer, and not withdrawn it.
pub unsafe fn withdraw() -> Locked {
    // With a second token, the thread does not lend while it does this.
    let inner = lock::lock();
    inner.set_reminder(None);
    *OFFER.terms.borrow_mut(&inner) = None;
    // SAFETY: `offer` left the lock held on this thread.
    unsafe { Locked::reclaim() }
}

/// Whether the calling thread is in a child of the process in which it made its offer.
pub fn has_forked() -> bool {
    OFFER.process.load(Relaxed) != sys::process_id()
}

/// Runs on a thread that is about to sleep on the lock. Returns when to call it again.
fn ask() -> Duration {
    let _errno = SavedErrno::save();
    let (now, due) = (sys::now(), OFFER.due.load(Relaxed));
    let is_our_turn = due <= now
        && OFFER.due.compare_exchange(due, now + PERIOD.as_nanos() as u64, Relaxed, Relaxed).is_ok();
    if is_our_turn && due != 0 && handler::install() {
        OFFER.is_wanted.store(true, Release);
        // In a child, the lender is the first thread.
        Signaller::new().send(if has_forked() { sys::process_id() } else { OFFER.thread.load(Relaxed) });
    }
    PERIOD
}

/// Runs in the stop signal's handler.
#[inline]
pub(super) fn lend_if_asked() {
    if OFFER.is_wanted.load(Acquire) && lock::is_held() {
        lend();
    }
}

#[cold]
#[inline(never)]
fn lend() {
    // SAFETY: this token is only looked at, and is given up again, unless it turns out to be an offer's.
    let locked = unsafe { Locked::reclaim() };
    // With a second token, the thread was interrupted inside the collector.
    if locked.is_nested() || !locked.has_reminder() {
        return locked.leave_held();
    }
    let _errno = SavedErrno::save();
    locked.set_reminder(None);
    let terms = OFFER.terms.borrow_mut(&locked).take().expect("an offer has terms");
    (terms.before_release)(&locked);
    // A borrower may collect, and the signal for that may come before the lock is back.
    let stoppable = Masked::stoppable();
    drop(locked);
    futex::sleep(PERIOD);
    let locked = lock::lock();
    drop(stoppable);
    (terms.after_return)(&locked);
    offer(locked, terms);
}
