//! Stopping the world.
//!
//! 1. Signal every thread that has joined, and wait until each has parked or is known to have ended.
//! 2. If all threads count, find the others in `/proc` and in glibc's lists and do the same, until a
//!    search finds nobody new. Only a running thread can start another, so then there is nobody.
//!
//! A thread that does not answer in time makes the stop fail, and the caller puts its work off. Until that
//! thread has taken its signal, further stops fail at once.

use super::handler::{DEAF, PARKING, Parked};
use super::{Context, Postponed, Registry, Thread};
use crate::lock::Locked;
use crate::sys::array::Array;
use crate::sys::lock::{Guard, Lock};
use crate::sys::memory::OutOfMemory;
use crate::sys::signal::{self, Delivery, Masked};
use crate::sys::{self, procfs, pthread};
use core::sync::atomic::Ordering::Relaxed;

/// How long a thread may take to stop, counted from the last one that did.
const PATIENCE: u64 = 2_000_000_000;

/// Which threads are stopped and scanned.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Those that have called in, which is libgc's rule.
    Joined,
    /// All but those that have promised not to touch the heap.
    All,
    /// All, because even those may call `malloc`.
    EvenBlocked,
}

#[derive(Clone, Copy)]
enum Status {
    Unsignalled,
    Signalled,
    Still(*const Context),
    Ended,
}

/// A thread that a stop concerns.
#[derive(Clone, Copy)]
pub struct Member {
    /// The kernel's id.
    pub id: i32,
    /// Its record, if it has joined.
    pub thread: Option<&'static Thread>,
    status: Status,
}

// SAFETY: a member's context is read only during its stop, by the thread that holds the lock.
unsafe impl Send for Member {}

impl Member {
    fn is_running(&self) -> bool {
        matches!(self.status, Status::Unsignalled | Status::Signalled)
    }

    fn end(&mut self) {
        self.status = Status::Ended;
        self.thread.take().inspect(|thread| thread.id.store(0, Relaxed));
    }
}

/// The members of the present stop. Only the holder of the heap's lock takes this one.
static MEMBERS: Lock<Array<Member>> = Lock::new(Array::new());

/// Makes sure that this many threads can be stopped when memory has run out.
pub(super) fn make_room(threads: usize) -> Result<(), OutOfMemory> {
    MEMBERS.try_lock().map_or(Ok(()), |mut members| {
        members.clear();
        members.reserve(threads)
    })
}

/// Proof that the world is stopped, until it is dropped.
pub struct World<'a> {
    locked: &'a Locked,
    members: Guard<'a, Array<Member>>,
    pub scope: Scope,
    /// The program's signal handlers must not run on the collecting thread either.
    _masked: Masked,
}

impl Registry {
    /// Stops the other threads. `context` is the caller's.
    pub fn stop<'a>(
        &self,
        locked: &'a Locked,
        scope: Scope,
        context: &'a Context,
    ) -> Result<World<'a>, Postponed> {
        let (current, id) = (Thread::current(), sys::thread_id());
        let mut members = MEMBERS.try_lock().ok_or(Postponed::AlreadyStopped)?;
        members.clear();
        PARKING.open();
        let mut world = World { locked, members, scope, _masked: Masked::asynchronous() };
        world.members.push(Member { id, thread: current, status: Status::Still(context) })?;
        for &thread in self.threads.iter().filter(|thread| !thread.is(current)) {
            // The kernel has given an ended thread's id to the caller, which would never answer its own signal.
            if thread.id() == id {
                thread.id.store(0, Relaxed);
            }
            let blocked = Some(thread.blocked.load(Relaxed))
                .filter(|context| !context.is_null() && scope < Scope::EvenBlocked);
            let status = blocked.map_or(Status::Unsignalled, |context| Status::Still(context));
            world.members.push(Member { id: thread.id(), thread: Some(thread), status })?;
        }
        world.settle()?;
        if scope > Scope::Joined && !pthread::is_single_threaded() {
            world.stop_strangers()?;
        }
        Ok(world)
    }
}

impl<'a> World<'a> {
    /// The lock, which is held for as long as the world is stopped.
    pub fn locked(&self) -> &'a Locked {
        self.locked
    }

    /// The threads that stand still, the caller among them.
    pub fn members(&self) -> impl Iterator<Item = (&Member, &Context)> {
        self.members.iter().filter_map(|member| match member.status {
            // SAFETY: the thread keeps its context in place while the world is stopped.
            Status::Still(context) => Some((member, unsafe { &*context })),
            _ => None,
        })
    }

    /// Whether the thread with this id stands still.
    pub fn contains(&self, id: i32) -> bool {
        let from = self.members.partition_point(|member| member.id < id);
        let mut claimants = self.members[from..].iter().take_while(|member| member.id == id);
        claimants.any(|member| matches!(member.status, Status::Still(_)))
    }

    fn stop_strangers(&mut self) -> Result<(), Postponed> {
        let began = sys::now();
        while sys::now() - began < 2 * PATIENCE {
            let known = self.members.len();
            let mut complete = true;
            let mut add = |members: &mut Array<Member>, id: i32| {
                if id > 0 && members[..known].binary_search_by_key(&id, |member| member.id).is_err() {
                    complete &=
                        members.push(Member { id, thread: None, status: Status::Unsignalled }).is_ok();
                }
            };
            // glibc's lists are cheap to walk only when nobody runs, so `/proc` goes first.
            let walked = match procfs::for_each_thread(|id| add(&mut self.members, id)) {
                Some(()) if self.members.len() > known => false,
                Some(()) => pthread::for_each_descriptor(|descriptor| {
                    // SAFETY: a listed descriptor is mapped.
                    add(&mut self.members, unsafe { descriptor.thread_id() })
                })
                .is_some(),
                None => pthread::for_each_thread_id(|id| add(&mut self.members, id)).is_some(),
            };
            if !complete {
                return Err(Postponed::OutOfMemory);
            }
            if walked && self.members.len() == known {
                return Ok(());
            }
            self.settle()?;
        }
        Err(Postponed::UnlistedThreads)
    }

    /// Signals the members that run, and waits until none does.
    fn settle(&mut self) -> Result<(), Postponed> {
        // An id that appears twice was reused by the kernel, so one of its records is stale.
        self.members.sort_unstable_by_key(|member| member.id);
        if !self.members.iter().any(Member::is_running) {
            return Ok(());
        }
        let process = sys::process_id();
        let is_deaf = |member: &Member| DEAF.is(member.id) && !has_ended(process, member, PATIENCE);
        if let Some(member) = self.members.iter().find(|member| member.is_running() && is_deaf(member)) {
            return Err(Postponed::SlowThread(member.id));
        }
        if !signal::install::<Parked>() {
            return Err(Postponed::SignalForbidden(process));
        }
        let (mut progress, mut nap, mut slow) = (sys::now(), 100_000, false);
        loop {
            let arrivals = PARKING.arrivals();
            let mut running = 0;
            self.admit_arrivals();
            for member in self.members.iter_mut().filter(|member| member.is_running()) {
                match member.status {
                    Status::Unsignalled if member.id == 0 => member.end(),
                    Status::Unsignalled => match signal::send_stop(process, member.id) {
                        Delivery::Queued => member.status = Status::Signalled,
                        Delivery::Gone => member.end(),
                        Delivery::Refused => {}
                    },
                    _ if slow && has_ended(process, member, nap) => member.end(),
                    _ => {}
                }
                running += u32::from(member.is_running());
            }
            if running == 0 {
                return Ok(());
            }
            slow = !PARKING.await_arrivals(arrivals, running, nap);
            if PARKING.arrivals() != arrivals {
                (progress, slow) = (sys::now(), false);
            } else if sys::now() - progress > PATIENCE {
                let signalled = self.members.iter().find(|member| matches!(member.status, Status::Signalled));
                let Some(slow) = signalled else {
                    let unsignalled = self.members.iter().find(|member| member.is_running());
                    return Err(Postponed::SignalQueueFull(unsignalled.map_or(process, |member| member.id)));
                };
                DEAF.note(slow.id, 10 * PATIENCE);
                return Err(Postponed::SlowThread(slow.id));
            }
            nap = (2 * nap).min(20_000_000);
        }
    }

    fn admit_arrivals(&mut self) {
        for parked in PARKING.parked() {
            let first = self.members.partition_point(|member| member.id < parked.id);
            let claimants = self.members[first..].iter_mut().take_while(|member| member.id == parked.id);
            claimants.filter(|member| member.is_running()).for_each(|member| admit(member, parked));
        }
    }
}

fn admit(member: &mut Member, parked: &'static Parked) {
    if member.thread.is_some_and(|thread| !thread.is(parked.thread)) {
        member.end();
    }
    member.status = Status::Still(&parked.context);
}

/// Whether a thread that has not answered never will. Reading `/proc` is kept for likely cases and long waits.
fn has_ended(process: i32, member: &Member, waited: u64) -> bool {
    let suspect = member.id == process || member.thread.is_none() || waited > 10_000_000;
    let main_has_exited = || {
        let main = member.thread.filter(|_| member.id == process);
        // SAFETY: the main thread's descriptor is never freed, and the kernel clears its id on exit.
        main.is_some_and(|main| unsafe { pthread::Descriptor::of(main.handle()).thread_id() } == 0)
    };
    signal::is_gone(process, member.id) || main_has_exited() || (suspect && procfs::is_inert(member.id))
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        PARKING.close();
    }
}
