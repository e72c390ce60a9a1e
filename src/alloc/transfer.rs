//! Moving the contents of an object that is being replaced by a larger one.

use crate::heap::pages::looks_written;
use crate::heap::space::SPACE;
use crate::heap::{Object, PAGE, cards};
use crate::lock::lock;
use crate::sys::SavedErrno;
use core::ptr::NonNull;

/// Less than this is simply copied.
const LEAST_MOVED: usize = 1 << 20;
/// Less than this is moved only if it is sparse, where a copy would bring in pages that were never used.
const LEAST_MOVED_IF_WRITTEN: usize = 4 << 20;
/// Where pages cannot be moved, this many are copied at a time, and then released.
const PIECE: usize = (2 << 20) / PAGE;

/// Gives `to` the first `bytes` of `from`. A big object is never held twice: the kernel moves its pages, or
/// they are released as they are copied.
///
/// # Safety
/// `to` must be a new object of at least `bytes`, and `from` must have that many. The caller frees `from`
/// next, which may by then be shorter and have lost its contents. No page of it may be protected.
#[inline(always)]
pub unsafe fn move_contents(from: Object, to: NonNull<u8>, bytes: usize) {
    // SAFETY: the caller owns both objects, which hold that many bytes.
    unsafe {
        let left = if bytes >= LEAST_MOVED { move_tail(from, to, bytes) } else { bytes };
        to.as_ptr().copy_from_nonoverlapping(from.start as *const u8, left);
        cards::wrote(to.addr().get(), left);
    }
}

/// Moves all but the first page, from the end down, if that pays. Returns how many bytes are left to copy.
///
/// # Safety
/// As for [`move_contents`].
#[cold]
unsafe fn move_tail(from: Object, to: NonNull<u8>, bytes: usize) -> usize {
    let _errno = SavedErrno::save();
    let address = to.as_ptr() as usize;
    let (source, target) = (from.span().first_page(), SPACE.pages_of(address..address).start);
    // A tracing function must see its object whole.
    if !address.is_multiple_of(PAGE) || from.kind().traits().has_tracing_function() {
        return bytes;
    }
    let mut left = bytes / PAGE;
    // SAFETY: the caller owns both objects. Each step touches only their first `bytes`, and the target's pages
    // below `left` hold nothing yet.
    unsafe {
        if bytes < LEAST_MOVED_IF_WRITTEN && looks_written(SPACE.addresses(source..source + left)) {
            return bytes;
        }
        if !lock().heap().pages.is_worth_replacing(target..target + left) {
            return bytes;
        }
        let copy = |start: usize, end: usize| {
            to.as_ptr().add(start).copy_from_nonoverlapping((from.start + start) as *const u8, end - start);
            cards::wrote(address + start, end - start);
        };
        copy(left * PAGE, bytes);
        let mut may_remap = true;
        while left > 1 {
            let mut moved = 0;
            if may_remap {
                // No collection may come between the move and its record.
                let locked = lock();
                moved = locked.heap().pages.remap_last(source + 1..source + left, target + 1);
                cards::wrote(address + (left - moved) * PAGE, moved * PAGE);
                may_remap = moved > 0;
            }
            if moved == 0 {
                moved = PIECE.min(left - 1);
                copy((left - moved) * PAGE, left * PAGE);
            }
            left -= moved;
            lock().heap().release_tail(from, left);
        }
    }
    PAGE
}
