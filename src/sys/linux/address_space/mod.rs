//! The program's memory as a whole, for a collector that is its `malloc` and so must look everywhere.

mod epoll;
mod layout;

use super::procfs::{self, Backing, Mapping};
use super::residence::Residence;
pub use super::residence::TouchedBy;
use super::{memory, protection_keys};
use crate::array::Array;
use core::ops::Range;
pub use epoll::gather_kernel_held;
pub use layout::Layout;

/// A mapping in which the program may have stored pointers.
#[derive(Clone, Copy)]
pub struct Region(Mapping);

impl Region {
    pub fn range(&self) -> Range<usize> {
        self.0.range()
    }

    /// Whether other processes may have it too.
    pub fn is_shared(&self) -> bool {
        self.0.backing == Backing::SharedMemory
    }

    /// Whether it may hold machine code with whole addresses in it, at any alignment.
    pub fn may_embed_addresses(&self) -> bool {
        cfg!(target_arch = "x86_64") && self.allows(libc::PROT_EXEC)
    }

    fn allows(&self, access: i32) -> bool {
        self.0.protection & access != 0
    }

    /// Who may have written to it.
    pub fn touched_by(&self) -> TouchedBy {
        if self.is_shared() { TouchedBy::AnyProcess } else { TouchedBy::ThisProcess }
    }
}

/// What kept the collector from reading a range, and has to be put back.
#[derive(Clone, Copy)]
enum Barrier {
    Protection(i32),
    GuardRegion,
}

/// A survey of the address space. It is valid from [`AddressSpace::list`] to [`AddressSpace::restore`], and
/// all threads must be stopped meanwhile.
pub struct AddressSpace {
    regions: Array<Region>,
    /// The start and end of each range that has been made readable.
    lifted: Array<(usize, usize, Barrier)>,
    residence: Residence,
}

impl AddressSpace {
    pub const fn new() -> Self {
        Self { regions: Array::new(), lifted: Array::new(), residence: Residence::CLOSED }
    }

    /// Learns the regions, which include `heap` and the collector's tables. Returns how many mappings it looked at.
    /// None of the collector's mappings changes between the kernel's answer and the return.
    pub fn list(&mut self, heap: Range<usize>) -> Option<usize> {
        self.residence = Residence::open();
        let mut mappings = 0;
        fill(&mut self.regions, |add| {
            let visit = |mapping: Mapping| {
                mappings += 1;
                if may_hold_pointers(&mapping) {
                    add(Region(mapping));
                }
            };
            procfs::for_each_mapping_for(&self.residence, heap.clone(), visit)
        })?;
        Some(mappings)
    }

    /// The regions, in the order of their addresses.
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    /// Makes readable all of `heap`, and the other regions that hold anything. Visits the parts of `heap`
    /// that the program has made unfit for ordinary use.
    pub fn lift_barriers(&mut self, heap: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) -> Option<()> {
        for region in self.regions.iter_mut() {
            let mapping = region.0;
            let in_heap = mapping.start.max(heap.start)..mapping.end.min(heap.end);
            // Asking reads a page. For lost blocks that have moved to a file, that would map a whole folio again.
            let may_have_key = mapping.backing != Backing::PrivateFile || protection_keys::are_used();
            let has_key = || may_have_key && protection_keys::has_key(in_heap.start);
            if !in_heap.is_empty() && (!region.allows(libc::PROT_WRITE) || has_key()) {
                visit(in_heap.clone());
            }
            if region.allows(libc::PROT_READ | libc::PROT_WRITE)
                || (in_heap.is_empty()
                    && !self.residence.is_any_touched(mapping.range(), region.touched_by()))
            {
                continue;
            }
            self.lifted.push((mapping.start, mapping.end, Barrier::Protection(mapping.protection))).ok()?;
            region.0.protection |= libc::PROT_READ;
            // SAFETY: this only allows more.
            if !unsafe { memory::protect(mapping.range(), region.0.protection) } {
                return None;
            }
        }
        self.regions.retain(|region| region.allows(libc::PROT_READ | libc::PROT_WRITE));

        // The marker reads blocks without probing. Elsewhere a guard region is skipped, as it holds nothing.
        let mut complete = true;
        self.residence.for_each_guard(heap, &mut |guard| {
            visit(guard.clone());
            complete &= self.lifted.push((guard.start, guard.end, Barrier::GuardRegion)).is_ok()
                && memory::remove_guard_regions(guard);
        });
        complete.then_some(())
    }

    /// Puts back what [`AddressSpace::lift_barriers`] took away. No thread may resume before that.
    pub fn restore(&mut self) {
        self.residence = Residence::CLOSED;
        while let Some((start, end, barrier)) = self.lifted.pop() {
            // SAFETY: nothing of ours reads these pages any more, and a guard region had no contents.
            unsafe {
                match barrier {
                    Barrier::Protection(protection) => memory::protect(start..end, protection),
                    Barrier::GuardRegion => memory::install_guard_region(start..end),
                }
            };
        }
    }

    /// Visits the readable parts of `part`, which lies in one region, that `by` may have written.
    pub fn for_each_touched(&self, by: TouchedBy, part: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
        let page = memory::system_page();
        let pages = part.start / page * page..part.end.next_multiple_of(page);
        self.residence.for_each_touched(pages, by, &mut |touched| {
            visit(touched.start.max(part.start)..touched.end.min(part.end));
        });
    }
}

fn may_hold_pointers(mapping: &Mapping) -> bool {
    match mapping.backing {
        Backing::Anonymous | Backing::SharedMemory => true,
        // Most of these are code and constants.
        Backing::PrivateFile => {
            mapping.protection & libc::PROT_WRITE != 0 || mapping.protection == libc::PROT_NONE
        }
        Backing::IoRing | Backing::Other => false,
    }
}

/// Replaces the contents of `array` with what `list` adds from the kernel's list of mappings.
///
/// Growing the array would change that list while it is read, so it grows between two readings instead.
fn fill<T: Copy>(array: &mut Array<T>, mut list: impl FnMut(&mut dyn FnMut(T)) -> Option<()>) -> Option<()> {
    array.reserve(1).ok()?;
    loop {
        array.clear();
        let mut count = 0;
        list(&mut |item| {
            count += 1;
            if array.spare() > 0 {
                let _ = array.push(item);
            }
        })?;
        if count == array.len() {
            return Some(());
        }
        array.reserve(count).ok()?;
    }
}
