//! Builds the libraries and C programs for the tests.
