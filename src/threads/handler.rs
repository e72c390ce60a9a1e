//! What a thread does when the stop signal reaches it.

use super::parking::{Parking, Ticket};
use super::{Context, Thread};
use crate::sys;
use crate::sys::signal::{self, OnRequest, OnStop};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64};

/// A parked thread.
pub struct Parked {
    pub id: i32,
    pub thread: Option<&'static Thread>,
    pub context: Context,
}

pub static PARKING: Parking<Parked> = Parking::new();

/// The thread that last made a stop fail, until it takes its signal.
pub struct Deaf {
    id: AtomicI32,
    /// The note lapses, because the thread may end and its id be used again.
    until: AtomicU64,
}

pub static DEAF: Deaf = Deaf { id: AtomicI32::new(0), until: AtomicU64::new(0) };

impl Deaf {
    /// Call it before the parking closes, so that a handler which is on its way in still clears it.
    pub fn note(&self, id: i32, nanoseconds: u64) {
        self.until.store(sys::now() + nanoseconds, Relaxed);
        self.id.store(id, Relaxed);
    }

    pub fn is(&self, id: i32) -> bool {
        id != 0 && self.id.load(Relaxed) == id && sys::now() < self.until.load(Relaxed)
    }
}

impl OnStop for Parked {
    fn stop(interrupted: &libc::ucontext_t) {
        let thread = Thread::current();
        let context = Context::interrupted(interrupted);
        let id = sys::thread_id();
        let ticket = Ticket::new(Self { id, thread, context });
        PARKING.park(&ticket);
        if DEAF.is(id) {
            DEAF.id.store(0, Relaxed);
        }
        // The context stays in use while the thread is suspended.
        thread.inspect(|thread| thread.await_resumption());
        core::hint::black_box(&ticket);
    }
}

/// Installs the stop signal's handler now, and has it pass other processes' requests on. Needs the lock.
pub fn accept_requests(on_request: OnRequest) {
    signal::set_on_request(on_request);
    signal::install::<Parked>();
}
