//! What the lock-free protocols are made of: atomics, futexes and spinning.
//!
//! `crates/models` checks `lock`, `threads::parking` and `mark::pool` with another module in this one's place.

pub use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

/// Sleeps while `word` holds `value`, for at most `nanoseconds` if given. May return early.
pub fn wait(word: &AtomicU32, value: u32, nanoseconds: Option<u64>) {
    let _errno = super::SavedErrno::save();
    let limit = nanoseconds.map(|ns| libc::timespec {
        tv_sec: (ns / 1_000_000_000) as i64,
        tv_nsec: (ns % 1_000_000_000) as i64,
    });
    let limit = limit.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both addresses are valid for the call.
    unsafe {
        libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, value, limit)
    };
}

/// Lets time pass. A signal may cut it short.
pub fn sleep(time: core::time::Duration) {
    wait(&AtomicU32::new(0), 0, Some(time.as_nanos() as u64));
}

/// Wakes up to `count` threads that wait on `word`.
pub fn wake(word: &AtomicU32, count: i32) {
    // SAFETY: the address is only a key.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, count) };
}

/// Spins for a few tens of microseconds at most. Returns whether `done` became true.
pub fn spin_until(mut done: impl FnMut() -> bool) -> bool {
    (0..1000).any(|_| {
        core::hint::spin_loop();
        done()
    })
}
