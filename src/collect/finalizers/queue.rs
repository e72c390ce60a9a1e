//! The finalizers that are due, in the order in which they will run.
//!
//! Neighbours that die together share an entry, as they do in the map. So the queue stays small beside their objects.

use super::Finalizer;
use super::map::{addresses, bytes};
use super::record::Record;
use super::sharing::{Buffers, Turns};
use super::tray::Tray;
use crate::array::Array;
use crate::collect::pacing::constants::QUEUE_LOOKAHEAD;
use crate::collect::table::Table;
use crate::heap::GRANULE;
use crate::heap::tracer::Tracer;
use crate::sys::arch;
use core::ffi::c_void;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// An object with its finalizer: one that is due, or one on its way through an inbox to the table.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Due {
    pub(super) object: usize,
    pub(super) finalizer: Finalizer,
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

/// Objects with one finalizer. `members` has a bit for each granule from `base` on at which one begins.
#[derive(Clone, Copy)]
struct Batch {
    base: usize,
    members: u64,
    finalizer: Finalizer,
}

impl Batch {
    /// The bit of an object that is a member.
    fn bit_of(&self, object: usize) -> Option<u64> {
        addresses(self.base, self.members).find(|&(_, member)| member == object).map(|(bit, _)| bit)
    }

    /// Takes out the first member.
    #[inline(always)]
    fn pop(&mut self) -> Option<Due> {
        let (bit, object) = addresses(self.base, self.members).next()?;
        self.members ^= bit;
        Some(Due { object, finalizer: self.finalizer })
    }
}

static ANY_DUE: AtomicBool = AtomicBool::new(false);

/// Whether finalizers are waiting to run. Takes no lock.
#[inline]
pub fn any_due() -> bool {
    ANY_DUE.load(Relaxed)
}

/// The finalizers that threads have yet to take. The first of them may be in trays.
pub struct Queue {
    batches: Array<Batch>,
    /// How many batches have been emptied.
    taken: usize,
    /// How many have been emptied since the last collection, or since the queue was last empty.
    pace: usize,
    /// How many batches [`Queue::next_unannounced`] has begun, and what it has left of the last.
    announced: usize,
    announcing: Option<Batch>,
    /// The batch of each object. Only an explicit free needs this, so it is filled on demand, and emptied whenever
    /// the batches move.
    places: Table<usize>,
    /// How many batches that covers.
    placed: usize,
    turns: Turns,
    /// Whether a tray may hold a finalizer.
    has_filled_trays: bool,
}

impl Queue {
    pub(super) const fn new() -> Self {
        Self {
            batches: Array::new(),
            taken: 0,
            pace: 0,
            announced: 0,
            announcing: None,
            places: Table::new(),
            placed: 0,
            turns: Turns::NONE,
            has_filled_trays: false,
        }
    }

    /// Adds the `members` of a group. Returns them, or none if the queue cannot grow.
    #[inline]
    pub(super) fn push(&mut self, base: usize, members: u64, finalizer: Finalizer) -> u64 {
        if members == 0 || self.batches.push(Batch { base, members, finalizer }).is_err() {
            return 0;
        }
        ANY_DUE.store(true, Relaxed);
        members
    }

    /// Takes the next finalizer. The caller's stack then keeps its object.
    #[inline]
    pub fn take(&mut self) -> Option<Due> {
        self.turns.take();
        if (self.turns.is_contended() || self.has_filled_trays)
            && let Some(due) = self.take_through_trays()
        {
            return Some(due);
        }
        self.pop(0)
    }

    /// Refills the caller's tray if threads contend, and takes a finalizer from that tray or else any other.
    /// The last batch stays behind, so that [`any_due`] holds until all trays have been found empty.
    #[inline(never)]
    fn take_through_trays(&mut self) -> Option<Due> {
        let buffers = Buffers::get_or_map()?;
        if self.turns.is_contended() {
            buffers.fill_own_tray(|| self.pop(1).map(Due::to_words));
        }
        let due = Due::take(buffers.own_tray()).or_else(|| buffers.trays.iter().find_map(Due::take));
        self.has_filled_trays = due.is_some();
        due
    }

    /// The buffers, if a tray may hold a finalizer.
    fn filled_buffers(&self) -> Option<&'static Buffers> {
        Buffers::get().filter(|_| self.has_filled_trays)
    }

    /// The records that wait in the trays.
    fn in_trays(&self) -> impl Iterator<Item = &'static Record> + use<> {
        self.filled_buffers().into_iter().flat_map(|buffers| &buffers.trays).flat_map(Tray::waiting)
    }

    /// Takes the next finalizer that is not in one of the `spared` last batches.
    #[inline(always)]
    fn pop(&mut self, spared: usize) -> Option<Due> {
        loop {
            if self.taken + spared >= self.batches.len() {
                return None;
            }
            let batch = &mut self.batches[self.taken];
            let due = batch.pop();
            if batch.members == 0 {
                self.pass_batch();
            }
            if due.is_some() {
                return due;
            }
        }
    }

    #[inline]
    fn pass_batch(&mut self) {
        self.taken += 1;
        self.pace += 1;
        if let Some(later) = self.batches.get(self.taken + 4) {
            arch::prefetch(later.base + later.members.trailing_zeros() as usize * GRANULE);
        }
        if self.taken == self.batches.len() {
            self.drop_taken();
            self.pace = 0;
            ANY_DUE.store(false, Relaxed);
        }
    }

    fn drop_taken(&mut self) {
        self.batches.copy_within(self.taken.., 0);
        self.batches.truncate(self.batches.len() - self.taken);
        self.announced = self.announced.saturating_sub(self.taken);
        self.taken = 0;
        if core::mem::take(&mut self.placed) > 0 {
            self.places = Table::new();
        }
    }

    /// Prepares for what a collection will add. Returns the bytes of the objects that will leave the queue before
    /// long, if the program goes on running finalizers as it has.
    pub(super) fn begin_round(&mut self) -> usize {
        if self.taken > self.batches.len() / 2 {
            self.drop_taken();
        }
        self.announced = self.batches.len();
        self.turns.fade();
        let soon = self.batches[self.taken..].iter().take(QUEUE_LOOKAHEAD * core::mem::take(&mut self.pace));
        soon.map(|batch| bytes(batch.base, batch.members)).sum()
    }

    /// The next of the finalizers that the last collection added. It stays in the queue.
    pub fn next_unannounced(&mut self) -> Option<Due> {
        loop {
            if let Some(due) = self.announcing.as_mut().and_then(Batch::pop) {
                return Some(due);
            }
            self.announcing = Some(*self.batches.get(self.announced)?);
            self.announced += 1;
        }
    }

    /// The finalizer of an object that is in the queue.
    pub(super) fn find(&mut self, object: usize) -> Option<Finalizer> {
        if let Some(record) = self.filled_buffers().and_then(|buffers| buffers.find_in_trays(object)) {
            // SAFETY: records change only under the lock, and this one has not been withdrawn.
            return Some(unsafe { Due::from_words(record.load()) }.finalizer);
        }
        self.locate(object).map(|(batch, _)| batch.finalizer)
    }

    /// Takes an object out, if it is in the queue.
    pub(super) fn withdraw(&mut self, object: usize) {
        if let Some(record) = self.filled_buffers().and_then(|buffers| buffers.find_in_trays(object)) {
            record.withdraw();
        } else if let Some((batch, bit)) = self.locate(object) {
            batch.members ^= bit;
        }
    }

    /// An object's batch, and its bit there.
    fn locate(&mut self, object: usize) -> Option<(&mut Batch, u64)> {
        self.placed = self.placed.max(self.taken);
        while let Some(batch) = self.batches.get(self.placed)
            && addresses(batch.base, batch.members)
                .all(|(_, member)| self.places.insert(member, self.placed).is_ok())
        {
            self.placed += 1;
        }
        // Where memory ran out, the rest is searched.
        for place in self.places.get(object).into_iter().chain(self.placed..self.batches.len()) {
            if let Some(bit) = self.batches[place].bit_of(object) {
                return Some((&mut self.batches[place], bit));
            }
        }
        None
    }

    /// Reports the objects and their finalizers' data.
    pub(super) fn trace(&self, tracer: &mut Tracer) {
        for record in self.in_trays().filter(|record| record.object() != 0) {
            // SAFETY: records change only under the lock, and this one has not been withdrawn.
            let Due { object, finalizer } = unsafe { Due::from_words(record.load()) };
            tracer.visit(object);
            tracer.visit(finalizer.data);
        }
        for batch in self.batches[self.taken..].iter().filter(|batch| batch.members != 0) {
            tracer.visit(batch.finalizer.data);
            for (_, object) in addresses(batch.base, batch.members) {
                tracer.visit(object);
            }
        }
    }

    /// Gives back the memory that a longer queue has needed.
    pub(super) fn shrink(&mut self) {
        self.batches.shrink_to(0);
    }
}
