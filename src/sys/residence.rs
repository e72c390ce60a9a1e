//! Which pages of a mapping have ever been touched. The rest hold no pointer, and programs map terabytes.

use super::file::File;
use super::memory;
use core::ops::Range;

type Visitor<'a> = dyn FnMut(Range<usize>) + 'a;

/// Visits the parts of `range`, which is whole pages, that are in memory or in swap. It may visit more,
/// and a part twice. In a mapping of a file, no page that is visited lies past the file's end.
///
/// A page of a `shared` mapping may have been touched by another process.
pub fn for_each_touched(range: Range<usize>, shared: bool, visit: &mut Visitor) {
    const FEW_PAGES: usize = 4096;
    let in_memory =
        |visit: &mut Visitor| (!is_swapping()).then(|| by_mincore(range.clone(), visit)).flatten();
    let pagemap = || File::open(c"/proc/thread-self/pagemap").filter(|_| !shared);
    let vast = range.len() > FEW_PAGES * memory::system_page();
    let done = vast
        .then(|| by_scan(&pagemap()?, range.clone(), visit))
        .flatten()
        .or_else(|| in_memory(visit))
        .or_else(|| by_entries(&pagemap()?, range.clone(), visit));
    if done.is_none() {
        by_mincore(range.clone(), visit);
        memory::for_each_readable(range, visit);
    }
}

fn is_swapping() -> bool {
    // SAFETY: zeros are a valid `sysinfo`, and it is writable.
    unsafe {
        let mut info: libc::sysinfo = core::mem::zeroed();
        libc::sysinfo(&mut info) != 0 || info.freeswap != info.totalswap
    }
}

/// Visits the runs of pages whose entry is `touched`. `read` fills entries for the pages from an address on.
fn for_each_run<T: Copy + Default, const N: usize>(
    range: Range<usize>,
    read: impl Fn(usize, &mut [T]) -> bool,
    touched: impl Fn(T) -> bool,
    visit: &mut Visitor,
) -> Option<()> {
    let (page, mut buffer) = (memory::system_page(), [T::default(); N]);
    for mut at in range.clone().step_by(N * page) {
        let entries = &mut buffer[..N.min((range.end - at) / page)];
        read(at, entries).then_some(())?;
        for run in entries.chunk_by(|&a, &b| touched(a) == touched(b)) {
            let start = at;
            at += run.len() * page;
            if touched(run[0]) {
                visit(start..at);
            }
        }
    }
    Some(())
}

/// Misses pages that are in swap.
fn by_mincore(range: Range<usize>, visit: &mut Visitor) -> Option<()> {
    let page = memory::system_page();
    // SAFETY: the call writes one entry for each page.
    let read = |at, entries: &mut [u8]| unsafe { libc::mincore(at as *mut _, entries.len() * page, entries.as_mut_ptr()) } == 0;
    for_each_run::<u8, 2048>(range, read, |entry| entry & 1 == 1, visit)
}

fn by_entries(pagemap: &File, range: Range<usize>, visit: &mut Visitor) -> Option<()> {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    let read = |at: usize, entries: &mut [u64]| {
        let (offset, bytes) = (at / memory::system_page() * size_of::<u64>(), size_of_val(entries));
        // SAFETY: the entries are writable.
        unsafe {
            libc::syscall(libc::SYS_pread64, pagemap.descriptor(), entries.as_mut_ptr(), bytes, offset)
                as usize
                == bytes
        }
    };
    for_each_run::<u64, 256>(range, read, |entry| entry & PRESENT_OR_SWAPPED != 0, visit)
}

/// Takes time only for the page tables that exist. It needs Linux 6.7.
fn by_scan(pagemap: &File, range: Range<usize>, visit: &mut Visitor) -> Option<()> {
    const PAGE_IS_PRESENT: u64 = 1 << 3;
    const PAGE_IS_SWAPPED: u64 = 1 << 4;
    super::write_watch::scan(pagemap, range, 0, PAGE_IS_PRESENT | PAGE_IS_SWAPPED, visit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn each_method_finds_just_the_written_pages() {
        let page = memory::system_page();
        let start = memory::map(5000 * page).unwrap().as_ptr() as usize;
        let (range, written) = (start..start + 5000 * page, [0, 255, 256, 2047, 2048, 4999]);
        // SAFETY: the mapping is ours.
        unsafe {
            libc::madvise(start as *mut _, range.len(), libc::MADV_NOHUGEPAGE);
            written.iter().for_each(|index| ((start + index * page) as *mut u8).write(1));
        }
        let pagemap = File::open(c"/proc/thread-self/pagemap").unwrap();
        for method in 0..4 {
            let mut found = Vec::new();
            let visit =
                &mut |part: Range<usize>| found.extend(part.step_by(page).map(|at| (at - start) / page));
            let worked = match method {
                0 => by_mincore(range.clone(), visit),
                1 => by_entries(&pagemap, range.clone(), visit),
                2 => by_scan(&pagemap, range.clone(), visit),
                _ => {
                    for_each_touched(range.clone(), false, visit);
                    Some(())
                }
            };
            assert!(found == written || (method == 2 && worked.is_none()), "method {method}: {found:?}");
        }
    }
}
