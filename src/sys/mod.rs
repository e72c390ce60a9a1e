//! Everything that knows Linux, glibc or the processor.
//!
//! Nothing here calls `malloc` or is a cancellation point, so all of it may run inside `malloc`,
//! under the heap's lock and with the world stopped.

pub mod address_space;
pub mod arch;
pub mod array;
mod copier;
pub mod file;
pub mod helper;
pub mod limits;
pub mod loader;
pub mod lock;
pub mod memory;
pub mod own_mappings;
mod pagemap;
pub mod paging;
pub mod print;
pub mod procfs;
pub mod protection_keys;
pub mod pthread;
mod readable;
pub mod residence;
pub mod sandbox;
pub mod sanitizer;
pub mod signal;
pub mod spill;
pub mod sync;
pub mod valgrind;
pub mod write_tracker;

/// The size of a pointer, and the alignment at which one is recognised.
pub const WORD: usize = size_of::<usize>();

/// Nanoseconds on a clock that never goes back.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The calling thread's `errno`.
pub fn errno() -> i32 {
    // SAFETY: glibc returns the address of this thread's variable.
    unsafe { *libc::__errno_location() }
}

/// Sets the calling thread's `errno`.
pub fn set_errno(value: i32) {
    // SAFETY: as in `errno`.
    unsafe { *libc::__errno_location() = value }
}

/// Puts `errno` back when dropped, so that the program never sees what our system calls did to it.
pub struct SavedErrno(i32);

impl SavedErrno {
    pub fn save() -> Self {
        Self(errno())
    }
}

impl Drop for SavedErrno {
    fn drop(&mut self) {
        set_errno(self.0);
    }
}

/// Makes floating-point arithmetic harmless until dropped. Programs turn traps on and test the flags, and
/// the compiler may divide zero by zero in a vector lane that it does not use.
pub struct QuietFloats(arch::FloatState);

impl QuietFloats {
    pub fn begin() -> Self {
        Self(arch::FloatState::DEFAULT.install())
    }
}

impl Drop for QuietFloats {
    fn drop(&mut self) {
        self.0.install();
    }
}

/// The kernel's number for the calling thread.
pub fn thread_id() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// The kernel's number for this process.
pub fn process_id() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::getpid() }
}

/// Lets another thread have the processor.
pub fn yield_now() {
    // SAFETY: the call takes no argument.
    unsafe { libc::sched_yield() };
}

/// An environment variable's bytes. Privileged programs ignore their environment.
pub fn variable(name: &core::ffi::CStr) -> Option<&'static [u8]> {
    // SAFETY: `name` is a C string, and so is a non-null result. glibc never frees the strings it sets.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        (!value.is_null() && libc::getauxval(libc::AT_SECURE) == 0)
            .then(|| core::ffi::CStr::from_ptr(value).to_bytes())
    }
}
