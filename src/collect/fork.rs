//! Giving a forked child a whole heap.
//!
//! The forking thread holds the collector's lock while the process is copied, and no thread of ours holds the
//! loader's. Other fork handlers may run in the meantime, for whose sake it lends the lock (see `threads::lending`).

use super::writes::Errand;
use crate::lock::{self, Locked};
use crate::sys::{SavedErrno, memory, modules, threads};
use crate::threads::lending::{self, Terms};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// Fork handlers run in the reverse order of their registration. Lending is slow, so ours is registered when the
/// library loads, and takes the lock after most others have taken theirs.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    let _errno = SavedErrno::save();
    handle_forks();
    modules::stay_loaded();
}

pub(super) fn handle_forks() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Relaxed) {
        threads::on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    }
}

/// Whether the child has been brought up to date already, for a loan to another handler's thread.
static IS_ADOPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn before_fork() {
    /// The thread that holds the loader's lock may be waiting for this one, so the wait for that lock has an end.
    const NAP: Duration = Duration::from_millis(10);
    const NAPS: usize = 100;
    modules::begin_fork();
    let mut locked = lock::lock();
    for _ in 0..NAPS {
        if locked.is_nested() || !modules::is_in_use() {
            break;
        }
        drop(locked);
        modules::await_release(NAP);
        locked = lock::lock();
    }
    prepare(&locked);
    lending::offer(locked, Terms { before_release: before_loan, after_return: prepare });
}

/// Brings the collector to a state that can be copied.
fn prepare(locked: &Locked) {
    // Inside a callback the markers may be in use, and the background marker is halted already.
    if locked.heap().has_concurrent_markers() {
        locked.halt_background();
    }
    Errand::await_end(locked);
}

fn before_loan(locked: &Locked) {
    if lending::has_forked() {
        adopt(locked);
        IS_ADOPTED.store(true, Relaxed);
    }
}

extern "C" fn after_fork_in_parent() {
    // SAFETY: `before_fork` made an offer on this thread.
    drop(unsafe { lending::withdraw() });
    modules::end_fork();
}

extern "C" fn after_fork_in_child() {
    let _errno = SavedErrno::save();
    // SAFETY: `before_fork` made an offer on the thread that became this one.
    let locked = unsafe { lending::withdraw() };
    if IS_ADOPTED.load(Relaxed) {
        IS_ADOPTED.store(false, Relaxed);
    } else {
        adopt(&locked);
    }
}

/// Makes the collector that a child has inherited its own.
fn adopt(locked: &Locked) {
    modules::forget_forks();
    locked.forget_background_thread();
    if !threads::is_single_threaded() {
        // A thread that is gone may have held the loader's lock, which a stop of all threads does not need.
        locked.config().stop_every_thread();
        // QEMU aborts when such a child starts a thread.
        if memory::is_emulated() {
            locked.markers().set_limit(1);
        }
        locked.roots().note_lost_threads(locked.threads().threads().iter().map(|thread| thread.handle()));
    }
    locked.threads().keep_only_current(&mut locked.heap());
    locked.writes().confirm(&mut locked.heap());
}
