//! Turns the records of checked processes into leak and heap-error reports.
//!
//! A checked process knows only addresses. It sends them as a [`Record`], and all that is slow or
//! needs `malloc` happens here, in another process:
//!
//! 1. [`Record::parse`] reads the record.
//! 2. [`Reporter::report`] names its frames from the modules' debug information, and applies the
//!    [`Suppressions`]. [`Report::merge`] adds up the processes of a run.
//! 3. [`text`], [`json`], [`sarif`], [`junit`], [`memcheck`] and [`flame_graph`] write the [`Report`].

pub mod flame_graph;
pub mod json;
pub mod junit;
mod lsan;
pub mod memcheck;
pub mod names;
mod process;
#[path = "../../../src/leak/report/protocol.rs"]
mod protocol;
mod record;
mod report;
mod reporter;
pub mod sarif;
pub mod suppressions;
mod symbols;
#[cfg(test)]
mod tests;
pub mod text;
mod wording;

pub use lsan::LsanOptions;
pub use process::{Extent, Process, Unchecked};
pub use protocol::Reason;
pub use record::Record;
pub use report::{Frame, Report};
pub use reporter::Reporter;
pub use suppressions::Suppressions;
pub use wording::{Visible, counted};

/// A record that is damaged or cut short, or a suppression file that cannot be used.
#[derive(Debug)]
pub struct InputError(String);

impl std::fmt::Display for InputError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InputError {}
