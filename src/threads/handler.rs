//! What a thread does when the stop signal reaches it.

use super::parking::{Parking, Ticket};
use super::{Context, Thread};
use crate::sys;
use crate::sys::signal::{self, OnRequest, OnStop};

/// A parked thread.
pub struct Parked {
    pub id: i32,
    pub thread: Option<&'static Thread>,
    pub context: Context,
}

pub static PARKING: Parking<Parked> = Parking::new();

impl OnStop for Parked {
    fn stop(interrupted: &libc::ucontext_t) {
        let thread = Thread::current();
        let context = Context::interrupted(interrupted);
        let ticket = Ticket::new(Self { id: sys::thread_id(), thread, context });
        PARKING.park(&ticket);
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
