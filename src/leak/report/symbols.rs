//! Names from an ELF file's symbol tables, for when there is no reporter to do better.

use crate::sys::linux::file::File;
use core::ffi::CStr;
use libc::{Elf64_Ehdr, Elf64_Shdr, Elf64_Sym};

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;

/// Passes `use_name` the name of the function or variable at `address` in the file, if there is one.
pub fn with_name<R>(path: &CStr, address: usize, use_name: impl FnOnce(&[u8]) -> R) -> Option<R> {
    let file = File::open(path)?;
    // SAFETY: the new mapping disturbs nothing, and is not used once it is removed.
    unsafe {
        let len = usize::try_from(libc::lseek(file.descriptor(), 0, libc::SEEK_END)).ok()?;
        let start =
            libc::mmap(core::ptr::null_mut(), len, libc::PROT_READ, libc::MAP_PRIVATE, file.descriptor(), 0);
        (start != libc::MAP_FAILED).then_some(())?;
        let result = name_at(core::slice::from_raw_parts(start.cast(), len), address as u64).map(use_name);
        libc::munmap(start, len);
        result
    }
}

/// The structures of type `T`, which holds only integers, from `offset` to the end of the file.
fn table<T>(file: &[u8], offset: u64) -> impl Iterator<Item = T> {
    let entries = file.get(offset as usize..).unwrap_or_default().chunks_exact(size_of::<T>());
    // SAFETY: each chunk has the size of a `T`, for which any bits are valid.
    entries.map(|bytes| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

fn name_at(file: &[u8], address: u64) -> Option<&[u8]> {
    let header = table::<Elf64_Ehdr>(file, 0).next()?;
    let sections = || table::<Elf64_Shdr>(file, header.e_shoff).take(header.e_shnum.into());
    sections().filter(|section| [SHT_SYMTAB, SHT_DYNSYM].contains(&section.sh_type)).find_map(|section| {
        let mut symbols = table::<Elf64_Sym>(file, section.sh_offset)
            .take(section.sh_size as usize / size_of::<Elf64_Sym>());
        let symbol = symbols.find(|symbol| address.wrapping_sub(symbol.st_value) < symbol.st_size)?;
        let start = sections().nth(section.sh_link as usize)?.sh_offset.checked_add(symbol.st_name.into())?;
        Some(CStr::from_bytes_until_nul(file.get(start as usize..)?).ok()?.to_bytes())
    })
}
