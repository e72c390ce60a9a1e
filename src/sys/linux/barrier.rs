//! A memory barrier that one thread makes on behalf of all.

use super::{SavedErrno, sandbox};

/// Has every thread of the process pass a full memory barrier, at some point during the call. Returns false if
/// the system cannot. The first call in a process with several threads takes some milliseconds.
pub fn fence_all_threads() -> bool {
    // SAFETY: the call touches no memory.
    let call = |command: i32| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    let fence = || call(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    let _errno = SavedErrno::save();
    sandbox::allows_optional_calls()
        && (fence() || (call(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && fence()))
}
