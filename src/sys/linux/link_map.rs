//! The structures of `<link.h>`, in which every loader describes its modules to debuggers.

// Each C library's module uses a part.
#![allow(dead_code)]

use super::modules::Module;
use crate::sys::WORD;
use crate::sys::memory::{self, peek};
use core::ffi::{CStr, c_char};
use libc::{Elf64_Ehdr, Elf64_Phdr};
use linux_raw_sys::elf_uapi::DT_NULL;

/// `struct r_debug`. From version 2 on, a pointer to the next namespace's follows it.
#[repr(C)]
pub struct Namespace {
    pub version: i32,
    pub first: *const LinkMap,
    pub breakpoint: usize,
    pub state: i32,
    pub loader: usize,
}

impl Namespace {
    /// The state while no module is being added or removed.
    pub const CONSISTENT: i32 = 0;
}

/// The public start of `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    pub bias: usize,
    name: *const c_char,
    pub dynamic: usize,
    pub next: *const LinkMap,
}

/// The value of the first entry with this tag in a dynamic section.
///
/// # Safety
/// The section must be mapped.
pub unsafe fn dynamic_entry(section: usize, tag: u32) -> Option<usize> {
    // SAFETY: the entries are read up to the one that ends the section.
    let entries = (section..).step_by(2 * WORD).map(|at| unsafe { peek::<[usize; 2]>(at) });
    let mut entries = entries.take_while(|&[found, _]| found != DT_NULL as usize);
    entries.find(|&[found, _]| found == tag as usize).map(|[_, value]| value)
}

impl LinkMap {
    /// This module and those after it.
    ///
    /// # Safety
    /// No module may be removed from the part of the list that is read.
    pub unsafe fn list<'a>(first: *const Self) -> impl Iterator<Item = &'a Self> {
        // SAFETY: a list is whole at every instruction of the loader, and the caller keeps its modules loaded.
        unsafe { core::iter::successors(first.as_ref(), |map| map.next.as_ref()) }
    }

    /// An entry of the module's dynamic section.
    pub fn entry(&self, tag: u32) -> Option<usize> {
        // SAFETY: a module's dynamic section is mapped while the module is listed.
        if self.dynamic == 0 { None } else { unsafe { dynamic_entry(self.dynamic, tag) } }
    }

    /// The library, if `address` can be read and its ELF header is there.
    fn module_at(&self, address: usize) -> Option<Module<'_>> {
        // SAFETY: the page is probed first.
        if memory::is_readable(address) { unsafe { self.module_at_readable(address) } } else { None }
    }

    /// The library, if its ELF header is at `address`.
    ///
    /// # Safety
    /// The page at `address` must be readable.
    pub unsafe fn module_at_readable(&self, address: usize) -> Option<Module<'_>> {
        // SAFETY: the caller has probed the page, and program headers are mapped with the ELF header.
        let module = unsafe {
            let header: Elf64_Ehdr = peek(address);
            if !header.e_ident.starts_with(b"\x7fELF") {
                return None;
            }
            let headers = (address + header.e_phoff as usize) as *const Elf64_Phdr;
            Module {
                name: if self.name.is_null() { c"" } else { CStr::from_ptr(self.name) },
                bias: self.bias,
                headers: core::slice::from_raw_parts(headers, header.e_phnum.into()),
                id: None,
            }
        };
        (module.dynamic_section() == Some(self.dynamic)).then_some(module)
    }

    /// The library, without the number of its thread-locals. It starts at its bias,
    /// unless it was linked for a fixed address.
    pub fn module(&self) -> Option<Module<'_>> {
        const LARGEST: usize = 1 << 31;
        let at_bias = self.module_at(self.bias);
        if at_bias.is_some() || !memory::is_readable(self.dynamic) {
            return at_bias;
        }
        let page = memory::system_page();
        let below = self.dynamic.saturating_sub(LARGEST) / page..=self.dynamic / page;
        below.rev().find_map(|at| self.module_at(at * page))
    }
}
