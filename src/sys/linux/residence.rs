//! Which pages of a mapping have ever been touched. The rest hold no pointer, and programs map terabytes.

use super::file::File;
use super::sandbox::{self, Filter};
use super::{memory, pagemap, readable};
use core::ops::Range;
use linux_raw_sys::general::{PAGE_IS_GUARD, PAGE_IS_PRESENT, PAGE_IS_SWAPPED};

type Visitor<'a> = dyn FnMut(Range<usize>) + 'a;

/// The category of a page that may hold data, and may or may not be readable. The kernel reports guard
/// regions and poisoned pages as swapped too.
const UNCERTAIN: u32 = PAGE_IS_SWAPPED;

/// Whose use of a page counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TouchedBy {
    /// The page is in this process's page tables, or in swap on their behalf.
    ThisProcess,
    /// The page is shared memory, and exists.
    AnyProcess,
}

/// The means of asking that the system allows. Ranges are whole pages. Open it anew after the program has run.
pub struct Residence {
    pagemap: Option<File>,
    /// `mincore` misses pages in swap, and systemd's filter kills for it.
    trusts_mincore: bool,
}

impl Residence {
    /// Knows nothing, so that every readable page counts as touched.
    pub const CLOSED: Self = Self { pagemap: None, trusts_mincore: false };

    pub fn open() -> Self {
        // An emulator would show its own page tables.
        let pagemap = if memory::is_emulated() { None } else { File::open(pagemap::PATH) };
        Self { pagemap, trusts_mincore: knows_others_pages() }
    }

    /// Whether it can tell any untouched page from a touched one.
    pub fn is_informed(&self) -> bool {
        self.pagemap.is_some() || self.trusts_mincore
    }

    /// Visits the readable parts of `range` that have been touched. It may visit more, and a part twice.
    pub fn for_each_touched(&self, range: Range<usize>, by: TouchedBy, visit: &mut Visitor) {
        self.classify(range, by, &mut |pages, category| {
            if category == PAGE_IS_PRESENT {
                visit(pages);
            } else {
                readable::for_each_readable(pages, &mut *visit);
            }
        });
    }

    /// Whether a page of `range` may have been touched, whether or not it can be read now.
    pub fn is_any_touched(&self, range: Range<usize>, by: TouchedBy) -> bool {
        let mut touched = false;
        self.classify(range, by, &mut |_, _| touched = true);
        touched
    }

    /// Visits the guard regions in `range`, which is private memory whose protection allows reading.
    pub fn for_each_guard(&self, range: Range<usize>, visit: &mut Visitor) {
        if !memory::has_guard_regions() {
            return;
        }
        if self.scan(range.clone(), PAGE_IS_GUARD, &mut |pages, _| visit(pages)).is_none() {
            let mut probe = |pages, _| readable::for_each_unreadable(pages, visit);
            if self.scan(range.clone(), PAGE_IS_SWAPPED, &mut probe).is_none() {
                readable::for_each_unreadable(range, visit);
            }
        }
    }

    /// Visits the touched pages, as present or as [`UNCERTAIN`], by the cheapest means that works.
    fn classify(&self, range: Range<usize>, by: TouchedBy, visit: &mut pagemap::Visitor) {
        let is_own = by == TouchedBy::ThisProcess;
        if is_own && self.scan(range.clone(), PAGE_IS_PRESENT | PAGE_IS_SWAPPED, visit).is_some() {
            return;
        }
        if is_own
            && let Some(pagemap) = &self.pagemap
            && pagemap::read(pagemap, range.clone(), visit).is_some()
        {
            return;
        }
        if !self.trusts_mincore || by_mincore(range.clone(), visit).is_none() {
            visit(range, UNCERTAIN);
        }
    }

    fn scan(&self, range: Range<usize>, wanted: u32, visit: &mut pagemap::Visitor) -> Option<()> {
        pagemap::scan(self.pagemap.as_ref()?, range, 0, wanted, visit)
    }
}

/// Whether the pages of shared memory that another process touched can be told from the untouched ones.
pub fn knows_others_pages() -> bool {
    // An emulator answers in its host's pages, which may be smaller.
    sandbox::filter() == Filter::None && !memory::is_emulated() && !is_swapping()
}

fn is_swapping() -> bool {
    // SAFETY: zeros are a valid `sysinfo`, and it is writable.
    unsafe {
        let mut info: libc::sysinfo = core::mem::zeroed();
        libc::sysinfo(&mut info) != 0 || info.freeswap != info.totalswap
    }
}

/// Asks `mincore`, which calls every page of a file resident unless the user may write that file.
fn by_mincore(range: Range<usize>, visit: &mut pagemap::Visitor) -> Option<()> {
    let fill = |at: usize, entries: &mut [u8]| {
        // SAFETY: the call writes one entry for each page.
        unsafe {
            libc::mincore(at as *mut _, entries.len() * memory::system_page(), entries.as_mut_ptr()) == 0
        }
    };
    pagemap::for_each_run::<u8, 2048>(range, fill, |entry| if entry & 1 == 1 { UNCERTAIN } else { 0 }, visit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    const WRITTEN: [usize; 6] = [0, 255, 256, 2047, 2048, 4999];

    /// The numbers of the pages that `method` visits, in a mapping of which only [`WRITTEN`] were touched.
    fn found_by(method: impl Fn(Range<usize>, &mut pagemap::Visitor)) -> Vec<usize> {
        let page = memory::system_page();
        let start = memory::map(5000 * page).unwrap().as_ptr() as usize;
        let range = start..start + 5000 * page;
        // SAFETY: the mapping is ours.
        unsafe {
            memory::advise(range.clone(), libc::MADV_NOHUGEPAGE);
            for index in WRITTEN {
                ((start + index * page) as *mut u8).write(1);
            }
        }
        let mut found = Vec::new();
        method(range, &mut |part, _| found.extend(part.step_by(page).map(|at| (at - start) / page)));
        found
    }

    #[test]
    fn each_method_finds_just_the_written_pages() {
        let residence = Residence::open();
        if !residence.is_informed() {
            return std::eprintln!("skipped: this system does not tell which pages were touched");
        }
        assert_eq!(
            found_by(|range, visit| residence.classify(range, TouchedBy::ThisProcess, visit)),
            WRITTEN
        );
        if residence.trusts_mincore {
            assert_eq!(found_by(|range, visit| by_mincore(range, visit).unwrap()), WRITTEN);
        }
        if let Some(pagemap) = &residence.pagemap {
            assert_eq!(found_by(|range, visit| pagemap::read(pagemap, range, visit).unwrap()), WRITTEN);
        }
    }

    #[test]
    fn a_kernel_that_tracks_writes_can_scan() {
        if crate::sys::write_tracker::WriteTracker::open().is_err() {
            return std::eprintln!("skipped: the kernel may be too old to scan");
        }
        let residence = Residence::open();
        assert_eq!(found_by(|range, visit| residence.scan(range, PAGE_IS_PRESENT, visit).unwrap()), WRITTEN);
    }

    #[test]
    fn without_any_method_every_page_counts() {
        assert_eq!(
            found_by(|range, visit| Residence::CLOSED.classify(range, TouchedBy::ThisProcess, visit)).len(),
            5000
        );
    }
}
