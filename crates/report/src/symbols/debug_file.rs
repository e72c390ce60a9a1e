//! Finds the files that describe a module: the module itself and its separate debug files.
//!
//! The places are GDB's. A file is used only if its build ID or checksum proves that it belongs to the
//! code that ran, since a wrong name misleads more than a missing one.

use std::ffi::OsStr;
use std::fmt::Write;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::Object;

/// An ELF file, mapped into memory.
pub(super) struct Elf {
    pub path: PathBuf,
    bytes: Mmap,
}

impl Elf {
    /// Maps the regular file at `path`.
    pub fn open(path: PathBuf) -> Option<Self> {
        let file = path.is_file().then(|| File::open(&path).ok())??;
        // SAFETY: the mapping is only read. Linkers and package managers replace a binary rather than
        // rewrite it, which the loader of the traced process relied on as well.
        let bytes = unsafe { Mmap::map(&file) }.ok()?;
        Some(Self { path, bytes })
    }

    pub fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    pub fn has_build_id(&self, id: &[u8]) -> bool {
        self.parse().is_some_and(|file| file.build_id() == Ok(Some(id)))
    }

    pub fn has_dwarf(&self) -> bool {
        self.parse().is_some_and(|file| file.has_debug_symbols())
    }

    /// The file that this one's `.gnu_debuglink` section names.
    pub fn linked_debug_file(&self, directories: &[PathBuf]) -> Option<Self> {
        let (name, checksum) = self.parse()?.gnu_debuglink().ok()??;
        let real = self.path.canonicalize().ok()?;
        let home = real.parent()?;
        let relative = home.strip_prefix("/").ok()?;
        [home.to_owned(), home.join(".debug")]
            .into_iter()
            .chain(directories.iter().flat_map(|directory| [directory.join(relative), directory.clone()]))
            .filter_map(|directory| Self::open(directory.join(OsStr::from_bytes(name))))
            .find(|candidate| crc32fast::hash(&candidate.bytes) == checksum)
    }

    /// The file into which `dwz` moved what this one shares with others.
    pub fn supplement(&self, directories: &[PathBuf]) -> Option<Self> {
        let (name, id) = self.parse()?.gnu_debugaltlink().ok()??;
        let named = self.path.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name));
        Self::open(named).filter(|file| file.has_build_id(id)).or_else(|| Self::by_build_id(id, directories))
    }

    /// The debug file `.build-id/ab/cdef.debug` under one of `directories`.
    pub fn by_build_id(id: &[u8], directories: &[PathBuf]) -> Option<Self> {
        let (first, rest) = id.split_first()?;
        let mut name = format!(".build-id/{first:02x}/");
        for byte in rest {
            let _ = write!(name, "{byte:02x}");
        }
        name += ".debug";
        directories
            .iter()
            .filter_map(|directory| Self::open(directory.join(Path::new(&name))))
            .find(|file| file.has_build_id(id))
    }
}
