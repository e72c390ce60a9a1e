//! Arrays with an element for each object or pointer. They are read at random, so that without huge pages nearly
//! every access would miss the TLB.

const HUGE_PAGE: usize = 2 << 20;

pub(crate) fn with_capacity<T>(capacity: usize) -> Vec<T> {
    let mut array = Vec::with_capacity(capacity);
    let room = array.spare_capacity_mut().as_mut_ptr_range();
    let (start, end) =
        (room.start.addr().next_multiple_of(HUGE_PAGE), room.end.addr() / HUGE_PAGE * HUGE_PAGE);
    if start < end {
        // SAFETY: the range lies in the array, and the advice changes no contents. It may be refused.
        unsafe { libc::madvise(room.start.with_addr(start).cast(), end - start, libc::MADV_HUGEPAGE) };
    }
    array
}

pub(crate) fn filled<T: Clone>(value: T, len: usize) -> Vec<T> {
    let mut array = with_capacity(len);
    array.resize(len, value);
    array
}

/// Asks for an element to be brought into the cache. The index may be out of bounds.
#[inline(always)]
pub(crate) fn prefetch<T>(array: &[T], index: usize) {
    let address = array.as_ptr().wrapping_add(index);
    // SAFETY: a prefetch reads nothing and never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
