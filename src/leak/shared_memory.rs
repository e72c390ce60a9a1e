//! Spares forked children from reading all of the memory that they share with their parent.
//!
//! A database has gigabytes of it, and a child for each connection. Only a page that the child has touched can
//! point to a block that the child allocated. Any page may point to an inherited block, but when one child has
//! found that none points to the inherited blocks that it lost, a sibling that lost the same ones need not look.

use super::notes::Block;
use crate::sys::address_space::TouchedBy;
use crate::sys::residence;
use crate::unwind::{DEPOT, StackId, mix};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

/// Hashes of the sets of blocks to which shared memory did not lead, in a page that the whole family shares.
type Verdicts = [AtomicUsize; 512];

static VERDICTS: AtomicPtr<Verdicts> = AtomicPtr::new(null_mut());
/// The newest stack that a block from before the last fork can have. A process that was not forked may have had
/// any page of a shared file mapped before, so all its blocks count as inherited.
static NEWEST_INHERITED: AtomicU32 = AtomicU32::new(u32::MAX);

pub fn before_fork() {
    if VERDICTS.load(Relaxed).is_null() {
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping disturbs nothing.
        let page = unsafe { libc::mmap(null_mut(), size_of::<Verdicts>(), protection, flags, -1, 0) };
        if page != libc::MAP_FAILED {
            VERDICTS.store(page.cast(), Relaxed);
        }
    }
}

pub fn after_fork_in_child() {
    NEWEST_INHERITED.store(DEPOT.lock().newest().0, Relaxed);
}

/// The size of the largest shared region in which these pages are sought. Asking after other processes' pages takes
/// time for each reserved one. Where the kernel does not answer they must all be read, which also allocates them.
pub fn largest_region(pages: TouchedBy) -> usize {
    match pages {
        TouchedBy::ThisProcess => usize::MAX,
        TouchedBy::AnyProcess if residence::knows_others_pages() => 64 << 30,
        TouchedBy::AnyProcess => 1 << 30,
    }
}

/// The lost blocks that a page which this process has not touched could point to.
#[derive(Clone, Copy, PartialEq)]
pub struct Suspects(usize);

impl Suspects {
    /// `None` if there are none among `lost`.
    pub fn among(lost: impl Iterator<Item = Block>) -> Option<Self> {
        let newest = StackId(NEWEST_INHERITED.load(Relaxed));
        let inherited = lost.filter(|block| block.note.stack <= newest);
        inherited.map(|block| mix(block.range().start, block.note.stack.0 as usize)).reduce(mix).map(Self)
    }

    fn verdict(self) -> Option<&'static AtomicUsize> {
        // SAFETY: the pointer is null, or to a page that stays mapped and for which zeros are valid.
        let verdicts = unsafe { VERDICTS.load(Relaxed).as_ref() }?;
        Some(&verdicts[self.0 % verdicts.len()])
    }

    /// Whether a relative has read all of the shared memory, and found no pointer to any of them.
    pub fn are_known_lost(self) -> bool {
        self.verdict().is_some_and(|verdict| verdict.load(Relaxed) == self.0)
    }

    pub fn note_lost(self) {
        if let Some(verdict) = self.verdict() {
            verdict.store(self.0, Relaxed);
        }
    }
}
