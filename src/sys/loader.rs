//! The loaded modules, read from the link map that the loader publishes for debuggers.
//!
//! `dl_iterate_phdr` would need the loader's lock, which a stopped thread may hold and a forked child may
//! have inherited in the locked state. It also sees only one namespace.

use super::arch::weak_symbol;
use super::memory::{self, peek};
use super::pthread::field_offset;
use core::ffi::{CStr, c_char, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use libc::{Elf64_Ehdr, Elf64_Phdr};

const RT_CONSISTENT: i32 = 0;

/// `struct r_debug_extended`. `next` exists from version 2 on.
#[repr(C)]
struct Namespace {
    version: i32,
    first: *const LinkMap,
    breakpoint: usize,
    state: i32,
    loader: usize,
    next: *const Namespace,
}

/// The public start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
    next: *const LinkMap,
}

/// The program or a library.
pub struct Module<'a> {
    /// The path it was loaded from; empty for the program.
    pub name: &'a CStr,
    /// What to add to an address in the file.
    pub bias: usize,
    pub headers: &'a [Elf64_Phdr],
    /// The index of its thread-locals; 0 if they are among each thread's static ones, as the program's are.
    pub id: usize,
}

impl Module<'_> {
    /// The flags and addresses of the segments of one type.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (u32, Range<usize>)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (header.p_flags, start..start + header.p_memsz as usize)
        })
    }

    /// The data and bss, without the part that becomes read-only after relocation.
    pub fn data(&self) -> impl Iterator<Item = Range<usize>> {
        let frozen = self.segments(libc::PT_GNU_RELRO).next().map_or(0..0, |(_, range)| range);
        let writable = self.segments(libc::PT_LOAD).filter(|(flags, _)| flags & libc::PF_W != 0);
        writable
            .map(move |(_, range)| if frozen.contains(&range.start) { frozen.end..range.end } else { range })
            .filter(|range| !range.is_empty())
    }

    /// The size of one thread's copy of the module's thread-locals.
    pub fn locals_size(&self) -> usize {
        self.segments(libc::PT_TLS).next().map_or(0, |(_, range)| range.len())
    }
}

impl LinkMap {
    /// The library, if its ELF header is at `address`, which must be readable.
    unsafe fn module_at(&self, address: usize) -> Option<Module<'_>> {
        // SAFETY: the caller's promise; program headers are mapped with the ELF header.
        let module = unsafe {
            let header: Elf64_Ehdr = peek(address);
            header.e_ident.starts_with(b"\x7fELF").then_some(())?;
            let headers = (address + header.e_phoff as usize) as *const Elf64_Phdr;
            let field =
                |description| peek::<usize>(core::ptr::from_ref(self) as usize + field_offset(description));
            // The offset among the static ones. Zero and small negative numbers mean that there is none.
            let is_static = field(weak_symbol!("_thread_db_link_map_l_tls_offset")) as isize > 0;
            Module {
                name: if self.name.is_null() { c"" } else { CStr::from_ptr(self.name) },
                bias: self.bias,
                headers: core::slice::from_raw_parts(headers, header.e_phnum.into()),
                id: if is_static { 0 } else { field(weak_symbol!("_thread_db_link_map_l_tls_modid")) },
            }
        };
        let matches = module.segments(libc::PT_DYNAMIC).any(|(_, range)| range.start == self.dynamic);
        matches.then_some(module)
    }

    /// A library starts at its bias, unless it was linked for a fixed address. If the loader is `at_rest`,
    /// what it lists is mapped.
    fn module(&self, at_rest: bool) -> Option<Module<'_>> {
        const LARGEST: usize = 1 << 31;
        /// The dynamic sections of libraries that were found at their bias, which saves probing it again.
        static ORDINARY: [AtomicUsize; 1021] = [const { AtomicUsize::new(0) }; _];
        let (page, known) = (memory::system_page(), &ORDINARY[self.bias % ORDINARY.len()]);
        // SAFETY: each address is probed first, or was for this very library.
        let probe = |address| memory::is_readable(address).then(|| unsafe { self.module_at(address) })?;
        if at_rest && self.dynamic != 0 && known.load(Relaxed) == self.dynamic {
            // SAFETY: as above.
            return unsafe { self.module_at(self.bias) };
        }
        probe(self.bias).inspect(|_| known.store(self.dynamic, Relaxed)).or_else(|| {
            let below = self.dynamic.saturating_sub(LARGEST) / page..=self.dynamic / page;
            memory::is_readable(self.dynamic).then(|| below.rev().find_map(|at| probe(at * page)))?
        })
    }
}

/// Visits every module. Returns `None` if the headers of one cannot be found.
///
/// # Safety
/// No thread may load or unload a library meanwhile: all are stopped, or the loader is locked.
pub unsafe fn for_each_module(mut visit: impl FnMut(&Module)) -> Option<()> {
    let mut namespace = weak_symbol!("_r_debug") as *const Namespace;
    // SAFETY: the lists hold still by the caller's promise, and are whole at every instruction of the loader.
    unsafe {
        let program = (*namespace).first;
        let (headers, count) = (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM));
        let headers = core::slice::from_raw_parts(headers as *const Elf64_Phdr, count as usize);
        visit(&Module { name: c"", bias: program.as_ref().map_or(0, |map| map.bias), headers, id: 0 });
        while !namespace.is_null() {
            let maps = core::iter::successors((*namespace).first.as_ref(), |map| map.next.as_ref());
            for map in maps.filter(|&map| !core::ptr::eq(map, program)) {
                match map.module((*namespace).state == RT_CONSISTENT) {
                    Some(module) => visit(&module),
                    None if memory::is_readable(map.dynamic) => return None,
                    // `dlclose` was stopped between unmapping the library and unlisting it.
                    None => {}
                }
            }
            namespace = if (*namespace).version >= 2 { (*namespace).next } else { core::ptr::null() };
        }
    }
    Some(())
}

/// How many modules have ever been unloaded. It waits for the loader's lock.
pub fn unloads() -> usize {
    unsafe extern "C" fn first(module: *mut libc::dl_phdr_info, _: usize, count: *mut c_void) -> i32 {
        // SAFETY: the loader passes a description, and `unloads` its variable.
        unsafe { *count.cast() = (*module).dlpi_subs as usize };
        1
    }
    let mut count = 0usize;
    // SAFETY: `first` runs once, during the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count
}

/// Runs `body` while no other thread can add or remove a module.
pub fn while_locked(mut body: &mut dyn FnMut()) {
    unsafe extern "C" fn first(_: *mut libc::dl_phdr_info, _: usize, body: *mut c_void) -> i32 {
        // SAFETY: `while_locked` passes its own argument.
        unsafe { (*body.cast::<&mut dyn FnMut()>())() };
        1
    }
    // SAFETY: `first` runs once, during the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut body).cast()) };
}
