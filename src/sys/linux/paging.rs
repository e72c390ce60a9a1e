//! How the kernel backs memory: huge pages, and moving pages between addresses.

use super::memory::{self, advise};
use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

static ALLOWS_HUGE_PAGES: AtomicBool = AtomicBool::new(true);

/// Makes [`prefer_huge_pages`] refuse them instead, from now on.
pub fn forbid_huge_pages() {
    ALLOWS_HUGE_PAGES.store(false, Relaxed);
}

/// Whether [`forbid_huge_pages`] has not been called.
pub fn allows_huge_pages() -> bool {
    ALLOWS_HUGE_PAGES.load(Relaxed)
}

/// Asks for huge pages, which the system is free to refuse.
pub fn prefer_huge_pages(range: Range<usize>) {
    let advice = if allows_huge_pages() { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: either advice keeps the contents.
    unsafe { advise(range, advice) };
}

/// Stops the system from making huge pages in a range, even if it makes them by default. Any that exist stay.
pub fn refuse_huge_pages(range: Range<usize>) {
    // SAFETY: the advice keeps the contents.
    unsafe { advise(range, libc::MADV_NOHUGEPAGE) };
}

/// Joins small pages into huge ones now, in the parts of a range where those are not refused.
pub fn rejoin_huge_pages(range: Range<usize>) {
    // SAFETY: the advice keeps the contents.
    unsafe { advise(range, linux_raw_sys::general::MADV_COLLAPSE as i32) };
}

/// Moves the memory of whole system pages of one mapping to `to`, and leaves zeros behind. Linux can do that
/// from 5.7 on. A failure leaves the source as it was, but may leave the target zeroed or unmapped.
///
/// # Safety
/// Nothing may need the contents of the target, nor look for those of the source at their old address.
pub unsafe fn move_pages(from: Range<usize>, to: usize) -> bool {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP;
    // SAFETY: the caller gives up both contents. Releasing fails if memory is locked, and a move would then
    // unlock all of the source's mapping.
    unsafe {
        !memory::is_emulated()
            && memory::release(to..to + from.len())
            && libc::mremap(from.start as *mut c_void, from.len(), from.len(), flags, to) as usize == to
    }
}

/// Whether the four aligned bytes at `address` can be read and are not zero. It is safe even if another
/// thread protects the page at the same moment.
pub fn is_nonzero(address: usize) -> bool {
    let (compare, nobody) = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG, 0usize);
    super::valgrind::define(address..address + size_of::<u32>());
    // SAFETY: the kernel compares the word with zero, and then wakes and moves no waiter.
    let answer = unsafe { libc::syscall(libc::SYS_futex, address, compare, nobody, nobody, address, 0) };
    answer < 0 && super::errno() == libc::EAGAIN
}
