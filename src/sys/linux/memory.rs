//! Mapping, releasing and reading memory.
//!
//! The program's memory is read with [`words`] and [`peek`], where [`for_each_readable`] or a [`Prober`] has
//! found it readable. Running threads may write to it meanwhile, as they do under any conservative
//! collector that marks concurrently, so those reads are volatile.

pub use super::batch_probe::{BatchProber, are_surely_readable};
use super::own_mappings;
pub use super::readable::{Prober, for_each_readable, is_mapped, is_readable};
use core::ffi::c_void;
use core::ops::Range;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::{MADV_GUARD_INSTALL, MADV_GUARD_REMOVE};

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// The system, or the heap limit, allows no more memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

impl core::fmt::Display for OutOfMemory {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        out.write_str("out of memory")
    }
}

impl core::error::Error for OutOfMemory {}

/// The size of the system's pages, which are not the heap's.
pub fn system_page() -> usize {
    unsafe extern "C" {
        safe fn getpagesize() -> i32;
    }
    getpagesize() as usize
}

fn mapped(result: *mut c_void) -> Result<NonNull<u8>, OutOfMemory> {
    NonNull::new(result.cast()).filter(|_| result != libc::MAP_FAILED).ok_or(OutOfMemory)
}

/// Maps zeroed memory anywhere. It is never a root.
pub fn map(bytes: usize) -> Result<NonNull<u8>, OutOfMemory> {
    let start = map_unlisted(bytes)?;
    list(start, bytes);
    Ok(start)
}

fn list(start: NonNull<u8>, bytes: usize) {
    let new_chunk = || map_unlisted(size_of::<own_mappings::Chunk>()).ok().map(NonNull::cast);
    own_mappings::add(start.as_ptr() as usize, bytes, new_chunk);
}

fn map_unlisted(bytes: usize) -> Result<NonNull<u8>, OutOfMemory> {
    // SAFETY: a new anonymous mapping disturbs nothing.
    mapped(unsafe { libc::mmap(null_mut(), bytes, READ_WRITE, ANONYMOUS, -1, 0) })
}

/// Maps zeroed memory at exactly these addresses, if they are vacant.
pub fn map_at(range: Range<usize>) -> Result<(), OutOfMemory> {
    let flags = ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: the flag keeps existing mappings in place.
    let start =
        mapped(unsafe { libc::mmap(range.start as *mut c_void, range.len(), READ_WRITE, flags, -1, 0) })?;
    if start.as_ptr() as usize == range.start {
        return Ok(());
    }
    // SAFETY: old kernels and emulators take the address as a hint; nothing uses what they gave instead.
    unsafe { unmap(start.as_ptr() as usize, range.len()) };
    Err(OutOfMemory)
}

/// Lets code run from read-write memory, unless the system's policy forbids it.
pub fn allow_execution(range: Range<usize>) {
    // SAFETY: no access is taken away.
    unsafe { libc::mprotect(range.start as *mut c_void, range.len(), READ_WRITE | libc::PROT_EXEC) };
}

/// Resizes a mapping, which may move.
///
/// # Safety
/// The mapping must come from [`map`], and nothing may refer into it.
pub unsafe fn remap(start: NonNull<u8>, old: usize, new: usize) -> Result<NonNull<u8>, OutOfMemory> {
    own_mappings::remove(start.as_ptr() as usize);
    // SAFETY: the mapping is ours, and no reference into it can dangle.
    let moved = mapped(unsafe { libc::mremap(start.as_ptr().cast(), old, new, libc::MREMAP_MAYMOVE) });
    match moved {
        Ok(moved) => list(moved, new),
        Err(OutOfMemory) => list(start, old),
    }
    moved
}

/// Removes a mapping.
///
/// # Safety
/// Nothing may use it again.
pub unsafe fn unmap(start: usize, bytes: usize) {
    own_mappings::remove(start);
    // SAFETY: the caller has given the mapping up.
    unsafe { libc::munmap(start as *mut c_void, bytes) };
}

/// Changes the protection of whole system pages.
///
/// # Safety
/// Nothing may need an access that this takes away.
pub unsafe fn protect(range: Range<usize>, protection: i32) -> bool {
    // SAFETY: the caller needs no access that goes.
    unsafe { libc::syscall(libc::SYS_mprotect, range.start, range.len(), protection) == 0 }
}

/// Gives the kernel advice about whole system pages. Returns whether it was taken.
///
/// # Safety
/// If the advice discards contents, nothing may need them.
pub(super) unsafe fn advise(range: Range<usize>, advice: i32) -> bool {
    // SAFETY: the caller can spare whatever the advice discards.
    unsafe { libc::syscall(libc::SYS_madvise, range.start, range.len(), advice) == 0 }
}

/// Whether this is an emulator such as QEMU's, which claims to follow any advice, even nonsense.
pub fn is_emulated() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        // SAFETY: the range is empty.
        ANSWER.store(unsafe { advise(0..0, -1) }.into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

/// Returns whole system pages to the system, but keeps their addresses. On success they read as zeros.
///
/// # Safety
/// Nothing may need their contents.
pub unsafe fn release(range: Range<usize>) -> bool {
    if is_emulated() {
        let (start, flags) = (range.start as *mut c_void, ANONYMOUS | libc::MAP_FIXED);
        // SAFETY: the caller has given up the contents that the new pages replace.
        return mapped(unsafe { libc::mmap(start, range.len(), READ_WRITE, flags, -1, 0) }).is_ok();
    }
    // SAFETY: the caller has given up the contents.
    unsafe { advise(range, libc::MADV_DONTNEED) }
}

/// Makes whole system pages of the heap readable and writable, whatever protection, protection key or guard
/// region the program gave them.
pub fn make_ordinary(range: Range<usize>) {
    // SAFETY: these calls only allow more.
    unsafe {
        if super::protection_keys::are_used() {
            libc::syscall(libc::SYS_pkey_mprotect, range.start, range.len(), READ_WRITE, 0);
        } else {
            protect(range.clone(), READ_WRITE);
        }
    }
    remove_guard_regions(range);
}

/// Whether the kernel has guard regions: pages that fault although their mapping allows access (Linux 6.13).
pub(super) fn has_guard_regions() -> bool {
    !is_emulated() && remove_guard_regions(0..0)
}

/// Makes the guard regions among whole system pages read as zeros. Returns whether it could.
pub(super) fn remove_guard_regions(range: Range<usize>) -> bool {
    // SAFETY: other pages keep their contents.
    unsafe { advise(range, MADV_GUARD_REMOVE as i32) }
}

/// Makes whole system pages a guard region. Returns whether it could.
///
/// # Safety
/// Nothing may need their contents, or access to them.
pub(super) unsafe fn install_guard_region(range: Range<usize>) -> bool {
    // SAFETY: the caller gives the pages up.
    unsafe { advise(range, MADV_GUARD_INSTALL as i32) }
}

/// The aligned words of `range`.
///
/// # Safety
/// The range must stay readable while the iterator is used.
#[inline]
pub unsafe fn words(range: Range<usize>) -> impl Iterator<Item = usize> {
    let aligned = range.start.next_multiple_of(super::WORD)..range.end & !(super::WORD - 1);
    // SAFETY: the caller keeps the range readable. The read is volatile because the memory is not Rust's.
    aligned.step_by(super::WORD).map(|at| unsafe { (at as *const usize).read_volatile() })
}

/// Reads a value of the program's or glibc's.
///
/// # Safety
/// `address` must be readable and aligned for `T`, and any bits must be a valid `T`.
pub unsafe fn peek<T>(address: usize) -> T {
    // SAFETY: the caller vouches for the address and for the type.
    unsafe { (address as *const T).read_volatile() }
}

/// The addresses that a value occupies.
pub fn range_of<T: ?Sized>(value: &T) -> Range<usize> {
    let start = core::ptr::from_ref(value).cast::<u8>() as usize;
    start..start + size_of_val(value)
}
