//! Getting memory from the heap, with a collection when one is due or nothing else helps.

use crate::collect::stats::HISTORY;
use crate::collect::{self, Cause, NotCollected, finalizers};
use crate::heap::{Ceiling, Shortage};
use crate::lock::Locked;
use crate::sys::{self, SavedErrno};
use crate::threads::Thread;
use core::time::Duration;

/// How long an allocation that finds no room waits for threads that will not stop, and how often it tries them.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// What to do before the heap is asked again.
#[derive(Clone, Copy)]
enum Remedy {
    /// Do the work that the pacer asks for, unless the count of collections has moved on from this.
    Pace {
        collections: usize,
    },
    CollectFully,
}

/// Calls `take` under the lock, with a ceiling for the resident pages, until it succeeds or nothing helps.
/// Then `errno` is `ENOMEM`. No finalizer runs.
pub(super) fn obtain<T>(
    bytes: usize,
    take: impl FnMut(&Locked, &'static Thread, Ceiling) -> Result<T, Shortage>,
) -> Option<T> {
    let errno = SavedErrno::save();
    let result = take_or_collect(bytes, take);
    drop(errno);
    if result.is_none() {
        sys::report_out_of_memory();
    }
    result
}

#[inline]
fn take_or_collect<T>(
    bytes: usize,
    mut take: impl FnMut(&Locked, &'static Thread, Ceiling) -> Result<T, Shortage>,
) -> Option<T> {
    let (locked, thread) = collect::enter().ok()?;
    // A mark procedure may allocate while helpers mark, and no span may be freed beside them.
    if !locked.is_nested() {
        locked.threads().reclaim_idle_caches_when_due(&mut locked.heap());
    }
    let first_try = match locked.allowance(bytes) {
        Some(ceiling) => take(&locked, thread, ceiling),
        None => Err(Shortage::Ceiling),
    };
    let remedy = match first_try {
        Ok(taken) => return Some(taken),
        Err(Shortage::Ceiling) => Remedy::Pace { collections: HISTORY.collections.get() },
        Err(Shortage::Exhausted) => Remedy::CollectFully,
    };
    drop(locked);
    collect_and_take(remedy, thread, take)
}

/// Applies ever stronger remedies until `take` succeeds.
#[cold]
#[inline(never)]
fn collect_and_take<T>(
    mut remedy: Remedy,
    thread: &'static Thread,
    mut take: impl FnMut(&Locked, &'static Thread, Ceiling) -> Result<T, Shortage>,
) -> Option<T> {
    let mut waited = Duration::ZERO;
    loop {
        let (collected, taken) = collect::with_context(|locked, context| {
            let collected = match remedy {
                Remedy::Pace { collections } if collections != HISTORY.collections.get() => Ok(()),
                Remedy::Pace { .. } => {
                    locked.advance(context);
                    Ok(())
                }
                // Another thread may have collected while this one waited.
                Remedy::CollectFully => match take(locked, thread, Ceiling::Unlimited) {
                    Ok(taken) => return (Ok(()), Ok(taken)),
                    Err(_) => locked.collect(context, Cause::Scarcity),
                },
            };
            (collected, take(locked, thread, Ceiling::Unlimited))
        })
        .ok()?;
        match (taken, remedy, collected) {
            (Ok(taken), ..) => return Some(taken),
            (_, Remedy::Pace { .. }, _) => remedy = Remedy::CollectFully,
            (.., Err(NotCollected::Postponed(reason)))
                if reason.waiting_can_help() && waited < LONGEST_WAIT =>
            {
                sys::futex::sleep(RETRY_INTERVAL);
                waited += RETRY_INTERVAL;
            }
            _ => return None,
        }
    }
}

/// Makes an attempt to allocate, and then lets the finalizers that are due run. If it has failed, and they may
/// have let go of memory, it is made again. Only interfaces whose manual allows finalizers here may call this.
#[inline]
pub fn with_finalizers<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    const MOST_ATTEMPTS: usize = 3;
    for _ in 0..MOST_ATTEMPTS {
        let result = attempt();
        let any_was_due = finalizers::any_due();
        collect::after_slow_path();
        if result.is_some() || !any_was_due {
            return result;
        }
    }
    None
}
