//! The stacks that a thread has often, each as its id and the witnesses that prove it.
//!
//! An entry is found by the caller's return address and stack pointer, which few stacks share. For those
//! that do, the first witness that fails, and what stands there instead, lead to the next entry to try.
//! Recognising a stack so takes no step and no look into a shared table.

use super::last_walk::Witness;
use super::{Caller, StackId, mix};

const ENTRIES: usize = 1024;
/// Witnesses are tested this many at a time, and padded with ones that always hold.
const GROUP: usize = 4;
const GROUPS: usize = 2048;
const MOST_TRIES: usize = 4;
/// One miss in so many makes an entry, so that a program with endless different stacks pays little.
const RARITY: usize = 8;

#[derive(Clone, Copy)]
#[repr(align(32))]
struct CachedStack {
    /// A hash of the way to it, which stands for the registers too. Zero if there is none.
    key: usize,
    fp: usize,
    needs_fp: bool,
    stack: StackId,
    /// Where its witnesses are, innermost first.
    first: u16,
    groups: u16,
}

/// All zeros is an empty one.
#[repr(C, align(64))]
pub struct StackCache {
    groups: [[Witness; GROUP]; GROUPS],
    table: [CachedStack; ENTRIES],
    used: usize,
    misses: usize,
}

impl StackCache {
    /// The stack's id, or the key under which to learn it. `salt` tells the functions called apart.
    #[inline(always)]
    pub fn recognise(&self, caller: Caller, salt: usize) -> Result<StackId, usize> {
        let mut key = mix(mix(caller.pc, salt << 56), caller.sp);
        for tries in 1.. {
            let entry = &self.table[key % ENTRIES];
            if entry.key != key {
                break;
            }
            let groups = &self.groups[usize::from(entry.first)..][..usize::from(entry.groups)];
            // SAFETY: the registers are the same, and the search ends at the first change.
            let change =
                |group: &[Witness; GROUP]| group.iter().find_map(|witness| unsafe { witness.change() });
            let other_fp =
                (entry.needs_fp && entry.fp != caller.fp).then_some(Witness { address: 0, value: caller.fp });
            match other_fp.or_else(|| groups.iter().find_map(change)) {
                None => return Ok(entry.stack),
                Some(_) if tries == MOST_TRIES => break,
                Some(found) => key = mix(key ^ found.address, found.value),
            }
        }
        Err(key)
    }

    /// Perhaps remembers a stack that was not recognised. Its witnesses come outermost first.
    #[inline(always)]
    pub fn learn(
        &mut self,
        key: usize,
        caller: Caller,
        needs_fp: bool,
        witnesses: &[Witness],
        stack: StackId,
    ) {
        self.misses += 1;
        // A fixed period could keep step with the program's loop, and always pass the same stacks over.
        if !mix(self.misses, key).is_multiple_of(RARITY) {
            return;
        }
        let groups = witnesses.len().div_ceil(GROUP);
        if self.used + groups > GROUPS {
            self.forget();
        }
        let padded = witnesses.iter().rev().copied().chain(core::iter::repeat(Witness::always()));
        for (to, from) in self.groups[self.used..][..groups].as_flattened_mut().iter_mut().zip(padded) {
            *to = from;
        }
        let (first, groups) = (self.used as u16, groups as u16);
        self.table[key % ENTRIES] = CachedStack { key, fp: caller.fp, needs_fp, stack, first, groups };
        self.used += usize::from(groups);
    }

    pub fn forget(&mut self) {
        if core::mem::take(&mut self.used) > 0 {
            for entry in &mut self.table {
                entry.key = 0;
            }
        }
    }
}
