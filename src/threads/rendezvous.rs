//! Signalling threads, and waiting until each has parked or is known never to.
//!
//! A thread may keep the signal blocked while it waits for a lock that a parked thread holds, as a new thread
//! does in glibc. So when nobody has arrived for a while, the parked threads are let go. They are signalled
//! again once the stragglers have parked, and meanwhile a slow thread holds up nobody but the collector.
//!
//! A thread that does not answer within [`PATIENCE`] makes the stop fail. Until that thread has taken its
//! signal, further stops fail at once.

use super::handler::{self, PARKING, Parked, UNRESPONSIVE};
use super::{Context, Postponed, Thread};
use crate::array::Array;
use crate::sys;
use crate::sys::threads::{self, Delivery, Handle, Signaller};
use core::time::Duration;

/// How long a thread may take to stop, counted from the last one that did.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// How long parked threads wait for stragglers at first. It doubles each time, so that a busy machine's stop ends.
const FIRST_STALL: Duration = Duration::from_millis(10);
/// The collector sleeps between looks for threads that have ended, each time for twice as long.
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const LONGEST_NAP: Duration = Duration::from_millis(20);

/// How far a thread is from standing still.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Unsignalled,
    Signalled,
    /// In the signal's handler.
    Parked(*const Context),
    /// Let go again, until the stragglers have parked.
    Released,
    /// It needs no signal: it is the collecting thread, or has promised not to touch the heap.
    Still(*const Context),
    /// It will never run the program's code again.
    Ended,
}

/// A thread that a stop concerns.
#[derive(Clone, Copy)]
pub struct Member {
    /// The kernel's id.
    pub id: i32,
    /// Its record, if it has joined.
    pub thread: Option<&'static Thread>,
    pub(super) handle: Option<Handle>,
    pub(super) status: Status,
}

// SAFETY: a member's context is read only during its stop, by the thread that holds the lock.
unsafe impl Send for Member {}

impl Member {
    fn is_awaited(&self) -> bool {
        matches!(self.status, Status::Unsignalled | Status::Signalled)
    }

    fn end(&mut self) {
        self.status = Status::Ended;
        if let Some(thread) = self.thread.take() {
            thread.note_end();
        }
    }

    fn admit(&mut self, parked: &'static Parked) {
        // The record is that of an earlier thread with the same id.
        if self.thread.is_some_and(|thread| !thread.is(parked.thread)) {
            self.end();
        }
        self.status = Status::Parked(&parked.context);
    }

    /// Whether the thread, which the kernel still lists, will never answer. The first thread stays listed after
    /// its end.
    fn is_inert(&self, process: i32) -> bool {
        (self.id == process && self.handle.is_some_and(Handle::is_known_to_have_exited))
            || threads::is_inert(self.id)
    }
}

/// The members of a stop.
pub struct Roster {
    /// In the order of their ids, except while some are being added. An id that appears twice was reused by the
    /// kernel, so one of its records is stale.
    pub members: Array<Member>,
    /// Threads that earlier stops found inert. Signals to them would pile up, and fill the user's queue.
    inert: Array<i32>,
}

impl Roster {
    pub const fn new() -> Self {
        Self { members: Array::new(), inert: Array::new() }
    }

    /// The members that stand still.
    pub fn still(&self) -> impl Iterator<Item = (&Member, &Context)> {
        self.members.iter().filter_map(|member| match member.status {
            // SAFETY: the thread keeps its context in place while the world is stopped.
            Status::Parked(context) | Status::Still(context) => Some((member, unsafe { &*context })),
            _ => None,
        })
    }

    /// How many different threads stand still.
    pub fn count_still(&self) -> usize {
        let mut previous = None;
        self.still().filter(|(member, _)| previous.replace(member.id) != Some(member.id)).count()
    }

    /// Signals the members that run, and waits until none does.
    pub fn stop_all(&mut self) -> Result<(), Postponed> {
        self.members.sort_unstable_by_key(|member| member.id);
        if !self.members.iter().any(Member::is_awaited) {
            return Ok(());
        }
        let (process, signaller) = (sys::process_id(), Signaller::new());
        self.recall_earlier_stops(process)?;
        let (mut last_arrival, mut nap, mut stall) = (sys::now(), SHORTEST_NAP, FIRST_STALL);
        let mut latest = core::ptr::null();
        loop {
            let arrivals = PARKING.arrivals();
            self.admit_arrivals(&mut latest);
            if !self.members.iter().any(Member::is_awaited)
                && !self.change(|status| status == Status::Released, Status::Unsignalled)
            {
                return Ok(());
            }
            let expected = self.signal(&signaller)?;
            if self.members.iter().any(Member::is_awaited) {
                PARKING.await_arrivals(arrivals, expected.max(1), nap);
                nap = LONGEST_NAP.min(2 * nap).min(stall / 2);
            }
            if PARKING.arrivals() != arrivals {
                last_arrival = sys::now();
                continue;
            }
            let quiet = Duration::from_nanos(sys::now() - last_arrival);
            self.strike_off_ended(process, &signaller, quiet);
            let Some(straggler) = self.members.iter().find(|member| member.is_awaited()) else { continue };
            if quiet > PATIENCE {
                return Err(give_up(straggler));
            }
            if quiet > stall {
                stall *= 2;
                self.release_parked(nap);
                latest = core::ptr::null();
            }
        }
    }

    /// Applies what earlier stops learned of threads that do not answer.
    fn recall_earlier_stops(&mut self, process: i32) -> Result<(), Postponed> {
        self.inert.retain(|&mut id| !threads::is_gone(process, id));
        for member in self.members.iter_mut().filter(|member| member.is_awaited()) {
            let is_unresponsive = UNRESPONSIVE.is(member.id);
            if (is_unresponsive || self.inert.contains(&member.id)) && member.is_inert(process) {
                member.end();
            } else if is_unresponsive && !threads::is_gone(process, member.id) {
                return Err(Postponed::SlowThread(member.id));
            }
        }
        Ok(())
    }

    /// Notes the threads that have parked after `latest`, and moves that on.
    fn admit_arrivals(&mut self, latest: &mut *const Parked) {
        let (seen, mut arrivals) = (*latest, PARKING.parked().peekable());
        if let Some(&first) = arrivals.peek() {
            *latest = first;
        }
        for parked in arrivals.take_while(|&parked| !core::ptr::eq(parked, seen)) {
            let first = self.members.partition_point(|member| member.id < parked.id);
            for member in self.members[first..].iter_mut().take_while(|member| member.id == parked.id) {
                if member.is_awaited() || member.status == Status::Released {
                    member.admit(parked);
                }
            }
        }
    }

    /// Sends the signals that are due. Returns how many arrivals to wait for before looking again.
    fn signal(&mut self, signaller: &Signaller) -> Result<u32, Postponed> {
        let mut expected = 0;
        for member in self.members.iter_mut() {
            if member.status == Status::Unsignalled {
                match signaller.send(member.id) {
                    Delivery::Queued => member.status = Status::Signalled,
                    Delivery::Gone => member.end(),
                    Delivery::ToAnyThread | Delivery::QueueFull => return Ok(1),
                    Delivery::Forbidden => return Err(Postponed::SignalForbidden(member.id)),
                }
            }
            expected += u32::from(member.status == Status::Signalled);
        }
        Ok(expected)
    }

    /// Stops waiting for the members that will never answer. Asking whether a thread is inert is slow, and is
    /// kept for likely cases and long waits.
    fn strike_off_ended(&mut self, process: i32, signaller: &Signaller, quiet: Duration) {
        for member in self.members.iter_mut().filter(|member| member.is_awaited()) {
            let is_suspect = member.id == process || member.thread.is_none() || quiet > FIRST_STALL;
            if !threads::is_gone(process, member.id) {
                if !is_suspect || !member.is_inert(process) {
                    continue;
                }
                // A thread that is not remembered only gets one more signal.
                let _ = self.inert.push(member.id);
            }
            signaller.forget(member.id);
            member.end();
        }
    }

    /// Lets the parked threads run for about `time`, and has the stragglers signalled again in case a signal was
    /// lost while a handler was being replaced.
    fn release_parked(&mut self, time: Duration) {
        let arrivals = PARKING.arrivals();
        PARKING.release();
        handler::install();
        self.change(|status| matches!(status, Status::Parked(_)), Status::Released);
        self.change(|status| status == Status::Signalled, Status::Unsignalled);
        PARKING.await_arrivals(arrivals, 1, time);
    }

    /// Gives the `new` status to the members whose status `matches`. Returns whether there were any.
    fn change(&mut self, matches: impl Fn(Status) -> bool, new: Status) -> bool {
        let mut has_changed = false;
        for member in self.members.iter_mut().filter(|member| matches(member.status)) {
            member.status = new;
            has_changed = true;
        }
        has_changed
    }
}

fn give_up(straggler: &Member) -> Postponed {
    if straggler.status == Status::Unsignalled {
        return Postponed::SignalQueueFull(straggler.id);
    }
    UNRESPONSIVE.note(straggler.id);
    Postponed::SlowThread(straggler.id)
}
