//! Moving memory to disk while it keeps its addresses and its contents.
//!
//! The contents go to a file without a name, which is mapped privately in their place and then closed. A file is
//! never written again where it is mapped. So it needs no descriptor that the program could close, a forked child
//! shares it safely, and the kernel deletes it with its last mapping.

use super::file::File;
use super::residence::{Residence, TouchedBy};
use super::{memory, sandbox};
use core::ffi::{CStr, c_void};
use core::ops::Range;

/// A file takes no more once it has this size, because any page that is still mapped keeps all of it on disk.
const FULL_FILE: usize = 32 << 20;
/// A file system is left a tenth of its size, or this much if that is less.
const LEFT_FREE: u64 = 4 << 30;

/// The memory is as it was, because no directory has room for it.
pub struct NoStorage;

/// Which pages of a range may not be zero.
#[derive(Clone, Copy)]
pub enum Contents<'a> {
    /// It is anonymous memory, so only those that have been touched.
    Anonymous(&'a Residence),
    /// It has been spilled before, so any.
    Spilled,
}

/// A series of writes during which the program does not run. Dropping it closes its descriptor.
pub struct Spill<'a> {
    /// The directories that have not failed yet, best first.
    directories: &'a [&'a CStr],
    /// The file that is being filled, and its size.
    file: Option<(File, usize)>,
}

impl<'a> Spill<'a> {
    pub fn new(directories: &'a [&'a CStr]) -> Self {
        Self { directories: if sandbox::allows_optional_calls() { directories } else { &[] }, file: None }
    }

    /// Moves whole system pages out of memory.
    ///
    /// # Safety
    /// The range must be private, readable and writable, and neither a thread nor a device may write to it meanwhile.
    pub unsafe fn save(&mut self, range: Range<usize>, contents: Contents) -> Result<(), NoStorage> {
        while let [directory, others @ ..] = self.directories {
            let open = self.file.take().filter(|&(_, size)| size < FULL_FILE);
            if let Some((file, size)) = open.or_else(|| Some((create(directory)?, 0)))
                && has_room(&file, size, range.len())
                && write(&file, size, range.clone(), contents)
            {
                let (rights, flags) =
                    (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED);
                let start = range.start as *mut c_void;
                // SAFETY: the file holds what the range does, and by the caller's promise that has not changed.
                let mapped =
                    unsafe { libc::mmap(start, range.len(), rights, flags, file.descriptor(), size as _) };
                if mapped == start {
                    self.file = Some((file, size + range.len()));
                    return Ok(());
                }
                // Before Linux 6.12 a failure could take the old mapping away.
                assert!(memory::is_mapped(range.clone()), "the system lost memory that was moving to a file");
            }
            self.directories = others;
        }
        Err(NoStorage)
    }
}

fn create(directory: &CStr) -> Option<File> {
    let flags = libc::O_TMPFILE | libc::O_EXCL | libc::O_RDWR | libc::O_CLOEXEC;
    // SAFETY: `directory` is a C string.
    File::adopt(unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, directory.as_ptr(), flags, 0o600) })
}

/// Whether a file of `size` bytes is on a disk, and may grow by `more`.
fn has_room(file: &File, size: usize, more: usize) -> bool {
    use linux_raw_sys::general::{RAMFS_MAGIC, TMPFS_MAGIC};
    // SAFETY: zeros are valid in both structures, and both are writable.
    let (system, limit) = unsafe {
        let (mut system, mut limit) =
            (core::mem::zeroed::<libc::statfs>(), core::mem::zeroed::<libc::rlimit>());
        if libc::fstatfs(file.descriptor(), &mut system) != 0
            || libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) != 0
        {
            return false;
        }
        (system, limit)
    };
    let bytes = |blocks: u64| blocks.saturating_mul(system.f_bsize as u64);
    ![TMPFS_MAGIC, RAMFS_MAGIC].contains(&(system.f_type as u32))
        && bytes(system.f_bavail) >= more as u64 + LEFT_FREE.min(bytes(system.f_blocks) / 10)
        // Passing this limit would send the program SIGXFSZ.
        && (size + more) as u64 <= limit.rlim_cur
}

/// Appends `range` to a file of `size` bytes, with holes for pages that are known to be zero.
fn write(file: &File, size: usize, range: Range<usize>, contents: Contents) -> bool {
    // SAFETY: the file is ours, and only grows.
    let mut is_whole = unsafe { libc::ftruncate(file.descriptor(), (size + range.len()) as _) } == 0;
    let mut write_part = |mut part: Range<usize>| {
        while is_whole && !part.is_empty() {
            let offset = size + (part.start - range.start);
            // SAFETY: the kernel only reads the part.
            let count = unsafe {
                libc::syscall(libc::SYS_pwrite64, file.descriptor(), part.start, part.len(), offset)
            };
            is_whole = count > 0;
            part.start += count.max(0) as usize;
        }
    };
    match contents {
        Contents::Anonymous(residence) => {
            residence.for_each_touched(range.clone(), TouchedBy::ThisProcess, &mut write_part)
        }
        Contents::Spilled => write_part(range.clone()),
    }
    is_whole
}

/// Whether the program has locked any of these system pages into memory.
pub fn is_locked(range: Range<usize>) -> bool {
    // SAFETY: with these flags Linux changes nothing, and fails on a locked page.
    unsafe {
        libc::syscall(libc::SYS_msync, range.start, range.len(), libc::MS_ASYNC | libc::MS_INVALIDATE) != 0
    }
}

/// Puts new anonymous memory in the place of whole system pages. Returns false if the system refuses.
///
/// # Safety
/// Nothing may need their contents.
pub unsafe fn replace_with_zeros(range: Range<usize>) -> bool {
    let (start, flags) =
        (range.start as *mut c_void, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED);
    // SAFETY: the caller gives up what is mapped there.
    unsafe { libc::mmap(start, range.len(), libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == start }
}
