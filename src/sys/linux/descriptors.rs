//! The program's open descriptors. No question about one waits for a file system or a device.

use super::file::File;
use super::procfs;
use crate::sys::print::Text;
use core::ops::ControlFlow;

/// A descriptor of the program's, which may turn out to be closed.
pub struct Descriptor<'a> {
    pub number: i32,
    directory: &'a File,
}

/// How a descriptor lets the kernel or a device write to the process's pages, bypassing its page tables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pinning {
    /// An io_uring, whose requests go on while every thread is stopped.
    Ring,
    /// A file that is open for reading with `O_DIRECT`.
    DirectReads,
    /// A device that may keep pages for as long as it likes.
    Device,
}

/// The starts of the names of the files that are a [`Pinning::Device`].
const PINNING_DEVICES: [&str; 11] = [
    "anon_inode:[vfio",
    "/dev/vfio/",
    "/dev/iommu",
    "/dev/infiniband/",
    "/dev/vhost-vdpa",
    "/dev/nvidia",
    "/dev/kfd",
    "/dev/accel/",
    "/dev/video",
    "/dev/sg",
    "/dev/xdma",
];

impl Descriptor<'_> {
    /// How it can have pages pinned for writing, if it can.
    pub fn pinning(&self) -> Option<Pinning> {
        if !self.may_be_file_or_device() {
            return None;
        }
        let mut buffer = [0; 32];
        let name = self.name(&mut buffer);
        let reads_directly = |flags| flags & libc::O_DIRECT != 0 && flags & libc::O_ACCMODE != libc::O_WRONLY;
        if name.starts_with(b"anon_inode:[io_uring]") {
            Some(Pinning::Ring)
        } else if PINNING_DEVICES.iter().any(|start| name.starts_with(start.as_bytes())) {
            Some(Pinning::Device)
        } else {
            self.flags().is_some_and(reads_directly).then_some(Pinning::DirectReads)
        }
    }

    /// As much of its path, or of the kernel's description of it, as fits. It is empty if it is closed.
    pub fn name<'a>(&self, buffer: &'a mut [u8]) -> &'a [u8] {
        let entry = Text::<16>::format(format_args!("{}", self.number));
        // SAFETY: the entry is a C string, and the buffer has the room that the call is told of.
        let len = unsafe {
            libc::readlinkat(
                self.directory.descriptor(),
                entry.as_c_str().as_ptr(),
                buffer.as_mut_ptr().cast(),
                buffer.len(),
            )
        };
        buffer.get(..len as usize).unwrap_or_default()
    }

    /// The flags that `open` takes.
    fn flags(&self) -> Option<i32> {
        // SAFETY: the call only reads flags.
        let flags = unsafe { libc::syscall(libc::SYS_fcntl, self.number, libc::F_GETFL) };
        (flags >= 0).then_some(flags as i32)
    }

    /// False for a socket, a pipe or a closed descriptor. It costs a fraction of what [`Self::name`] does.
    fn may_be_file_or_device(&self) -> bool {
        let flags = libc::AT_EMPTY_PATH | libc::AT_STATX_DONT_SYNC;
        // SAFETY: zeros are a valid `statx`.
        let mut status: linux_raw_sys::general::statx = unsafe { core::mem::zeroed() };
        // SAFETY: the path is a C string, and `status` is writable.
        let result = unsafe {
            libc::syscall(
                libc::SYS_statx,
                self.number,
                c"".as_ptr(),
                flags,
                libc::STATX_TYPE,
                &raw mut status,
            )
        };
        if result != 0 {
            return super::errno() != libc::EBADF;
        }
        !matches!(u32::from(status.stx_mode) & libc::S_IFMT, libc::S_IFSOCK | libc::S_IFIFO)
    }
}

/// Visits the open descriptors, and perhaps closed ones, until `visit` breaks.
pub fn try_for_each(mut visit: impl FnMut(&Descriptor) -> ControlFlow<()>) -> Option<()> {
    /// Listing one descriptor in `/proc` costs about as much as asking about this many closed ones.
    const LISTING_COST: usize = 4;
    const FEW: usize = 64;
    let directory = File::open(c"/proc/thread-self/fd")?;
    let mut visit = |number: usize| visit(&Descriptor { number: number as i32, directory: &directory });
    // From Linux 6.2 on, the directory's size is the number of open descriptors.
    let open = directory.size().unwrap_or(0);
    if open > FEW
        && let [Some(slots)] = procfs::own_status(["FDSize:"])
        && (open..=LISTING_COST * open).contains(&slots)
    {
        let _ = (0..slots).try_for_each(visit);
        return Some(());
    }
    directory.try_for_each_entry(|entry| {
        procfs::number(entry.to_bytes(), 10).map_or(ControlFlow::Continue(()), &mut visit)
    })
}
