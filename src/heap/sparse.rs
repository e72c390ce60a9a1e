//! Big objects that the program has hardly written. Reading one whole would cost a fault for every page.

use super::pages::looks_written;
use crate::sys::memory;
use crate::sys::residence::{Residence, TouchedBy};
use core::ops::Range;

/// A smaller object is read in less time than it takes to ask the kernel about it.
const LEAST_SPARSE: usize = 512 << 10;

/// Whether [`for_each_touched`] is likely to be quicker than reading all of an object. It makes no system call.
///
/// # Safety
/// The object must be readable, and the world stopped.
#[inline(always)]
pub unsafe fn is_sparse(object: &Range<usize>) -> bool {
    let pages = || {
        let page = memory::system_page();
        object.start.next_multiple_of(page)..object.end / page * page
    };
    // SAFETY: these are whole system pages of the readable object.
    object.len() >= LEAST_SPARSE && !unsafe { looks_written(pages()) }
}

/// Visits the parts of an object that may hold anything but zeros. The world must be stopped, and the caller
/// must not be a helper thread, since a system call may set `errno`.
#[cold]
pub fn for_each_touched(object: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
    let page = memory::system_page();
    let pages = object.start / page * page..object.end.next_multiple_of(page);
    Residence::open().for_each_touched(pages, TouchedBy::ThisProcess, &mut |part| {
        visit(part.start.max(object.start)..part.end.min(object.end));
    });
}
