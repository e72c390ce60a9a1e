//! The collector's side of `libtidemark_malloc.so`.
//!
//! These exports are private to that library, which gives them the C library's names. Those that take
//! `pc`, `sp` and `fp` are entered as [`entry`] describes, and may have arguments that they ignore.

mod alone;
mod checks;
pub mod entry;
pub mod mode;
mod untracked;

use crate::alloc::PAD;
use crate::alloc::slots::{self, Use};
use crate::collect;
use crate::heap::usage::USAGE;
use crate::heap::{GRANULE, Object, PAGE};
use crate::leak::stacks::Caller;
use crate::leak::terms::{Function, LsanHooks};
use crate::leak::tracked;
use crate::sys::{SavedErrno, signal};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use entry::{Interruptions, Totals};
use mode::Mode;

/// A block, or null with `errno` set.
type Allocated = Option<NonNull<u8>>;

/// Called once, when the library is initialised. `watch_endings` is called when a mode that reports is chosen.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_start(hooks: LsanHooks, watch_endings: extern "C" fn()) {
    mode::library_is_ready(hooks, watch_endings);
}

/// Any allocation. `alignment` must be a power of two.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_allocate(
    size: usize,
    alignment: usize,
    function: Function,
    pc: usize,
    sp: usize,
    fp: usize,
) -> Allocated {
    let cached = match Mode::current() {
        _ if alignment > GRANULE => None,
        Mode::Collect => untracked::allocate_cached(Use::Collected, size, false),
        Mode::Plain => untracked::allocate_cached(Use::Kept, size, false),
        _ => None,
    };
    cached.or_else(|| allocate(size, alignment, function, pc, sp, fp))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_malloc(
    size: usize,
    _: usize,
    _: usize,
    pc: usize,
    sp: usize,
    fp: usize,
) -> Allocated {
    let cached = match Mode::current() {
        Mode::Collect => untracked::allocate_cached(Use::Collected, size, false),
        Mode::Plain => untracked::allocate_cached(Use::Kept, size, false),
        _ => None,
    };
    cached.or_else(|| allocate(size, GRANULE, Function::Malloc, pc, sp, fp))
}

/// A product that overflows is as impossible to allocate as the largest size.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_calloc(
    count: usize,
    size: usize,
    _: usize,
    pc: usize,
    sp: usize,
    fp: usize,
) -> Allocated {
    allocate(count.saturating_mul(size), GRANULE, Function::Calloc, pc, sp, fp)
}

#[inline(never)]
extern "C-unwind" fn allocate(
    size: usize,
    alignment: usize,
    function: Function,
    pc: usize,
    sp: usize,
    fp: usize,
) -> Allocated {
    let (caller, zeroed) = (Caller { pc, sp, fp }, function == Function::Calloc);
    match Mode::current() {
        Mode::Plain => untracked::allocate(Use::Kept, size, alignment, zeroed),
        Mode::Collect | Mode::IgnoreFree => untracked::allocate(Use::Collected, size, alignment, zeroed),
        Mode::Leaks => tracked::allocate::<false>(size, alignment, function, caller),
        Mode::Check => tracked::allocate::<true>(size, alignment, function, caller),
        Mode::Unstarted if mode::start() => allocate(size, alignment, function, pc, sp, fp),
        Mode::Unstarted => {
            crate::sys::set_errno(libc::ENOMEM);
            None
        }
    }
}

/// `function` is [`Function::Other`] for a free that matches any allocation.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_free(
    block: usize,
    _: usize,
    function: Function,
    pc: usize,
    sp: usize,
    fp: usize,
) {
    #[inline(never)]
    unsafe extern "C-unwind" fn tracked(
        block: usize,
        mode: Mode,
        function: Function,
        pc: usize,
        sp: usize,
        fp: usize,
    ) {
        // SAFETY: the program gives the block up.
        unsafe {
            match mode {
                Mode::Leaks => tracked::free::<false>(block, function, Caller { pc, sp, fp }),
                Mode::Check => tracked::free::<true>(block, function, Caller { pc, sp, fp }),
                _ => {}
            }
        }
    }
    // SAFETY: as above.
    unsafe {
        match Mode::current() {
            Mode::Plain | Mode::Collect => slots::give(block),
            mode => tracked(block, mode, function, pc, sp, fp),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_realloc(
    block: usize,
    size: usize,
    _: usize,
    pc: usize,
    sp: usize,
    fp: usize,
) -> Allocated {
    // SAFETY: the program gives up the old address.
    unsafe { reallocate(block, size, Caller { pc, sp, fp }) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn tidemark_realloc_array(
    block: usize,
    count: usize,
    size: usize,
    pc: usize,
    sp: usize,
    fp: usize,
) -> Allocated {
    // SAFETY: the program gives up the old address.
    unsafe { reallocate(block, count.saturating_mul(size), Caller { pc, sp, fp }) }
}

/// # Safety
/// The program must not use the old address again, unless that is the result or the call fails.
unsafe fn reallocate(block: usize, size: usize, caller: Caller) -> Allocated {
    let Caller { pc, sp, fp } = caller;
    // SAFETY: the caller's promise.
    unsafe {
        match Mode::current() {
            _ if block == 0 => tidemark_allocate(size, GRANULE, Function::Realloc, pc, sp, fp),
            _ if size == 0 => {
                tidemark_free(block, 0, Function::Free, pc, sp, fp);
                None
            }
            Mode::Plain | Mode::Unstarted => untracked::reallocate(Use::Kept, block, size, true),
            Mode::Collect => untracked::reallocate(Use::Collected, block, size, true),
            Mode::IgnoreFree => untracked::reallocate(Use::Collected, block, size, false),
            Mode::Leaks => tracked::reallocate::<false>(block, size, caller),
            Mode::Check => tracked::reallocate::<true>(block, size, caller),
        }
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_usable_size(block: usize) -> usize {
    Object::containing(block)
        .map_or(0, |object| tracked::usable_size(object).unwrap_or(object.range().end - block - PAD))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_totals() -> Totals {
    Totals { heap_bytes: USAGE.resident_pages.get() * PAGE, used_bytes: USAGE.bytes() }
}

/// Gives every free page back to the system.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_trim() {
    let _errno = SavedErrno::save();
    if let Ok((mut collector, thread)) = collect::enter() {
        thread.cache.flush(&mut collector.heap);
        collector.heap.pages.release_beyond(0);
    }
}

/// The program is about to take away the right to write to some pages.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_note_protection(start: usize, len: usize) {
    slots::note_protection(start..start.saturating_add(len));
}

/// Safe in a signal handler, like the next.
#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_interruptions() -> Interruptions {
    let [by_collector, by_program] = signal::interruptions().each_ref().map(|count| count.load(Relaxed));
    Interruptions { by_collector, by_program }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tidemark_note_program_signal() {
    signal::interruptions()[1].fetch_add(1, Relaxed);
}
