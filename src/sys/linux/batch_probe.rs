//! Probing many pages with one system call.
//!
//! `process_vm_writev` gathers its source as any system call reads its arguments: with the calling thread's rights,
//! and failing where the thread would fault. A byte from each page costs about 10 ns that way, where
//! `MADV_POPULATE_READ` takes ten times as long and a system call for each page thirty times.

use super::memory::{self, Prober, system_page};
use super::sandbox;
use super::syscall::{input, output, syscall};
use crate::sys::valgrind;
use core::ops::Range;
use linux_raw_sys::general::__NR_process_vm_writev;

/// The most addresses in one call, for which the stack needs 17 bytes each.
const MOST_PROBES: usize = 64;
/// Fewer addresses cost less if they are probed one by one.
const LEAST_PROBES: usize = 5;
/// The most ranges that wait in a [`BatchProber`].
const MOST_RANGES: usize = 16;
/// A longer range does not wait. It may never have been touched, and then each probe would take a page fault.
const LONGEST_RANGE: usize = 16 << 20;

/// Whether the call reaches the kernel itself. Even an inherited filter may kill for it.
fn may_gather() -> bool {
    !valgrind::is_running() && !memory::is_emulated() && !sandbox::is_filtered()
}

/// Returns true if the byte at each address can be read. False may also mean that the addresses are too few to
/// repay the call, or that it cannot be made.
pub fn are_surely_readable(mut addresses: impl Iterator<Item = usize>) -> bool {
    let (mut sources, mut bytes) = ([[0, 1]; MOST_PROBES], [0u8; MOST_PROBES]);
    let mut refill = |sources: &mut [[usize; 2]]| {
        let mut count = 0;
        for (source, address) in sources.iter_mut().zip(&mut addresses) {
            source[0] = address;
            count += 1;
        }
        count
    };
    let mut count = refill(&mut sources);
    if count < LEAST_PROBES || !may_gather() {
        return false;
    }
    let (caller, target) = (super::thread_id() as usize, [output(&mut bytes), MOST_PROBES]);
    while count > 0 {
        // SAFETY: each pair is an `iovec`. The kernel checks the sources, and writes only to `bytes`.
        let copied =
            unsafe { syscall(__NR_process_vm_writev, [caller, input(&sources), count, input(&target), 1]) };
        if copied != Ok(count) {
            return false;
        }
        count = refill(&mut sources);
    }
    true
}

/// Finds readable memory like a [`Prober`], but lets ranges wait until several can be probed together. So it
/// visits them in no fixed order, and the last ones only in [`BatchProber::flush`].
#[derive(Default)]
pub struct BatchProber {
    prober: Prober,
    waiting: [Range<usize>; MOST_RANGES],
    count: usize,
}

impl BatchProber {
    /// Has the longest readable parts of `range` visited, now or in a later call.
    #[inline]
    pub fn push(&mut self, range: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
        if range.is_empty() || range.len() > LONGEST_RANGE || self.prober.has_found(&range) {
            return self.prober.for_each_readable(range, visit);
        }
        self.waiting[self.count] = range;
        self.count += 1;
        if self.count == MOST_RANGES {
            self.flush(visit);
        }
    }

    /// Visits the longest readable parts of the ranges that wait.
    pub fn flush(&mut self, visit: &mut dyn FnMut(Range<usize>)) {
        let waiting = &self.waiting[..core::mem::take(&mut self.count)];
        let (page, mut last) = (system_page(), None);
        let pages = waiting.iter().flat_map(|range| (range.start & !(page - 1)..range.end).step_by(page));
        let is_readable = are_surely_readable(pages.filter(|&at| last.replace(at) != Some(at)));
        for range in waiting {
            if is_readable {
                visit(range.clone());
            } else {
                self.prober.for_each_readable(range.clone(), &mut *visit);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn the_call_vouches_for_readable_pages_wherever_it_may_be_made() {
        const PAGES: usize = 2 * MOST_PROBES + 1;
        let page = system_page();
        let start = memory::map(PAGES * page).unwrap().as_ptr() as usize;
        let pages = (0..PAGES).map(|index| start + index * page);
        assert_eq!(are_surely_readable(pages.clone()), may_gather());
        assert!(!are_surely_readable(pages.chain([0])));
    }

    #[test]
    fn one_protected_page_is_left_out_wherever_it_lies_in_a_batch() {
        const RANGES: usize = MOST_RANGES + 3;
        const PAGES_EACH: usize = 7;
        let page = system_page();
        let start = memory::map(RANGES * PAGES_EACH * page).unwrap().as_ptr() as usize;
        let at = |index: usize| start + index * page;
        // Each range has only a word in its first page and in its last.
        let ranges =
            (0..RANGES).map(|index| at(index * PAGES_EACH + 1) - 8..at((index + 1) * PAGES_EACH - 1) + 8);
        for index in 0..RANGES * PAGES_EACH {
            let hole = at(index)..at(index + 1);
            // SAFETY: the mapping is ours, and nothing reads the page.
            assert!(unsafe { memory::protect(hole.clone(), libc::PROT_NONE) });
            let (mut prober, mut found, mut expected) = (BatchProber::default(), Vec::new(), Vec::new());
            for range in ranges.clone() {
                expected.push(range.start..range.end.min(hole.start));
                expected.push(range.start.max(hole.end)..range.end);
                prober.push(range, &mut |part| found.push(part));
            }
            prober.flush(&mut |part| found.push(part));
            expected.retain(|part| !part.is_empty());
            found.sort_by_key(|part| part.start);
            assert_eq!(found, expected, "page {index}");
            // SAFETY: this only allows more.
            assert!(unsafe { memory::protect(hole, libc::PROT_READ) });
        }
    }
}
