//! Which of a cache's supplies the sampler has cut short, so that they run out at a sampled allocation.

use super::{Cache, Mutator};
use crate::heap::kind::KINDS;
use crate::heap::{Bin, Heap, Object};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// Where the slots of a refill go.
#[derive(Clone, Copy)]
pub enum Supply {
    /// Into the thread's list.
    List,
    /// To the program, which hands them out itself.
    Chain,
}

/// What the sampler has decided for the first allocation after a supply runs out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Undecided,
    Unsampled,
    Sampled,
}

/// A [`Next`] for each supply and kind, as bits for the classes. They change only under the lock.
pub(super) struct Cuts([[Decisions; KINDS]; 2]);

struct Decisions {
    decided: AtomicU64,
    sampled: AtomicU64,
}

/// A freed slot goes on top of its list, so the sampler decides on these in the reverse of the order of their use.
/// That is without bias as long as what is forgotten does not depend on where the points are. So a point is
/// forgotten exactly when it lies beyond the list's capacity.
impl Mutator {
    /// Whether a push would leave room in a bin's list, and so leave its cut alone.
    #[inline(always)]
    pub fn has_ample_room(self, bin: Bin) -> bool {
        self.list(bin).room() > 1
    }

    /// Takes back a freed slot that has no sample point. Returns false if there is no room for it.
    ///
    /// # Safety
    /// The program must have given the slot up.
    pub unsafe fn push_unsampled(self, slot: Object) -> bool {
        // SAFETY: the program has given the slot up, and the bin and the shape are its own.
        let is_pushed = unsafe { self.push(slot.bin(), slot.shape(), slot.start) };
        if self.list(slot.bin()).room() == 0 {
            self.cache.set_next(slot.bin(), Supply::List, Next::Undecided);
        }
        is_pushed
    }

    /// Puts a sample point on top of a bin's list, by emptying the list.
    pub fn push_point(self, bin: Bin, heap: &mut Heap) {
        if self.has_slot(bin) {
            self.cache.give_back(bin, usize::MAX, heap);
        }
        let next = if self.list(bin).room() > 0 { Next::Sampled } else { Next::Undecided };
        self.cache.set_next(bin, Supply::List, next);
    }
}

impl Cache {
    pub fn next(&self, bin: Bin, supply: Supply) -> Next {
        let decisions = &self.cuts.0[supply as usize][bin.kind().index()];
        let has_class = |bits: &AtomicU64| bits.load(Relaxed) >> bin.class().index() & 1 == 1;
        match (has_class(&decisions.decided), has_class(&decisions.sampled)) {
            (false, _) => Next::Undecided,
            (true, false) => Next::Unsampled,
            (true, true) => Next::Sampled,
        }
    }

    pub fn set_next(&self, bin: Bin, supply: Supply, next: Next) {
        // A thread that is never sampled leaves these pages untouched.
        if self.next(bin, supply) == next {
            return;
        }
        let (decisions, class) = (&self.cuts.0[supply as usize][bin.kind().index()], bin.class().index());
        for (bits, value) in
            [(&decisions.decided, next != Next::Undecided), (&decisions.sampled, next == Next::Sampled)]
        {
            bits.store(bits.load(Relaxed) & !(1 << class) | u64::from(value) << class, Relaxed);
        }
    }
}
