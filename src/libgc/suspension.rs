//! Stopping threads because the program asks.

use super::threads::Transition;
use super::{control, messages, start};
use crate::array::Array;
use crate::collect;
use crate::lock;
use crate::lock::LockCell;
use crate::lock::Locked;
use crate::sys::futex;
use crate::sys::print;
use crate::sys::threads::Handle;
use crate::threads::{Context, Scope, Thread, World};
use core::time::Duration;

/// The suspended threads. One that has ended and is not yet joined can be among them.
static SUSPENDED: LockCell<Array<Handle>> = LockCell::new(Array::new());

/// Stops the threads. There is no way to report a failure, so this waits for as long as a thread takes.
fn stop<'a>(locked: &'a Locked, context: &'a Context) -> World<'a> {
    loop {
        match locked.stop_threads(Scope::Joined, context) {
            Ok(world) => return world,
            Err(reason) if reason.waiting_can_help() => futex::sleep(Duration::from_millis(1)),
            Err(reason) => print::fatal(format_args!("threads cannot be suspended: {reason}")),
        }
    }
}

fn note_suspended(handle: Handle) {
    messages::or_abort(SUSPENDED.lock().push(handle));
}

fn suspend_self(thread: &Thread) {
    Context::capture(|context| {
        let _blocked = Transition::to_blocked(context);
        let locked = lock::lock();
        thread.activity.suspend_after_call(&locked);
        note_suspended(thread.handle());
    });
}

fn suspend_other(locked: &Locked, context: &Context, handle: Handle) {
    if SUSPENDED.lock().contains(&handle) {
        return;
    }
    let world = stop(locked, context);
    let member = world.members().find_map(|(member, context)| {
        member.thread.filter(|thread| thread.handle() == handle).map(|thread| (thread, context))
    });
    if let Some((thread, context)) = member {
        thread.activity.suspend(&world, context);
    }
    // SAFETY: the program may name only a thread that has not been joined.
    if member.is_some() || unsafe { handle.has_exited() } {
        note_suspended(handle);
    }
}

/// Holds a thread until [`resume`].
///
/// # Safety
/// The thread must not have been joined.
pub unsafe fn suspend(handle: Handle) {
    let (_, own) = start::enter();
    if own.handle() == handle {
        suspend_self(own);
    } else {
        messages::or_abort(collect::with_context(|locked, context| suspend_other(locked, context, handle)));
    }
}

/// Lets a thread go on, if it is suspended.
pub fn resume(handle: Handle) {
    let locked = lock::lock();
    let mut suspended = SUSPENDED.borrow_mut(&locked);
    if !suspended.contains(&handle) {
        return;
    }
    suspended.retain(|&mut other| other != handle);
    for thread in locked.threads().threads().iter().filter(|thread| thread.handle() == handle) {
        thread.activity.resume(&locked);
    }
}

pub fn is_suspended(handle: Handle) -> bool {
    SUSPENDED.lock().contains(&handle)
}

/// The stop that the program holds.
struct Held(#[expect(dead_code, reason = "dropping it ends the stop")] World<'static>);

// SAFETY: only the thread that holds the collector's lock touches it.
unsafe impl Send for Held {}

static HELD: LockCell<Option<Held>> = LockCell::new(None);

/// Takes the lock and stops the other threads, until [`start_world`].
pub fn stop_world() {
    control::hold();
    Context::capture(|context| {
        let locked = lock::lock();
        // SAFETY: a world reads its caller's context only when its members are listed, which `Held` prevents. The
        // token has no data, and stands for the one that `hold` has left until after the world is dropped.
        let (context, token) = unsafe { (&*core::ptr::from_ref(context), &*core::ptr::from_ref(&locked)) };
        HELD.borrow_mut(&locked).get_or_insert_with(|| Held(stop(token, context)));
    });
}

/// Undoes [`stop_world`].
pub fn start_world() {
    let held = HELD.lock().take();
    drop(held);
    control::let_go();
}
