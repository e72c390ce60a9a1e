//! Stopping the world.
//!
//! 1. Signal every thread that has joined, and wait until each has parked or is known to have ended.
//! 2. If all threads count, list the others and do the same, until a search finds nobody new. Only a
//!    running thread can start another, so then there is nobody.
//!
//! `rendezvous` does the signalling and the waiting.

use super::handler::{self, PARKING};
use super::rendezvous::{Member, PATIENCE, Roster, Status};
use super::{Context, Postponed, Registry, Thread};
use crate::array::Array;
use crate::heap::space::SPACE;
use crate::lock::{LockCell, Locked};
use crate::mutex::{Guard, Mutex};
use crate::sys;
use crate::sys::memory::OutOfMemory;
use crate::sys::threads::{self, Changed, Handle, Listing, Masked, Records, Turn};
use core::cell::RefCell;
use core::ops::Range;
use core::time::Duration;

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

/// The memory that stops work in.
struct Workspace {
    roster: Roster,
    /// The handles of the members that stand still, in order.
    handles: Array<Handle>,
    records: RefCell<Records>,
}

/// Only the holder of the collector's lock takes this one.
static WORKSPACE: Mutex<Workspace> = Mutex::new(Workspace {
    roster: Roster::new(),
    handles: Array::new(),
    records: RefCell::new(Records::new()),
});

/// The id and the handle of the thread that runs only the collector's code, while there is one.
static OWN_THREAD: LockCell<Option<(i32, Handle)>> = LockCell::new(None);

impl Locked {
    /// Says that the caller runs only the collector's code. The addresses that it handles are then no roots.
    pub fn declare_own_thread(&self) {
        *OWN_THREAD.borrow_mut(self) = Some((sys::thread_id(), Handle::current()));
    }

    /// Undoes [`Locked::declare_own_thread`]. That must come before the thread ends, since its names are used again.
    pub fn forget_own_thread(&self) {
        *OWN_THREAD.borrow_mut(self) = None;
    }
}

/// Takes note of a thread that joins, whose result must be found even if no stop sees it running.
pub(super) fn introduce(handle: Handle) -> Result<(), OutOfMemory> {
    WORKSPACE.try_lock().map_or(Ok(()), |mut workspace| workspace.records.get_mut().note(handle))
}

/// Makes sure that this many threads can be stopped when memory has run out.
pub(super) fn make_room(threads: usize) -> Result<(), OutOfMemory> {
    let Some(mut workspace) = WORKSPACE.try_lock() else { return Ok(()) };
    workspace.roster.members.clear();
    workspace.roster.members.reserve(threads)?;
    workspace.handles.clear();
    workspace.handles.reserve(threads)
}

/// Proof that the world is stopped, until it is dropped.
pub struct World<'a> {
    locked: &'a Locked,
    workspace: Guard<'a, Workspace>,
    /// Only a stop that signals threads needs the turn.
    _turn: Option<Turn>,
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
        let mut workspace = WORKSPACE.try_lock().ok_or(Postponed::AlreadyStopped)?;
        let members = &mut workspace.roster.members;
        members.clear();
        members.push(Member {
            id,
            thread: current,
            handle: Some(context.handle),
            status: Status::Still(context),
        })?;
        for &thread in self.threads.iter().filter(|thread| !thread.is(current)) {
            // The kernel has given an ended thread's id to the caller, which would never answer its own signal.
            if thread.id() == Some(id) {
                thread.note_end();
            }
            let Some(id) = thread.id() else { continue };
            let blocked = thread.activity.still_at(scope);
            let status = blocked.map_or(Status::Unsignalled, |context| Status::Still(context.as_ptr()));
            members.push(Member { id, thread: Some(thread), handle: Some(thread.handle()), status })?;
        }

        let seeks_others = (scope > Scope::Joined || threads::prefers_stopping_all()) && !threads::is_alone();
        let mut turn = None;
        if seeks_others || members.len() > 1 {
            if !handler::install() {
                return Err(Postponed::SignalForbidden(id));
            }
            turn = Some(Turn::take().ok_or(Postponed::AlreadyStopped)?);
        }
        // A late signal would park the collecting thread itself, so the mask comes before the parking opens.
        let mut world = World { locked, workspace, _turn: turn, _masked: Masked::asynchronous() };
        PARKING.open();
        world.workspace.settle()?;
        if seeks_others {
            world.workspace.stop_unregistered()?;
            let unlisted = world.workspace.records.get_mut().find_unlisted(SPACE.mapped())?;
            if unlisted == Listing::Unavailable && scope > Scope::Joined {
                return Err(Postponed::NoThreadList);
            }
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
        self.workspace.roster.still()
    }

    /// Those of the members that run the program's code.
    pub fn mutators(&self) -> impl Iterator<Item = (&Member, &Context)> {
        let own = *OWN_THREAD.borrow_mut(self.locked);
        self.members().filter(move |(member, context)| Some((member.id, context.handle)) != own)
    }

    /// Whether the thread with this handle stands still.
    pub fn contains(&self, handle: Handle) -> bool {
        self.workspace.handles.binary_search(&handle).is_ok()
    }

    /// Visits threads that have neither ended nor been stopped. All threads must count in this stop, so these
    /// were lost in a fork or have yet to start.
    pub fn for_each_unfinished(&self, mut visit: impl FnMut(Handle)) {
        self.workspace.records.borrow().for_each_unfinished(|handle| {
            if !self.contains(handle) {
                visit(handle);
            }
        });
    }

    /// Visits memory that holds the argument and the result of every other thread: those that have not
    /// started, those that have ended and not been joined, and those that this stop leaves running.
    pub fn for_each_other_record(&self, visit: impl FnMut(Range<usize>)) -> Result<(), Postponed> {
        if threads::is_alone() {
            return Ok(());
        }
        let mut records = self.workspace.records.borrow_mut();
        let result = records.for_each_contents(|handle| self.contains(handle), visit);
        result.map_err(|Changed| Postponed::UnlistedThreads)
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        PARKING.close();
    }
}

impl Workspace {
    /// Stops the members that run.
    fn settle(&mut self) -> Result<(), Postponed> {
        self.roster.stop_all()?;
        self.handles.clear();
        for (_, context) in self.roster.still() {
            self.handles.push(context.handle)?;
            self.records.get_mut().note(context.handle)?;
        }
        self.handles.sort_unstable();
        Ok(())
    }

    fn stop_unregistered(&mut self) -> Result<(), Postponed> {
        let began = sys::now();
        while threads::count() != Some(self.roster.count_still()) {
            if Duration::from_nanos(sys::now() - began) > 2 * PATIENCE {
                return Err(Postponed::UnlistedThreads);
            }
            let known = self.roster.members.len();
            match self.enlist_unregistered()? {
                Listing::Whole if self.roster.members.len() == known => break,
                Listing::Whole | Listing::Partial => self.settle()?,
                Listing::Unavailable => return Err(Postponed::NoThreadList),
            }
        }
        Ok(())
    }

    /// Makes members of threads that are none.
    fn enlist_unregistered(&mut self) -> Result<Listing, OutOfMemory> {
        let members = &mut self.roster.members;
        let known = members.len();
        let mut outcome = Ok(());
        let mut enlist = |members: &mut Array<Member>, id: i32, handle: Option<Handle>| {
            if members[..known].binary_search_by_key(&id, |member| member.id).is_err() {
                outcome = outcome.and(members.push(Member {
                    id,
                    thread: None,
                    handle,
                    status: Status::Unsignalled,
                }));
            }
        };
        // The kernel's list is the cheaper, but may be out of reach, and skips threads while others end.
        threads::for_each_id(|id| enlist(members, id, None));
        let mut listing = Listing::Partial;
        if members.len() == known {
            let is_stopped = |handle| self.handles.binary_search(&handle).is_ok();
            listing =
                self.records.get_mut().for_each_id(is_stopped, |id, handle| enlist(members, id, handle));
        }
        outcome.map(|()| listing)
    }
}
