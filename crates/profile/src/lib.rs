//! Turns heap snapshots into profiles: what is alive, what holds it, and what grew.
//!
//! A profiled process sends its object graph and its sampled allocations as raw addresses. The rest happens here:
//!
//! 1. `snapshot` decodes the records, and `analysis` makes a `heap` of them, with an `index` of addresses.
//! 2. `holders` groups the objects by their roots and their `dominators`.
//! 3. `samples` and `symbols` add stacks and names, which gives a [`Profile`].
//! 4. [`Profile::growth_since`] subtracts one profile from another.
//! 5. [`text`], [`html`], [`pprof`] and [`Profile::write_json`] write the result.

mod analysis;
mod arrays;
mod diff;
mod dominators;
mod graph;
mod guile;
mod heap;
mod holders;
pub mod html;
mod index;
mod input;
pub mod pprof;
mod profile;
#[path = "../../../src/profile/protocol.rs"]
mod protocol;
mod samples;
mod snapshot;
mod summary;
mod symbols;
#[cfg(test)]
mod tests;
pub mod text;

pub use input::{Options, read};
pub use profile::Profile;
pub use snapshot::Process;
