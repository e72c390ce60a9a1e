//! A collection that the program asks for.
//!
//! The caller waits for it in any case, so one pause is the quickest. But where there are other threads and short
//! pauses are wanted, it is done in slices, between which the others run.

use super::collection::Collection;
use super::pacing::CollectionKind;
use super::stats::HISTORY;
use super::trigger::{heap_size, now};
use super::{Cause, NotCollected, with_context};
use crate::lock::Locked;
use crate::sys::futex;
use crate::threads::Context;
use core::ops::ControlFlow::{self, Break, Continue};
use core::time::Duration;

/// How long the caller sleeps after each half of a pause goal. A thread that sleeps on the collector's lock or the
/// loader's needs that time to wake, and would otherwise find it taken again until the collection ends.
const REST: Duration = Duration::from_micros(50);

/// How far a call has come.
struct Request {
    /// How many collections had ended when it was made.
    made_after: usize,
    /// How many collections it has begun.
    begun: usize,
    /// How many collections will have ended with the last of its own.
    awaited: usize,
}

/// Does a full collection that begins after the call. No finalizer runs.
pub fn collect_explicitly() -> Result<(), NotCollected> {
    let mut request = Request { made_after: HISTORY.collections.get(), begun: 0, awaited: 0 };
    let mut rested_at = now();
    loop {
        match with_context(|locked, context| request.advance(locked, context)) {
            Ok(Continue(pause_goal)) if now() - rested_at >= pause_goal / 2 => {
                futex::sleep(REST);
                rested_at = now();
            }
            Ok(Continue(_)) => {}
            Ok(Break(result)) => return result,
            Err(_) => return Err(NotCollected::Disabled),
        }
    }
}

impl Request {
    /// Does a slice, or all that is left. While more is to come, it returns the pause goal.
    fn advance(
        &mut self,
        locked: &Locked,
        context: &Context,
    ) -> ControlFlow<Result<(), NotCollected>, Duration> {
        /// Other threads may keep beginning collections first. After so many, the call takes one pause.
        const MOST_WAITED_FOR: usize = 4;
        let ended = HISTORY.collections.get();
        // It takes one collection to come upon a cycle of finalizers, and another to break it.
        let needed = if locked.finalizers().findings().left_cycles_to_break { 2 } else { 1 };
        if self.begun >= needed && ended >= self.awaited {
            locked.dismiss_background_thread();
            return Break(Ok(()));
        }
        if !locked.may_collect() || ended > self.made_after + MOST_WAITED_FOR || !needs_slices(locked) {
            return Break(locked.collect(context, Cause::Explicit));
        }
        // A collection in progress may keep what has died since it began, so a new one follows it.
        let unfinished = locked.unfinished().take();
        let collection = unfinished.unwrap_or_else(|| {
            self.awaited = ended + 1;
            self.begun += 1;
            Collection::begin(locked, CollectionKind::Full, Cause::Explicit)
        });
        match collection.assist(locked, context) {
            Ok(()) => Continue(locked.config().pause_goal()),
            Err(reason) => Break(Err(NotCollected::Postponed(reason))),
        }
    }
}

/// Whether one pause would hold other threads up for too long, and writes can be tracked.
fn needs_slices(locked: &Locked) -> bool {
    locked.config().wants_short_pauses()
        && locked.threads().threads().len() > 1
        && !locked.fits_one_pause(CollectionKind::Full, heap_size())
        && locked.writes().turn_on(&mut locked.heap())
}
