//! Following chains of ephemerons in linear time, whatever their order.
//!
//! Each ephemeron waits for one unmarked object: itself, and then its key. This marker wakes the waiters of each
//! object that it marks. It is several times slower than the usual ones, which are thereby spared that test.

use super::ephemerons::Entry;
use super::table::Table;
use crate::array::Array;
use crate::heap::Object;
use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::space::{Page, SPACE};
use crate::heap::tracer::{EachOffset, Tracer};
use crate::mark::{Budget, Lookup, Markers, Mutators, Work};

#[derive(Clone, Copy)]
struct Waiter {
    entry: Entry,
    /// The index of another that waits for the same object.
    next: Option<u32>,
}

/// A marker that knows which ephemerons wait for which objects.
pub(super) struct Chains<'a> {
    epoch: MarkEpoch,
    markers: &'a mut Markers,
    waiters: Array<Waiter>,
    /// The index of the latest waiter for each object. The ephemerons' own table has fewer than 2³¹ entries.
    latest: Table<u32>,
    /// The objects that are marked and not yet traced.
    stack: Array<Object>,
}

impl<'a> Chains<'a> {
    pub fn new(epoch: MarkEpoch, markers: &'a mut Markers) -> Self {
        Self { epoch, markers, waiters: Array::new(), latest: Table::new(), stack: Array::new() }
    }

    /// Adds an ephemeron that is not settled, if there is memory for that.
    pub fn add(&mut self, entry: Entry) {
        if self.waiters.push(Waiter { entry, next: None }).is_ok() {
            self.advance(self.waiters.len() as u32 - 1);
        }
    }

    /// Marks a waiter's value, or has it wait for what it still lacks.
    fn advance(&mut self, index: u32) {
        let waiter = &mut self.waiters[index as usize];
        self.markers.charge(Work::MISS);
        match waiter.entry.awaited(Lookup::new(self.epoch)) {
            Some(start) => waiter.next = self.latest.insert(start, index).unwrap_or(None),
            None => {
                let value = waiter.entry.value;
                Tracer::new(&mut EachOffset(|offset| self.mark(offset))).visit(value);
            }
        }
    }

    /// Marks all that the added ephemerons lead to.
    pub fn follow(mut self) {
        while let Some(object) = self.stack.pop() {
            let mut next = if object.has_flag(Page::LINKED) { self.latest.get(object.start) } else { None };
            while let Some(index) = next {
                next = self.waiters[index as usize].next;
                self.advance(index);
            }
            if object.kind().traits().holds_pointers() {
                self.markers.charge(Work::FETCH + Work::from_bytes(object.size()));
                object.trace(&mut Tracer::new(&mut EachOffset(|offset| self.mark(offset))));
            }
        }
        self.markers.drain(Budget::Unlimited, Mutators::Stopped);
    }

    /// Every interior pointer counts, as it does wherever there are ephemerons.
    fn mark(&mut self, offset: usize) {
        let Some(object) = Object::containing(SPACE.address(0) + offset) else { return };
        if !object.is_marked(self.epoch) {
            object.mark(self.epoch);
            if self.stack.push(object).is_err() {
                self.markers.keep(object);
            }
        }
    }
}
