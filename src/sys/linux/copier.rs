//! Reading memory that a running thread may unmap at any moment. Probing first would leave a gap, so the
//! kernel does the reading.

use super::syscall::{Errno, input, output, syscall};
#[cfg(target_env = "musl")]
use crate::sys::WORD;
use crate::sys::linux::file::File;
use crate::sys::{self, memory, sandbox};
use core::cell::Cell;
use linux_raw_sys::general::{__NR_pipe2, __NR_process_vm_readv, __NR_write, O_CLOEXEC};

/// A way to copy up to [`Copier::MOST`] bytes at a time.
pub enum Copier {
    /// A pipe, which emulators and filters allow more often than `process_vm_readv`.
    Pipe(Pipe),
    /// `process_vm_readv`, for when file descriptors have run out.
    CrossMemory,
    /// A probe and then a plain read, which is all that the essential system calls allow.
    Probe,
}

/// The two ends of a pipe.
pub struct Pipe {
    outlet: File,
    inlet: File,
    /// Once a read has left something behind, each later one would return the bytes of an earlier address.
    is_empty: Cell<bool>,
}

impl Pipe {
    /// Has `write` fill the descriptor that it is given, and moves that to `bytes`. Returns how many there were.
    fn pass(&self, write: impl FnOnce(usize) -> Result<usize, Errno>, bytes: &mut [u8]) -> Option<usize> {
        if !self.is_empty.get() {
            return None;
        }
        let written = write(self.inlet.descriptor() as usize).ok().filter(|&count| count > 0)?;
        let read = self.outlet.read(bytes).map(<[u8]>::len);
        self.is_empty.set(read == Some(written));
        read
    }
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
            [Some(outlet), Some(inlet)] => Self::Pipe(Pipe { outlet, inlet, is_empty: Cell::new(true) }),
            _ => Self::CrossMemory,
        }
    }

    /// Fills `bytes` from `address`. Returns false if that cannot be read.
    pub fn copy(&self, address: usize, bytes: &mut [u8]) -> bool {
        assert!(bytes.len() <= Self::MOST);
        let copied = match self {
            Self::Pipe(pipe) => {
                let len = bytes.len();
                // SAFETY: the kernel checks the address.
                pipe.pass(|inlet| unsafe { syscall(__NR_write, [inlet, address, len]) }, bytes)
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

/// Only the search for musl's threads reads single words.
#[cfg(target_env = "musl")]
impl Copier {
    /// The word at `address`, if it can be read.
    pub fn word(&self, address: usize) -> Option<usize> {
        let mut bytes = [0; WORD];
        self.copy(address, &mut bytes).then(|| usize::from_ne_bytes(bytes))
    }

    /// Visits each of the `addresses` that can be read, with the word there.
    pub fn for_each_word(
        &self,
        mut addresses: impl Iterator<Item = usize>,
        visit: &mut dyn FnMut(usize, usize),
    ) {
        const BATCH: usize = 128;
        let (mut vectors, mut words) = ([[0, WORD]; BATCH], [[0; WORD]; BATCH]);
        loop {
            let mut count = 0;
            for (vector, address) in vectors.iter_mut().zip(&mut addresses) {
                vector[0] = address;
                count += 1;
            }
            if count == 0 {
                return;
            }
            let is_gathered = self.gather(&vectors[..count], words[..count].as_flattened_mut());
            for (&[address, _], &word) in vectors[..count].iter().zip(&words) {
                if is_gathered {
                    visit(address, usize::from_ne_bytes(word));
                } else if let Some(word) = self.word(address) {
                    visit(address, word);
                }
            }
        }
    }

    /// Fills `bytes` from the pieces that `vectors` give by address and length. Returns false if it cannot.
    fn gather(&self, vectors: &[[usize; 2]], bytes: &mut [u8]) -> bool {
        let Self::Pipe(pipe) = self else { return false };
        // SAFETY: each pair is an `iovec`, whose address the kernel checks.
        let write = |inlet| unsafe {
            syscall(linux_raw_sys::general::__NR_writev, [inlet, vectors.as_ptr() as usize, vectors.len()])
        };
        pipe.pass(write, bytes) == Some(bytes.len())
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
