//! What went wrong, and where.

use std::fmt;

use tidemark::OutOfMemory;
use tidemark_frontend::{Source, Span};

/// A stretch of a source. Sources are never freed: a function may fail long after the REPL read it.
#[derive(Clone, Copy)]
pub struct Location {
    pub source: &'static Source,
    pub span: Span,
}

impl Location {
    /// The source text here.
    pub fn text(&self) -> &'static str {
        &self.source.text()[self.span.range()]
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error(Box::new((self.source, tidemark_frontend::Error::new(self.span, message))))
    }
}

/// A failure whose place is not known yet, such as a primitive's.
pub struct Fault(Box<str>);

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Fault {
        Fault(message.into().into())
    }

    #[cold]
    pub fn at(self, location: &Location) -> Error {
        location.error(self.0)
    }
}

impl From<OutOfMemory> for Fault {
    #[cold]
    fn from(_: OutOfMemory) -> Fault {
        Fault::new("out of memory: the heap is full (--max-heap sets its limit)")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "error: {}", self.0)
    }
}

/// A failure at a location. It is boxed so that the evaluator's results fit in two registers.
pub struct Error(Box<(&'static Source, tidemark_frontend::Error)>);

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (source, error) = &*self.0;
        out.write_str(&error.render(source))
    }
}
