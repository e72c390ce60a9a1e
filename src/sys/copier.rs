//! Reading memory that a running thread may unmap at any moment. Probing first would leave a gap, so the
//! kernel does the reading.

use super::file::File;
use super::{memory, sandbox};
use core::ffi::c_void;

/// How the bytes are copied.
pub enum Copier {
    /// Through a pipe's two ends. Emulators and filters allow that more often than `process_vm_readv`.
    Pipe { output: File, input: File },
    /// With `process_vm_readv`, because descriptors have run out.
    Direct,
    /// By probing after all, because the program's seccomp filter may kill for the other ways.
    Probing,
}

impl Copier {
    pub fn new() -> Self {
        if !sandbox::allows_optional_calls() {
            return Self::Probing;
        }
        let mut ends = [-1i32; 2];
        // SAFETY: `ends` is writable.
        unsafe { libc::syscall(libc::SYS_pipe2, &mut ends, libc::O_CLOEXEC) };
        match ends.map(|end| File::adopt(end.into())) {
            [Some(output), Some(input)] => Self::Pipe { output, input },
            _ => Self::Direct,
        }
    }

    /// The `N` bytes at `address`, a multiple of `N`, if they can be read.
    pub fn read<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        if !address.is_multiple_of(N) {
            return None;
        }
        let mut bytes = [0; N];
        let is_copied = match self {
            Self::Pipe { output, input } => {
                // SAFETY: the kernel checks `address`.
                let written = unsafe { libc::syscall(libc::SYS_write, input.descriptor(), address, N) };
                written > 0 && output.read(&mut bytes)?.len() == N
            }
            Self::Direct => {
                let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: N };
                let from = libc::iovec { iov_base: address as *mut c_void, iov_len: N };
                // SAFETY: the kernel checks `address`, and writes only to `bytes`.
                unsafe { libc::process_vm_readv(super::thread_id(), &to, 1, &from, 1, 0) == N as isize }
            }
            Self::Probing => false,
        };
        if is_copied {
            return Some(bytes);
        }
        // With large pages, QEMU refuses to copy from the part of the loader's last page that holds the main
        // thread's descriptor.
        let may_probe = matches!(self, Self::Probing) || memory::is_emulated();
        // SAFETY: the bytes are probed first, and lie in one page.
        (may_probe && memory::is_readable(address)).then(|| unsafe { memory::peek(address) })
    }
}
