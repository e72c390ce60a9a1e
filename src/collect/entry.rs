//! The ways into the collector: with the lock alone, or with all that stopping the world needs.
//!
//! The loader's lock comes before the collector's.

use super::fork;
use super::stats::HISTORY;
use crate::lock::{self, LockCell, Locked};
use crate::sys::memory::OutOfMemory;
use crate::sys::protection_keys::AllKeys;
use crate::sys::threads::{self, Stack};
use crate::sys::{QuietFloats, SavedErrno, modules, valgrind};
use crate::threads::{Context, Scope, Thread};
use core::sync::atomic::Ordering::Relaxed;

/// Takes the lock, after starting the collector and registering the calling thread if that is still to do.
#[inline]
pub fn enter() -> Result<(Locked, &'static Thread), OutOfMemory> {
    match Thread::current() {
        Some(thread) => Ok((lock::lock(), thread)),
        None => join(),
    }
}

#[cold]
fn join() -> Result<(Locked, &'static Thread), OutOfMemory> {
    let _errno = SavedErrno::save();
    fork::handle_forks();
    let locked = lock::lock();
    locked.start()?;
    let thread = locked.threads().join(&mut locked.heap())?;
    Ok((locked, thread))
}

/// Runs `body` with all that stopping the world needs: the locks, and the calling thread's context.
pub fn with_context<R>(body: impl FnOnce(&Locked, &Context) -> R) -> Result<R, OutOfMemory> {
    let _errno = SavedErrno::save();
    let _floats = QuietFloats::begin();
    let _keys = AllKeys::grant();
    let _silence = valgrind::Silence::begin();
    let (locked, _) = enter()?;
    // Threads that will not be stopped must be kept from unloading a library.
    let locks_loader =
        locked.config().scope() == Scope::Joined && !locked.is_nested() && !threads::is_alone();
    drop(locked);
    let mut room = Room::Unknown;
    let result = Context::capture(|context| {
        let mut body = Some(body);
        let mut result = None;
        let mut run = |locked: &Locked| {
            room = run_with_room(locked, context, &mut || {
                result = body.take().map(|body| body(locked, context))
            });
        };
        if !locks_loader {
            run(&lock::lock());
        } else if !modules::try_while_locked(&mut || run(&lock::lock())) {
            let locked = lock::lock();
            locked.config().lacks_loader_lock = true;
            run(&locked);
            locked.config().lacks_loader_lock = false;
        }
        result.expect("the body runs once")
    });
    if room == Room::Ample {
        crate::sys::wipe_stack::<{ 16 << 10 }>();
    }
    Ok(result)
}

/// Zeroes the stack where the frames of an allocation's slow path lie, once after each collection.
///
/// Those frames are roots, and have words that nothing ever writes. An old address in one would keep its object for
/// good, and with it all of a queue or a lazy stream.
#[inline(always)]
pub(super) fn wipe_slow_path_frames() {
    let collections = HISTORY.collections.get();
    if let Some(thread) = Thread::current()
        && thread.wiped_after.load(Relaxed) != collections
    {
        thread.wiped_after.store(collections, Relaxed);
        crate::sys::wipe_stack::<2048>();
    }
}

/// Runs `body`, which needs several kilobytes of stack, for a caller that may have little left.
pub(super) fn with_ample_stack(locked: &Locked, body: &mut dyn FnMut()) {
    Context::capture(|context| run_with_room(locked, context, body));
}

/// How much stack a thread has left.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Room {
    Ample,
    Unknown,
}

/// Runs `body` on a stack of the collector's, unless the caller's has ample room. The program's callbacks may
/// expect to be on their thread's stack, so they are left there where possible.
fn run_with_room(locked: &Locked, context: &Context, body: &mut dyn FnMut()) -> Room {
    const AMPLE: usize = 128 << 10;
    static STACK: LockCell<Option<Stack>> = LockCell::new(None);
    // A callback is on the stack that was chosen for its caller.
    if locked.is_nested() {
        body();
        return Room::Unknown;
    }
    if locked.roots().has_room_below(context, AMPLE) {
        body();
        return Room::Ample;
    }
    // The next signal would overwrite the frames on a signal stack that seems unused, and Valgrind takes a move to
    // a nearby stack for a huge frame.
    let may_move = !context.signal_stack.contains(&context.stack_pointer) && !valgrind::is_running();
    let mut stack = STACK.borrow_mut(locked);
    if may_move && stack.is_none() {
        *stack = Stack::new().ok();
    }
    match *stack {
        // SAFETY: the stack is borrowed for as long as it is in use.
        Some(stack) if may_move => unsafe { stack.run(body) },
        _ => body(),
    }
    Room::Unknown
}
