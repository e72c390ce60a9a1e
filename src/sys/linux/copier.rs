//! Reading memory that a running thread may unmap at any moment. Probing first would leave a gap, so the
//! kernel does the reading.

use super::syscall::{input, output, syscall};
use crate::sys::linux::file::File;
use crate::sys::{self, memory, sandbox};
use linux_raw_sys::general::{__NR_pipe2, __NR_process_vm_readv, __NR_write, O_CLOEXEC};

/// A way to copy up to [`Copier::MOST`] bytes at a time.
pub enum Copier {
    /// The two ends of a pipe, which emulators and filters allow more often than `process_vm_readv`.
    Pipe([File; 2]),
    /// `process_vm_readv`, for when file descriptors have run out.
    CrossMemory,
    /// A probe and then a plain read, which is all that the essential system calls allow.
    Probe,
}

impl Copier {
    /// The least that a pipe holds.
    pub const MOST: usize = 4096;

    pub fn new() -> Self {
        if !sandbox::allows_optional_calls() {
            return Self::Probe;
        }
        let mut ends = [-1i32; 2];
        // SAFETY: `ends` is writable. A failure leaves it as it is.
        let _ = unsafe { syscall(__NR_pipe2, [output(&mut ends), O_CLOEXEC as usize]) };
        match ends.map(|end| File::adopt(end.into())) {
            [Some(outlet), Some(inlet)] => Self::Pipe([outlet, inlet]),
            _ => Self::CrossMemory,
        }
    }

    /// Fills `bytes` from `address`. Returns false if that cannot be read.
    pub fn copy(&self, address: usize, bytes: &mut [u8]) -> bool {
        assert!(bytes.len() <= Self::MOST);
        let copied = match self {
            Self::Pipe([outlet, inlet]) => {
                // SAFETY: the kernel checks the address.
                let written =
                    unsafe { syscall(__NR_write, [inlet.descriptor() as usize, address, bytes.len()]) };
                written.ok().filter(|&count| count > 0).and_then(|_| outlet.read(bytes)).map(<[u8]>::len)
            }
            Self::CrossMemory => {
                let (to, from) = ([bytes.as_mut_ptr() as usize, bytes.len()], [address, bytes.len()]);
                let arguments = [sys::thread_id() as usize, input(&to), 1, input(&from), 1];
                // SAFETY: each pair is an `iovec`. The kernel checks the address, and writes only to `bytes`.
                unsafe { syscall(__NR_process_vm_readv, arguments) }.ok()
            }
            Self::Probe => None,
        };
        // A filter may refuse the calls, and with large pages QEMU refuses the main thread's descriptor.
        copied == Some(bytes.len()) || probe_and_copy(address, bytes)
    }
}

fn probe_and_copy(address: usize, bytes: &mut [u8]) -> bool {
    let is_readable =
        memory::is_readable(address) && memory::is_readable(address.wrapping_add(bytes.len() - 1));
    if is_readable {
        // SAFETY: the bytes lie in at most two pages, which have just been probed.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, bytes.len()) };
    }
    is_readable
}
