//! The stacks of the threads that a fork left behind.
//!
//! Those threads do not exist in the child, but their memory does, and the program may hold pointers to their
//! locals. A stack counts as a root until the C library unmaps it or is seen to have given it to a new thread.

use super::{Roots, Source, Visitor};
use crate::array::Array;
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::residence::{Residence, TouchedBy};
use crate::sys::threads::{self, Handle};
use crate::threads::World;

pub struct Abandoned {
    handles: Array<Handle>,
}

impl Abandoned {
    pub const fn new() -> Self {
        Self { handles: Array::new() }
    }

    fn drop_repeats(&mut self) {
        self.handles.sort_unstable();
        let mut previous = None;
        self.handles.retain(|&mut handle| previous.replace(handle) != Some(handle));
    }
}

impl Roots {
    /// Takes note, in a forked child, that the parent had other threads. Those that had joined are given, since
    /// the C library forgets a thread whose stack the program supplied.
    pub fn note_lost_threads(&mut self, joined: impl Iterator<Item = Handle>) {
        self.mappings.has_lost_threads = true;
        if self.whole_process {
            return;
        }
        let handles = &mut self.abandoned.handles;
        // Without memory for its handle, a stack is lost as it is with libgc.
        let mut add = |handle| _ = handles.push(handle);
        threads::for_each_cached_handle(&mut add);
        for handle in joined {
            add(handle);
        }
        self.abandoned.drop_repeats();
    }

    pub(super) fn visit_abandoned_stacks(
        &mut self,
        world: &World,
        visit: &mut Visitor,
    ) -> Result<(), OutOfMemory> {
        if !self.mappings.has_lost_threads {
            return Ok(());
        }
        // SAFETY: the threads stand still, so their handles are valid.
        if world.members().all(|(_, context)| unsafe { context.handle.stack() }.is_some()) {
            memory::for_each_readable(self.whole_main_stack(), |part| visit(Source::Stack(0), part));
        }
        let mut outcome = Ok(());
        world.for_each_unfinished(|handle| outcome = outcome.and(self.abandoned.handles.push(handle)));
        outcome?;
        self.abandoned.drop_repeats();
        let page = memory::system_page();
        let mut residence = None;
        self.abandoned.handles.retain(|&mut handle| {
            let Some(stack) = handle.stack_if_mapped().filter(|_| !world.contains(handle)) else {
                return false;
            };
            let pages = stack.start / page * page..stack.end.next_multiple_of(page);
            let residence = residence.get_or_insert_with(Residence::open);
            residence.for_each_touched(pages, TouchedBy::ThisProcess, &mut |touched| {
                visit(Source::Stack(0), touched.start.max(stack.start)..touched.end.min(stack.end));
            });
            true
        });
        for &handle in self.abandoned.handles.iter() {
            self.visit_locals(handle, &mut |range| {
                memory::for_each_readable(range, |part| visit(Source::ThreadLocals(0), part));
            });
        }
        Ok(())
    }
}
