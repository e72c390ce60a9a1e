//! What the layers above the collector may add to a collection.

use crate::heap::tracer::Tracer;
use crate::lock::{LockCell, Locked};
use crate::roots;
use crate::sys::modules::Module;
use crate::sys::threads::Handle;
use crate::threads::World;
use core::ops::Range;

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

/// Hooks into collections. Each runs on the collecting thread, and may borrow any part of the collector that
/// its own documentation does not except.
pub trait Embedder: roots::Policy + Sync {
    /// Whether a collection may start or go on.
    fn may_collect(&self, _: &Locked) -> bool {
        true
    }

    /// Applies the embedder's settings, as a collection begins.
    fn configure(&self, _: &Locked) {}

    /// Hears of a stage of a collection.
    fn event(&self, _: &Locked, _: Event) {}

    /// Reports further roots before any stack is looked at, and returns their size. The markers are in use.
    fn trace_roots(&self, _: &World, _: &mut Tracer) -> usize {
        0
    }

    /// Reports the embedder's roots to a search of the heap, which is no collection and announces no [`Event`].
    fn show_roots(&self, world: &World, tracer: &mut Tracer) {
        self.trace_roots(world, tracer);
    }

    /// Runs when nothing is left to trace, and may queue more. Returns whether it did, and then runs again later.
    fn mark_more(&self, _: &World) -> bool {
        false
    }

    /// Runs when everything reachable is marked, and nothing has been finalized or cleared.
    fn marked(&self, _: &World) {}

    /// Runs when what is unmarked is about to be freed.
    fn before_sweep(&self, _: &World) {}
}

/// The installed embedders, which together act as one.
#[derive(Clone, Copy)]
pub struct Embedders([Option<&'static dyn Embedder>; 4]);

static INSTALLED: LockCell<Embedders> = LockCell::new(Embedders([None; _]));

impl Locked {
    /// Adds an embedder, for good.
    pub fn install(&self, embedder: &'static dyn Embedder) {
        let mut installed = INSTALLED.borrow_mut(self);
        let vacant = installed.0.iter_mut().find(|place| place.is_none());
        *vacant.expect("there is a place for each layer") = Some(embedder);
    }

    #[inline]
    pub fn embedders(&self) -> Embedders {
        *INSTALLED.borrow_mut(self)
    }

    /// Tells every embedder of a stage of the collection.
    pub(super) fn announce(&self, event: Event) {
        for embedder in self.embedders().iter() {
            embedder.event(self, event);
        }
    }
}

impl Embedders {
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = &'static dyn Embedder> {
        self.0.into_iter().map_while(|embedder| embedder)
    }

    /// Reports every embedder's roots, and returns their size.
    pub fn trace_roots(self, world: &World, tracer: &mut Tracer) -> usize {
        self.iter().map(|embedder| embedder.trace_roots(world, tracer)).sum()
    }
}

impl roots::Policy for Embedders {
    fn scans_data(&self, module: &Module, segment: Range<usize>) -> bool {
        self.iter().all(|embedder| embedder.scans_data(module, segment.clone()))
    }

    fn correct_stack_pointer(&self, stack_pointer: usize, thread: Handle) -> usize {
        self.iter().fold(stack_pointer, |pointer, embedder| embedder.correct_stack_pointer(pointer, thread))
    }
}
