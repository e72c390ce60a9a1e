//! What a thread does when the stop signal reaches it. It may be on a signal stack with little room.

use super::parking::{Parking, Ticket};
use super::{Context, Thread, lending};
use crate::lock::Locked;
use crate::sys::memory::OutOfMemory;
use crate::sys::threads::{self, Handler, Interrupted, Stack};
use crate::sys::{self, SavedErrno};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64};
use core::time::Duration;
use std::sync::OnceLock;

/// A parked thread.
pub struct Parked {
    pub id: i32,
    pub thread: Option<&'static Thread>,
    pub context: Context,
}

pub static PARKING: Parking<Parked> = Parking::new();

/// The thread that last made a stop fail, until it takes its signal.
pub struct Unresponsive {
    id: AtomicI32,
    /// The note lapses, because the thread may end and its id be used again.
    until: AtomicU64,
}

pub static UNRESPONSIVE: Unresponsive = Unresponsive { id: AtomicI32::new(0), until: AtomicU64::new(0) };

impl Unresponsive {
    const LIFETIME: Duration = Duration::from_secs(20);

    /// Call it before the parking closes, so that a handler which is on its way in still clears it.
    pub fn note(&self, id: i32) {
        self.until.store(sys::now() + Self::LIFETIME.as_nanos() as u64, Relaxed);
        self.id.store(id, Relaxed);
    }

    pub fn is(&self, id: i32) -> bool {
        self.id.load(Relaxed) == id && sys::now() < self.until.load(Relaxed)
    }

    fn clear(&self, id: i32) {
        if self.id.load(Relaxed) == id {
            self.id.store(0, Relaxed);
        }
    }
}

/// Takes the id of the process that asks, the value that it sent, and the interrupted context.
pub type OnRequest = fn(i32, usize, &Context);

/// The [`OnRequest`] that answers other processes' requests. It is set before the stack that it runs on.
static ON_REQUEST: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());
static REQUEST_STACK: OnceLock<Stack> = OnceLock::new();
/// The id of the process while one of its threads is on that stack. A forked child thereby finds it free.
static ANSWERING: AtomicI32 = AtomicI32::new(0);

struct StopHandler;

impl Handler for StopHandler {
    fn on_signal(interrupted: &Interrupted) {
        park(interrupted);
        lending::lend_if_asked();
    }

    /// A request that comes while another is being answered is dropped.
    #[inline(never)]
    fn on_request(sender: i32, value: usize, interrupted: &Interrupted) {
        let Some(stack) = REQUEST_STACK.get() else { return };
        // SAFETY: there is a stack, so `accept_requests` has stored such a function.
        let answer = unsafe { core::mem::transmute::<*mut (), OnRequest>(ON_REQUEST.load(Relaxed)) };
        let process = sys::process_id();
        if ANSWERING.swap(process, Acquire) == process {
            return;
        }
        let mut body = || {
            let _errno = SavedErrno::save();
            answer(sender, value, &Context::interrupted(interrupted));
        };
        // SAFETY: `ANSWERING` keeps other threads off the stack.
        unsafe { stack.run(&mut body) };
        ANSWERING.store(0, Release);
    }
}

fn park(interrupted: &Interrupted) {
    let (id, thread) = (sys::thread_id(), Thread::current());
    let ticket = Ticket::new(Parked { id, thread, context: Context::interrupted(interrupted) });
    PARKING.park(&ticket);
    UNRESPONSIVE.clear(id);
    if let Some(thread) = thread {
        thread.activity.await_resumption();
    }
    // The context stays in use while the thread is suspended.
    core::hint::black_box(&ticket);
}

/// Makes sure that the stop signal has its handler. Returns false if the system refuses.
pub fn install() -> bool {
    threads::install::<StopHandler>()
}

/// Installs the stop signal's handler now, and has it pass other processes' requests to `on_request`.
pub fn accept_requests(_: &Locked, on_request: OnRequest) -> Result<(), OutOfMemory> {
    ON_REQUEST.store(on_request as *mut (), Relaxed);
    if REQUEST_STACK.get().is_none() {
        let _ = REQUEST_STACK.set(Stack::new()?);
    }
    install();
    Ok(())
}

/// Installs the handler again if requests are accepted. The C library replaces it as the first thread starts.
pub(super) fn keep_accepting_requests() {
    if !ON_REQUEST.load(Relaxed).is_null() {
        install();
    }
}
