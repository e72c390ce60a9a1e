//! Finding glibc's private symbols at run time.
//!
//! A reference that the linker resolved would tie the library to the version `GLIBC_PRIVATE`, and so its
//! package to one release of glibc. `dlsym` takes the loader's lock, may allocate, and clears `dlerror`.

use super::link_map;
use crate::sys::WORD;
use crate::sys::linux::link_map::LinkMap;
use crate::sys::memory::peek;
use core::ffi::{CStr, c_char};
use libc::Elf64_Sym;
use linux_raw_sys::elf_uapi::{DT_GNU_HASH, DT_STRTAB, DT_SYMTAB};

/// The address of a private symbol, given the [`Symbols`] of the module that should have it. A reference that is
/// hidden can be resolved only within a fully static program, which has no such tables.
macro_rules! private_symbol {
    ($symbols:expr, $name:literal) => {
        match crate::sys::arch::weak_symbol!($name, ".hidden ") {
            0 => $symbols.as_ref().and_then(|symbols| symbols.find($name)),
            address => Some(address),
        }
        .ok_or($name)
    };
}
pub(super) use private_symbol;

/// A module's table of dynamic symbols.
pub struct Symbols {
    bias: usize,
    hashes: usize,
    symbols: usize,
    names: usize,
}

impl Symbols {
    /// The table of the first module that defines `name`. That module must have been loaded with the program,
    /// since the list is read without a lock and only that part of it never changes.
    pub fn of_module_with(name: &str) -> Option<Self> {
        link_map::first_namespace().filter_map(Self::of).find(|symbols| symbols.find(name).is_some())
    }

    fn of(map: &LinkMap) -> Option<Self> {
        // The loader adds the bias to these entries, unless the section is read-only.
        let address =
            |tag| map.entry(tag).map(|value| if value < map.bias { value + map.bias } else { value });
        Some(Self {
            bias: map.bias,
            hashes: address(DT_GNU_HASH)?,
            symbols: address(DT_SYMTAB)?,
            names: address(DT_STRTAB)?,
        })
    }

    /// The address of the symbol that the module defines by this name.
    ///
    /// The hash table has a header, a Bloom filter, the first symbol of each bucket, and each symbol's hash,
    /// whose low bit marks the end of a bucket.
    pub fn find(&self, name: &str) -> Option<usize> {
        let hash = name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the module stays loaded, and these are the tables that the loader itself searches.
        unsafe {
            let [bucket_count, first_hashed, filter_words, _] = peek::<[u32; 4]>(self.hashes);
            let buckets = (self.hashes + size_of::<[u32; 4]>() + filter_words as usize * WORD) as *const u32;
            let hashes = buckets.add(bucket_count as usize);
            let mut index = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            loop {
                let stored = *hashes.add(index.checked_sub(first_hashed).filter(|_| index != 0)? as usize);
                let symbol = &*(self.symbols as *const Elf64_Sym).add(index as usize);
                let text = (self.names + symbol.st_name as usize) as *const c_char;
                if stored | 1 == hash | 1
                    && symbol.st_shndx != 0
                    && CStr::from_ptr(text).to_bytes() == name.as_bytes()
                {
                    return Some(self.bias + symbol.st_value as usize);
                }
                if stored & 1 == 1 {
                    return None;
                }
                index += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_is_found_where_the_loader_finds_it() {
        let symbols = Symbols::of_module_with("gnu_get_libc_version").unwrap();
        assert_eq!(symbols.find("getpid"), Some(libc::getpid as *const () as usize));
        assert_eq!(symbols.find("getpie"), None);
    }
}
