//! What a runtime may add to a collection. The libgc interface is the one implementation.

use super::Collector;
use crate::heap::Heap;
use crate::heap::tracer::Tracer;
use crate::roots;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// The stages of a collection, in order. One that marks in slices repeats those from `Pause` to `Resumed`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Event {
    Start,
    /// A pause in which [`Embedder::trace_roots`] runs is next.
    Pause,
    Stopping,
    Stopped,
    MarkStart,
    MarkEnd,
    Resuming,
    Resumed,
    SweepStart,
    SweepEnd,
    End,
}

/// Unless it says otherwise, a method runs under the lock on the collecting thread.
pub trait Embedder: roots::Policy + Sync {
    /// Whether a collection may start or go on.
    fn may_collect(&self) -> bool {
        true
    }

    /// Applies the runtime's settings, as a collection begins.
    fn configure(&self, _collector: &mut Collector) {}

    fn event(&self, _event: Event) {}

    /// Reports further roots, with the world stopped and before any stack is looked at. Returns their size.
    fn trace_roots(&self, _tracer: &mut Tracer) -> usize {
        0
    }

    /// Everything reachable is marked, and nothing has been finalized or cleared. The world is stopped.
    fn marked(&self, _heap: &mut Heap) {}

    /// What is unmarked now will be freed. The world is stopped.
    fn before_sweep(&self, _heap: &mut Heap) {}

    /// Runs without the lock, at the end of every slow allocation and explicit collection.
    fn at_safe_point(&self) {
        super::run_finalizers_unless_deferred();
    }
}

struct Plain;

impl roots::Policy for Plain {}
impl Embedder for Plain {}

static PLAIN: &dyn Embedder = &Plain;
static CURRENT: AtomicPtr<&dyn Embedder> = AtomicPtr::new((&raw const PLAIN).cast_mut());

#[inline]
pub fn current() -> &'static dyn Embedder {
    // SAFETY: the pointer always comes from a static reference.
    unsafe { *CURRENT.load(Acquire) }
}

pub fn install(embedder: &'static &'static dyn Embedder) {
    CURRENT.store(core::ptr::from_ref(embedder).cast_mut(), Release);
}
