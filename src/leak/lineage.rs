//! How this process came to be and has made others, as far as that decides what a final report can say.

use crate::sys;
use crate::sys::limits::childrens_faults;
use crate::sys::linux::birthmark::Birthmark;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicI64};

/// The last process to load the library, or to run its fork handler, in this memory.
static PROCESS: AtomicI32 = AtomicI32::new(0);
static BIRTHMARK: Birthmark = Birthmark::unset();
/// Whether the process has asked the C library for a child, which then tells of itself.
static HAS_KNOWN_CHILDREN: AtomicBool = AtomicBool::new(false);
/// What [`childrens_faults`] was at the start. `exec` does not reset it.
static EARLIER_FAULTS: AtomicI64 = AtomicI64::new(0);

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// The process has promised a final report.
    Promised,
    /// It is a copy that was made without the fork handlers, so the collector still takes it for its parent.
    RawCopy,
    /// It is in no mode that reports, or only borrows its parent's memory, as after `vfork`.
    Exempt,
}

/// Notes that this process has promised a final report.
pub fn begin() {
    PROCESS.store(sys::process_id(), Relaxed);
    BIRTHMARK.set();
    HAS_KNOWN_CHILDREN.store(false, Relaxed);
    EARLIER_FAULTS.store(childrens_faults(), Relaxed);
}

pub fn standing() -> Standing {
    if BIRTHMARK.was_wiped() {
        Standing::RawCopy
    } else if PROCESS.load(Relaxed) == sys::process_id() {
        Standing::Promised
    } else {
        Standing::Exempt
    }
}

pub fn note_known_child() {
    HAS_KNOWN_CHILDREN.store(true, Relaxed);
}

/// Whether the process has waited for children although it never asked the C library for one, as Go's runtime
/// does. Nothing told the command line to expect them.
pub fn had_unknown_children() -> bool {
    !HAS_KNOWN_CHILDREN.load(Relaxed) && childrens_faults() > EARLIER_FAULTS.load(Relaxed)
}
