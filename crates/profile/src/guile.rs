//! Names for places in Guile's bytecode.
//!
//! Guile compiles a module to an ELF file, which it maps whole and by itself. The file's DWARF gives lines as usual,
//! but its symbols count from the start of the bytecode, and so need a reader of their own.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, ReadCache};

/// How the name of Guile's library begins.
pub(crate) const LIBRARY: &str = "libguile-";
/// How the paths of the sources of Guile's own modules begin.
pub(crate) const OWN_SOURCES: [&str; 6] = ["ice-9/", "srfi/", "system/", "language/", "rnrs/", "oop/"];

pub(crate) fn is_compiled(path: &str) -> bool {
    path.ends_with(".go")
}

/// The offsets and the name of each procedure in a file that Guile has compiled. `None` for any other file.
pub(crate) fn procedures(path: &str) -> Option<Vec<(Range<u64>, String)>> {
    if !is_compiled(path) || !Path::new(path).is_file() {
        return None;
    }
    let cache = ReadCache::new(File::open(path).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let (bytecode, _) = file.section_by_name(".rtl-text")?.file_range()?;
    let procedure = |symbol: object::Symbol<_>| {
        let start = bytecode.checked_add(symbol.address())?;
        let name = symbol.name().ok().filter(|name| !name.is_empty())?;
        Some((start..start.checked_add(symbol.size())?, name.to_owned()))
    };
    Some(file.symbols().filter_map(procedure).collect())
}
