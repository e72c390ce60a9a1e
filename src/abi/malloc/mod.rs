//! The collector's side of `libtidemark_malloc.so`.
//!
//! These exports are private to that library, which gives them the C library's names. Those that take
//! `pc` and `frame` are entered as [`entry`] describes, and may have arguments that they ignore.

mod alone;
mod checks;
pub mod entry;
pub mod mode;

use crate::alloc::{PAD, is_cacheable};
use crate::heap::usage::USAGE;
use crate::heap::{Class, GRANULE, Object};
use crate::leak::terms::{Function, LsanHooks};
use crate::leak::tracked;
use crate::malloc::slots::{self, Use};
use crate::malloc::tuning::{self, Parameter};
use crate::malloc::{self, Allocated, offload, untracked};
use crate::profile;
use crate::sys::threads;
use crate::unwind::Caller;
use core::sync::atomic::Ordering::Relaxed;
use entry::{Frame, Interruptions, Totals};
use mode::Mode;

/// Called once, when the library is initialised. `watch_endings` is called when a mode that reports is chosen.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_start(hooks: LsanHooks, watch_endings: extern "C-unwind" fn()) {
    mode::library_is_ready(hooks, watch_endings);
}

fn caller(pc: usize, Frame { sp, fp }: Frame) -> Caller {
    Caller { pc, sp, fp }
}

/// The common case of an allocation.
#[inline(always)]
fn allocate_cached(size: usize) -> Allocated {
    match Mode::current() {
        Mode::Collect | Mode::Offload => {
            untracked::allocate_cached(Use::Collected, Class::fitting(size, PAD)?, false)
        }
        Mode::Plain => untracked::allocate_cached(Use::Kept, Class::fitting(size, PAD)?, false),
        _ => None,
    }
}

/// Any allocation. `align` must be a power of two.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_allocate(
    size: usize,
    align: usize,
    function: Function,
    pc: usize,
    frame: Frame,
) -> Allocated {
    let cached = if align <= GRANULE { allocate_cached(size) } else { None };
    cached.or_else(|| allocate(size, align, function, pc, frame))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_malloc(size: usize, _: usize, _: usize, pc: usize, frame: Frame) -> Allocated {
    allocate_cached(size).or_else(|| allocate(size, GRANULE, Function::Malloc, pc, frame))
}

/// A product that overflows is as impossible to allocate as the largest size.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_calloc(
    count: usize,
    size: usize,
    _: usize,
    pc: usize,
    frame: Frame,
) -> Allocated {
    allocate(count.saturating_mul(size), GRANULE, Function::Calloc, pc, frame)
}

/// Each mode has a function of its own, so that none pays for the registers that another must save.
#[inline(always)]
fn allocate(size: usize, align: usize, function: Function, pc: usize, frame: Frame) -> Allocated {
    #[inline(never)]
    extern "C-unwind" fn unchecked<const COLLECTED: bool>(
        size: usize,
        align: usize,
        function: Function,
    ) -> Allocated {
        let purpose = if COLLECTED { Use::Collected } else { Use::Kept };
        untracked::allocate(purpose, size, align, function == Function::Calloc)
    }
    #[inline(never)]
    extern "C-unwind" fn checked(
        size: usize,
        align: usize,
        function: Function,
        pc: usize,
        frame: Frame,
    ) -> Allocated {
        match Mode::current() {
            Mode::Leaks => tracked::allocate::<false>(size, align, function, caller(pc, frame)),
            Mode::Check => tracked::allocate::<true>(size, align, function, caller(pc, frame)),
            _ if mode::start() => allocate(size, align, function, pc, frame),
            _ => {
                crate::sys::set_errno(libc::ENOMEM);
                None
            }
        }
    }
    #[inline(never)]
    extern "C-unwind" fn profiled(
        size: usize,
        align: usize,
        function: Function,
        pc: usize,
        frame: Frame,
    ) -> Allocated {
        let cached = if align <= GRANULE { profile::malloc::allocate_cached(size, pc) } else { None };
        cached.or_else(|| profiled_slowly(size, align, function, pc, frame))
    }
    #[inline(never)]
    extern "C-unwind" fn profiled_slowly(
        size: usize,
        align: usize,
        function: Function,
        pc: usize,
        frame: Frame,
    ) -> Allocated {
        profile::malloc::allocate(size, align, function == Function::Calloc, caller(pc, frame))
    }
    match Mode::current() {
        Mode::Profile => profiled(size, align, function, pc, frame),
        Mode::Plain => unchecked::<false>(size, align, function),
        Mode::Collect | Mode::Offload | Mode::IgnoreFree => unchecked::<true>(size, align, function),
        Mode::Leaks | Mode::Check | Mode::Unstarted => checked(size, align, function, pc, frame),
    }
}

/// `function` is [`Function::Other`] for a free that matches any allocation.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_free(
    block: usize,
    _: usize,
    function: Function,
    pc: usize,
    frame: Frame,
) {
    #[inline(never)]
    unsafe extern "C-unwind" fn profiled_or_tracked(
        block: usize,
        mode: Mode,
        function: Function,
        pc: usize,
        frame: Frame,
    ) {
        // SAFETY: the program gives the block up.
        unsafe {
            if mode == Mode::Profile {
                profile::malloc::free(block)
            } else {
                tracked(block, mode, function, pc, frame)
            }
        }
    }
    #[inline(never)]
    unsafe extern "C-unwind" fn tracked(
        block: usize,
        mode: Mode,
        function: Function,
        pc: usize,
        frame: Frame,
    ) {
        // SAFETY: the program gives the block up.
        unsafe {
            match mode {
                Mode::Leaks => tracked::free::<false>(block, function, caller(pc, frame)),
                Mode::Check => tracked::free::<true>(block, function, caller(pc, frame)),
                _ => {}
            }
        }
    }
    // SAFETY: the program does not use a block again after it calls `free`.
    unsafe {
        match Mode::current() {
            Mode::Plain | Mode::Collect | Mode::Offload => slots::give(block),
            mode => profiled_or_tracked(block, mode, function, pc, frame),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_realloc(
    block: usize,
    size: usize,
    _: usize,
    pc: usize,
    frame: Frame,
) -> Allocated {
    #[inline(never)]
    unsafe extern "C-unwind" fn free_or_track(
        block: usize,
        size: usize,
        mode: Mode,
        pc: usize,
        frame: Frame,
    ) -> Allocated {
        // SAFETY: the program gives up the old address.
        unsafe {
            match mode {
                _ if size == 0 => {
                    tidemark_free(block, 0, Function::Free, pc, frame);
                    None
                }
                Mode::Profile => profile::malloc::reallocate(block, size, caller(pc, frame)),
                Mode::Leaks => tracked::reallocate::<false>(block, size, caller(pc, frame)),
                _ => tracked::reallocate::<true>(block, size, caller(pc, frame)),
            }
        }
    }
    // SAFETY: after `realloc` succeeds, the program uses only the address that it returns.
    unsafe {
        match Mode::current() {
            _ if block == 0 => tidemark_allocate(size, GRANULE, Function::Realloc, pc, frame),
            mode if mode.reports() || mode == Mode::Profile || size == 0 => {
                free_or_track(block, size, mode, pc, frame)
            }
            _ => untracked::reallocate(block, size),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_realloc_array(
    block: usize,
    count: usize,
    size: usize,
    pc: usize,
    frame: Frame,
) -> Allocated {
    // SAFETY: the program gives up the old address.
    unsafe { tidemark_realloc(block, count.saturating_mul(size), 0, pc, frame) }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_usable_size(block: usize) -> usize {
    #[inline(never)]
    extern "C-unwind" fn of_any_block(block: usize) -> usize {
        let Some(object) = Object::containing(block) else {
            return offload::slot_containing(block).map_or(0, |slot| slot.end - block - PAD);
        };
        tracked::usable_size(object).unwrap_or(object.range().end - block - PAD)
    }
    match Object::page_at(block) {
        Some(page) if is_cacheable(page, block) && !Mode::current().reports() => {
            untracked::slot_size(page) - PAD
        }
        _ => of_any_block(block),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_totals() -> Totals {
    Totals { heap_bytes: malloc::resident_bytes(), used_bytes: USAGE.bytes() }
}

/// Releases all but `spare` bytes of the free memory to the system.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_trim(spare: usize) {
    malloc::trim(spare);
}

/// `mallopt`. The other parameters describe glibc's arenas, bins and debugging aids, and are accepted unused.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_tune(parameter: i32, value: i32) {
    let parameter = match parameter {
        libc::M_TRIM_THRESHOLD => Parameter::TrimThreshold,
        libc::M_TOP_PAD => Parameter::TopPad,
        libc::M_MMAP_THRESHOLD => Parameter::MmapThreshold,
        libc::M_MMAP_MAX => Parameter::MmapMax,
        _ => return,
    };
    // As in glibc, -1 is the largest size.
    tuning::set(parameter, value as usize);
}

/// Some code now gets `new` and `delete` that call `malloc` and `free`, so a mismatch proves nothing.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_allow_mismatched_frees() {
    crate::leak::allow_mismatched_frees();
}

/// The program is about to take away the right to write to some pages.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_note_protection(start: usize, len: usize, key: i32) {
    slots::note_protection(start..start.saturating_add(len), key);
}

/// Returns true if the program's call of `madvise` has been carried out.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_advise(start: usize, len: usize, advice: i32) -> bool {
    // SAFETY: the program is making this call.
    tidemark_is_offloading() && unsafe { offload::advise(start..start.saturating_add(len), advice) }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_is_offloading() -> bool {
    Mode::current() == Mode::Offload
}

/// Returns only if the collector is not the cause of a fault at `address`. Safe in a signal handler.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_explain_fault(address: usize) {
    offload::explain_fault(address);
}

/// How often the calling thread has run signal handlers. Safe in a signal handler.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_interruptions() -> Interruptions {
    let [by_collector, by_program] = threads::interruptions().each_ref().map(|count| count.load(Relaxed));
    Interruptions { by_collector, by_program }
}

/// Counts a run of one of the program's signal handlers. Safe in a signal handler.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_note_program_signal() {
    threads::interruptions()[1].fetch_add(1, Relaxed);
}
