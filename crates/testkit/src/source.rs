//! A test program's source, whose `// key: value` lines say how it is built and run.

use std::fs;
use std::path::PathBuf;

/// The source file of one test program.
#[derive(Clone, Debug)]
pub struct Source {
    /// Where the file is.
    pub path: PathBuf,
    /// What the file holds.
    pub text: String,
}

impl Source {
    /// Reads the file at `path`.
    pub fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        Self { path, text }
    }

    /// What follows each `// key:`.
    pub fn lines(&self, key: &str) -> Vec<&str> {
        let prefix = format!("// {key}:");
        self.text.lines().filter_map(|line| line.strip_prefix(&prefix)).map(str::trim).collect()
    }

    /// The words that follow each `// key:`.
    pub fn words(&self, key: &str) -> Vec<&str> {
        self.lines(key).into_iter().flat_map(str::split_whitespace).collect()
    }
}
