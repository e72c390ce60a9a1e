//! Collecting a program that never agreed to it, where being wrong about a block must be harmless.
//!
//! No scan finds every pointer of an arbitrary program. So in [`super::Mode::Offload`] a collection frees nothing.
//! Runs of spans whose blocks seem lost leave the heap as *extents*, and their contents move to disk, at the same
//! addresses. A program that comes back to one finds it as it was. An extent whose blocks have all been freed
//! joins the heap again. Past a budget the oldest extents that show no sign of use are *dropped*: they are
//! unmapped for good, so that an access faults and can be explained.
//!
//! | Module | Job |
//! |---|---|
//! | `select` | Which spans leave the heap |
//! | `layout` | Where a file can stand in for memory |
//! | `evict` | Moving them out, with the world stopped |
//! | `revisit` | Tracing what the program has come back to, and dropping what it has not |
//! | `ledger` | What has left |

mod evict;
mod layout;
mod ledger;
mod revisit;
mod select;

use crate::array::Array;
use crate::collect::embedder::Embedder;
use crate::heap::space::SPACE;
use crate::heap::tracer::Tracer;
use crate::lock::{self, LockCell, Locked};
use crate::sys::{self, SavedErrno, memory, print, spill};
use crate::threads::World;
use crate::{roots, settings};
use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Ledger, Place};

/// How many bytes of lost memory are kept, unless `TIDEMARK_KEEP_LOST` says otherwise.
const DEFAULT_BUDGET: usize = 4 << 30;

struct Offload {
    ledger: Ledger,
    /// The blocks in the heap to which live blocks pointed as they left it. They are roots.
    remembered: Array<usize>,
    budget: usize,
    /// How many batches of extents have left the heap.
    batches: usize,
    /// How many bytes may be written to move extents out for a second time.
    rewrite_credit: usize,
}

static OFFLOAD: LockCell<Offload> = LockCell::new(Offload {
    ledger: Ledger::new(),
    remembered: Array::new(),
    budget: DEFAULT_BUDGET,
    batches: 0,
    rewrite_credit: 0,
});

/// `TMPDIR` as a C string, or nothing. It is a copy, because programs overwrite their environment.
static DIRECTORY: LockCell<Array<u8>> = LockCell::new(Array::new());
static IS_SUSPENDED: AtomicBool = AtomicBool::new(false);
static HAS_DROPPED: AtomicBool = AtomicBool::new(false);

struct Hooks;

impl roots::Policy for Hooks {}

impl Embedder for Hooks {
    fn trace_roots(&self, world: &World, tracer: &mut Tracer) -> usize {
        OFFLOAD.borrow_mut(world.locked()).trace_roots(world, tracer)
    }

    fn before_sweep(&self, world: &World) {
        let mut offload = OFFLOAD.borrow_mut(world.locked());
        offload.note_references(world);
        offload.evict(world);
        offload.drop_beyond_budget();
    }
}

/// Reads the settings, and takes part in every collection from now on.
pub(super) fn start(locked: &Locked) {
    let mut offload = OFFLOAD.borrow_mut(locked);
    if let Some(budget) = settings::read(c"TIDEMARK_KEEP_LOST", "a size such as 512M or 16G", settings::size)
    {
        offload.budget = budget;
    }
    if let Some(directory) = sys::variable(c"TMPDIR") {
        // A copy that is not whole has no zero byte, and so is not used.
        let mut copy = DIRECTORY.borrow_mut(locked);
        let _ = copy.extend_from_slice(directory).and_then(|()| copy.push(0));
    }
    locked.install(&Hooks);
}

/// The directories to write to, best first. `chosen` holds a C string, or is passed over.
fn directories(chosen: &[u8]) -> [&CStr; 3] {
    [CStr::from_bytes_with_nul(chosen).unwrap_or_default(), c"/var/tmp", c"/tmp"]
}

/// The slot that contains `address`, if it has left the heap.
#[cold]
pub fn slot_containing(address: usize) -> Option<Range<usize>> {
    SPACE.offset_of(address)?;
    OFFLOAD.borrow_mut(&lock::lock()).ledger.slot_containing(address)
}

/// Frees a block that has left the heap. It ignores any other address.
///
/// # Safety
/// The program must have given the block up.
#[cold]
pub(super) unsafe fn free(address: usize) {
    let (_errno, locked) = (SavedErrno::save(), lock::lock());
    let Offload { ledger, batches, .. } = &mut *OFFLOAD.borrow_mut(&locked);
    let Some(slot) = ledger.slot_containing(address).filter(|slot| slot.start == address) else { return };
    let [extent] = ledger.overlapping(address..address + 1) else { return };
    extent.last_used = *batches;
    extent.unfreed.remove(slot);
    let range = extent.range();
    // SAFETY: every block of the extent has been freed.
    if extent.unfreed.is_empty() && unsafe { spill::replace_with_zeros(range.clone()) } {
        ledger.extents.retain(|extent| extent.start != range.start);
        ledger.describe(range.clone(), 0);
        locked.heap().restore(SPACE.pages_of(range));
    }
}

/// Keeps all blocks in the heap from now on, because some pages have a property that a new mapping would lack.
pub(super) fn suspend() {
    IS_SUSPENDED.store(true, Relaxed);
}

/// Makes `madvise` on a block mean what it does on anonymous memory, and returns whether that has done its work.
///
/// # Safety
/// The program must be making this call.
pub unsafe fn advise(range: Range<usize>, advice: i32) -> bool {
    // The collector gives advice too.
    if SPACE.offset_of(range.start).is_none() || lock::is_held() {
        return false;
    }
    let page = memory::system_page();
    match advice {
        libc::MADV_DONTFORK | libc::MADV_WIPEONFORK => {
            suspend();
            false
        }
        // On a file these would bring back the old contents, or fail.
        libc::MADV_DONTNEED | libc::MADV_FREE if range.start.is_multiple_of(page) => {
            let pages = range.start..range.end.next_multiple_of(page);
            let locked = lock::lock();
            let ledger = &mut OFFLOAD.borrow_mut(&locked).ledger;
            let [extent] = ledger.overlapping(pages.clone()) else { return false };
            // SAFETY: the program asks for the contents to be discarded.
            extent.place == Place::File
                && pages.end <= extent.end
                && unsafe { spill::replace_with_zeros(pages) }
        }
        _ => false,
    }
}

/// Ends the process with an explanation if `address`, at which the program has faulted, was dropped.
/// It may be called from a signal handler.
pub fn explain_fault(address: usize) {
    if HAS_DROPPED.load(Relaxed)
        && SPACE.offset_of(address).is_some()
        && !memory::is_mapped(address..address + 1)
    {
        print::fatal(format_args!(
            "the program used memory at {address:#x} that was dropped as lost, after more was lost than \
             --keep-lost allows. It keeps pointers in a form that no scan can see, such as XORed or in a pipe. \
             Raise `tidemark collect --keep-lost` (TIDEMARK_KEEP_LOST), and let TMPDIR name a disk with that much room"
        ));
    }
}
