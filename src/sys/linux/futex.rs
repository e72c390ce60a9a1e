//! What the lock-free protocols are made of: atomics, futexes and spinning.
//!
//! Nothing here touches a thread-local, so helper threads and signal handlers may use all of it.
//! `crates/models` checks the protocols with another module in this one's place.

use super::syscall::{input, syscall};
pub use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};
use core::time::Duration;
use linux_raw_sys::general::{
    __NR_futex, __kernel_timespec, FUTEX_WAIT, FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE,
};

/// Sleeps while `word` holds `value`, for at most `limit` if given. May return early.
pub fn wait(word: &AtomicU32, value: u32, limit: Option<Duration>) {
    let limit = limit.map(|limit| __kernel_timespec {
        tv_sec: limit.as_secs() as i64,
        tv_nsec: limit.subsec_nanos().into(),
    });
    let arguments =
        [input(word), FUTEX_WAIT_PRIVATE as usize, value as usize, limit.as_ref().map_or(0, input)];
    // SAFETY: the kernel only reads the word and the limit.
    let _ = unsafe { syscall(__NR_futex, arguments) };
}

/// Sleeps while `word` holds `value`, where it is the kernel that will clear the word at a thread's end.
pub(super) fn wait_for_kernel(word: &AtomicU32, value: u32) {
    // SAFETY: the kernel only reads the word.
    let _ = unsafe { syscall(__NR_futex, [input(word), FUTEX_WAIT as usize, value as usize]) };
}

/// Wakes up to `count` threads that wait on `word`.
pub fn wake(word: &AtomicU32, count: i32) {
    // SAFETY: the address is only a key.
    let _ = unsafe { syscall(__NR_futex, [input(word), FUTEX_WAKE_PRIVATE as usize, count as usize]) };
}

/// Sleeps for `time`, or until the thread handles a signal.
pub fn sleep(time: Duration) {
    wait(&AtomicU32::new(0), 0, Some(time));
}

/// Spins for a few tens of microseconds at most. Returns whether `done` became true.
pub fn spin_until(mut done: impl FnMut() -> bool) -> bool {
    (0..1000).any(|_| {
        core::hint::spin_loop();
        done()
    })
}
