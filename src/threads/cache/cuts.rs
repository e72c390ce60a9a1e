//! Which of a cache's supplies the sampler has cut short, so that they run out at a sampled allocation.

use super::Cache;
use crate::heap::Bin;
use crate::heap::kind::KINDS;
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
