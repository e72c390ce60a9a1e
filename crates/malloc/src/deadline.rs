//! Time limits that hold across the repeats of a call.

use core::ffi::c_int;
use core::time::Duration;

use libc::{clockid_t, timespec, timeval};

/// The moment at which a wait ends.
#[derive(Clone, Copy)]
pub struct Deadline {
    clock: clockid_t,
    at: Duration,
}

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self::on(libc::CLOCK_MONOTONIC, time)
    }

    pub fn on(clock: clockid_t, time: Duration) -> Self {
        // A poll that does not wait is often made in a tight loop, so it does not read the clock.
        Self { clock, at: if time.is_zero() { time } else { now(clock).saturating_add(time) } }
    }

    pub fn left(self) -> Duration {
        // `Duration`'s own subtraction has a panic in it.
        let left = self.at.as_nanos().saturating_sub(now(self.clock).as_nanos());
        Duration::new((left / 1_000_000_000) as u64, (left % 1_000_000_000) as u32)
    }
}

fn now(clock: clockid_t) -> Duration {
    let mut time = timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    from_timespec(time)
}

/// A time that the kernel would refuse comes out as some time, which is never used.
pub fn from_timespec(time: timespec) -> Duration {
    Duration::from_secs(time.tv_sec as u64).saturating_add(Duration::from_nanos(time.tv_nsec as u64))
}

pub fn from_timeval(time: timeval) -> Duration {
    from_timespec(timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_usec.saturating_mul(1000) })
}

pub fn to_timespec(time: Duration) -> timespec {
    timespec { tv_sec: time.as_secs().try_into().unwrap_or(i64::MAX), tv_nsec: time.subsec_nanos().into() }
}

/// Rounds up, since no wait may end early.
pub fn to_milliseconds(time: Duration) -> c_int {
    time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(c_int::MAX)
}
