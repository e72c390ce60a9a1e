//! The list of loaded modules that the loader publishes for debuggers.
//!
//! Between two modules `dl_iterate_phdr` takes the loader's lock, which a stopped thread may hold.
//! musl never unloads a module, except that a `dlopen` which fails frees those that it has added.

use crate::sys::arch::weak_symbol;
use crate::sys::linux::link_map::{LinkMap, Namespace};
use crate::sys::linux::modules::{self, Module};
use crate::sys::memory::peek;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicUsize, fence};

/// How many libraries at the start of the list are known to be there for good.
static PERMANENT: AtomicUsize = AtomicUsize::new(0);

/// The loader's description of the list; `None` in a static program.
fn namespace() -> Option<*const Namespace> {
    let pointer = weak_symbol!("_dl_debug_addr");
    // SAFETY: the symbol is a pointer.
    (pointer != 0).then(|| unsafe { peek(pointer) })
}

/// The program. `dl_iterate_phdr` takes no lock to describe it.
fn program() -> Module<'static> {
    let mut program = Module { name: c"", bias: 0, headers: &[], id: None };
    modules::with_first_module(&mut |found| {
        program.bias = found.dlpi_addr as usize;
        // SAFETY: the program's headers stay mapped.
        program.headers = unsafe { core::slice::from_raw_parts(found.dlpi_phdr, found.dlpi_phnum.into()) };
    });
    program
}

/// Checks that a program with a loader has the list.
pub(super) fn check() -> Result<(), &'static str> {
    let has_loader = program().segments(libc::PT_INTERP).next().is_some();
    if has_loader && namespace().is_none() { Err("the list of modules") } else { Ok(()) }
}

/// Visits every module. Returns `None` if the headers of one cannot be found, or a `dlopen` may yet remove it.
///
/// # Safety
/// It has no condition on musl.
pub unsafe fn for_each_module(mut visit: impl FnMut(&Module)) -> Option<()> {
    // The modules that have thread-locals are numbered in the order of the list.
    let mut last_id = 0;
    let mut visit = |module: Module| {
        let has_locals = module.segments(libc::PT_TLS).any(|(_, template)| !template.is_empty());
        last_id += usize::from(has_locals);
        visit(&Module { id: has_locals.then_some(last_id), ..module });
    };
    visit(program());
    let Some(namespace) = namespace() else { return Some(()) };
    // SAFETY: the namespace is the loader's static data, and its first link map is the program's.
    let mut map = unsafe { (*namespace).first };
    for count in 1.. {
        // SAFETY: `map` is permanent. Another thread's `dlopen` may be changing its link.
        let read_link = || unsafe { (&raw const (*map).next).read_volatile() };
        let next: *const LinkMap = read_link();
        if next.is_null() {
            break;
        }
        if count > PERMANENT.load(Relaxed) {
            fence(Acquire);
            // SAFETY: the field is the loader's static data.
            let state = unsafe { (&raw const (*namespace).state).read_volatile() };
            fence(Acquire);
            if state != Namespace::CONSISTENT || read_link() != next {
                return None;
            }
            PERMANENT.fetch_max(count, Relaxed);
        }
        map = next;
        // SAFETY: it was listed while no `dlopen` was under way, so it is permanent.
        visit(unsafe { (*map).module() }?);
    }
    Some(())
}
