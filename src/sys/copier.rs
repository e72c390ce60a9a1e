//! Reading memory that a running thread may unmap at any moment. Probing first would leave a gap, so the
//! kernel does the reading.

use super::file::File;
use super::memory;
use core::ffi::c_void;

/// Has a pipe to pass the bytes through, unless descriptors have run out. Emulators and filters allow
/// that more often than they do `process_vm_readv`.
pub struct Copier(Option<[File; 2]>);

impl Copier {
    pub fn new() -> Self {
        let mut ends = [0i32; 2];
        // SAFETY: `ends` is writable.
        let opened = unsafe { libc::syscall(libc::SYS_pipe2, &mut ends, libc::O_CLOEXEC) } == 0;
        let end = |index: usize| File::adopt(ends[index].into());
        Self(opened.then(|| Some([end(0)?, end(1)?])).flatten())
    }

    /// The `N` bytes at `address`, a multiple of `N`, if they can be read.
    pub fn read<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        address.is_multiple_of(N).then_some(())?;
        // With large pages, QEMU refuses to copy from the part of the loader's last page that holds the main
        // thread's descriptor.
        let is_wrongly_refused = || memory::is_emulated() && memory::is_readable(address);
        // SAFETY: the bytes are probed first, and lie in one page.
        self.copy(address).or_else(|| is_wrongly_refused().then(|| unsafe { memory::peek(address) }))
    }

    fn copy<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        let part = |start: usize| libc::iovec { iov_base: start as *mut c_void, iov_len: N };
        // SAFETY: the kernel checks `address`, and writes only to `bytes`.
        let count = unsafe {
            match &self.0 {
                Some([output, input]) => {
                    (libc::syscall(libc::SYS_write, input.descriptor(), address, N) > 0).then_some(())?;
                    output.read(&mut bytes)?.len() as libc::c_long
                }
                None => {
                    let (to, from) = (part(bytes.as_mut_ptr() as usize), part(address));
                    let [one, no_flags] = [1usize, 0];
                    libc::syscall(
                        libc::SYS_process_vm_readv,
                        super::thread_id(),
                        &to,
                        one,
                        &from,
                        one,
                        no_flags,
                    )
                }
            }
        };
        (count == N as libc::c_long).then_some(bytes)
    }
}
