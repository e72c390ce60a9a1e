//! What the bundled interpreters share: [`Source`] files, [`Error`]s that point into them, the
//! [`GcOptions`] of their command lines, and large stacks.

#![forbid(unsafe_code)]

mod error;
mod options;
mod source;
mod stack;

pub use error::Error;
pub use options::GcOptions;
pub use source::{LoadError, Source, Span};
pub use stack::on_stack_of;
