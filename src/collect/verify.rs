//! The heap verifier: it traces again, slowly and by other means, and aborts if it reaches an object that
//! marking did not.

use super::Collector;
use super::cycle::trace_roots;
use crate::heap::granules::Granules;
use crate::heap::kind::Tracing;
use crate::heap::sets::Set;
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::{Heap, Object, PAGE};
use crate::mark::interior;
use crate::sys::array::Array;
use crate::sys::{self, memory, print};
use crate::threads::World;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

struct Verifier<'a> {
    heap: &'a Heap,
    reached: Granules,
    pending: Array<usize>,
    /// The object being traced; zero for a root.
    parent: usize,
    /// Where dangling or false pointers pointed last time, and point now. A new object there need not be
    /// marked, because the word that names it was never written.
    dangling_before: Granules,
    dangling: Granules,
    /// The collector's frames, which change between marking and this. They are among the roots if it runs on
    /// a stack that is scanned whole.
    own_frames: Range<usize>,
}

/// More than a collection takes of its thread's stack.
const DEEPEST_FRAMES: usize = 32 << 10;

impl Verifier<'_> {
    /// Finds an object by division, where the marker multiplies.
    fn object_containing(&self, address: usize) -> Option<Object> {
        let page = (address - SPACE.address(0)) / PAGE;
        let first = (page > 0 && !self.heap.pages.sets.contains(Set::Free, page))
            .then(|| SPACE.page(page).first())?;
        let (start, size) = (SPACE.address(first), SPACE.span(first).bytes.load(Relaxed));
        Object::at(address - (address - start) % size)
    }

    fn reach(&mut self, address: usize, reach: Reach) {
        let Some(object) = self.object_containing(address) else { return self.dangling.insert(address) };
        let counts = reach == Reach::Interior
            || !interior::is_restricted()
            || interior::is_allowed(address - object.start);
        if counts && object.is_marked(self.heap.epoch) {
            if !self.reached.contains(object.start) {
                self.reached.insert(object.start);
                self.pending
                    .push(object.start)
                    .unwrap_or_else(|error| print::fatal(format_args!("heap verifier: {error}")));
            }
        } else if !counts || (self.parent != 0 && self.dangling_before.contains(address)) {
            self.dangling.insert(address);
        } else {
            print::fatal(format_args!(
                "heap verification failed: the object at {:#x} ({} bytes) is unmarked, but {} {:#x} points to it",
                object.start,
                object.size(),
                if self.parent == 0 { "a root with the value" } else { "the object at" },
                if self.parent == 0 { address } else { self.parent },
            ));
        }
    }
}

impl Sink for Verifier<'_> {
    fn offsets(&mut self, offsets: &[usize], reach: Reach) {
        offsets.iter().for_each(|offset| self.reach(SPACE.address(0) + offset, reach));
    }

    unsafe fn range(&mut self, range: Range<usize>, reach: Reach) {
        let (mask, heap) = (SPACE.window().mask, SPACE.mapped());
        let parts = [
            range.start..range.end.min(self.own_frames.start),
            range.start.max(self.own_frames.end)..range.end,
        ];
        // SAFETY: the caller's promise.
        let addresses =
            parts.into_iter().flat_map(|part| unsafe { memory::words(part) }).map(|word| word & mask);
        addresses.filter(|address| heap.contains(address)).for_each(|address| self.reach(address, reach));
    }
}

/// Does nothing unless the verifier is on.
pub fn check(collector: &mut Collector, world: &World) {
    let Collector { heap, roots, finalizers, threads, .. } = collector;
    let Some(dangling_before) = heap.dangling.take() else { return };
    let own = world.members().find(|(member, _)| member.id == sys::thread_id());
    let top = own.map_or(0, |(_, context)| context.stack_pointer);
    let mut verifier = Verifier {
        heap,
        reached: Granules::new(),
        pending: Array::new(),
        parent: 0,
        dangling_before,
        dangling: Granules::new(),
        own_frames: top.saturating_sub(DEEPEST_FRAMES)..top,
    };
    for thread in threads.threads() {
        thread.cache.for_each_slot(|slot| {
            verifier.reach(slot.start, Reach::Interior);
            verifier.pending.clear();
            verifier.dangling.insert_range(slot.range());
        });
    }
    heap.for_each_span(|first| {
        if !SPACE.page(first).bin().kind().traits().collected {
            Object::all_in(first).for_each(|object| verifier.reach(object.start, Reach::Interior));
        }
    });
    let mut tracer = Tracer::new(&mut verifier);
    trace_roots(roots, world, &mut tracer);
    finalizers.trace(&mut tracer, true);
    drop(tracer);
    while let Some(object) = verifier.pending.pop().and_then(Object::at) {
        if !matches!(object.kind().traits().tracing, Tracing::None) {
            verifier.parent = object.start;
            object.trace(&mut Tracer::new(&mut verifier));
        }
    }
    heap.dangling = Some(verifier.dangling);
}
