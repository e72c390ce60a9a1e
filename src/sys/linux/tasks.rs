//! What the kernel knows of the process's threads. `/proc` may be out of reach.

use super::helper;
use super::procfs;
use super::syscall::{Errno, syscall};
use crate::sys::linux::file::File;
use crate::sys::print::Text;
use crate::sys::{self, memory, sandbox};
use core::ops::ControlFlow;
use linux_raw_sys::general::__NR_tgkill;

/// How many threads the process has, if that is cheap to learn. Under an emulator it counts the emulator's too.
pub fn count() -> Option<usize> {
    /// A directory is linked from its parent and from itself, and then from each subdirectory.
    const OWN_LINKS: usize = 2;
    if !sandbox::allows_optional_calls() {
        return None;
    }
    // SAFETY: zeros are a valid `stat`, and the path is a C string.
    let status = unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        if libc::stat(c"/proc/self/task".as_ptr(), &mut status) != 0 {
            return None;
        }
        status
    };
    (status.st_nlink as usize).checked_sub(OWN_LINKS)
}

/// Visits the id of every thread of this process, even those that the C library did not start.
///
/// `None` also means that the list is not the program's: an emulator has threads of its own, which never stop.
pub fn for_each_id(visit: impl FnMut(i32)) -> Option<()> {
    if memory::is_emulated() { None } else { for_each_host_id(visit).map(drop) }
}

/// Like [`for_each_id`], but under an emulator it succeeds, and visits the emulator's threads too.
/// Returns how many threads it has accounted for, of which it may have left out inert ones.
pub(super) fn for_each_host_id(mut visit: impl FnMut(i32)) -> Option<usize> {
    let directory = File::open(c"/proc/self/task")?;
    let mut link = [0u8; 16];
    // SAFETY: the path is a C string, and `link` is writable.
    let len = unsafe {
        libc::readlinkat(libc::AT_FDCWD, c"/proc/self".as_ptr(), link.as_mut_ptr().cast(), link.len())
    };
    let process = procfs::number(link.get(..usize::try_from(len).ok()?)?, 10)?;
    let is_own_namespace = process as i32 == sys::process_id();
    let mut count = 0;
    directory.try_for_each_entry(|name| {
        let Some(listed) = procfs::number(name.to_bytes(), 10).map(|id| id as i32) else {
            return ControlFlow::Continue(());
        };
        if is_own_namespace {
            visit(listed);
            count += 1;
        } else if is_inert(listed) {
            // A stop could not ask about it later, under its other id.
            count += 1;
        } else if let Some(id) = id_in_own_namespace(listed) {
            visit(id);
            count += 1;
        }
        ControlFlow::Continue(())
    })?;
    Some(count)
}

/// Translates the id that a thread has in the outer PID namespace from which `/proc` was mounted.
fn id_in_own_namespace(listed: i32) -> Option<i32> {
    let path = Text::<48>::format(format_args!("/proc/self/task/{listed}/status"));
    let mut id = None;
    File::open(path.as_c_str())?.for_each_line(|line| {
        if let Some(ids) = line.strip_prefix(b"NSpid:") {
            id = procfs::fields(ids).last().and_then(|innermost| procfs::number(innermost, 10));
        }
    })?;
    id.map(|id| id as i32)
}

/// Whether the kernel has forgotten a thread.
pub fn is_gone(process: i32, thread: i32) -> bool {
    // SAFETY: signal 0 only checks.
    unsafe { syscall(__NR_tgkill, [process as usize, thread as usize, 0]) == Err(Errno::NO_SUCH_THREAD) }
}

/// Whether a thread is known never to run the program's code: it has ended, or it is a worker of the kernel's
/// or a helper of some copy of this library.
pub fn is_inert(thread: i32) -> bool {
    let mut buffer = [0; 200];
    let path = Text::<48>::format(format_args!("/proc/self/task/{thread}/stat"));
    let line = File::open(path.as_c_str()).and_then(|file| file.read(&mut buffer));
    line.and_then(describes_inert) == Some(true)
}

/// Reads a line of `stat`: the id, the name in brackets, the state, five numbers and the flags.
fn describes_inert(line: &[u8]) -> Option<bool> {
    // The kernel's headers for programs do not have these two flags.
    const PF_IO_WORKER: usize = 0x10;
    const PF_USER_WORKER: usize = 0x4000;
    let name_start = line.iter().position(|&byte| byte == b'(')? + 1;
    let name_end = line.iter().rposition(|&byte| byte == b')')?;
    let mut fields = procfs::fields(&line[name_end + 1..]);
    let has_ended = matches!(fields.next()?, b"Z" | b"X");
    let is_worker = procfs::number(fields.nth(5)?, 10)? & (PF_IO_WORKER | PF_USER_WORKER) != 0;
    Some(has_ended || is_worker || line.get(name_start..name_end)? == helper::NAME.to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_zombies_workers_and_helpers_are_inert() {
        for (line, inert) in [
            ("7 (a) Z (b) S 1 7 7 0 -1 4194368 5", false),
            ("7 (server) Z 1 7 7 0 -1 4194368 5", true),
            ("7 (iou-wrk-6) S 1 7 7 0 -1 4194384 5", true),
            ("7 (tidemark:marker) R 1 7 7 0 -1 4194368 5", true),
        ] {
            assert_eq!(describes_inert(line.as_bytes()), Some(inert), "{line}");
        }
    }
}
