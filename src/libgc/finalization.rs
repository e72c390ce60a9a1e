//! Registering finalizers, and deciding when they run.

use super::leaks::GC_find_leak;
use super::statistics::GC_gc_no;
use super::variables::variables;
use super::{messages, start};
use crate::collect;
use crate::collect::finalizers::{self, FinalizeFn, Finalizer, Order};
use crate::heap::Object;
use crate::lock::{self, Locked};
use crate::sys::SavedErrno;
use crate::sys::memory::OutOfMemory;
use crate::threads::Thread;
use core::ffi::{c_int, c_uint, c_void};
use core::num::NonZeroUsize;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

variables! {
    #[unsafe(no_mangle)] pub GC_finalize_on_demand: c_int = 0;
    #[unsafe(no_mangle)]
    pub GC_finalizer_notifier: Option<unsafe extern "C-unwind" fn()> = None;
    /// The most finalizers that one call runs, or zero for no limit.
    pub LIMIT: c_uint = 0;
    pub ON_DUE: Option<unsafe extern "C" fn(*mut c_void)> = None;
}

/// The most finalizers that one call runs.
pub fn limit() -> Option<NonZeroUsize> {
    NonZeroUsize::new(LIMIT.get() as usize)
}

/// Runs the finalizers that are due, or tells the program to.
#[inline]
pub fn after_slow_path() {
    /// The last collection of which the notifier has heard.
    static NOTIFIED: AtomicUsize = AtomicUsize::new(0);

    if !GC_finalize_on_demand.is_on() {
        if finalizers::any_due() {
            if let Some(thread) = Thread::current() {
                give_up_on_stuck_finalizer(thread);
            }
            collect::run_finalizers_unless_deferred(limit());
        }
    } else if finalizers::any_due()
        && let (Some(notify), collection) = (GC_finalizer_notifier.get(), GC_gc_no.get())
        && !lock::is_held()
        && NOTIFIED.swap(collection, Relaxed) != collection
    {
        let _errno = SavedErrno::save();
        // SAFETY: the program gave the function to be called without the lock.
        unsafe { notify() };
    }
}

/// A thread runs no finalizer from within another. But one that left by `longjmp` never seems to end, so
/// after a few collections the others run anyway, as they do in libgc.
fn give_up_on_stuck_finalizer(thread: &Thread) {
    const STUCK_COLLECTIONS: usize = 4;
    let (since, now) = (&thread.clients.finalizing_since, GC_gc_no.get());
    if !thread.finalizing.load(Relaxed) || now.wrapping_sub(since.load(Relaxed)) >= STUCK_COLLECTIONS {
        thread.finalizing.store(false, Relaxed);
        since.store(now, Relaxed);
    }
}

pub fn announce_due(locked: &Locked) {
    let Some(callback) = ON_DUE.get() else { return };
    loop {
        let Some(due) = locked.finalizers().queue.next_unannounced() else { return };
        // SAFETY: the program gave the function to be called under the lock.
        unsafe { callback(due.argument()) };
    }
}

/// Tells the program of a cycle of ordered finalizers, if there are more than the last look found.
pub fn warn_of_new_cycles(locked: &Locked) {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    let findings = locked.finalizers().findings();
    if let Some((count, object)) = findings.unbreakable
        && count > KNOWN.fetch_max(count, Relaxed)
    {
        messages::warn(c"GC Warning: Finalization cycle involving %p\n", object);
    }
}

/// Sets or removes a finalizer, and returns the one that it replaces.
///
/// The finalizer gets `address` as it is. That may lie inside the object: a tagged pointer, or one past
/// the checking allocator's header.
///
/// # Safety
/// It must be sound to call the function, on any thread, with the address and the data.
#[inline(always)]
pub unsafe fn register(
    address: usize,
    function: Option<FinalizeFn>,
    data: usize,
    order: Order,
) -> Result<Option<Finalizer>, OutOfMemory> {
    start::start();
    let object = Object::containing(address).filter(|_| !GC_find_leak.is_on());
    let Some((object, Ok(offset))) = object.map(|object| (object, u32::try_from(address - object.start)))
    else {
        return Ok(None);
    };
    let finalizer = function.map(|function| Finalizer { function, data, order, offset });
    // SAFETY: the function suits the address and the data, and the offset brings it that address.
    let old = unsafe { collect::set_finalizer(object, finalizer) };
    if old.is_err() {
        messages::warn(c"GC Warning: No memory for the finalizer of %#lx\n", address);
    }
    old
}

/// Runs every finalizer, reachable or not, until none is registered.
pub fn finalize_all() {
    LIMIT.set(0);
    loop {
        start::lock().finalizers().make_all_due();
        if collect::run_finalizers() == 0 {
            return;
        }
    }
}
