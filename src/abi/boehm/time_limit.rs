//! The time limit, which is the pause goal.

use crate::libgc::time_limit::{self, TimeLimit};

#[unsafe(no_mangle)]
extern "C" fn GC_set_time_limit(milliseconds: usize) {
    time_limit::set(TimeLimit { milliseconds, ..time_limit::get() });
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_time_limit_tv(limit: TimeLimit) {
    time_limit::set(limit);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_time_limit() -> usize {
    time_limit::get().milliseconds
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_time_limit_tv() -> TimeLimit {
    time_limit::get()
}
