//! Writes the fields of a snapshot to a socket or a file, through a buffer of a fixed size.

use super::protocol::{self, GRANULE};
use crate::array::Array;
use crate::sys::errno;
use crate::sys::linux::file::File;
use crate::sys::memory::OutOfMemory;
use crate::unwind::modules::Site;
use core::time::Duration;

const BUFFER: usize = 64 << 10;
/// The most bytes that a number takes.
pub const LONGEST_NUMBER: usize = 10;
/// How long a reader may take nothing, while the program stands still.
const PATIENCE: Duration = Duration::from_secs(10);

const _: () = assert!(GRANULE as usize == crate::heap::GRANULE);

pub enum Destination {
    Socket(File),
    File(File),
}

impl Destination {
    /// Writes some of `bytes`, and returns how many or the error's number.
    fn write(&self, bytes: &[u8]) -> Result<usize, i32> {
        let (start, len) = (bytes.as_ptr(), bytes.len());
        let flags = libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT;
        // SAFETY: the bytes are readable, and the descriptor is ours.
        let written = unsafe {
            match self {
                Self::File(file) => libc::syscall(libc::SYS_write, file.descriptor(), start, len),
                Self::Socket(socket) => {
                    libc::syscall(libc::SYS_sendto, socket.descriptor(), start, len, flags, 0usize, 0usize)
                }
            }
        };
        match (usize::try_from(written).map_err(|_| errno()), self) {
            (Err(libc::EINTR), _) => Ok(0),
            (Err(libc::EAGAIN), Self::Socket(socket)) => wait_for_room(socket),
            (result, _) => result,
        }
    }
}

fn wait_for_room(socket: &File) -> Result<usize, i32> {
    let mut watched = libc::pollfd { fd: socket.descriptor(), events: libc::POLLOUT, revents: 0 };
    let mut limit = libc::timespec { tv_sec: PATIENCE.as_secs() as _, tv_nsec: 0 };
    // SAFETY: both structures are writable, and no signal mask is passed.
    match unsafe { libc::syscall(libc::SYS_ppoll, &raw mut watched, 1usize, &raw mut limit, 0usize, 0usize) }
    {
        0 => Err(libc::ETIMEDOUT),
        _ => Ok(0),
    }
}

/// After a failure it discards all that it is given, and [`Encoder::finish`] tells.
pub struct Encoder {
    destination: Destination,
    buffer: Array<u8>,
    len: usize,
    error: Option<i32>,
}

impl Encoder {
    pub fn new(destination: Destination) -> Result<Self, OutOfMemory> {
        let mut buffer = Array::new();
        buffer.extend_to(BUFFER, 0)?;
        Ok(Self { destination, buffer, len: 0, error: None })
    }

    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    #[inline(always)]
    pub fn number(&mut self, mut number: u64) {
        if self.len + LONGEST_NUMBER > BUFFER {
            self.flush();
        }
        let room = &mut self.buffer[self.len..][..LONGEST_NUMBER];
        let mut used = 0;
        while number >= 0x80 {
            room[used] = number as u8 | 0x80;
            number >>= 7;
            used += 1;
        }
        room[used] = number as u8;
        self.len += used + 1;
    }

    #[inline(always)]
    pub fn size(&mut self, size: usize) {
        self.number(size as u64);
    }

    #[inline(always)]
    pub fn distance(&mut self, from: usize, to: usize) {
        self.number(distance(from, to));
    }

    pub fn duration(&mut self, duration: Duration) {
        self.number(duration.as_nanos() as u64);
    }

    pub fn site(&mut self, site: Site) {
        let (module, address) = site.parts();
        self.size(module.map_or(0, |index| index + 1));
        self.size(address);
    }

    pub fn text(&mut self, text: &[u8]) {
        self.size(text.len());
        self.raw(text);
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.len == BUFFER {
                self.flush();
            }
            self.buffer[self.len] = byte;
            self.len += 1;
        }
    }

    #[cold]
    fn flush(&mut self) {
        let mut rest = &self.buffer[..core::mem::take(&mut self.len)];
        while self.error.is_none() && !rest.is_empty() {
            match self.destination.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) => self.error = Some(error),
            }
        }
    }

    /// Writes what is left. An error is its number.
    pub fn finish(mut self) -> Result<(), i32> {
        self.flush();
        self.error.map_or(Ok(()), Err)
    }
}

/// The distance between two objects, as the protocol has it.
#[inline(always)]
pub fn distance(from: usize, to: usize) -> u64 {
    protocol::distance(from as u64 / GRANULE, to as u64 / GRANULE)
}
