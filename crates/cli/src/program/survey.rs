//! Remembers what is known of the programs that a run starts, since a build starts the same few thousands of times.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{contents, inspect};

/// What stands in the way of checking a program.
#[derive(Clone, Default)]
pub struct Traits {
    /// Why the library cannot be in it, as a clause.
    pub obstacle: Option<String>,
    /// Whether the library would break it, and must be left out.
    pub has_sanitizer: bool,
    /// An allocator that holds part of its heap.
    pub other_allocator: Option<&'static str>,
}

/// Files go by their device, inode and time of change.
#[derive(Default)]
pub struct Survey(HashMap<(u64, u64, i64, i64), Traits>);

impl Survey {
    /// The traits of the program or script at `path`.
    pub fn traits(&mut self, path: &Path) -> Traits {
        let Ok(file) = path.metadata() else { return Traits::default() };
        let key = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
        self.0.entry(key).or_insert_with(|| Traits::of(path)).clone()
    }
}

impl Traits {
    fn of(path: &Path) -> Self {
        let Ok((subject, path)) = inspect::follow_interpreters(path.to_owned()) else {
            return Self::default();
        };
        let has_sanitizer = contents::has_sanitizer(&path);
        let sanitizer = "is built with a sanitizer, which has a malloc of its own. Check a build without it";
        let obstacle = inspect::obstacle(&path).or(has_sanitizer.then(|| sanitizer.into()));
        Self {
            obstacle: obstacle.map(|obstacle| format!("{subject} {obstacle}")),
            has_sanitizer,
            other_allocator: contents::other_allocator(&path),
        }
    }
}
