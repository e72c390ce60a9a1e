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
use core::ffi::CStr;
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
    pub fn read() -> Option<Self> {
        let read_at = sys::now();
        Some(Self { id: number_in(c"/proc/sys/kernel/ns_last_pid")?, process: sys::process_id(), read_at })
    }

    /// Whether no thread started between `earlier` and this reading, if ids take a `cycle` to come round again.
    pub fn is_unchanged_since(self, earlier: Self, cycle: Duration) -> bool {
        (self.id, self.process) == (earlier.id, earlier.process)
            && Duration::from_nanos(sys::now() - earlier.read_at) < cycle
    }
}

/// A lower bound on the time in which the kernel can give out every free id, and so come back to the last one.
pub fn shortest_id_cycle() -> Option<Duration> {
    /// The kernel gives out the ids below this only once.
    const RESERVED: usize = 300;
    /// Starting a thread takes longer, and part of that is under locks of the whole system.
    const TIME_FOR_AN_ID: Duration = Duration::from_micros(3);
    /// The limit on ids may be lowered at any time, so a high one earns no more trust.
    const MOST_COUNTED: usize = 32_768;
    // The fourth field has the numbers of running and of all threads, in all namespaces, with a slash between.
    let mut buffer = [0; 96];
    let threads = procfs::fields(File::open(c"/proc/loadavg")?.read(&mut buffer)?).nth(3)?;
    let taken = procfs::number(threads.rsplit(|&byte| byte == b'/').next()?, 10)?;
    let free = number_in(c"/proc/sys/kernel/pid_max")?.saturating_sub(RESERVED).saturating_sub(taken);
    Some(TIME_FOR_AN_ID * free.min(MOST_COUNTED) as u32)
}

fn number_in(path: &CStr) -> Option<usize> {
    procfs::number(File::open(path)?.read(&mut [0; 16])?.trim_ascii(), 10)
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
