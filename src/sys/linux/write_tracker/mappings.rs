//! A quick look at the mappings, for an audit. It needs `PROCMAP_QUERY`, of Linux 6.11.

use crate::sys::linux::errno;
use crate::sys::linux::file::File;
use crate::sys::linux::procfs::Backing;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::procmap_query;
use linux_raw_sys::general::procmap_query_flags::*;

/// What the size beyond data was when a search last found no ring. A new ring adds to that size.
static RINGLESS_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Returns true if no mapping is an I/O ring, and no file is mapped over the `heap`. False may mean that the
/// kernel cannot say. `size_beyond_data` is the kilobytes in mappings that are shared or cannot be written.
/// The sandbox must allow optional calls.
pub fn rule_out_rings_and_aliases(heap: &Range<usize>, size_beyond_data: usize) -> bool {
    let Some(maps) = File::open_unchecked(c"/proc/thread-self/maps") else { return false };
    let mut address = heap.start;
    while address < heap.end {
        match query(&maps, address, 0, &mut []) {
            Ok(mapping) if mapping.inode == 0 && mapping.dev_minor == 0 => address = mapping.vma_end as usize,
            _ => return false,
        }
    }

    // The search takes milliseconds in a program with thousands of fibers.
    if size_beyond_data != RINGLESS_SIZE.load(Relaxed) && !rule_out_rings(&maps) {
        return false;
    }
    RINGLESS_SIZE.store(size_beyond_data, Relaxed);
    true
}

fn rule_out_rings(maps: &File) -> bool {
    let flags = PROCMAP_QUERY_COVERING_OR_NEXT_VMA as u64 | PROCMAP_QUERY_VMA_SHARED as u64;
    let mut address = 0;
    loop {
        let mut name = [0; 256];
        match query(maps, address, flags, &mut name) {
            Ok(_) if Backing::of(&name, b's') == Backing::IoRing => return false,
            Ok(mapping) => address = mapping.vma_end as usize,
            Err(error) => return error == libc::ENOENT,
        }
    }
}

/// Describes the mapping at `address`, or the one that the `flags` ask for, and fills in its `name`.
fn query(maps: &File, address: usize, flags: u64, name: &mut [u8]) -> Result<procmap_query, i32> {
    const PROCMAP_QUERY: u32 = 0xc068_6611;
    // SAFETY: all the fields are integers.
    let mut query: procmap_query = unsafe { core::mem::zeroed() };
    query.size = size_of::<procmap_query>() as u64;
    query.query_flags = flags;
    query.query_addr = address as u64;
    if !name.is_empty() {
        query.vma_name_size = name.len() as u32;
        query.vma_name_addr = name.as_mut_ptr() as u64;
    }
    // SAFETY: the argument has the request's type, and the kernel writes no more than the name holds.
    unsafe { maps.control(PROCMAP_QUERY, &mut query) }.map(|_| query).ok_or_else(errno)
}
