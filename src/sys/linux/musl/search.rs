//! Finding the descriptors of threads that the kernel does not list: those that have ended and not been joined,
//! and those that a fork left behind.
//!
//! musl publishes no list of them, but each lies in anonymous memory until its thread is joined. The ABI aligns
//! every thread pointer as strictly as any thread-local, so [`locals::ALIGNMENT`] leaves one address in each
//! page at which a descriptor can begin. A descriptor begins with its own address.

use super::{Handle, handle, locals};
use crate::sys::linux::copier::Copier;
use crate::sys::linux::file::File;
use crate::sys::linux::procfs::{self, Backing, Mapping};
use crate::sys::residence::{Residence, TouchedBy};
use crate::sys::{self, memory};
use core::ops::Range;
use core::time::Duration;

/// Visits the handle of every thread whose descriptor is mapped, perhaps twice. It reads one word of each
/// anonymous page that has been touched, other than in `heap`. Other threads may be running.
///
/// `None` means that the mappings cannot be listed.
pub fn for_each_mapped_handle(heap: Range<usize>, mut visit: impl FnMut(Handle)) -> Option<()> {
    let (residence, copier) = (Residence::open(), Copier::new());
    let offset = Handle::current().as_raw() % locals::ALIGNMENT;
    let mut search_pages = |pages: Range<usize>| {
        let places = (pages.start + offset..pages.end).step_by(locals::ALIGNMENT);
        copier.for_each_word(places, &mut |address, word| {
            if word == address && handle::is_descriptor(Handle::from_raw(address), &copier) {
                visit(Handle::from_raw(address));
            }
        });
    };
    procfs::for_each_mapping_for(&residence, 0..0, |mapping| {
        if !may_hold_descriptors(&mapping) {
            return;
        }
        for part in [mapping.start..mapping.end.min(heap.start), mapping.start.max(heap.end)..mapping.end] {
            if !part.is_empty() {
                residence.for_each_touched(part, TouchedBy::ThisProcess, &mut search_pages);
            }
        }
    })
}

fn may_hold_descriptors(mapping: &Mapping) -> bool {
    // An emulator's own mappings are listed too, and the one for its translated code is vast.
    let is_emulators = memory::is_emulated() && mapping.protection & libc::PROT_EXEC != 0;
    mapping.backing == Backing::Anonymous && mapping.protection & libc::PROT_WRITE != 0 && !is_emulators
}

/// The last id that the kernel had given to any process or thread in the caller's PID namespace, at some time.
/// While it stands, no thread has started, and a search would find nothing new.
#[derive(Clone, Copy)]
pub struct LastId {
    id: usize,
    /// A forked child may be in another namespace.
    process: i32,
    read_at: u64,
}

impl LastId {
    /// Ids come round again after 32,768 or more. No system hands out so many in this time.
    const SHORTEST_CYCLE: Duration = Duration::from_millis(100);

    pub fn read() -> Option<Self> {
        let read_at = sys::now();
        let mut buffer = [0; 16];
        let text = File::open(c"/proc/sys/kernel/ns_last_pid")?.read(&mut buffer)?;
        Some(Self { id: procfs::number(text.trim_ascii(), 10)?, process: sys::process_id(), read_at })
    }

    /// Whether it is certain that no thread started between `earlier` and this reading.
    pub fn is_unchanged_since(self, earlier: Self) -> bool {
        (self.id, self.process) == (earlier.id, earlier.process)
            && Duration::from_nanos(sys::now() - earlier.read_at) < Self::SHORTEST_CYCLE
    }
}

/// Whether the program is known never to have started a thread, for when `/proc` is out of reach.
///
/// The kernel refuses a fence on all threads until the process has registered for it. If `membarrier` is
/// linked, musl registers as it starts the first thread.
pub fn has_never_started_a_thread() -> bool {
    unsafe extern "C" {
        safe fn membarrier(command: i32, flags: i32) -> i32;
    }
    core::hint::black_box(membarrier as extern "C" fn(i32, i32) -> i32);
    sys::barrier::is_unregistered()
}
