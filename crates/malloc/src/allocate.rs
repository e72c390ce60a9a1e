//! glibc's allocation interface. Each function does what its manual page says.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use crate::collector::{self, tidemark_allocate};
use crate::entry::Frame;
use crate::terms::Function;
use crate::{errno, next, set_errno};

/// Exports each name as a jump to a function that also gets the caller's registers.
macro_rules! exports {
    ($($($name:ident)|+ => $target:tt;)*) => { $($(exports!(@one $name $target);)+)* };
    (@one $name:ident ($($target:tt)*)) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name() {
            $crate::entry::jump_with_caller!($($target)*)
        }
    };
}
pub(crate) use exports;

exports! {
    malloc | __libc_malloc => (collector::tidemark_malloc);
    calloc | __libc_calloc => (collector::tidemark_calloc);
    realloc | __libc_realloc => (collector::tidemark_realloc);
    reallocarray => (collector::tidemark_realloc_array);
    free | __libc_free | cfree | free_sized | free_aligned_sized => (collector::tidemark_free, Function::Free);
    memalign | __libc_memalign => (rounding_alignment);
    aligned_alloc => (exact_alignment);
    posix_memalign => (returning_error);
    valloc | __libc_valloc => (page_aligned);
    pvalloc | __libc_pvalloc => (whole_pages);
}

type Block = *mut c_void;

fn fail(error: c_int) -> Block {
    set_errno(error);
    null_mut()
}

/// `memalign`, which takes the next power of two.
extern "C-unwind" fn rounding_alignment(
    align: usize,
    size: usize,
    _: usize,
    pc: usize,
    frame: Frame,
) -> Block {
    exact_alignment(align.checked_next_power_of_two().unwrap_or(0), size, 0, pc, frame)
}

/// `aligned_alloc`.
extern "C-unwind" fn exact_alignment(align: usize, size: usize, _: usize, pc: usize, frame: Frame) -> Block {
    if !align.is_power_of_two() {
        return fail(libc::EINVAL);
    }
    // SAFETY: the alignment is a power of two, and the registers are those of a caller that is still waiting.
    unsafe { tidemark_allocate(size, align, Function::Memalign, pc, frame) }
}

/// `posix_memalign`, which leaves `errno` alone, and `*out` too if it fails.
unsafe extern "C-unwind" fn returning_error(
    out: *mut Block,
    align: usize,
    size: usize,
    pc: usize,
    frame: Frame,
) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    let before = errno();
    let block = exact_alignment(align, size, 0, pc, frame);
    set_errno(before);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the program passes a writable place.
    unsafe { out.write(block) };
    0
}

/// `valloc`.
extern "C-unwind" fn page_aligned(size: usize, _: usize, _: usize, pc: usize, frame: Frame) -> Block {
    exact_alignment(page_size(), size, 0, pc, frame)
}

/// `pvalloc`.
extern "C-unwind" fn whole_pages(size: usize, _: usize, _: usize, pc: usize, frame: Frame) -> Block {
    match size.checked_next_multiple_of(page_size()) {
        Some(size) => page_aligned(size, 0, 0, pc, frame),
        None => fail(libc::ENOMEM),
    }
}

pub fn page_size() -> usize {
    // SAFETY: reading the auxiliary vector has no precondition.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn malloc_usable_size(block: Block) -> usize {
    collector::tidemark_usable_size(block)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn malloc_trim(spare: usize) -> c_int {
    let before = collector::tidemark_totals().heap_bytes;
    collector::tidemark_trim(spare);
    c_int::from(collector::tidemark_totals().heap_bytes < before)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn mallopt(parameter: c_int, value: c_int) -> c_int {
    collector::tidemark_tune(parameter, value);
    1
}

#[unsafe(no_mangle)]
extern "C-unwind" fn mallinfo2() -> libc::mallinfo2 {
    let totals = collector::tidemark_totals();
    libc::mallinfo2 {
        arena: totals.heap_bytes,
        uordblks: totals.used_bytes,
        fordblks: totals.heap_bytes.saturating_sub(totals.used_bytes),
        // SAFETY: the structure holds only integers.
        ..unsafe { core::mem::zeroed() }
    }
}

/// The counts wrap, as glibc's do.
#[unsafe(no_mangle)]
extern "C-unwind" fn mallinfo() -> libc::mallinfo {
    let wide = mallinfo2();
    libc::mallinfo {
        arena: wide.arena as c_int,
        uordblks: wide.uordblks as c_int,
        fordblks: wide.fordblks as c_int,
        // SAFETY: the structure holds only integers.
        ..unsafe { core::mem::zeroed() }
    }
}

/// glibc unmaps a large block when it is freed, so programs get away with leaving a guard page in one.
/// The collector has to know, since it uses the pages again.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mprotect(address: *mut c_void, length: usize, protection: c_int) -> c_int {
    if protection & libc::PROT_WRITE == 0 {
        collector::tidemark_note_protection(address, length, 0);
    }
    // SAFETY: the program's own call.
    unsafe { next::mprotect(address, length, protection) }
}

/// Tells the collector of a page that gets a protection key, for the reason that [`mprotect`] gives.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pkey_mprotect(
    address: *mut c_void,
    length: usize,
    protection: c_int,
    key: c_int,
) -> c_int {
    if protection & libc::PROT_WRITE == 0 || key > 0 {
        collector::tidemark_note_protection(address, length, key);
    }
    // SAFETY: the program's own call.
    unsafe { next::pkey_mprotect(address, length, protection, key) }
}

/// Tells the collector of a guard region, for the reason that [`mprotect`] gives. And a block that has moved to
/// disk is a mapping of a file, for which some advice has another meaning.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn madvise(address: *mut c_void, length: usize, advice: c_int) -> c_int {
    const MADV_GUARD_INSTALL: c_int = 102;
    if advice == MADV_GUARD_INSTALL {
        collector::tidemark_note_protection(address, length, 0);
    }
    // SAFETY: the program's own call.
    unsafe {
        if collector::tidemark_advise(address, length, advice) {
            0
        } else {
            next::madvise(address, length, advice)
        }
    }
}
