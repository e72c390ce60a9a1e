//! A thread's name in the C library. The module for each C library adds what can be learned from it.

use super::memory;

/// The C library's name for a thread, a `pthread_t`. It is the address of the thread's descriptor, and passes to
/// another thread once the first is joined.
///
/// A handle is *valid* while its thread runs, and after that until it is joined or detached.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(pub(super) usize);

impl Handle {
    /// The calling thread's handle.
    #[inline]
    pub fn current() -> Self {
        // SAFETY: the call only reads the thread pointer.
        Self(unsafe { libc::pthread_self() } as usize)
    }

    pub const fn from_raw(raw: usize) -> Self {
        Self(raw)
    }

    pub fn as_raw(self) -> usize {
        self.0
    }

    /// Whether the thread has ended. Asked for such a thread's clock, glibc fails, and musl answers with the
    /// clock of thread 0.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn has_exited(self) -> bool {
        const CLOCK_KIND_BITS: u32 = 3;
        let mut clock = 0;
        // SAFETY: the call only reads the descriptor, which the caller vouches for.
        let error = unsafe { libc::pthread_getcpuclockid(self.0 as libc::pthread_t, &mut clock) };
        let id = !(clock >> CLOCK_KIND_BITS);
        error != 0 || id == 0
    }

    /// Like [`Handle::has_exited`], for a handle that may no longer be valid. No thread may be unmapping it.
    pub fn is_known_to_have_exited(self) -> bool {
        // SAFETY: a descriptor is unmapped as a whole, and has just been probed.
        !memory::is_readable(self.0) || unsafe { self.has_exited() }
    }
}
