//! A memory barrier that one thread makes on behalf of all.

use super::syscall::{Errno, syscall};
use super::{futex, sandbox};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;
use core::time::Duration;
use linux_raw_sys::general::__NR_membarrier;

fn membarrier(command: i32) -> Result<usize, Errno> {
    // SAFETY: the call touches no memory.
    unsafe { syscall(__NR_membarrier, [command as usize, 0, 0]) }
}

fn fence() -> bool {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED).is_ok()
}

/// Has every thread of the process pass a full memory barrier, at some point during the call. Returns false if
/// the system cannot. The first call in a process with several threads takes some milliseconds.
pub fn fence_all_threads() -> bool {
    let _errno = super::SavedErrno::save();
    sandbox::allows_optional_calls()
        && (fence() || (membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED).is_ok() && fence()))
}

/// Does [`fence_all_threads`]. If a sandbox has come to refuse that, waits until earlier stores have arrived anyway.
pub fn fence_all_threads_or_wait() {
    /// No processor delays a store this long.
    const DRAINING: Duration = Duration::from_millis(20);
    if !fence_all_threads() {
        let end = super::now() + DRAINING.as_nanos() as u64;
        while let Some(left) = end.checked_sub(super::now()) {
            futex::sleep(Duration::from_nanos(left));
        }
    }
}

/// Costs nothing, and acts as a full barrier towards a thread that calls [`fence_all_threads`].
#[inline(always)]
pub fn light_fence() {
    compiler_fence(SeqCst);
}

/// Whether the system offers the barrier, and nothing in the process has registered for it.
#[cfg(target_env = "musl")]
pub(super) fn is_unregistered() -> bool {
    let is_offered = |commands| commands & libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED as usize != 0;
    sandbox::allows_optional_calls()
        && membarrier(libc::MEMBARRIER_CMD_QUERY).is_ok_and(is_offered)
        && !fence()
}
