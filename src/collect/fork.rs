//! Giving a forked child a whole heap.

use crate::lock::{self, Locked};
use crate::sys::{SavedErrno, memory, pthread};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// Fork handlers run in the reverse order of their registration. Ours should take the lock last, after
/// those of the program have taken their locks, so it is registered when the library loads.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = handle_forks;

pub(super) extern "C" fn handle_forks() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Relaxed) {
        // SAFETY: each handler suits its place, and the library is never unloaded.
        unsafe {
            libc::pthread_atfork(Some(before_fork), Some(after_fork_in_parent), Some(after_fork_in_child))
        };
    }
}

extern "C" fn before_fork() {
    lock::lock().leave_held();
}

extern "C" fn after_fork_in_parent() {
    // SAFETY: `before_fork` left the lock held on this thread.
    drop(unsafe { Locked::reclaim() });
}

extern "C" fn after_fork_in_child() {
    let _errno = SavedErrno::save();
    // SAFETY: `before_fork` left the lock held on the thread that became this one.
    let locked = unsafe { Locked::reclaim() };
    locked.threads().keep_only_current(&mut locked.heap());
    locked.writes().confirm(&mut locked.heap());
    if !pthread::is_single_threaded() {
        // A thread that is gone may have held the loader's lock, which a stop of all threads does not need.
        locked.config().stop_every_thread();
        // QEMU aborts when such a child starts a thread.
        if memory::is_emulated() {
            locked.markers().set_limit(1);
        }
        locked.roots().mappings.has_lost_threads = true;
    }
}
