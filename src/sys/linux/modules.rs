//! The program and its libraries, and the loader's lock.
//!
//! A child inherits the loader's lock as it is, and then hangs in `dlopen`. So the collector does not take
//! that lock while a fork is under way, and a fork waits until the collector has let go of it.

pub use super::c_library::link_map::for_each_module;

use super::futex;
use super::link_map::dynamic_entry;
use crate::sys::arch::weak_symbol;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::time::Duration;
use libc::Elf64_Phdr;
use linux_raw_sys::elf_uapi::{DT_DEBUG, DT_FLAGS_1};

/// The program or a library.
pub struct Module<'a> {
    /// The path it was loaded from; empty for the program.
    pub name: &'a CStr,
    /// What to add to an address in the file.
    pub bias: usize,
    pub(super) headers: &'a [Elf64_Phdr],
    /// The number of its thread-locals, unless they are among each thread's static ones.
    pub(super) id: Option<usize>,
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

    /// The number and the size of its thread-locals, if each thread allocates them at their first use.
    pub fn dynamic_locals(&self) -> Option<(usize, usize)> {
        let (_, template) = self.segments(libc::PT_TLS).next()?;
        Some((self.id?, template.len())).filter(|&(id, size)| id != 0 && size != 0)
    }

    pub(super) fn dynamic_section(&self) -> Option<usize> {
        self.segments(libc::PT_DYNAMIC).next().map(|(_, range)| range.start)
    }
}

/// How many of our threads hold the loader's lock or wait for it, and how many threads are forking.
static USERS: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Runs `body` while no other thread can add or remove a module, unless a fork is under way and lasts.
/// Returns whether it ran.
pub fn try_while_locked(body: &mut dyn FnMut()) -> bool {
    const NAP: Duration = Duration::from_millis(5);
    const NAPS: usize = 4;
    for _ in 0..NAPS {
        USERS.fetch_add(1, SeqCst);
        let forks = FORKS.load(SeqCst);
        let user = User;
        if forks == 0 {
            with_first_module(&mut |_| body());
            return true;
        }
        drop(user);
        futex::wait(&FORKS, forks, Some(NAP));
    }
    false
}

/// One of the [`USERS`], until dropped.
struct User;

impl Drop for User {
    fn drop(&mut self) {
        // A child that was forked under the lock starts with no users.
        let _ = USERS.fetch_update(SeqCst, SeqCst, |users| users.checked_sub(1));
        if FORKS.load(SeqCst) != 0 {
            futex::wake(&USERS, i32::MAX);
        }
    }
}

/// Runs `body` while no other thread can add or remove a module. It gives a fork a little time to finish first.
pub fn while_locked(body: &mut dyn FnMut()) {
    if !try_while_locked(body) {
        with_first_module(&mut |_| body());
    }
}

/// How many modules have ever been unloaded. It waits for the loader's lock.
pub fn unloads() -> usize {
    let mut count = 0;
    while_locked(&mut || with_first_module(&mut |module| count = module.dlpi_subs as usize));
    count
}

pub(super) fn with_first_module(mut body: &mut dyn FnMut(&libc::dl_phdr_info)) {
    unsafe extern "C" fn first(module: *mut libc::dl_phdr_info, _: usize, body: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description, and the address that it was given below.
        unsafe { (*body.cast::<&mut dyn FnMut(&libc::dl_phdr_info)>())(&*module) };
        1
    }
    // SAFETY: `first` runs once, during the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut body).cast()) };
}

/// Keeps [`try_while_locked`] from taking the loader's lock, until [`end_fork`].
pub fn begin_fork() {
    FORKS.fetch_add(1, SeqCst);
}

/// Whether a thread of ours holds the loader's lock or waits for it.
pub fn is_in_use() -> bool {
    USERS.load(SeqCst) != 0
}

/// Waits for at most `limit` until [`is_in_use`] may have changed. A fork must have begun.
pub fn await_release(limit: Duration) {
    if let users @ 1.. = USERS.load(SeqCst) {
        futex::wait(&USERS, users, Some(limit));
    }
}

/// Ends a fork in the parent.
pub fn end_fork() {
    if FORKS.fetch_sub(1, SeqCst) == 1 {
        futex::wake(&FORKS, i32::MAX);
    }
}

/// Ends a fork in the child, which has none of the threads that were counted.
pub fn forget_forks() {
    FORKS.store(0, Relaxed);
    USERS.store(0, Relaxed);
}

/// Keeps `dlclose` from unloading the module that holds this copy of the library, whose signal handler stays
/// installed. The shared library is linked that way, but a plugin with the static one may not be.
/// It may call `malloc`.
pub fn stay_loaded() {
    const DF_1_NODELETE: usize = 8;
    // Naming `dlopen` outright would make the linker warn of every fully static program.
    #[cfg(not(feature = "libgc"))]
    let dlopen = weak_symbol!("dlopen");
    // A weak reference would weaken `GC_dlopen`'s too, which a static link would then leave null.
    #[cfg(feature = "libgc")]
    let dlopen = libc::dlopen as *const () as usize;
    let own = weak_symbol!("_DYNAMIC", ".hidden ");
    // SAFETY: the symbol is this module's dynamic section.
    let entry = |tag| unsafe { dynamic_entry(own, tag) };
    if own == 0
        || dlopen == 0
        || entry(DT_DEBUG).is_some()
        || entry(DT_FLAGS_1).unwrap_or(0) & DF_1_NODELETE != 0
    {
        return;
    }
    // SAFETY: `dlopen` has this type, and gets the name of a module that is loaded.
    unsafe {
        let dlopen =
            core::mem::transmute::<usize, unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void>(dlopen);
        let mut found: libc::Dl_info = core::mem::zeroed();
        if libc::dladdr(own as *const c_void, &mut found) != 0 {
            dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}
