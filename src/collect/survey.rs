//! A look at the roots of a stopped world.

use crate::heap::Shunned;
use crate::heap::tracer::Tracer;
use crate::roots::{Source, Visitor};
use crate::sys::address_space::TouchedBy;
use crate::threads::{Postponed, World};

/// Proof that the program's memory has been listed and made readable. Dropping it restores the protections.
pub struct Survey<'a> {
    world: &'a World<'a>,
    /// How many mappings and descriptors it looked at.
    pub(super) items: usize,
}

impl<'a> Survey<'a> {
    pub fn begin(world: &'a World<'a>) -> Result<Self, Postponed> {
        // A survey that fails half way has protections to restore too.
        let mut survey = Self { world, items: 0 };
        survey.items = world.locked().roots().survey(world)?;
        Ok(survey)
    }

    pub fn world(&self) -> &'a World<'a> {
        self.world
    }

    /// Visits each range of the program's memory that is a root.
    pub fn for_each_range(&self, visit: &mut Visitor) -> Result<(), Postponed> {
        self.for_each_private_range(visit)?;
        self.for_each_shared_range(TouchedBy::AnyProcess, |_| true, visit);
        Ok(())
    }

    /// Visits the roots that are not in memory shared with other processes.
    pub fn for_each_private_range(&self, visit: &mut Visitor) -> Result<(), Postponed> {
        let locked = self.world.locked();
        locked.roots().for_each(self.world, &locked.embedders(), visit)
    }

    /// Visits these pages of the roots that other processes may have too, in the regions whose sizes are `wanted`.
    pub fn for_each_shared_range(
        &self,
        pages: TouchedBy,
        wanted: impl Fn(usize) -> bool,
        visit: &mut Visitor,
    ) {
        let mappings = &self.world.locked().roots().mappings;
        for region in mappings.shared().filter(|region| wanted(region.range().len())) {
            mappings.visit_region(region, pages, visit);
        }
    }

    /// Reports the embedders' roots and then the program's. Returns their size. Notes the free slots that stacks point to.
    pub fn trace_roots(&self, tracer: &mut Tracer) -> Result<usize, Postponed> {
        let mut bytes = self.world.locked().embedders().trace_roots(self.world, tracer);
        let mut shunned = Shunned::NONE;
        self.for_each_range(&mut |source, range| {
            bytes += range.len();
            if matches!(source, Source::Stack(_) | Source::Registers(_)) {
                // SAFETY: the world is stopped, and the survey has found this part of a stack readable.
                unsafe { shunned.search(range.clone()) };
            }
            // SAFETY: a survey's ranges are readable for as long as it lasts.
            unsafe { tracer.visit_root(range, source.reach()) }
        })?;
        self.world.locked().heap().shunned = shunned;
        Ok(bytes)
    }
}

impl Drop for Survey<'_> {
    fn drop(&mut self) {
        self.world.locked().roots().mappings.restore();
    }
}
