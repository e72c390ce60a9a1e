//! Leak and heap checks, for programs whose `malloc` is the collector's.
//!
//! In a mode that checks, nothing is reclaimed, and every block has a note beside the heap with its
//! size and the id of the stack of its allocation. A check stops the world, follows pointers from the
//! collector's own roots, and sends what is left over as a [`report`].
//!
//! | Module | Job |
//! |---|---|
//! | [`tracked`] | `malloc`, `free` and `realloc` that keep notes |
//! | `notes`, `local` | What is kept for each block, and for each thread |
//! | `guard`, `quarantine` | Red zones, poison, and the heap errors that they reveal |
//! | `node` | Blocks as nodes of the object graph |
//! | `lost`, [`why`] | The two questions that are asked of it |
//! | `structure`, `tally` | The indirect blocks and cycles of each leak, added up by stack |
//! | `lineage` | Whether this process owes a report, and whether its children are known |
//! | `shared_memory` | Which shared pages a forked child need not read |
//! | `lsan`, `raw_exit`, `elf` | The program's hooks for LeakSanitizer, and its own `exit` system calls |
//! | [`triggers`] | When a check is made: at the end, on request, by a call |
//!
//! The shared state is guarded by the collector's own lock. So it is whole whenever the world is
//! stopped and in a forked child, and there is no lock order to keep.

mod elf;
mod guard;
mod lineage;
pub mod local;
mod lost;
mod lsan;
mod node;
mod notes;
mod quarantine;
#[cfg(target_arch = "x86_64")]
mod raw_exit;
pub mod report;
mod shared_memory;
mod structure;
mod tally;
pub mod terms;
pub mod tracked;
pub mod triggers;
pub mod why;

pub use guard::allow_mismatched_frees;
