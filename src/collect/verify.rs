//! The heap verifier: it traces again, slowly and by other means, and aborts if it reaches an object that
//! marking did not.

use super::Survey;
use crate::array::Array;
use crate::heap::granules::Granules;
use crate::heap::kind::Tracing;
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::second_pass::Encoding;
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::unaligned;
use crate::heap::window::read_racy;
use crate::heap::{Object, PAGE, SpanId, cards};
use crate::mark::interior;
use crate::sys::{self, WORD, print};
use crate::threads::Thread;
use core::ops::Range;

struct Verifier {
    epoch: MarkEpoch,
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

impl Verifier {
    /// Finds an object by division, where the marker multiplies.
    fn object_containing(&self, address: usize) -> Option<Object> {
        let span = SpanId::containing((address - SPACE.address(0)) / PAGE)?;
        Object::at(address - (address - span.start()) % span.slot_size())
    }

    /// Names the store of `address`, which points into the unmarked `target`, if it should have used the barrier.
    fn blame_barrier(&self, address: usize, target: Object) {
        let Some(parent) = Object::at(self.parent).filter(|_| cards::is_on()) else { return };
        let window = SPACE.window();
        // SAFETY: the word lies in an object.
        let holds_it = |&at: &usize| window.offset(unsafe { read_racy(at) }) == address - window.base;
        if let Some(field) = parent.range().step_by(WORD).find(holds_it) {
            print::fatal(format_args!(
                "heap verification failed: missed write barrier: offset {} of the object at {:#x} ({} bytes) \
                 points to the unmarked object at {:#x} ({} bytes)",
                field - parent.start,
                parent.start,
                parent.size(),
                target.start,
                target.size(),
            ));
        }
    }

    fn reach(&mut self, address: usize, reach: Reach) {
        let Some(object) = self.object_containing(address) else {
            self.dangling.insert(address);
            return;
        };
        let counts = reach == Reach::Interior
            || !interior::is_restricted()
            || interior::is_allowed(address - object.start);
        if counts && object.is_marked(self.epoch) {
            if self.reached.insert(object.start) {
                self.pending
                    .push(object.start)
                    .unwrap_or_else(|error| print::fatal(format_args!("heap verifier: {error}")));
            }
        } else if !counts || (self.parent != 0 && self.dangling_before.contains(address)) {
            self.dangling.insert(address);
        } else {
            self.blame_barrier(address, object);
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

impl Sink for Verifier {
    unsafe fn offsets(&mut self, offsets: &[usize], reach: Reach) {
        offsets.iter().for_each(|offset| self.reach(SPACE.address(0) + offset, reach));
    }

    unsafe fn range(&mut self, range: Range<usize>, reach: Reach) {
        let (mask, heap) = (SPACE.window().mask, SPACE.mapped());
        let parts = [
            range.start..range.end.min(self.own_frames.start),
            range.start.max(self.own_frames.end)..range.end,
        ];
        let step = if unaligned::is_on() { 1 } else { WORD };
        for part in parts {
            for at in (part.start.next_multiple_of(step)..part.end.saturating_sub(WORD - 1)).step_by(step) {
                // SAFETY: the word lies in the range, which the caller says is readable.
                let word = unsafe { read_racy::<usize>(at) };
                let encoding = Encoding::in_force().filter(|_| at.is_multiple_of(WORD));
                for word in [Some(word), encoding.map(|encoding| encoding.decode(word))].into_iter().flatten()
                {
                    if heap.contains(&(word & mask)) {
                        self.reach(word & mask, reach);
                    }
                }
            }
        }
    }
}

/// Does nothing unless the verifier is on.
pub fn check(survey: &Survey) {
    let (world, locked) = (survey.world(), survey.world().locked());
    let Some(dangling_before) = locked.heap().dangling.take() else { return };
    locked.heap().check();
    let own = world.members().find(|(member, _)| member.id == sys::thread_id());
    let top = own.map_or(0, |(_, context)| context.stack_pointer);
    let mut verifier = Verifier {
        epoch: locked.heap().epoch,
        reached: Granules::new(),
        pending: Array::new(),
        parent: 0,
        dangling_before,
        dangling: Granules::new(),
        own_frames: top.saturating_sub(DEEPEST_FRAMES)..top,
    };
    // The collecting thread's cache holds only what callbacks have put there, and is marked just before the sweep.
    if let Some(thread) = Thread::current() {
        locked.mark_own_cache(thread);
    }
    for cache in locked.threads().stopped_caches(world) {
        cache.check();
        cache.for_each_slot(|slot| {
            verifier.reach(slot.start, Reach::Interior);
            verifier.pending.clear();
            verifier.dangling.insert_range(slot.range());
        });
    }
    for span in locked.heap().spans().filter(|span| !span.bin().kind().traits().collected) {
        for object in span.objects() {
            verifier.reach(object.start, Reach::Interior);
        }
    }
    let mut tracer = Tracer::new(&mut verifier);
    // The roots were found a moment ago, and the world has stood still since.
    let _ = survey.trace_roots(&mut tracer);
    locked.finalizers().trace(&mut tracer, true);
    drop(tracer);
    for entry in locked.weak_links().ephemerons.entries() {
        let is_marked = |start| Object::at(start).is_none_or(|object| object.is_marked(verifier.epoch));
        if is_marked(entry.object) && is_marked(entry.key) {
            verifier.parent = entry.object;
            Tracer::new(&mut verifier).visit(entry.value);
        }
    }
    while let Some(object) = verifier.pending.pop().and_then(Object::at) {
        if !matches!(object.kind().traits().tracing, Tracing::None) {
            verifier.parent = object.start;
            object.trace(&mut Tracer::new(&mut verifier));
        }
    }
    locked.heap().dangling = Some(verifier.dangling);
}
