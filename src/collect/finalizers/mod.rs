//! Finalizers: functions that run once, after their object has become unreachable.
//!
//! The object and all that it refers to are kept until then, so a finalizer may also revive it. The exception is
//! [`Order::Detached`].

mod backlog;
mod cycles;
mod inbox;
mod map;
mod ordering;
mod queue;
mod record;
mod registration;
mod sharing;
mod tray;

pub use ordering::{Doomed, Findings, Scrutiny};
pub use queue::{Due, Queue, any_due};
pub use sharing::{post, take_from_tray};

use crate::heap::mark_bytes::MarkEpoch;
use crate::heap::tracer::Tracer;
use crate::mark::{Lookup, Markers};
use backlog::Backlog;
use core::ffi::c_void;
use map::{FinalizerMap, addresses};
use sharing::{Buffers, Turns};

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
    /// In any order, and without keeping them, so the finalizer must follow no pointer in its object.
    Detached,
    /// Before them, and only when not even an object that awaits its finalizer refers to this one.
    Last,
}

impl Order {
    /// Whether the finalizers of the objects that its object refers to wait for this one.
    fn delays_others(self) -> bool {
        !matches!(self, Self::Any | Self::Detached)
    }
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

/// About how many objects of a group can be looked up in the time that an entry of another table takes.
const MEMBERS_PER_ENTRY: usize = 8;

pub struct Finalizers {
    pub table: FinalizerMap,
    pub queue: Queue,
    findings: Findings,
    backlog: Backlog,
    /// Whether any has ever had data in the heap, or the last order; each costs a pass.
    has_data: bool,
    has_last: bool,
    /// Whether [`Order::Detached`] counts as [`Order::Any`]. The verifier would take dangling pointers for a fault.
    pub keeps_all_referents: bool,
    /// How many objects have got a finalizer since the pacer last asked.
    unreported: usize,
    turns: Turns,
    /// The buffers, while their inboxes may be open. The table then has room for all that those can hold.
    open: Option<&'static Buffers>,
}

impl Finalizers {
    pub const fn new() -> Self {
        Self {
            table: FinalizerMap::new(),
            queue: Queue::new(),
            findings: Findings::NONE,
            backlog: Backlog::NONE,
            has_data: false,
            has_last: false,
            keeps_all_referents: false,
            unreported: 0,
            turns: Turns::NONE,
            open: None,
        }
    }

    /// The objects whose finalizers are not yet due.
    pub fn objects(&mut self) -> impl Iterator<Item = usize> {
        self.close_inboxes();
        self.table.iter().map(|(object, _)| object)
    }

    /// What the last collection found.
    pub fn findings(&self) -> Findings {
        self.findings
    }

    /// Makes every finalizer due, whether or not its object is reachable.
    pub fn make_all_due(&mut self) {
        self.close_inboxes();
        self.table.unsettle();
        self.table.review(|base, group| {
            group.members &= !self.queue.push(base, group.members, group.finalizer);
            true
        });
    }

    /// Reports what finalizers keep alive, for `all` of them or for the unsettled ones.
    pub fn trace(&mut self, tracer: &mut Tracer, all: bool) {
        assert!(self.open.is_none(), "a stop has closed the inboxes");
        self.queue.trace(tracer);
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

    /// Settles finalizers whose objects are marked already. See [`FinalizerMap::review_some`].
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

    /// Gives back the memory that more finalizers than there are now have needed. See [`FinalizerMap::shrink`].
    pub(super) fn shrink(&mut self, most: usize) -> bool {
        self.close_inboxes();
        self.queue.shrink();
        self.table.shrink(most)
    }
}
