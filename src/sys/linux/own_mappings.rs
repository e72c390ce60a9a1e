//! The list of the mappings that hold the collector's tables, by which they are told from the program's.
//!
//! It takes no lock, since a thread may be stopped anywhere. A mapping is listed after it is made and
//! unlisted before it goes, so the list never claims memory that is the program's.

use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

struct Entry {
    /// Zero if the entry is free.
    start: AtomicUsize,
    /// Zero until the entry is complete.
    len: AtomicUsize,
}

/// Further chunks are mapped as they are needed, and hold no address in the heap.
pub(super) struct Chunk {
    entries: [Entry; 127],
    next: AtomicPtr<Chunk>,
}

// SAFETY: zeros are an empty chunk.
static FIRST: Chunk = unsafe { core::mem::zeroed() };

fn chunks() -> impl Iterator<Item = &'static Chunk> {
    // SAFETY: chunks are never unmapped.
    core::iter::successors(Some(&FIRST), |chunk| unsafe { chunk.next.load(Acquire).as_ref() })
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    chunks().flat_map(|chunk| &chunk.entries)
}

/// Lists a mapping. If `new_chunk` has no memory to give, the mapping counts as the program's, which
/// only keeps more.
pub(super) fn add(start: usize, len: usize, new_chunk: impl Fn() -> Option<NonNull<Chunk>>) {
    let claim = |entry: &&Entry| {
        entry.start.load(Relaxed) == 0 && entry.start.compare_exchange(0, start, AcqRel, Relaxed).is_ok()
    };
    loop {
        if let Some(entry) = entries().find(claim) {
            return entry.len.store(len, Release);
        }
        let Some(new) = new_chunk() else { return };
        for chunk in chunks() {
            if chunk.next.compare_exchange(core::ptr::null_mut(), new.as_ptr(), AcqRel, Acquire).is_ok() {
                break;
            }
        }
    }
}

/// Unlists the mapping that begins at `start`, if it is listed.
pub(super) fn remove(start: usize) {
    if let Some(entry) = entries().find(|entry| entry.start.load(Relaxed) == start) {
        entry.len.store(0, Release);
        entry.start.store(0, Release);
    }
}

/// The collector's mappings, in no order. The list is exact only while all threads are stopped.
pub fn all() -> impl Iterator<Item = Range<usize>> {
    let page = super::memory::system_page();
    let pairs = entries().map(|entry| (entry.start.load(Acquire), entry.len.load(Acquire)));
    pairs.filter(|&(_, len)| len != 0).map(move |(start, len)| start..start + len.next_multiple_of(page))
}
