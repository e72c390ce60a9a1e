//! The collector as `malloc`: which slots a request gets, when they are zeroed, and what `free` does.
//!
//! | Module | Job |
//! |---|---|
//! | `mode` | What becomes of freed and lost blocks in this process |
//! | [`slots`] | Taking and freeing slots, in every mode |
//! | [`untracked`] | `malloc` and `realloc` in the modes that keep no notes |
//! | [`tuning`] | What `mallopt` asks for |
//! | [`offload`] | Moving lost blocks to disk, where they still work |
//!
//! The modes that keep notes are in `leak`, which builds on [`slots`].

mod mode;
pub mod offload;
pub mod slots;
pub mod tuning;
pub mod untracked;

pub use mode::Mode;

use crate::collect::{self, Rules};
use crate::heap::usage::USAGE;
use crate::heap::{PAGE, unaligned};
use crate::sys::SavedErrno;
use crate::sys::memory::OutOfMemory;
use crate::threads::cache::Reclaim;
use core::ptr::NonNull;

/// A block, or `None` with `errno` set.
pub type Allocated = Option<NonNull<u8>>;

/// Readies the collector to serve as `malloc` in [`Mode::Plain`]. Later calls change nothing.
pub fn start() -> Result<(), OutOfMemory> {
    let (locked, _) = collect::enter()?;
    if Mode::current() == Mode::Unstarted {
        slots::define_kinds().ok_or(OutOfMemory)?;
        locked.adopt_rules(Rules::Malloc);
        Mode::Plain.publish();
    }
    Ok(())
}

/// Leaves [`Mode::Plain`] for a mode that collects. Does nothing if another mode has been chosen.
pub fn start_collecting(mode: Mode) {
    let locked = crate::lock::lock();
    if matches!(Mode::current(), Mode::Plain | Mode::Profile) {
        if mode != Mode::IgnoreFree {
            locked.config().expect_frees();
        }
        unaligned::turn_on();
        if mode == Mode::Offload {
            offload::start(&locked);
        }
        mode.publish();
    }
}

/// The bytes of the heap that are resident, in use or not.
pub fn resident_bytes() -> usize {
    USAGE.resident_pages.get() * PAGE
}

/// Releases all but `spare` bytes of the free memory to the system.
pub fn trim(spare: usize) {
    let _errno = SavedErrno::save();
    if let Ok((locked, thread)) = collect::enter() {
        thread.flush(&mut locked.heap());
        locked.threads().reclaim_caches(&mut locked.heap(), Reclaim::All);
        locked.heap().release_down_to(USAGE.span_pages.get() + spare / PAGE);
        locked.heap().release_free_slots(0..usize::MAX);
    }
}
