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

/// For each supply and kind, a bit for each class. They change only under the lock.
pub(super) struct Cuts([[AtomicU64; KINDS]; 2]);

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
            self.cache.set_cut(slot.bin(), Supply::List, false);
        }
        is_pushed
    }

    /// Puts a sample point on top of a bin's list, by emptying the list.
    pub fn push_point(self, bin: Bin, heap: &mut Heap) {
        if self.has_slot(bin) {
            self.cache.give_back(bin, usize::MAX, heap);
        }
        self.cache.set_cut(bin, Supply::List, self.list(bin).room() > 0);
    }
}

impl Cache {
    pub fn is_cut(&self, bin: Bin, supply: Supply) -> bool {
        self.cuts.0[supply as usize][bin.kind().index()].load(Relaxed) >> bin.class().index() & 1 == 1
    }

    pub fn set_cut(&self, bin: Bin, supply: Supply, is_cut: bool) {
        if self.is_cut(bin, supply) != is_cut {
            let bits = &self.cuts.0[supply as usize][bin.kind().index()];
            bits.store(bits.load(Relaxed) ^ 1 << bin.class().index(), Relaxed);
        }
    }
}
