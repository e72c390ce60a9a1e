//! The lists of loaded modules that the loader publishes for debuggers, one for each namespace.
//!
//! `dl_iterate_phdr` would need the loader's lock, which a stopped thread may hold and a forked child may
//! have inherited in the locked state. It also sees only one namespace.

use super::layout;
use crate::sys::WORD;
use crate::sys::arch::weak_symbol;
use crate::sys::linux::link_map::{LinkMap, Namespace};
use crate::sys::linux::modules::Module;
use crate::sys::memory::{self, peek};
use core::ffi::CStr;
use libc::Elf64_Phdr;
use linux_raw_sys::elf_uapi::DT_DEBUG;

/// Adds the number of its thread-locals to the library that a link map stands for.
fn numbered<'a>(module: Module<'a>, map: &LinkMap) -> Module<'a> {
    let layout = layout::get();
    // SAFETY: the offsets are those of fields of a link map.
    let field = |offset| unsafe { peek::<usize>(core::ptr::from_ref(map) as usize + offset) };
    // Zero and small negative numbers mean that it has no place among the static thread-locals.
    let is_static = field(layout.module_locals_offset) as isize > 0;
    Module { id: (!is_static).then(|| field(layout.module_id)), ..module }
}

/// The namespace that the program is in. A program that names `_r_debug` has a copy that the loader does not
/// keep up, so the one to read is the one in the program's `DT_DEBUG`.
fn base() -> *const Namespace {
    let named = weak_symbol!("_r_debug") as *const Namespace;
    // SAFETY: even a copy leads to the program's link map, which is never freed.
    let program = unsafe { named.as_ref().and_then(|named| named.first.as_ref()) };
    match program.and_then(|program| program.entry(DT_DEBUG)) {
        None | Some(0) => named,
        Some(address) => address as *const Namespace,
    }
}

/// The modules of the program's namespace. The caller must not go past those that were loaded with the program.
pub(super) fn first_namespace() -> impl Iterator<Item = &'static LinkMap> {
    // SAFETY: the namespace is the loader's static data, and modules that were loaded with the program stay.
    unsafe { LinkMap::list(base().as_ref().map_or(core::ptr::null(), |base| base.first)) }
}

/// Visits the first link map of each namespace after the program's.
fn for_each_other_namespace(mut visit: impl FnMut(*const LinkMap)) {
    let base = base();
    // SAFETY: namespaces are the loader's static data, and have the link from version 2 on.
    unsafe {
        if (*base).version >= 2 {
            let next = |namespace: *const Namespace| peek::<*const Namespace>(namespace.add(1) as usize);
            let mut namespace = next(base);
            while !namespace.is_null() {
                visit((*namespace).first);
                namespace = next(namespace);
            }
        } else if CStr::from_ptr(libc::gnu_get_libc_version()) == c"2.34" {
            for_each_unlinked_namespace(&*base, visit);
        }
    }
}

/// glibc 2.34 does not link its namespaces. They form a table at the start of the loader's state, in which each
/// entry begins with its first link map and, once it has been used, ends with a [`Namespace`] like `base`.
fn for_each_unlinked_namespace(base: &Namespace, mut visit: impl FnMut(*const LinkMap)) {
    const MOST_NAMESPACES: usize = 16;
    let state = layout::get().loader_state.clone();
    let is_entry_end = |offset: usize| {
        // SAFETY: the structure lies within the loader's state, and any bits are valid for it.
        let found = unsafe { peek::<Namespace>(state.start + offset - size_of::<Namespace>()) };
        (found.version, found.breakpoint, found.loader) == (1, base.breakpoint, base.loader)
    };
    // Entries are used in order, and the program's own has its `Namespace` elsewhere.
    let mut sizes = (size_of::<Namespace>()..=state.len() / MOST_NAMESPACES).step_by(WORD);
    let Some(size) = sizes.find(|size| is_entry_end(2 * size)) else { return };
    for index in (1..MOST_NAMESPACES).take_while(|index| is_entry_end((index + 1) * size)) {
        // SAFETY: the word begins an entry of the table.
        visit(unsafe { peek(state.start + index * size) });
    }
}

/// Visits every module. Returns `None` if the headers of one cannot be found.
///
/// # Safety
/// No thread may load or unload a library meanwhile: all are stopped, or the loader is locked.
pub unsafe fn for_each_module(mut visit: impl FnMut(&Module)) -> Option<()> {
    let program = first_namespace().next();
    // SAFETY: the auxiliary vector says where the program's headers are.
    let headers = unsafe {
        let (headers, count) = (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM));
        core::slice::from_raw_parts(headers as *const Elf64_Phdr, count as usize)
    };
    visit(&Module { name: c"", bias: program.map_or(0, |map| map.bias), headers, id: None });
    let mut is_complete = true;
    let mut visit_list = |first| {
        // SAFETY: the caller keeps libraries from being unloaded.
        let list = || unsafe { LinkMap::list(first) };
        let are_probed = memory::are_surely_readable(list().map(|map| map.bias));
        for map in list() {
            // SAFETY: the list has not changed since the page at each bias was found readable.
            let at_bias = if are_probed { unsafe { map.module_at_readable(map.bias) } } else { None };
            match at_bias.or_else(|| map.module()) {
                Some(module) => visit(&numbered(module, map)),
                // `dlclose` may have been stopped between unmapping a library and unlisting it.
                None => is_complete &= !memory::is_readable(map.dynamic),
            }
        }
    };
    visit_list(program.map_or(core::ptr::null(), |map| map.next));
    for_each_other_namespace(visit_list);
    is_complete.then_some(())
}
