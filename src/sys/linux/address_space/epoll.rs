//! The pointers that a program has left with the kernel, as the data of its epoll registrations.

use crate::array::Array;
use crate::sys;
use crate::sys::linux::descriptors::{self, Descriptor};
use crate::sys::linux::file::File;
use crate::sys::linux::procfs;
use crate::sys::print::Text;
use core::ops::ControlFlow;

/// Appends to `words` the values that the kernel holds for the program and will hand back to it.
/// Returns how many descriptors and values it looked at, or `None` if some may be missing.
pub fn gather_kernel_held(words: &mut Array<usize>) -> Option<usize> {
    let mut count = 0;
    let mut complete = true;
    let mut pollable = None;
    descriptors::try_for_each(|file| {
        count += 1;
        if pollable.is_none() {
            pollable = File::open_unchecked(c"/proc/thread-self/mounts");
        }
        if pollable.as_ref().is_none_or(|pollable| may_be_epoll(file, pollable)) && is_epoll(file) {
            // The process may have no other descriptor to spare.
            pollable = None;
            complete &= gather_from(file, words).is_some();
        }
        ControlFlow::Continue(())
    })?;
    complete.then_some(count + words.len())
}

/// Tries to remove a file that was never added, which costs a tenth of asking for the name.
fn may_be_epoll(file: &Descriptor, pollable: &File) -> bool {
    // SAFETY: no set has `pollable`, so the call fails and changes nothing.
    let result = unsafe {
        libc::epoll_ctl(file.number, libc::EPOLL_CTL_DEL, pollable.descriptor(), core::ptr::null_mut())
    };
    result == 0 || !matches!(sys::errno(), libc::EINVAL | libc::EBADF)
}

fn is_epoll(file: &Descriptor) -> bool {
    file.name(&mut [0; 32]) == b"anon_inode:[eventpoll]"
}

fn gather_from(file: &Descriptor, words: &mut Array<usize>) -> Option<()> {
    let path = Text::<48>::format(format_args!("/proc/thread-self/fdinfo/{}", file.number));
    let mut fits = true;
    File::open_unchecked(path.as_c_str())?.for_each_line(|line| {
        if let Some(word) = data_in(line) {
            fits &= words.push(word).is_ok();
        }
    })?;
    fits.then_some(())
}

/// A registration's line is `tfd: 5 events: 19 data: 7f00beef0010 pos:0 ...`.
fn data_in(line: &[u8]) -> Option<usize> {
    let mut fields = procfs::fields(line.strip_prefix(b"tfd:")?).skip_while(|&field| field != b"data:");
    procfs::number(fields.nth(1)?, 16)
}
