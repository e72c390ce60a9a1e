//! The heap profiler: the process's side of `tidemark heap`.
//!
//! The process keeps a stack for each sampled object. On request, and as it ends, it sends those and its object
//! graph as a snapshot. Names and dominators are worked out by the reader, in `crates/profile`.
//!
//! | Module | Job |
//! |---|---|
//! | [`malloc`] | Sampling `malloc`. Other allocations are picked by `alloc::sampling` |
//! | `ledger`, `stacks`, `timeline` | The live samples, the totals of each stack, and sizes over time |
//! | [`triggers`], `endings` | Starting, and when a snapshot is taken |
//! | `snapshot`, `traversal`, `queue`, `encoder`, `protocol` | Writing one |

mod encoder;
mod endings;
mod ledger;
pub mod malloc;
mod protocol;
mod queue;
mod snapshot;
mod stacks;
mod timeline;
mod traversal;
pub mod triggers;

use crate::alloc::sampling::{self, Profiler};
use crate::collect::embedder::{Embedder, Event};
use crate::heap::Object;
use crate::leak::local::Local;
use crate::lock::{self, LockCell, Locked};
use crate::sys::SavedErrno;
use crate::threads::World;
use crate::unwind::{self, Caller, Frames};
use ledger::Ledger;

static LEDGER: LockCell<Ledger> = LockCell::new(Ledger::new());

/// Enters a new object in the ledger, with the stack of `caller`. Its chance of being sampled was that of `counted` bytes.
fn record(object: Object, counted: usize, caller: Caller) {
    let _errno = SavedErrno::save();
    unwind::notice_unloads();
    let mut local = Local::borrow();
    // Only a signal handler that interrupts this function finds the unwinder in use.
    let frames = local.as_mut().map_or(Frames::default(), |local| local.unwinder.frames(caller));
    let stands_for =
        if object.is_large() { counted } else { sampling::weight(counted, sampling::interval()) };
    let locked = lock::lock();
    let objects = (stands_for * protocol::ONE_OBJECT as usize).div_ceil(counted);
    if LEDGER.borrow_mut(&locked).add(object, objects, frames) == timeline::Step::Next {
        triggers::listen(&locked);
    }
}

struct Hooks;

impl Profiler for Hooks {
    fn allocated(&self, object: Object) {
        record(object, object.size(), Caller::here());
    }

    fn resized(&self, locked: &Locked, object: Object) {
        LEDGER.borrow_mut(locked).resize(object);
    }

    fn freed(&self, locked: &Locked, object: Object) {
        LEDGER.borrow_mut(locked).remove(object.start);
    }
}

impl crate::roots::Policy for Hooks {}

impl Embedder for Hooks {
    fn before_sweep(&self, world: &World) {
        let epoch = world.locked().heap().epoch;
        LEDGER.borrow_mut(world.locked()).sweep(epoch);
    }

    fn event(&self, locked: &Locked, event: Event) {
        if event == Event::End {
            LEDGER.borrow_mut(locked).note_moment();
        }
    }
}
