//! Where signalled threads wait for a pause to end.
//!
//! Each pushes a ticket, which lives in its handler's frame, on a lock-free list. The list is closed
//! between pauses, so a signal that arrives late does nothing.

use crate::sys::futex::{self, AtomicBool, AtomicPtr, AtomicU32};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::time::Duration;

/// What a thread shows while it is parked.
pub struct Ticket<T> {
    holder: T,
    next: AtomicPtr<Self>,
    released: AtomicBool,
}

impl<T> Ticket<T> {
    pub fn new(holder: T) -> Self {
        Self { holder, next: AtomicPtr::new(null_mut()), released: AtomicBool::new(false) }
    }
}

pub struct Parking<T> {
    /// The latest ticket.
    latest: AtomicPtr<Ticket<T>>,
    /// How many threads have ever parked, and the number at which the collector wants to be woken.
    arrivals: AtomicU32,
    awaited: AtomicU32,
    /// How many pauses have ended.
    departures: AtomicU32,
}

impl<T: 'static> Parking<T> {
    const CLOSED: *mut Ticket<T> = core::ptr::dangling_mut();

    pub const fn new() -> Self {
        Self {
            latest: AtomicPtr::new(Self::CLOSED),
            arrivals: AtomicU32::new(0),
            awaited: AtomicU32::new(0),
            departures: AtomicU32::new(0),
        }
    }

    /// Waits for the end of the pause, if there is one.
    pub fn park(&self, ticket: &Ticket<T>) {
        let push = |latest| {
            ticket.next.store(latest, Relaxed);
            (latest != Self::CLOSED).then_some(core::ptr::from_ref(ticket).cast_mut())
        };
        if self.latest.fetch_update(AcqRel, Acquire, push).is_err() {
            return;
        }
        if self.arrivals.fetch_add(1, SeqCst).wrapping_add(1) == self.awaited.load(SeqCst) {
            futex::wake(&self.arrivals, 1);
        }
        loop {
            let departures = self.departures.load(Acquire);
            if ticket.released.load(Acquire) {
                return;
            }
            futex::wait(&self.departures, departures, None);
        }
    }

    /// Lets threads park.
    pub fn open(&self) {
        self.latest.store(null_mut(), Release);
    }

    /// Who has parked so far, latest first. They are valid until they are let go.
    pub fn parked(&self) -> impl Iterator<Item = &'static T> {
        // SAFETY: a parked thread keeps its ticket in place until it is released.
        let follow = |link: &AtomicPtr<Ticket<T>>| unsafe { link.load(Acquire).as_ref() };
        core::iter::successors(follow(&self.latest), move |ticket| follow(&ticket.next))
            .map(|ticket| &ticket.holder)
    }

    /// A number to count further arrivals from.
    pub fn arrivals(&self) -> u32 {
        self.arrivals.load(SeqCst)
    }

    /// Waits until `more` threads have arrived after `since`, or for `limit`. Returns whether they have.
    pub fn await_arrivals(&self, since: u32, more: u32, limit: Duration) -> bool {
        let arrived = |arrivals: u32| arrivals.wrapping_sub(since) >= more;
        if more > 1 || !futex::spin_until(|| arrived(self.arrivals())) {
            self.awaited.store(since.wrapping_add(more), SeqCst);
            let arrivals = self.arrivals();
            if !arrived(arrivals) {
                futex::wait(&self.arrivals, arrivals, Some(limit));
            }
        }
        arrived(self.arrivals())
    }

    /// Lets the threads go that have parked so far. Others can still park.
    pub fn release(&self) {
        self.release_and_become(null_mut());
    }

    /// Lets every parked thread go, and no other park.
    pub fn close(&self) {
        self.release_and_become(Self::CLOSED);
    }

    fn release_and_become(&self, empty: *mut Ticket<T>) {
        let mut latest = self.latest.swap(empty, AcqRel);
        let any = !latest.is_null();
        // SAFETY: a ticket stays in place until it is released, and is not touched after that.
        while let Some(ticket) = unsafe { latest.as_ref() } {
            latest = ticket.next.load(Relaxed);
            ticket.released.store(true, Release);
        }
        if any {
            self.departures.fetch_add(1, Release);
            futex::wake(&self.departures, i32::MAX);
        }
    }
}
