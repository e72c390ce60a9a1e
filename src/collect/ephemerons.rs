//! Ephemerons (Hayes, 1997): a value is reachable through one only if the ephemeron and its key both are.
//!
//! An ephemeron is a pointer-free object, so the markers know nothing of it. Once they have run dry, a *round* marks
//! the values of the ephemerons that are ready. A few rounds settle most heaps, but a chain would take one for each
//! link, so [`chains`](super::chains) follows what is left.
//!
//! Ephemerons are cleared only in a collection's last pause, after every stack has been scanned again. A mutator that
//! has loaded a value therefore keeps it, and reading needs no barrier.

use super::chains::Chains;
use super::table::{Table, Verdict};
use crate::heap::Object;
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::space::{Page, SPACE};
use crate::heap::tracer::Tracer;
use crate::mark::{Budget, Lookup, Markers, Mutators};
use crate::sys::memory::OutOfMemory;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

/// The rounds that come before chains are followed. Each may use all markers, and costs a pass over the table.
const ROUNDS: usize = 3;

/// An ephemeron as the program sees it. Both words may be tagged, and both are zero once it is cleared.
pub struct Ephemeron {
    key: AtomicUsize,
    value: AtomicUsize,
}

impl Ephemeron {
    pub fn key(&self) -> usize {
        self.key.load(Acquire)
    }

    pub fn value(&self) -> usize {
        self.value.load(Acquire)
    }
}

/// What the collector knows of an ephemeron.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// The ephemeron's own address.
    pub object: usize,
    /// The start of the key's object, or zero for a key outside the heap.
    pub key: usize,
    pub value: usize,
}

impl Entry {
    /// An unmarked object without which the value is not reachable this way, if there is one.
    pub fn awaited(self, lookup: Lookup) -> Option<usize> {
        [self.object, self.key].into_iter().find(|&start| lookup.is_dying(start))
    }

    fn trace_if_ready(self, lookup: Lookup, tracer: &mut Tracer) -> Verdict {
        if self.awaited(lookup).is_some() {
            return Verdict::Leave;
        }
        tracer.visit(self.value);
        Verdict::Settle
    }
}

/// The ephemerons that have not been cleared. One is settled when its value is marked.
pub struct Ephemerons(Table<Entry>);

impl Ephemerons {
    pub(super) const fn new() -> Self {
        Self(Table::new())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// See [`Table::shrink`].
    pub(super) fn shrink(&mut self, most: usize) -> bool {
        self.0.shrink(most)
    }

    /// Has the collection in progress look at every ephemeron again.
    pub(super) fn unsettle(&mut self) {
        self.0.unsettle();
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> {
        self.0.iter().map(|(_, entry)| entry)
    }

    /// Makes an ephemeron of a new object.
    ///
    /// # Safety
    /// `place` must be the start of a collected, pointer-free object that has room, and no other use.
    pub(super) unsafe fn insert(
        &mut self,
        place: *mut Ephemeron,
        key: usize,
        value: usize,
    ) -> Result<(), OutOfMemory> {
        // SAFETY: the caller gives the object for this.
        unsafe { place.write(Ephemeron { key: key.into(), value: value.into() }) };
        let key = Object::containing(SPACE.untag(key)).map_or(0, |object| object.start);
        let entry = Entry { object: place as usize, key, value };
        // The flag leaves an explicit free to the next collection, so neither address comes to name another object.
        Object::set_flag_at(entry.object, Page::LINKED);
        Object::set_flag_at(entry.key, Page::LINKED);
        self.0.insert(entry.object, entry)?;
        Ok(())
    }

    /// Reports every value, for a search that must not miss an object that is in use.
    pub fn trace_all(&self, tracer: &mut Tracer) {
        for entry in self.entries() {
            tracer.visit(entry.value);
        }
    }

    /// Reports the values of some ephemerons that are ready, and settles those. See [`Table::review_some`].
    pub(super) fn settle_some(
        &mut self,
        cursor: &mut usize,
        most: usize,
        epoch: MarkEpoch,
        tracer: &mut Tracer,
    ) -> bool {
        let lookup = Lookup::new(epoch);
        self.0.review_some(cursor, most, |_, entry| entry.trace_if_ready(lookup, tracer))
    }

    /// Reports the values of all ephemerons that are ready, and settles those. Returns whether there were any.
    fn settle_all(&mut self, epoch: MarkEpoch, tracer: &mut Tracer) -> bool {
        let lookup = Lookup::new(epoch);
        let mut any = false;
        self.0.review(|_, entry| {
            let verdict = entry.trace_if_ready(lookup, tracer);
            any |= verdict == Verdict::Settle;
            verdict
        });
        any
    }

    /// Marks all that is reachable through ephemerons. The world is stopped, and the markers have run dry.
    pub(super) fn mark_values(&mut self, epoch: MarkEpoch, markers: &mut Markers) {
        while self.len() > 0 {
            for _ in 0..ROUNDS {
                if !self.settle_all(epoch, &mut markers.tracer()) {
                    return;
                }
                markers.drain(Budget::Unlimited, Mutators::Stopped);
            }
            // What this misses for lack of memory, further rounds find.
            let mut chains = Chains::new(epoch, markers);
            self.0.review(|_, &mut entry| {
                chains.add(entry);
                Verdict::Leave
            });
            chains.follow();
        }
    }

    /// Clears the ephemerons whose keys are unmarked. Once marking is `complete`, forgets those that are dead.
    /// [`Ephemerons::mark_values`] must have run since anything was last marked.
    pub(super) fn clear_dead(&mut self, epoch: MarkEpoch, complete: bool) {
        let lookup = Lookup::new(epoch);
        self.0.review(|object, entry| {
            if lookup.is_dying(entry.key) {
                // SAFETY: `insert` made an ephemeron there, and dead objects are not swept yet.
                let ephemeron = unsafe { &*(object as *const Ephemeron) };
                ephemeron.key.store(0, Relaxed);
                ephemeron.value.store(0, Relaxed);
                return Verdict::Remove;
            }
            match (lookup.is_dying(object), complete) {
                (false, _) => Verdict::Settle,
                (true, false) => Verdict::Leave,
                (true, true) => Verdict::Remove,
            }
        });
    }
}
