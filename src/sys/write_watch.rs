//! Asking the kernel which pages were written: `userfaultfd` in asynchronous write-protect mode, read
//! with `PAGEMAP_SCAN` (Linux 6.7).
//!
//! The kernel resolves the faults itself, so no signal is raised and system calls can write to watched
//! pages. Any failure means that writes may have gone unseen.

use super::file::{File, Kept};
use super::sandbox::{self, Filter};
use core::ops::Range;

const USER_MODE_ONLY: i32 = 1;
const API: u64 = 0xaa;
const FEATURE_WP_UNPOPULATED: u64 = 1 << 13;
const FEATURE_WP_ASYNC: u64 = 1 << 15;
const REGISTER_MODE_WP: u64 = 2;
const SCAN_CHECK_WPASYNC: u64 = 2;
const PAGE_IS_WRITTEN: u64 = 2;

/// The type and number of an `ioctl` that reads and writes its argument.
struct Request(u64, u64);
const UFFDIO_API: Request = Request(API, 0x3f);
const UFFDIO_REGISTER: Request = Request(API, 0);
const UFFDIO_WRITEPROTECT: Request = Request(API, 6);
const PAGEMAP_SCAN: Request = Request(b'f' as u64, 16);

/// All the arguments that we use are structures of 64-bit fields.
fn control<const N: usize>(file: &File, request: Request, argument: &mut [u64; N]) -> Option<usize> {
    let code = 3 << 30 | (size_of_val(argument) as u64) << 16 | request.0 << 8 | request.1;
    // SAFETY: the code carries the argument's size, and addresses within it are the callers' own.
    usize::try_from(unsafe { libc::syscall(libc::SYS_ioctl, file.descriptor(), code, argument) }).ok()
}

/// Write tracking for this process. Dropping it ends all watching.
pub struct WriteWatch {
    faults: Kept,
    pagemap: Kept,
    process: i32,
}

impl WriteWatch {
    pub fn open() -> Option<Self> {
        // Valgrind does not know the call, and says so at length.
        if sandbox::filter() != Filter::None || super::valgrind::is_running() {
            return None;
        }
        // SAFETY: the call only opens a descriptor.
        let faults = unsafe { libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC | USER_MODE_ONLY) };
        let faults = Kept::new(File::adopt(faults)?)?;
        control(
            faults.get_unchecked(),
            UFFDIO_API,
            &mut [API, FEATURE_WP_ASYNC | FEATURE_WP_UNPOPULATED, 0],
        )?;
        let pagemap = Kept::new(File::open(c"/proc/thread-self/pagemap")?)?;
        Some(Self { faults, pagemap, process: super::process_id() })
    }

    /// Whether the other methods may still be called. A child's copies of the descriptors address its parent.
    pub fn is_intact(&self) -> bool {
        self.process == super::process_id()
            && sandbox::allows_optional_calls()
            && self.faults.get().is_some()
            && self.pagemap.get().is_some()
    }

    /// Prepares a range for watching.
    pub fn register(&self, range: Range<usize>) -> Option<()> {
        let mut argument = [range.start as u64, range.len() as u64, REGISTER_MODE_WP, 0];
        control(self.faults.get_unchecked(), UFFDIO_REGISTER, &mut argument).map(drop)
    }

    /// Makes whole system pages count as unwritten until their next write, or as written from now on.
    pub fn set_watched(&self, range: Range<usize>, watched: bool) -> Option<()> {
        let mut argument = [range.start as u64, range.len() as u64, watched.into()];
        control(self.faults.get_unchecked(), UFFDIO_WRITEPROTECT, &mut argument).map(drop)
    }

    /// Visits, in order, the parts of a registered range that count as written.
    pub fn for_each_written(&self, range: Range<usize>, mut visit: impl FnMut(Range<usize>)) -> Option<()> {
        scan(self.pagemap.get_unchecked(), range, SCAN_CHECK_WPASYNC, PAGE_IS_WRITTEN, &mut visit)
    }
}

/// Visits, in order, the parts of a range whose pages have any of the `wanted` bits.
pub(super) fn scan(
    pagemap: &File,
    range: Range<usize>,
    flags: u64,
    wanted: u64,
    visit: &mut dyn FnMut(Range<usize>),
) -> Option<()> {
    const WALK_END: usize = 4;
    // The kernel has a fast path for one required bit.
    let (required, any_of) = if wanted.is_power_of_two() { (wanted, 0) } else { (0, wanted) };
    let mut regions = [[0u64; 3]; 64];
    let (mut start, end) = (range.start as u64, range.end as u64);
    while start < end {
        let (vector, len) = (regions.as_mut_ptr() as u64, regions.len() as u64);
        // Size, flags, range, end of the walk, output, page limit; inverted, required, any-of and reported bits.
        let mut argument = [96, flags, start, end, 0, vector, len, 0, 0, required, any_of, wanted];
        let count = control(pagemap, PAGEMAP_SCAN, &mut argument)?;
        regions.get(..count)?.iter().for_each(|region| visit(region[0] as usize..region[1] as usize));
        start = Some(argument[WALK_END]).filter(|&reached| reached > start)?;
    }
    Some(())
}
