//! Turns the records of checked processes into leak and heap-error reports.
//!
//! A checked process knows only addresses. It sends them as a [`Record`], and all that is slow or
//! needs `malloc` happens here, in another process:
//!
//! 1. [`Record::parse`] reads the record.
//! 2. [`Reporter::report`] names its frames from the modules' debug information, and applies the
//!    [`Suppressions`]. [`Report::merge`] adds up the processes of a run.
//! 3. [`text`], [`json`] and [`flame_graph`] write the [`Report`].

pub mod flame_graph;
pub mod json;
mod record;
mod report;
mod reporter;
mod suppressions;
mod symbols;
#[cfg(test)]
mod tests;
pub mod text;
mod wording;

pub use record::{Reason, Record, RecordError};
pub use report::{Frame, Report};
pub use reporter::Reporter;
pub use suppressions::{SuppressionError, Suppressions};
