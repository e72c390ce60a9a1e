//! Reads an ELF file for what the loader does not map: its full symbol table.

use crate::sys::linux::file::File;
use core::ffi::CStr;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;

/// A file that is mapped until this is dropped.
pub struct Elf {
    start: *mut libc::c_void,
    len: usize,
}

impl Elf {
    pub fn open(path: &CStr) -> Option<Self> {
        let file = File::open(path)?;
        // SAFETY: the descriptor is ours, and a new mapping disturbs nothing.
        unsafe {
            let len = usize::try_from(libc::lseek(file.descriptor(), 0, libc::SEEK_END)).ok()?;
            let (protection, flags) = (libc::PROT_READ, libc::MAP_PRIVATE);
            let start = libc::mmap(core::ptr::null_mut(), len, protection, flags, file.descriptor(), 0);
            (start != libc::MAP_FAILED).then(|| Self { start, len })
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is readable, and lasts as long as `self`.
        unsafe { core::slice::from_raw_parts(self.start.cast(), self.len) }
    }

    /// Stops the pages that have been read from counting towards the process's size.
    #[cfg(target_arch = "x86_64")]
    pub fn release_pages(&self) {
        // SAFETY: nothing was written to the mapping, so the pages read the same when they come back.
        unsafe { libc::madvise(self.start, self.len, libc::MADV_DONTNEED) };
    }

    /// The structures of type `T`, which holds only integers, from `offset` to the end of the file.
    fn table<T>(&self, offset: u64) -> impl Iterator<Item = T> {
        let entries = self.bytes().get(offset as usize..).unwrap_or_default().chunks_exact(size_of::<T>());
        // SAFETY: each chunk has the size of a `T`, for which any bits are valid.
        entries.map(|bytes| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    pub fn segments(&self) -> impl Iterator<Item = Elf64_Phdr> {
        self.table::<Elf64_Ehdr>(0).take(1).flat_map(|it| self.table(it.e_phoff).take(it.e_phnum.into()))
    }

    fn sections(&self) -> impl Iterator<Item = Elf64_Shdr> {
        self.table::<Elf64_Ehdr>(0).take(1).flat_map(|it| self.table(it.e_shoff).take(it.e_shnum.into()))
    }

    /// The symbols of the tables of these kinds, each with the text that starts with its name.
    fn symbols(&self, kinds: &[u32]) -> impl Iterator<Item = (Elf64_Sym, &[u8])> {
        self.sections().filter(|section| kinds.contains(&section.sh_type)).flat_map(move |section| {
            let names = self.sections().nth(section.sh_link as usize).map_or(u64::MAX, |it| it.sh_offset);
            let count = section.sh_size as usize / size_of::<Elf64_Sym>();
            self.table::<Elf64_Sym>(section.sh_offset).take(count).map(move |symbol| {
                let name = names.saturating_add(symbol.st_name.into()) as usize;
                (symbol, self.bytes().get(name..).unwrap_or_default())
            })
        })
    }

    /// The name of the function or variable at `address`.
    pub fn name_at(&self, address: usize) -> Option<&[u8]> {
        let mut symbols = self.symbols(&[SHT_SYMTAB, SHT_DYNSYM]);
        let (_, name) = symbols.find(|(it, _)| (address as u64).wrapping_sub(it.st_value) < it.st_size)?;
        Some(CStr::from_bytes_until_nul(name).ok()?.to_bytes())
    }

    /// The address of each of the named functions that the file defines, whether or not it exports them.
    pub fn functions<const N: usize>(&self, names: [&CStr; N]) -> [Option<usize>; N] {
        const STT_FUNC: u8 = 2;
        let mut found = [None; N];
        for (symbol, name) in self.symbols(&[SHT_SYMTAB]) {
            if symbol.st_info & 0xf == STT_FUNC
                && symbol.st_shndx != 0
                && let Some(index) = names.iter().position(|it| name.starts_with(it.to_bytes_with_nul()))
            {
                found[index] = Some(symbol.st_value as usize);
            }
        }
        found
    }
}

impl Drop for Elf {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows from it any more.
        unsafe { libc::munmap(self.start, self.len) };
    }
}
