//! Where signalled threads wait for a pause to end.
//!
//! Each pushes a ticket, which lives in its handler's frame, on a lock-free list. The list is closed
//! between pauses, so a signal that arrives late does nothing.

use super::{Context, Thread};
use crate::sys::signal::{self, OnRequest, OnStop};
use crate::sys::{self, lock};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

/// A parked thread.
pub struct Ticket {
    pub id: i32,
    pub thread: Option<&'static Thread>,
    pub context: Context,
    next: AtomicPtr<Ticket>,
    released: AtomicBool,
}

const CLOSED: *mut Ticket = core::ptr::dangling_mut();

pub struct Parking {
    /// The latest ticket.
    latest: AtomicPtr<Ticket>,
    /// How many threads have ever parked, and the number at which the collector wants to be woken.
    arrivals: AtomicU32,
    awaited: AtomicU32,
    /// How many pauses have ended.
    departures: AtomicU32,
}

pub static PARKING: Parking = Parking {
    latest: AtomicPtr::new(CLOSED),
    arrivals: AtomicU32::new(0),
    awaited: AtomicU32::new(0),
    departures: AtomicU32::new(0),
};

impl OnStop for Parking {
    fn stop(interrupted: &libc::ucontext_t) {
        let thread = Thread::current();
        let context = Context::interrupted(interrupted);
        let ticket = Ticket {
            id: sys::thread_id(),
            thread,
            context,
            next: AtomicPtr::default(),
            released: AtomicBool::new(false),
        };
        PARKING.park(&ticket);
        // The context stays in use while the thread is suspended.
        thread.inspect(|thread| thread.await_resumption());
        core::hint::black_box(&ticket);
    }
}

/// Installs the stop signal's handler now, and has it pass other processes' requests on. Needs the lock.
pub fn accept_requests(on_request: OnRequest) {
    signal::set_on_request(on_request);
    signal::install::<Parking>();
}

impl Parking {
    fn park(&self, ticket: &Ticket) {
        let push = |latest| {
            ticket.next.store(latest, Relaxed);
            (latest != CLOSED).then_some(core::ptr::from_ref(ticket).cast_mut())
        };
        if self.latest.fetch_update(AcqRel, Acquire, push).is_err() {
            return;
        }
        if self.arrivals.fetch_add(1, SeqCst).wrapping_add(1) == self.awaited.load(SeqCst) {
            lock::wake(&self.arrivals, 1);
        }
        loop {
            let departures = self.departures.load(Acquire);
            if ticket.released.load(Acquire) {
                return;
            }
            lock::wait(&self.departures, departures, None);
        }
    }

    /// Lets threads park.
    pub fn open(&self) {
        self.latest.store(null_mut(), Release);
    }

    /// The tickets so far, latest first. They are valid until [`Parking::close`].
    pub fn tickets(&self) -> impl Iterator<Item = &'static Ticket> {
        // SAFETY: a parked thread keeps its ticket in place until it is released.
        let follow = |link: &AtomicPtr<Ticket>| unsafe { link.load(Acquire).as_ref() };
        core::iter::successors(follow(&self.latest), move |ticket| follow(&ticket.next))
    }

    /// A number to count further arrivals from.
    pub fn arrivals(&self) -> u32 {
        self.arrivals.load(SeqCst)
    }

    /// Waits until `more` threads have arrived after `since`, or for `nanoseconds`. Returns whether they have.
    pub fn await_arrivals(&self, since: u32, more: u32, nanoseconds: u64) -> bool {
        let arrived = |arrivals: u32| arrivals.wrapping_sub(since) >= more;
        if more > 1 || !lock::spin_until(|| arrived(self.arrivals())) {
            self.awaited.store(since.wrapping_add(more), SeqCst);
            let arrivals = self.arrivals();
            if !arrived(arrivals) {
                lock::wait(&self.arrivals, arrivals, Some(nanoseconds));
            }
        }
        arrived(self.arrivals())
    }

    /// Lets every parked thread go.
    pub fn close(&self) {
        let mut latest = self.latest.swap(CLOSED, AcqRel);
        let any = !latest.is_null();
        // SAFETY: as in `tickets`. A ticket is not touched after its release.
        while let Some(ticket) = unsafe { latest.as_ref() } {
            latest = ticket.next.load(Relaxed);
            ticket.released.store(true, Release);
        }
        if any {
            self.departures.fetch_add(1, Release);
            lock::wake(&self.departures, i32::MAX);
        }
    }
}
