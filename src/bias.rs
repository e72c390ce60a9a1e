//! A bias of a mutex towards one thread, which then enters and leaves with plain stores.
//!
//! Some runtimes take the collector's lock for every weak pointer that they read, mostly from one thread. Two atomic
//! operations are then nearly all of the cost. While there is a bias, the mutex stays locked on that thread's behalf.
//! The thread announces itself in its seat before it reads the bias. Another thread that wants the mutex withdraws
//! the bias, has the kernel fence all threads, and reads the seat. Whichever of the two then ends the bias unlocks
//! the mutex (Dice, Moir and Scherer, "Quickly reacquirable locks", 2003).

use crate::mutex::Mutex;
use crate::sys::barrier;
use crate::sys::futex::{AtomicBool, AtomicUsize};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::time::Duration;

/// How many threads can ever have the bias. Threads that follow each other on one stack count as one.
const SEATS: usize = 64;
/// How soon a thread that has withdrawn the bias looks again, in case the owner left without noticing.
const RECHECK: Duration = Duration::from_millis(1);

/// The state without a bias. A bias that stands is the address of its seat.
const NONE: usize = 0;
/// Joined with a thread pointer, this is the state of a bias which that thread has withdrawn.
const WITHDRAWN: usize = 1;

/// A seat never changes hands, since its owner may write to it long after losing the bias.
struct Seat {
    /// The owner's thread pointer, or zero.
    owner: AtomicUsize,
    is_inside: AtomicBool,
}

/// Methods take the calling thread's thread pointer as `me`.
#[repr(C)] // so that the state shares a cache line with the first seats
pub struct Bias {
    state: AtomicUsize,
    /// The index of the seat that was granted the bias last.
    latest: AtomicUsize,
    seats: [Seat; SEATS],
}

impl Bias {
    pub const fn new() -> Self {
        Self {
            state: AtomicUsize::new(NONE),
            latest: AtomicUsize::new(0),
            seats: [const { Seat { owner: AtomicUsize::new(0), is_inside: AtomicBool::new(false) } }; _],
        }
    }

    /// The seat that was granted the bias last, and the state while that bias stands.
    #[inline(always)]
    fn latest(&self) -> (&Seat, usize) {
        let seat = &self.seats[self.latest.load(Relaxed) % SEATS];
        (seat, core::ptr::from_ref(seat) as usize)
    }

    /// Whether the mutex is locked on a thread's behalf.
    #[inline(always)]
    fn exists(&self) -> bool {
        self.state.load(Relaxed) != NONE
    }

    /// Whether a bias stands, and its owner is outside.
    pub fn is_unused(&self) -> bool {
        let (seat, standing) = self.latest();
        self.state.load(Relaxed) == standing && !seat.is_inside.load(Relaxed)
    }

    /// Gives the bias to the caller, which holds the `mutex` and is inside from now on, unless there is a bias
    /// already or none can be had.
    pub fn grant(&self, me: usize, mutex: &Mutex<()>) {
        let Some(index) = self.seats.iter().position(|seat| [0, me].contains(&seat.owner.load(Relaxed)))
        else {
            return;
        };
        if self.exists() || !barrier::fence_all_threads() {
            return;
        }
        self.latest.store(index, Relaxed);
        let (seat, standing) = self.latest();
        seat.owner.store(me, Relaxed);
        seat.is_inside.store(true, Relaxed);
        self.state.store(standing, Release);
        // A thread that is asleep already would wait for an unlock that never comes.
        mutex.rouse_waiters();
    }

    /// Takes the mutex if the caller has the bias, and returns whether it has.
    #[inline(always)]
    pub fn try_enter(&self, me: usize) -> bool {
        if !self.exists() {
            return false;
        }
        let (seat, standing) = self.latest();
        if seat.owner.load(Relaxed) != me {
            return false;
        }
        seat.is_inside.store(true, Relaxed);
        barrier::light_fence();
        if self.state.load(Acquire) == standing {
            return true;
        }
        seat.is_inside.store(false, Release);
        false
    }

    /// Leaves the mutex, however the caller took it. Returns whether it must unlock it too.
    #[inline(always)]
    pub fn leave(&self) -> bool {
        let state = self.state.load(Relaxed);
        if state == NONE {
            return true;
        }
        let (seat, standing) = self.latest();
        if state != standing {
            self.state.store(NONE, Relaxed);
        }
        seat.is_inside.store(false, Release);
        state != standing
    }

    /// Works towards the end of any bias, for a thread that is about to sleep on the `mutex`. Returns how soon to
    /// call it again, if the end depends on that.
    ///
    /// # Safety
    /// The mutex must be the one that [`Bias::grant`] gets.
    pub unsafe fn withdraw(&self, me: usize, mutex: &Mutex<()>) -> Option<Duration> {
        let (state, mine) = (self.state.load(Acquire), me | WITHDRAWN);
        if state != mine {
            if state == NONE || state & WITHDRAWN != 0 {
                return None;
            }
            if self.state.compare_exchange(state, mine, AcqRel, Relaxed).is_err() {
                return Some(RECHECK);
            }
            barrier::fence_all_threads_or_wait();
        }
        let is_inside = self.latest().0.is_inside.load(Acquire);
        if is_inside || self.state.compare_exchange(mine, NONE, AcqRel, Relaxed).is_err() {
            return Some(RECHECK);
        }
        // SAFETY: ending the bias has made this thread the holder.
        unsafe { mutex.unlock() };
        None
    }
}
