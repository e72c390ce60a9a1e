//! Finding out which of the program's memory can be read, without risking a fault.
//!
//! No list of mappings can tell that: a page may be a guard region, lie past the end of its file, or carry a
//! protection key. So the kernel tries the access, with the calling thread's rights, and reports failure as
//! an error. An answer holds for as long as the threads that could change the mapping are stopped.

use super::memory::{self, system_page};
use core::ops::Range;

/// Whether every page of the range is mapped, readable or not.
pub fn is_mapped(range: Range<usize>) -> bool {
    let start = range.start & !(system_page() - 1);
    let Some(bytes) = range.end.checked_sub(start) else { return false };
    // SAFETY: with this flag Linux only checks the range.
    match unsafe { libc::syscall(libc::SYS_msync, start, bytes, libc::MS_ASYNC) } {
        0 => true,
        _ if super::errno() == libc::ENOMEM => false,
        // A filter refuses the call.
        _ => (start..range.end).step_by(system_page()).all(is_readable),
    }
}

/// The `futex` operation that only compares a word, when it is given no waiter to wake or move.
pub(super) const COMPARE_WORD: i32 = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;

/// Whether the word at `address` can be read.
pub fn is_readable(address: usize) -> bool {
    let word = address & !(super::WORD - 1);
    // SAFETY: the kernel reads the word, and then wakes and moves no waiter.
    let answer = unsafe { libc::syscall(libc::SYS_futex, word, COMPARE_WORD, 0usize, 0usize, word, 0) };
    answer == 0 || super::errno() != libc::EFAULT
}

/// Visits, in order, the longest parts of `range` that can be read.
pub fn for_each_readable(range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    let mut start = range.start;
    for_each_unreadable(range.clone(), &mut |gap| {
        if start < gap.start {
            visit(start..gap.start);
        }
        start = gap.end;
    });
    if start < range.end {
        visit(start..range.end);
    }
}

/// Visits, in order, whole pages that overlap `range` and cannot be read.
pub(super) fn for_each_unreadable(range: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
    /// A range that fails as a whole is tried again in this many pieces.
    const PIECES: usize = 16;
    let page = system_page();
    let first = range.start & !(page - 1);
    if range.is_empty() {
        return;
    }
    let pages = (range.end - first).div_ceil(page);
    // SAFETY: contents are kept. The call fails if any page cannot be read, or belongs to a device.
    let is_all_readable = || unsafe { memory::advise(first..range.end, libc::MADV_POPULATE_READ) };
    if pages > 2 && !memory::is_emulated() && is_all_readable() {
        return;
    }
    if pages <= 4 * PIECES {
        for at in (first..range.end).step_by(page).filter(|&at| !is_readable(at)) {
            visit(at..at.saturating_add(page));
        }
        return;
    }
    let step = pages.div_ceil(PIECES) * page;
    for at in (first..range.end).step_by(step) {
        for_each_unreadable(at..range.end.min(at.saturating_add(step)), visit);
    }
}

/// Finds readable memory like [`for_each_readable`], with no system call for a range that lies in the pages
/// that it found last. It must not outlive the pause in which it was made.
#[derive(Default)]
pub struct Prober {
    readable: Range<usize>,
}

impl Prober {
    /// Whether `range` lies in the pages that were last found readable.
    #[inline]
    pub(super) fn has_found(&self, range: &Range<usize>) -> bool {
        self.readable.start <= range.start && range.end <= self.readable.end
    }

    /// Visits, in order, the longest parts of `range` that can be read.
    pub fn for_each_readable(&mut self, range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        if self.has_found(&range) {
            return visit(range);
        }
        let page = system_page();
        for_each_readable(range, |part| {
            self.readable = part.start / page * page..part.end.next_multiple_of(page);
            visit(part);
        });
    }

    /// The word at `address`, if it can be read.
    pub fn word(&mut self, address: usize) -> Option<usize> {
        let range = address..address.checked_add(super::WORD)?;
        let mut is_whole = false;
        self.for_each_readable(range.clone(), |part| is_whole = part == range);
        // SAFETY: all of the word has just been found readable.
        is_whole.then(|| unsafe { (address as *const usize).read_unaligned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn the_parts_between_protected_pages_are_found_exactly() {
        let page = system_page();
        let start = memory::map(3000 * page).unwrap().as_ptr() as usize;
        let at = |index: usize| start + index * page;
        for index in [1, 2, 188, 2998] {
            // SAFETY: the mapping is ours, and nothing reads these pages.
            assert!(unsafe { memory::protect(at(index)..at(index + 1), libc::PROT_NONE) });
        }
        let mut parts = Vec::new();
        let mut prober = Prober::default();
        prober.for_each_readable(start + 8..at(3000) - 8, |part| parts.push(part));
        assert_eq!(parts, [start + 8..at(1), at(3)..at(188), at(189)..at(2998), at(2999)..at(3000) - 8]);
        assert_eq!(
            [at(2999), at(2999) - 4, at(1)].map(|address| prober.word(address)),
            [Some(0), None, None]
        );
    }
}
