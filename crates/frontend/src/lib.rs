//! What the bundled interpreters share: [`Source`] files, [`Error`]s that point into them, and the
//! [`GcOptions`] of their command lines.

#![forbid(unsafe_code)]

mod error;
mod options;
mod source;

pub use error::Error;
pub use options::GcOptions;
pub use source::{LoadError, Source, Span};
