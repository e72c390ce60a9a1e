//! Setting finalizers, and where they run: when the program asks, and after the slow paths of the interfaces that allow it.
//!
//! `malloc` and Rust's global allocator allow it nowhere, because their callers may hold any lock.

use super::finalizers::Finalizer;
use super::{background, enter, entry, finalizers};
use crate::heap::Object;
use crate::lock;
use crate::sys::SavedErrno;
use crate::sys::memory::OutOfMemory;
use crate::threads::Thread;
use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

static DEFERRED: AtomicBool = AtomicBool::new(false);
static BY_DEFAULT: fn() = || run_finalizers_unless_deferred(None);
static AFTER_SLOW_PATH: AtomicPtr<fn()> = AtomicPtr::new((&raw const BY_DEFAULT).cast_mut());

/// Sets or removes an object's finalizer. Returns the one that it had.
///
/// # Safety
/// It must be sound to call the function, on any thread, with the object and the data.
#[inline(always)]
pub unsafe fn set_finalizer(
    object: Object,
    finalizer: Option<Finalizer>,
) -> Result<Option<Finalizer>, OutOfMemory> {
    // SAFETY: the caller vouches for the finalizer.
    if finalizer.is_some_and(|finalizer| unsafe { finalizers::post(object, finalizer) }) {
        return Ok(None);
    }
    let (locked, _) = enter()?;
    locked.count_towards_bias();
    let mut finalizers = locked.finalizers();
    // SAFETY: the caller vouches for the finalizer.
    let old = unsafe { finalizers.set(object, finalizer) }?;
    if !locked.is_nested() {
        finalizers.share_if_contended();
    }
    let count = finalizers.take_count();
    drop(finalizers);
    locked.note_finalizers(count);
    Ok(old)
}

/// While `deferred`, finalizers run only in [`run_finalizers`].
pub fn defer_finalizers(deferred: bool) {
    DEFERRED.store(deferred, Relaxed);
}

/// Gives the program its turn, at the end of a slow allocation or an explicit collection.
#[inline]
pub fn after_slow_path() {
    // Starting a thread calls `calloc`, which may be the program's and allocate, so no claim may be pending.
    background::attend_if_called_for();
    entry::wipe_slow_path_frames();
    // SAFETY: the pointer always comes from a static reference.
    let function = unsafe { *AFTER_SLOW_PATH.load(Acquire) };
    function();
}

/// Has [`after_slow_path`] call `function`, for an interface that has its own rules for running finalizers.
pub fn replace_after_slow_path(function: &'static fn()) {
    AFTER_SLOW_PATH.store(core::ptr::from_ref(function).cast_mut(), Release);
}

/// Runs the finalizers that are due, and counts them.
pub fn run_finalizers() -> usize {
    run_some_finalizers(None)
}

/// Runs the finalizers that are due, but no more than `limit`, and counts them.
pub fn run_some_finalizers(limit: Option<NonZeroUsize>) -> usize {
    let mut count = 0;
    while limit.is_none_or(|limit| count < limit.get())
        && let Some(due) = take_due()
    {
        due.run();
        count += 1;
    }
    count
}

fn take_due() -> Option<finalizers::Due> {
    if !finalizers::any_due() {
        return None;
    }
    finalizers::take_from_tray().or_else(|| enter().ok()?.0.finalizers().queue.take())
}

/// Runs up to `limit` due finalizers, unless they are deferred or the thread is in a finalizer or a callback.
#[inline]
pub fn run_finalizers_unless_deferred(limit: Option<NonZeroUsize>) {
    struct Finalizing(&'static Thread);

    impl Drop for Finalizing {
        fn drop(&mut self) {
            self.0.finalizing.store(false, Relaxed);
        }
    }

    if finalizers::any_due()
        && !DEFERRED.load(Relaxed)
        && !lock::is_held()
        && let Some(thread) = Thread::current()
        && !thread.finalizing.swap(true, Relaxed)
    {
        let _errno = SavedErrno::save();
        let _until_return_or_unwind = Finalizing(thread);
        run_some_finalizers(limit);
    }
}
