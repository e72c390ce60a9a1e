//! Names for places in Guile's bytecode.
//!
//! Guile compiles a module to an ELF file, which it maps by itself. The file's symbols and lines count from the
//! start of its bytecode.

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSection, ReadCache};

pub(crate) const LIBRARY: &str = "libguile-";

/// Where the bytecode starts in a file that Guile has compiled. `None` for any other file.
pub(crate) fn bytecode_offset(path: &Path) -> Option<u64> {
    if path.extension()? != "go" || !path.is_file() {
        return None;
    }
    let cache = ReadCache::new(File::open(path).ok()?);
    Some(object::File::parse(&cache).ok()?.section_by_name(".rtl-text")?.file_range()?.0)
}
