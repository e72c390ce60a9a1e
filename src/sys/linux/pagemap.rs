//! The kernel's view of this process's page tables, through `/proc/thread-self/pagemap`.

use super::file::File;
use super::memory;
use core::ffi::CStr;
use core::ops::Range;
use linux_raw_sys::general::{page_region, pm_scan_arg};

pub const PATH: &CStr = c"/proc/thread-self/pagemap";

/// The number of the `ioctl`, which `linux-raw-sys` lacks.
const PAGEMAP_SCAN: u32 = libc::_IOWR::<pm_scan_arg>(b'f' as u32, 16) as u32;

/// Takes a run of pages, and which of the wanted `PAGE_IS_*` categories they have.
pub type Visitor<'a> = dyn FnMut(Range<usize>, u32) + 'a;

/// Visits, in order, the runs of pages that have any of the `wanted` categories. It takes time only for the
/// page tables that exist, and needs Linux 6.7.
pub fn scan(pagemap: &File, range: Range<usize>, flags: u32, wanted: u32, visit: &mut Visitor) -> Option<()> {
    // The kernel has a fast path for one required category.
    let (required, any_of) = if wanted.is_power_of_two() { (wanted, 0) } else { (0, wanted) };
    let mut regions = [page_region { start: 0, end: 0, categories: 0 }; 64];
    let mut start = range.start as u64;
    while start < range.end as u64 {
        let mut request = pm_scan_arg {
            size: size_of::<pm_scan_arg>() as u64,
            flags: flags.into(),
            start,
            end: range.end as u64,
            walk_end: 0,
            vec: regions.as_mut_ptr() as u64,
            vec_len: regions.len() as u64,
            max_pages: 0,
            category_inverted: 0,
            category_mask: required.into(),
            category_anyof_mask: any_of.into(),
            return_mask: wanted.into(),
        };
        // SAFETY: the argument has the request's type, and names a vector that has the length it states.
        let count = unsafe { pagemap.control(PAGEMAP_SCAN, &mut request) }?;
        for region in regions.get(..count)? {
            visit(region.start as usize..region.end as usize, region.categories as u32);
        }
        if request.walk_end <= start {
            return None;
        }
        start = request.walk_end;
    }
    Some(())
}

/// Visits, in order, the runs of pages that are present or swapped, as [`scan`] would. It works on any
/// kernel, and takes time for every page.
pub fn read(pagemap: &File, range: Range<usize>, visit: &mut Visitor) -> Option<()> {
    use linux_raw_sys::general::{PAGE_IS_PRESENT, PAGE_IS_SWAPPED};
    let fill = |at: usize, entries: &mut [u64]| {
        let offset = at / memory::system_page() * size_of::<u64>();
        let bytes = size_of_val(entries);
        // SAFETY: the entries are writable, and have that many bytes.
        let count = unsafe {
            libc::syscall(libc::SYS_pread64, pagemap.descriptor(), entries.as_mut_ptr(), bytes, offset)
        };
        count as usize == bytes
    };
    let category = |entry: u64| match entry >> 62 {
        0 => 0,
        1 => PAGE_IS_SWAPPED,
        _ => PAGE_IS_PRESENT,
    };
    for_each_run::<u64, 256>(range, fill, category, visit)
}

/// Visits the runs of pages that have one `category` other than zero. `fill` gets an entry for each page
/// from an address on, and returns whether it could.
pub fn for_each_run<T: Copy + Default, const N: usize>(
    range: Range<usize>,
    fill: impl Fn(usize, &mut [T]) -> bool,
    category: impl Fn(T) -> u32,
    visit: &mut Visitor,
) -> Option<()> {
    let page = memory::system_page();
    let mut buffer = [T::default(); N];
    for mut at in range.clone().step_by(N * page) {
        let entries = &mut buffer[..N.min((range.end - at) / page)];
        if !fill(at, entries) {
            return None;
        }
        for run in entries.chunk_by(|&a, &b| category(a) == category(b)) {
            let start = at;
            at += run.len() * page;
            if category(run[0]) != 0 {
                visit(start..at, category(run[0]));
            }
        }
    }
    Some(())
}
