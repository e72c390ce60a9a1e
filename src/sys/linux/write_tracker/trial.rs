//! Trying system calls in a throwaway child, in case a seccomp filter kills for them.

use super::Refusal;
use crate::mutex::Mutex;
use crate::sys::linux::file::File;
use crate::sys::{self, threads};

/// The outcome of the trial. Inherited filters do not change, so it holds for good.
static VERDICT: Mutex<Option<Result<(), Refusal>>> = Mutex::new(None);

/// Succeeds if a child survives `calls`, which gets the child's page map. The answer is remembered.
pub fn run_once(calls: fn(Option<File>)) -> Result<(), Refusal> {
    let mut verdict = VERDICT.lock();
    if verdict.is_none() {
        *verdict = survives(calls).map(|survived| if survived { Ok(()) } else { Err(Refusal::Forbidden) });
    }
    verdict.unwrap_or(Err(Refusal::Unavailable))
}

/// `None` means that no child could be started, or that its end was not seen.
///
/// The child gets a copy of the address space, because being dumpable is a property of that. It has no exit
/// signal, so the program gets no `SIGCHLD` and its `wait` does not see it.
fn survives(calls: fn(Option<File>)) -> Option<bool> {
    if would_be_first_in_its_namespace() {
        return None;
    }
    // A blocked `SIGSYS` kills the child, where the program's handler would have run in it.
    let _masked = threads::Masked::all();
    // SAFETY: the child runs only `calls`, on its own copy of memory, and never returns.
    let child =
        unsafe { libc::syscall(libc::SYS_clone, libc::CLONE_UNTRACED, 0usize, 0usize, 0usize, 0usize) };
    if child == 0 {
        // SAFETY: both calls affect only the child.
        unsafe {
            // The files in `/proc` of a process that is not dumpable belong to root.
            let pagemap = File::open_unchecked(sys::linux::pagemap::PATH);
            libc::prctl(libc::PR_SET_DUMPABLE, 0usize, 0usize, 0usize, 0usize);
            calls(pagemap);
            libc::syscall(libc::SYS_exit_group, 0);
        }
    }
    let mut status = 0;
    // SAFETY: `status` is writable.
    let is_reaped = child > 0
        && unsafe { libc::syscall(libc::SYS_wait4, child, &mut status, libc::__WCLONE, 0usize) } == child;
    is_reaped.then_some(status == 0)
}

/// After `unshare(CLONE_NEWPID)` the next child is the namespace's init, and its end would close the namespace.
fn would_be_first_in_its_namespace() -> bool {
    File::open_unchecked(c"/proc/thread-self/ns/pid").is_some()
        && File::open_unchecked(c"/proc/thread-self/ns/pid_for_children").is_none()
}
