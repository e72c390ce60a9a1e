//! Finalizers: functions that run once, after their object has become unreachable.
//!
//! The object and all that it refers to are kept until then, so a finalizer may also revive it.

mod cycles;
mod map;
mod ordering;

pub use ordering::{Findings, Scrutiny};

use super::table::Table;
use crate::array::Array;
use crate::heap::Object;
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::space::{Page, SPACE};
use crate::heap::tracer::Tracer;
use crate::mark::{Lookup, Markers};
use crate::sys::arch;
use crate::sys::memory::OutOfMemory;
use core::ffi::c_void;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use map::{FinalizerMap, addresses};

/// When a finalizer runs, relative to those of the objects that its object refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)] // so that a finalizer has no padding, which would be copied piecemeal
pub enum Order {
    /// Before them. An object on a cycle is never finalized.
    Before,
    /// Before them, but the object's pointers to itself do not count.
    BeforeIgnoringSelf,
    /// Before them, except that the objects of a cycle are finalized together, in any order.
    BeforeOrOnCycle,
    /// In any order.
    Any,
    /// Before them, and only when not even an object that awaits its finalizer refers to this one.
    Last,
}

pub type FinalizeFn = unsafe extern "C-unwind" fn(object: *mut c_void, data: *mut c_void);

#[derive(Clone, Copy)]
pub struct Finalizer {
    pub function: FinalizeFn,
    /// Its second argument, which is a root.
    pub data: usize,
    pub order: Order,
    /// How far into the object its first argument points.
    pub offset: u32,
}

impl PartialEq for Finalizer {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let parts = |this: &Self| (this.function as usize, this.data, this.order, this.offset);
        parts(self) == parts(other)
    }
}

/// A finalizer that is due.
#[derive(Clone, Copy)]
pub struct Due {
    object: usize,
    finalizer: Finalizer,
}

impl Due {
    /// The pointer that the finalizer gets.
    pub fn argument(&self) -> *mut c_void {
        (self.object + self.finalizer.offset as usize) as *mut c_void
    }

    /// Runs it. No lock may be held.
    pub fn run(self) {
        // SAFETY: whoever set the finalizer promised that this call is sound.
        unsafe { (self.finalizer.function)(self.argument(), self.finalizer.data as *mut c_void) };
        // Nothing else may keep the object, and the finalizer may have left its only pointer where none is seen.
        core::hint::black_box((self.object, self.finalizer.data));
    }
}

/// Stands in the queue for an object that the program has freed.
const WITHDRAWN: usize = 0;

/// About how many objects of a group can be looked up in the time that an entry of another table takes.
const MEMBERS_PER_ENTRY: usize = 8;

static ANY_DUE: AtomicBool = AtomicBool::new(false);

/// Whether finalizers are waiting to run. Takes no lock.
#[inline]
pub fn any_due() -> bool {
    ANY_DUE.load(Relaxed)
}

pub struct Finalizers {
    pub table: FinalizerMap,
    queue: Array<Due>,
    /// How much of the queue has been taken.
    taken: usize,
    findings: Findings,
    /// Where in the queue each object is. Only an explicit free needs this, so it is filled on demand, and
    /// emptied whenever the queue moves.
    places: Table<usize>,
    /// How much of the queue that covers.
    placed: usize,
    /// Whether any has ever had data in the heap, or the last order; each costs a pass.
    has_data: bool,
    has_last: bool,
}

impl Finalizers {
    pub const fn new() -> Self {
        Self {
            table: FinalizerMap::new(),
            queue: Array::new(),
            taken: 0,
            findings: Findings::NONE,
            places: Table::new(),
            placed: 0,
            has_data: false,
            has_last: false,
        }
    }

    /// Sets or removes an object's finalizer. Returns the one that it had.
    ///
    /// # Safety
    /// It must be sound to call the function, on any thread, with the object and the data.
    #[inline(always)]
    pub unsafe fn set(
        &mut self,
        object: Object,
        finalizer: Option<Finalizer>,
    ) -> Result<Option<Finalizer>, OutOfMemory> {
        let Some(finalizer) = finalizer else { return Ok(self.table.remove(object.start)) };
        object.set_flag(Page::FINALIZABLE);
        self.has_data |= finalizer.data != 0 && Object::page_at(SPACE.untag(finalizer.data)).is_some();
        self.has_last |= finalizer.order == Order::Last;
        self.table.insert(object.start, finalizer)
    }

    /// The objects whose finalizers are not yet due.
    pub fn objects(&self) -> impl Iterator<Item = usize> {
        self.table.iter().map(|(object, _)| object)
    }

    /// An object's finalizer, even if that is due already.
    pub fn find(&mut self, object: usize) -> Option<Finalizer> {
        self.table.get(object).or_else(|| self.place_of(object).map(|place| self.queue[place].finalizer))
    }

    /// Cancels an object's finalizer, even if that is due already.
    pub fn withdraw(&mut self, object: usize) {
        self.table.remove(object);
        if let Some(place) = self.place_of(object) {
            self.queue[place].object = WITHDRAWN;
        }
    }

    fn place_of(&mut self, object: usize) -> Option<usize> {
        self.placed = self.placed.max(self.taken);
        while let Some(due) = self.queue.get(self.placed)
            && self.places.insert(due.object, self.placed).is_ok()
        {
            self.placed += 1;
        }
        // Where memory ran out, the rest is searched.
        let mut candidates = self.places.get(object).into_iter().chain(self.placed..self.queue.len());
        candidates.find(|&place| place >= self.taken && self.queue[place].object == object)
    }

    fn forget_places(&mut self) {
        if core::mem::take(&mut self.placed) > 0 {
            self.places = Table::new();
        }
    }

    /// Takes the next finalizer that is due. The caller's stack then keeps its object.
    #[inline]
    pub fn take_due(&mut self) -> Option<Due> {
        core::iter::from_fn(|| self.take_next()).find(|due| due.object != WITHDRAWN)
    }

    #[inline]
    fn take_next(&mut self) -> Option<Due> {
        let due = *self.queue.get(self.taken)?;
        self.taken += 1;
        if let Some(later) = self.queue.get(self.taken + 8) {
            arch::prefetch(later.object);
        }
        if self.taken == self.queue.len() {
            self.taken = 0;
            self.queue.clear();
            self.forget_places();
            ANY_DUE.store(false, Relaxed);
        }
        Some(due)
    }

    /// Those that the last collection found due. Meaningful until one is taken.
    pub fn newly_due(&self) -> &[Due] {
        &self.queue[self.queue.len().saturating_sub(self.findings.due)..]
    }

    /// What the last collection found.
    pub fn findings(&self) -> Findings {
        self.findings
    }

    /// Makes every finalizer due, whether or not its object is reachable.
    pub fn make_all_due(&mut self) {
        self.table.unsettle();
        self.table.review(|base, group| {
            group.members &= !Self::enqueue(&mut self.queue, base, group.members, group.finalizer);
            true
        });
    }

    /// Returns the members that it queued. If the queue cannot grow, the others wait for a later collection.
    fn enqueue(queue: &mut Array<Due>, base: usize, members: u64, finalizer: Finalizer) -> u64 {
        let mut queued = 0;
        for (bit, object) in addresses(base, members) {
            if queue.push(Due { object, finalizer }).is_ok() {
                queued |= bit;
            }
        }
        ANY_DUE.store(!queue.is_empty(), Relaxed);
        queued
    }

    /// Reports what finalizers keep alive, for `all` of them or for the unsettled ones.
    pub fn trace(&mut self, tracer: &mut Tracer, all: bool) {
        for due in &self.queue[self.taken..] {
            tracer.visit(due.object);
            tracer.visit(due.finalizer.data);
        }
        if self.has_data && all {
            for (_, finalizer) in self.table.iter() {
                tracer.visit(finalizer.data);
            }
        } else if self.has_data {
            self.table.review(|_, group| {
                tracer.visit(group.finalizer.data);
                false
            });
        }
    }

    /// Settles finalizers whose objects are marked already. See [`Table::review_some`].
    pub(super) fn settle_some(
        &mut self,
        cursor: &mut usize,
        most: usize,
        epoch: MarkEpoch,
        markers: &mut Markers,
    ) -> bool {
        let (lookup, mut tracer) = (Lookup::new(epoch), markers.tracer());
        self.table.review_some(cursor, most / MEMBERS_PER_ENTRY, |base, group| {
            tracer.visit(group.finalizer.data);
            !addresses(base, group.members).any(|(_, object)| lookup.is_dying(object))
        })
    }

    /// Drops the part of the queue that has been taken.
    fn compact_queue(&mut self) {
        self.forget_places();
        self.queue.copy_within(self.taken.., 0);
        self.queue.truncate(self.queue.len() - self.taken);
        self.taken = 0;
    }

    /// Gives back the memory that more finalizers than there are now have needed.
    pub(super) fn shrink(&mut self) {
        self.queue.shrink_to(0);
        self.table.shrink();
    }
}
