//! The one lock, and the ways in.
//!
//! The order of locks is the loader's, then this one. A thread that holds it may take it again, as
//! callbacks and fork handlers do; it can then allocate, but not collect.

use super::Collector;
use crate::sys::lock::Lock;
use crate::sys::memory::OutOfMemory;
use crate::sys::pthread;
use crate::sys::{QuietFloats, SavedErrno, arch, loader, valgrind};
use crate::threads::{Context, Scope, Thread};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

static COLLECTOR: Lock<Collector> = Lock::new(Collector::new());
/// The thread pointer of the thread that holds the lock, or zero.
static HOLDER: AtomicUsize = AtomicUsize::new(0);

/// The collector, locked. It is a single scalar, because copying more out of `enter` stalls the processor.
pub struct Locked {
    nested: bool,
    _this_thread: PhantomData<*mut ()>,
}

impl Deref for Locked {
    type Target = Collector;

    #[inline]
    fn deref(&self) -> &Collector {
        // SAFETY: this thread holds the lock. If it does so twice it is in a callback, where the outer
        // guard is at rest.
        unsafe { &*COLLECTOR.value() }
    }
}

impl DerefMut for Locked {
    #[inline]
    fn deref_mut(&mut self) -> &mut Collector {
        // SAFETY: as in `deref`.
        unsafe { &mut *COLLECTOR.value() }
    }
}

impl Drop for Locked {
    #[inline]
    fn drop(&mut self) {
        if !self.nested {
            // SAFETY: this is the outermost guard.
            unsafe { unlock() }
        }
    }
}

/// Whether the calling thread holds the lock.
#[inline]
pub fn holds_lock() -> bool {
    HOLDER.load(Relaxed) == arch::thread_pointer()
}

/// Whether no thread holds the lock at this moment.
pub fn is_open() -> bool {
    COLLECTOR.is_open()
}

/// Takes the lock, without starting the collector or joining the thread.
#[inline]
pub fn lock() -> Locked {
    let me = arch::thread_pointer();
    let nested = HOLDER.load(Relaxed) == me;
    if !nested {
        match pthread::is_single_threaded() {
            // SAFETY: a thread that is alone and does not hold the lock finds it open.
            true => unsafe { COLLECTOR.lock_alone() },
            false => core::mem::forget(COLLECTOR.lock()),
        }
        HOLDER.store(me, Relaxed);
    }
    Locked { nested, _this_thread: PhantomData }
}

/// Releases the lock after its [`Locked`] was forgotten.
///
/// # Safety
/// The calling thread must have forgotten an outermost guard.
#[inline]
pub unsafe fn unlock() {
    HOLDER.store(0, Relaxed);
    // SAFETY: the caller's promise.
    unsafe { if pthread::is_single_threaded() { COLLECTOR.unlock_alone() } else { COLLECTOR.unlock() } }
}

/// Takes the lock, starting the collector and joining the calling thread if that is still to do.
#[inline]
pub fn enter() -> Result<(Locked, &'static Thread), OutOfMemory> {
    match Thread::current() {
        Some(thread) => Ok((lock(), thread)),
        None => join(),
    }
}

#[cold]
fn join() -> Result<(Locked, &'static Thread), OutOfMemory> {
    let _errno = SavedErrno::save();
    handle_forks();
    let mut locked = lock();
    let collector = &mut *locked;
    collector.start()?;
    let thread = collector.threads.join(&mut collector.heap)?;
    Ok((locked, thread))
}

/// Runs `body` with all that stopping the world needs: the locks, and the calling thread's context.
pub fn with_context<R>(body: impl FnOnce(&mut Collector, &Context) -> R) -> Result<R, OutOfMemory> {
    let _errno = SavedErrno::save();
    let _floats = QuietFloats::begin();
    let _silence = valgrind::Silence::begin();
    let (scope, nested) = enter().map(|(locked, _)| (locked.scope, locked.nested))?;
    let result = Context::capture(|context| {
        let (mut body, mut result) = (Some(body), None);
        let mut run = || {
            let mut locked = lock();
            locked.disabled += usize::from(nested);
            result = body.take().map(|body| body(&mut locked, context));
            locked.disabled -= usize::from(nested);
        };
        // Threads that will not be stopped must be kept from unloading a library.
        if scope == Scope::Joined && !nested && !pthread::is_single_threaded() {
            loader::while_locked(&mut run);
        } else {
            run();
        }
        result.expect("the body runs once")
    });
    clear_dead_stack();
    Ok(result)
}

/// Wipes the frames that a collection has left, whose addresses would keep garbage alive next time.
#[inline(never)]
fn clear_dead_stack() {
    core::hint::black_box(&mut [0u8; 6 << 10]);
}

/// Fork handlers run in the reverse order of their registration. Ours should take the lock last, after
/// those of the program have taken their locks, so it is registered when the library loads.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = handle_forks;

extern "C" fn handle_forks() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handlers suit their places.
        unsafe {
            libc::pthread_atfork(Some(before_fork), Some(after_fork_in_parent), Some(after_fork_in_child))
        };
    }
}

/// Each page that a handler writes has to be copied, so a thread that is alone does not even take the lock.
extern "C" fn before_fork() {
    // SAFETY: it is called only by a thread that is alone and does not hold the lock.
    let has_nothing_to_mend = || unsafe {
        let collector = &*COLLECTOR.value();
        collector.threads.suits_a_child() && !collector.writes.is_on()
    };
    if pthread::is_single_threaded() && !holds_lock() && has_nothing_to_mend() {
        return;
    }
    let mut locked = lock();
    locked.locked_for_fork = !locked.nested;
    core::mem::forget(locked);
}

extern "C" fn after_fork_in_parent() {
    if holds_lock() && core::mem::take(&mut lock().locked_for_fork) {
        // SAFETY: `before_fork` forgot its guard.
        unsafe { unlock() }
    }
}

extern "C" fn after_fork_in_child() {
    if !holds_lock() {
        return;
    }
    let _errno = SavedErrno::save();
    let collector = &mut *lock();
    collector.threads.keep_only_current(&mut collector.heap);
    collector.writes.confirm(&mut collector.heap);
    // A thread that is gone may have held the loader's lock, which a stop of all threads does not need.
    if !pthread::is_single_threaded() {
        collector.scope = collector.scope.max(Scope::All);
        // QEMU aborts when such a child starts a thread.
        if crate::sys::memory::is_emulated() {
            collector.markers.set_limit(1);
        }
        collector.roots.mappings.has_lost_threads = true;
    }
    after_fork_in_parent();
}
