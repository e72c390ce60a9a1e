//! Learning which pages the program has written, without a write barrier.
//!
//! On Linux this is `userfaultfd` in asynchronous write-protect mode, read with `PAGEMAP_SCAN`. The kernel
//! resolves the faults itself, so no signal is raised and system calls can write to watched pages. Any
//! failure means that writes may have gone unseen.

mod audit;
mod mappings;
mod trial;

use super::birthmark::Birthmark;
use super::file::{File, Kept};
use super::pagemap;
use super::sandbox::{self, Filter};
pub use audit::{Effort, Pins, audit};
use core::fmt;
use core::ops::Range;
use linux_raw_sys::general as linux;
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};

/// Why writes cannot be tracked. It displays as the cause and the remedy.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Refusal {
    Unsupported,
    /// A seccomp filter or a security module denies `userfaultfd`.
    Forbidden,
    /// The program has added a seccomp filter.
    Sandboxed,
    /// `/proc` is out of reach, or descriptors or memory have run out.
    Unavailable,
    /// The kernel or a device may write to the heap without going through the page tables.
    Pinned,
    /// A file or shared memory is mapped over a part of the heap.
    Aliased,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Unsupported => {
                "userfaultfd cannot track writes here; that needs Linux 6.7 (6.10 on aarch64), and no emulator \
                 or Valgrind"
            }
            Self::Forbidden => {
                "the sandbox denies userfaultfd; allow that system call in its seccomp profile, as \
                 docs/sandboxes.md shows"
            }
            Self::Sandboxed => {
                "the program added a seccomp filter, which may kill for userfaultfd; if it allows the calls in \
                 docs/sandboxes.md, set TIDEMARK_IGNORE_SECCOMP=1"
            }
            Self::Unavailable => {
                "userfaultfd or /proc/thread-self could not be opened; mount /proc, keep the process dumpable \
                 and leave four descriptors free"
            }
            Self::Pinned => {
                "io_uring, direct I/O or a device may write to pinned pages unseen; if such writes never store \
                 pointers, set TIDEMARK_IGNORE_PINS=1"
            }
            Self::Aliased => "a file or shared memory is mapped over the heap; map it elsewhere",
        })
    }
}

/// Write tracking for one address space. Dropping it ends all watching.
pub struct WriteTracker {
    faults: Kept,
    pagemap: Kept,
    birthmark: Birthmark,
}

impl WriteTracker {
    pub fn open() -> Result<Self, Refusal> {
        // Valgrind does not know the call, and says so at length.
        if super::valgrind::is_running() {
            return Err(Refusal::Unsupported);
        }
        match sandbox::filter() {
            Filter::None => {}
            Filter::Inherited => trial::run_once(Self::make_every_call)?,
            Filter::Added => return Err(Refusal::Sandboxed),
        }
        Self::with_pagemap(File::open_unchecked(pagemap::PATH))
    }

    fn with_pagemap(pagemap: Option<File>) -> Result<Self, Refusal> {
        let flags = linux::O_CLOEXEC | linux::UFFD_USER_MODE_ONLY;
        // SAFETY: the call only opens a descriptor.
        let Some(faults) = File::adopt(unsafe { libc::syscall(libc::SYS_userfaultfd, flags) }) else {
            return Err(match super::errno() {
                libc::EPERM | libc::EACCES => Refusal::Forbidden,
                libc::EMFILE | libc::ENFILE | libc::ENOMEM => Refusal::Unavailable,
                // Some profiles answer the calls that they do not list with this.
                libc::ENOSYS if sandbox::filter() != Filter::None => Refusal::Forbidden,
                _ => Refusal::Unsupported,
            });
        };
        let features = linux::UFFD_FEATURE_WP_ASYNC | linux::UFFD_FEATURE_WP_UNPOPULATED;
        let mut handshake =
            linux::uffdio_api { api: linux::UFFD_API.into(), features: features.into(), ioctls: 0 };
        // SAFETY: the argument has the request's type.
        unsafe { faults.control(UFFDIO_API, &mut handshake) }.ok_or(Refusal::Unsupported)?;
        Ok(Self {
            faults: Kept::new(faults).ok_or(Refusal::Unavailable)?,
            pagemap: pagemap.and_then(Kept::new).ok_or(Refusal::Unavailable)?,
            birthmark: Birthmark::new().ok_or(Refusal::Unavailable)?,
        })
    }

    /// Makes each system call that tracking can make, to see whether a filter kills for one.
    fn make_every_call(pagemap: Option<File>) {
        let Ok(tracker) = Self::with_pagemap(pagemap) else { return };
        let page = tracker.birthmark.page();
        tracker.register(page.clone());
        tracker.watch(page.clone());
        tracker.for_each_written(page.clone(), |_| {});
        let _ = audit(page, Pins::MayHidePointers, Effort::Brief);
    }

    /// Whether the other methods may be called. Ask whenever the program has run, since it may have
    /// forked, closed the descriptors or added a seccomp filter.
    pub fn is_intact(&self) -> bool {
        !self.birthmark.was_wiped()
            && sandbox::allows_optional_calls()
            && self.faults.get().is_some()
            && self.pagemap.get().is_some()
    }

    /// Prepares a range for watching. Mapping anything over it undoes that, and then the other methods fail.
    pub fn register(&self, range: Range<usize>) -> Option<()> {
        let mode = linux::UFFDIO_REGISTER_MODE_WP.into();
        let mut request = linux::uffdio_register { range: to_kernel(range), mode, ioctls: 0 };
        // SAFETY: the argument has the request's type, and this mode changes no contents.
        unsafe { self.faults.get_unchecked().control(UFFDIO_REGISTER, &mut request) }.map(drop)
    }

    /// Makes whole system pages count as unwritten until their next write. That is reliable only if an
    /// [`audit`] afterwards finds nothing.
    pub fn watch(&self, range: Range<usize>) -> Option<()> {
        const UFFDIO_WRITEPROTECT_MODE_WP: u64 = 1;
        self.write_protect(range, UFFDIO_WRITEPROTECT_MODE_WP)
    }

    /// Makes whole system pages count as written, so that writing them takes no fault.
    pub fn unwatch(&self, range: Range<usize>) -> Option<()> {
        self.write_protect(range, 0)
    }

    fn write_protect(&self, range: Range<usize>, mode: u64) -> Option<()> {
        let mut request = linux::uffdio_writeprotect { range: to_kernel(range), mode };
        // SAFETY: the argument has the request's type, and the kernel resolves the faults by itself.
        unsafe { self.faults.get_unchecked().control(UFFDIO_WRITEPROTECT, &mut request) }.map(drop)
    }

    /// Visits, in order, the parts of a registered range that count as written.
    pub fn for_each_written(&self, range: Range<usize>, visit: impl FnMut(Range<usize>)) -> Option<()> {
        self.scan(range, 0, visit)
    }

    /// Watches a registered range, and visits the parts that counted as written until then. No write is lost between the two.
    pub fn renew_watch(&self, range: Range<usize>, visit: impl FnMut(Range<usize>)) -> Option<()> {
        self.scan(range, linux::PM_SCAN_WP_MATCHING, visit)
    }

    fn scan(&self, range: Range<usize>, flags: u32, mut visit: impl FnMut(Range<usize>)) -> Option<()> {
        let (flags, wanted) = (flags | linux::PM_SCAN_CHECK_WPASYNC, linux::PAGE_IS_WRITTEN);
        pagemap::scan(self.pagemap.get_unchecked(), range, flags, wanted, &mut |part, _| visit(part))
    }
}

fn to_kernel(range: Range<usize>) -> linux::uffdio_range {
    linux::uffdio_range { start: range.start as u64, len: range.len() as u64 }
}
