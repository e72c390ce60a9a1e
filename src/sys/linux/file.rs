//! Descriptors, through raw system calls, because glibc's wrappers are cancellation points.

use super::sandbox;
use core::ffi::CStr;
use core::mem::ManuallyDrop;
use core::ops::ControlFlow;

/// An open descriptor, closed when dropped.
pub struct File(i32);

impl File {
    /// Opens `path` for reading, unless the program has sandboxed itself.
    pub fn open(path: &CStr) -> Option<Self> {
        if sandbox::allows_optional_calls() { Self::open_unchecked(path) } else { None }
    }

    /// Opens `path` for reading, for a caller that has just made sure that the sandbox allows it.
    pub(super) fn open_unchecked(path: &CStr) -> Option<Self> {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        // SAFETY: `path` is a C string.
        Self::adopt(unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) })
    }

    /// Takes over the result of a system call that opens a descriptor.
    pub fn adopt(result: libc::c_long) -> Option<Self> {
        (result >= 0).then(|| Self(result as i32))
    }

    pub fn descriptor(&self) -> i32 {
        self.0
    }

    /// Reads into `buffer`. An empty result is the end of the file, and `None` an error.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: the buffer is writable.
        let count = unsafe { libc::syscall(libc::SYS_read, self.0, buffer.as_mut_ptr(), buffer.len()) };
        buffer.get(..usize::try_from(count).ok()?)
    }

    /// Makes an `ioctl`, and returns its result unless it failed.
    ///
    /// # Safety
    /// `T` must be the request's type of argument, and what the request does must be sound.
    pub(super) unsafe fn control<T>(&self, request: u32, argument: &mut T) -> Option<usize> {
        // SAFETY: the caller vouches for the request, and the argument is writable.
        let result =
            unsafe { libc::syscall(libc::SYS_ioctl, self.0, request, core::ptr::from_mut(argument)) };
        usize::try_from(result).ok()
    }

    /// Visits each line, cut to 256 bytes. `None` means that the file could not be read to its end.
    pub fn for_each_line(&self, mut visit: impl FnMut(&[u8])) -> Option<()> {
        self.try_for_each_line(|line| {
            visit(line);
            ControlFlow::Continue(())
        })
    }

    /// Visits each line, cut to 256 bytes, until `visit` breaks. `None` means that reading failed.
    pub fn try_for_each_line(&self, mut visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> Option<()> {
        let (mut buffer, mut line, mut len) = ([0; 2048], [0; 256], 0);
        loop {
            let bytes = self.read(&mut buffer)?;
            if bytes.is_empty() {
                return Some(());
            }
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                let text = piece.strip_suffix(b"\n").unwrap_or(piece);
                let count = text.len().min(line.len() - len);
                line[len..][..count].copy_from_slice(&text[..count]);
                len += count;
                if text.len() < piece.len() && visit(&line[..core::mem::take(&mut len)]).is_break() {
                    return Some(());
                }
            }
        }
    }

    /// Visits the name of each entry of a directory, until `visit` breaks. `None` means that reading failed.
    pub fn try_for_each_entry(&self, mut visit: impl FnMut(&CStr) -> ControlFlow<()>) -> Option<()> {
        let mut buffer = [0u8; 1024];
        loop {
            // SAFETY: the buffer is writable.
            let count =
                unsafe { libc::syscall(libc::SYS_getdents64, self.0, buffer.as_mut_ptr(), buffer.len()) };
            let mut entries = buffer.get(..usize::try_from(count).ok()?)?;
            if entries.is_empty() {
                return Some(());
            }
            while !entries.is_empty() {
                // An entry is its inode, its offset, its length, its type and its name.
                let len = usize::from(u16::from_ne_bytes([entries[16], entries[17]]));
                if visit(CStr::from_bytes_until_nul(&entries[19..len]).ok()?).is_break() {
                    return Some(());
                }
                entries = &entries[len..];
            }
        }
    }

    /// The device and inode, which tell whether a descriptor still names the same file.
    pub fn identity(&self) -> Option<(u64, u64)> {
        self.status().map(|status| (status.st_dev, status.st_ino))
    }

    pub(super) fn size(&self) -> Option<usize> {
        self.status().map(|status| status.st_size as usize)
    }

    fn status(&self) -> Option<libc::stat> {
        // SAFETY: zeros are a valid `stat`, and it is writable.
        unsafe {
            let mut status: libc::stat = core::mem::zeroed();
            (libc::fstat(self.0, &mut status) == 0).then_some(status)
        }
    }

    /// Moves to a high number if one is free, out of the way of programs that count on low ones.
    pub fn out_of_the_way(self) -> Self {
        // The kernel's table starts with 64. Growing it under other threads takes many milliseconds.
        let least = if super::threads::is_single_threaded() { 900 } else { 60 };
        // SAFETY: duplicating a descriptor that we own disturbs nothing.
        Self::adopt(unsafe { libc::syscall(libc::SYS_fcntl, self.0, libc::F_DUPFD_CLOEXEC, least) })
            .unwrap_or(self)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}

/// A descriptor that stays open while the program runs. The program may close it and reuse its number.
pub(super) struct Kept {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
}

impl Kept {
    pub fn new(file: File) -> Option<Self> {
        let file = file.out_of_the_way();
        Some(Self { identity: file.identity()?, file: ManuallyDrop::new(file) })
    }

    /// The file, unless the program has closed it.
    pub fn get(&self) -> Option<&File> {
        (self.file.identity() == Some(self.identity)).then_some(&self.file)
    }

    /// The file, for a caller that has called [`Kept::get`] since the program last ran.
    pub fn get_unchecked(&self) -> &File {
        &self.file
    }

    /// Takes the file out, unless the program has closed it.
    pub fn into_file(self) -> Option<File> {
        let this = ManuallyDrop::new(self);
        this.get().map(|file| File(file.0))
    }

    /// The descriptor, which stays open, and its identity.
    pub fn into_parts(self) -> (i32, (u64, u64)) {
        let this = ManuallyDrop::new(self);
        (this.file.0, this.identity)
    }

    /// Undoes [`Kept::into_parts`].
    pub fn from_parts(descriptor: i32, identity: (u64, u64)) -> Self {
        Self { file: ManuallyDrop::new(File(descriptor)), identity }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) }
        }
    }
}
