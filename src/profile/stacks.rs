//! The distinct stacks of samples, each with its totals.
//!
//! A stack is a flat run of sites. In a recursive program almost every sample has a new one, so the tree and hash
//! table of `unwind`, which cost 50 bytes a frame, would outgrow a tenth of the heap.

use crate::array::Array;
use crate::collect::table::Table;
use crate::sys::memory::OutOfMemory;
use crate::unwind::modules::Site;
use crate::unwind::{Frames, mix};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The stacks may take this much and this part of the peak. For each further quarter of that, new stacks keep
/// half as many frames, down to the fewest.
const BUDGET: usize = 1 << 20;
const BUDGET_SHARE: usize = 64;
const MOST_FRAMES: usize = 256;
const FEWEST_FRAMES: usize = 8;

/// The most that has been in use. A fork handler reads it without the lock.
pub static PEAK: AtomicUsize = AtomicUsize::new(0);

pub type StackIndex = u32;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// In units of [`super::protocol::ONE_OBJECT`].
    pub allocated_objects: usize,
    pub allocated_bytes: usize,
    in_use: usize,
    /// What was in use at the peak with this number. If a later one has come, `in_use` has not changed since.
    at_peak: usize,
    peak_number: usize,
    /// Where its sites end. They begin where those of the stack before it end.
    end: usize,
}

pub struct Stacks {
    /// From the hash of a stack's sites.
    indices: Table<StackIndex>,
    totals: Array<Totals>,
    sites: Array<Site>,
    in_use: usize,
    /// How often the peak has risen.
    peak_number: usize,
}

impl Stacks {
    pub const fn new() -> Self {
        Self { indices: Table::new(), totals: Array::new(), sites: Array::new(), in_use: 0, peak_number: 0 }
    }

    pub fn in_use(&self) -> usize {
        self.in_use
    }

    pub fn intern(&mut self, frames: Frames) -> Result<StackIndex, OutOfMemory> {
        let mut hash = frames.hash();
        if let Some(index) = self.indices.get(hash) {
            return Ok(index);
        }
        let kept = frames.sites().take(self.affordable_frames());
        if kept.clone().count() < frames.sites().count() {
            hash = kept.clone().fold(0, |hash, site| mix(hash, site.0));
            if let Some(index) = self.indices.get(hash) {
                return Ok(index);
            }
        }
        let index = self.totals.len() as StackIndex;
        self.sites.reserve(MOST_FRAMES)?;
        self.totals.reserve(1)?;
        self.indices.insert(hash, index)?;
        for site in kept {
            self.sites.push(site)?;
        }
        self.totals.push(Totals { end: self.sites.len(), ..Totals::default() })?;
        Ok(index)
    }

    fn affordable_frames(&self) -> usize {
        let used = size_of_val(&*self.sites) + size_of_val(&*self.totals);
        let quarters = used / ((BUDGET + PEAK.load(Relaxed) / BUDGET_SHARE) / 4);
        MOST_FRAMES.unbounded_shr(quarters.saturating_sub(3) as u32).max(FEWEST_FRAMES)
    }

    /// The totals of a stack, about to change.
    fn touch(&mut self, stack: StackIndex) -> &mut Totals {
        let totals = &mut self.totals[stack as usize];
        if totals.peak_number != self.peak_number {
            totals.peak_number = self.peak_number;
            totals.at_peak = totals.in_use;
        }
        totals
    }

    pub fn add(&mut self, stack: StackIndex, objects: usize, bytes: usize) {
        let totals = self.touch(stack);
        totals.allocated_objects += objects;
        totals.allocated_bytes += bytes;
        totals.in_use += bytes;
        self.in_use += bytes;
        if self.in_use > PEAK.load(Relaxed) {
            PEAK.store(self.in_use, Relaxed);
            self.peak_number += 1;
        }
    }

    pub fn subtract(&mut self, stack: StackIndex, bytes: usize) {
        self.touch(stack).in_use -= bytes;
        self.in_use -= bytes;
    }

    /// Each stack in order: its totals, its bytes at the peak, and its sites from the innermost on.
    pub fn iter(&self) -> impl Iterator<Item = (&Totals, usize, &[Site])> {
        let mut sites: Range<usize> = 0..0;
        self.totals.iter().map(move |totals| {
            sites = sites.end..totals.end;
            let at_peak = if totals.peak_number == self.peak_number { totals.at_peak } else { totals.in_use };
            (totals, at_peak, &self.sites[sites.clone()])
        })
    }
}
