//! Tidemark, a conservative garbage collector.
