//! Which parts of the heap a mapping of a file can stand in for.

use crate::array::Array;
use crate::heap::space::SPACE;
use crate::sys::linux::descriptors::{self, Pinning};
use crate::sys::linux::procfs::{self, Backing};
use crate::sys::residence::Residence;
use crate::sys::spill;
use crate::threads::World;
use core::ops::{ControlFlow, Range};

/// What the process's mappings allow.
pub struct Layout {
    /// The start and end of each part of the heap that the program has protected or mapped over.
    altered: Array<(usize, usize)>,
    /// The threads' stack pointers that lie in the heap. The collector and the kernel write there during a pause.
    stacks: Array<usize>,
    pub mappings: usize,
    /// Whether the process has a queue of asynchronous I/O. A direct read in it outlives its descriptor, so a
    /// device may be writing to a block while every thread is stopped.
    pub has_io_ring: bool,
    pub residence: Residence,
}

impl Layout {
    /// Returns `None` if nothing may move, as when pages may be pinned for a device.
    pub fn survey(world: &World) -> Option<Self> {
        let mut layout = Self {
            altered: Array::new(),
            stacks: Array::new(),
            mappings: 0,
            has_io_ring: false,
            residence: Residence::open(),
        };
        for (_, context) in world.members() {
            for address in [context.stack_pointer, context.registers.start] {
                if SPACE.offset_of(address).is_some() {
                    layout.stacks.push(address).ok()?;
                }
            }
        }
        let heap = world.locked().heap();
        let mut is_whole = true;
        procfs::for_each_mapping(|mapping| {
            layout.mappings += 1;
            layout.has_io_ring |= mapping.backing == Backing::IoRing;
            if SPACE.offset_of(mapping.start).is_none() {
                return;
            }
            // A file of the program's own has contents even in the pages that were never touched.
            let is_ours = match mapping.backing {
                Backing::PrivateFile => {
                    heap.is_withdrawn(SPACE.pages_of(mapping.start..mapping.start + 1).start)
                }
                backing => backing == Backing::Anonymous,
            };
            if !is_ours || mapping.protection != libc::PROT_READ | libc::PROT_WRITE {
                is_whole &= layout.altered.push((mapping.start, mapping.end)).is_ok();
            }
        })?;
        let (mut has_direct_reads, mut has_device) = (false, false);
        descriptors::try_for_each(|file| {
            match file.pinning() {
                Some(Pinning::Ring) => layout.has_io_ring = true,
                Some(Pinning::DirectReads) => has_direct_reads = true,
                Some(Pinning::Device) => has_device = true,
                None => {}
            }
            ControlFlow::Continue(())
        })?;
        // Without a queue, a direct read ends before its thread stops.
        let may_be_pinned =
            has_device || (has_direct_reads && layout.has_io_ring) || procfs::has_counted_pins()?;
        (is_whole && !may_be_pinned).then_some(layout)
    }

    /// Whether a new mapping can stand in for `range` unnoticed.
    pub fn can_replace(&self, range: Range<usize>) -> bool {
        let next = self.altered.partition_point(|&(_, end)| end <= range.start);
        self.altered.get(next).is_none_or(|&(start, _)| start >= range.end)
            && !self.stacks.iter().any(|address| range.contains(address))
            && !spill::is_locked(range)
    }
}
