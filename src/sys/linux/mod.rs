//! The back end for Linux.

pub mod address_space;
pub mod barrier;
mod batch_probe;
pub mod birthmark;
#[cfg_attr(target_env = "gnu", path = "glibc/mod.rs")]
#[cfg_attr(target_env = "musl", path = "musl/mod.rs")]
mod c_library;
mod copier;
pub mod descriptors;
pub mod file;
pub mod futex;
mod handle;
mod helper;
pub mod limits;
mod link_map;
pub mod memory;
pub mod modules;
pub mod own_mappings;
mod pagemap;
pub mod paging;
pub mod procfs;
pub mod protection_keys;
mod readable;
pub mod residence;
pub mod sandbox;
mod signal;
mod signaller;
pub mod spill;
mod stack;
mod syscall;
mod tasks;
pub mod threads;
pub mod write_tracker;

use super::{WORD, print, valgrind};
use linux_raw_sys::general::{__NR_getpid, __NR_gettid, __NR_sched_yield};
use syscall::syscall;

/// Nanoseconds on a clock that never goes back.
pub fn now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// Does what [`now`] does in a fifth of the time, but may be some milliseconds behind.
pub fn coarse_now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC_COARSE)
}

fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The calling thread's `errno`.
pub fn errno() -> i32 {
    // SAFETY: the C library returns the address of this thread's variable.
    unsafe { *libc::__errno_location() }
}

/// Sets the calling thread's `errno`.
pub fn set_errno(value: i32) {
    // SAFETY: the C library returns the address of this thread's variable.
    unsafe { *libc::__errno_location() = value }
}

/// Tells a caller in C, through `errno`, that an allocation failed.
pub fn report_out_of_memory() {
    set_errno(libc::ENOMEM);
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

/// The kernel's number for the calling thread.
pub fn thread_id() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { syscall(__NR_gettid, []) }.unwrap_or(0) as i32
}

/// The kernel's number for this process.
pub fn process_id() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { syscall(__NR_getpid, []) }.unwrap_or(0) as i32
}

/// Lets another thread have the processor.
pub fn yield_now() {
    // SAFETY: the call takes no argument.
    let _ = unsafe { syscall(__NR_sched_yield, []) };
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

/// Eight bits that the kernel chose at random when the program started.
pub fn random_bits() -> u8 {
    const LAST: usize = 15;
    // SAFETY: the kernel leaves sixteen random bytes at this address.
    unsafe { memory::peek(libc::getauxval(libc::AT_RANDOM) as usize + LAST) }
}
