//! What `malloc` does in this process. A mode is chosen once, by `TIDEMARK_MODE` or by a call.

use crate::alloc::slots;
use crate::heap::space::SPACE;
use crate::leak::terms::LsanHooks;
use crate::leak::{UnderLock, occasions, tracked};
use crate::settings::{self, Generations};
use crate::sys::SavedErrno;
use crate::sys::arch::weak_symbol;
use crate::sys::memory::peek;
use crate::threads::{Scope, Thread};
use crate::{alloc, collect};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Mode {
    /// Nothing has been allocated yet.
    Unstarted,
    /// A block lives until it is freed.
    Plain,
    /// A block lives until it is freed or lost.
    Collect,
    /// A block lives until it is lost.
    IgnoreFree,
    /// As `Plain`, and lost blocks are reported.
    Leaks,
    /// As `Leaks`, and so are heap errors.
    Check,
}

static MODE: AtomicU8 = AtomicU8::new(Mode::Unstarted as u8);

/// What `libtidemark_malloc.so` hands over when it is initialised, until a mode that reports needs it.
static LIBRARY: UnderLock<Option<(LsanHooks, extern "C-unwind" fn())>> = UnderLock::new(None);

impl Mode {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: only modes are stored.
        unsafe { core::mem::transmute(MODE.load(Acquire)) }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"collect" => Self::Collect,
            b"ignore-free" => Self::IgnoreFree,
            b"leaks" => Self::Leaks,
            b"check" => Self::Check,
            _ => return None,
        })
    }

    pub fn reports(self) -> bool {
        matches!(self, Self::Leaks | Self::Check)
    }
}

/// Readies the collector to serve as `malloc`, and reads the environment if that exists yet.
/// Returns false if there is no memory.
#[cold]
pub fn start() -> bool {
    static HAS_READ: AtomicBool = AtomicBool::new(false);
    let _errno = SavedErrno::save();
    let Ok((mut collector, _)) = collect::enter() else { return false };
    if Mode::current() == Mode::Unstarted {
        if slots::define_kinds().is_none() {
            return false;
        }
        collector.use_native_rules();
        collector.scope = Scope::EvenBlocked;
        // Tracking writes takes a descriptor, and would need the program's protected pages left alone.
        collector.pacer.generations = Generations::Off;
        collector.roots.whole_process = true;
        SPACE.ignore_tags();
        MODE.store(Mode::Plain as u8, Release);
    }
    drop(collector);
    // SAFETY: the symbol is a pointer, which is null until the C library is initialised.
    if unsafe { peek::<usize>(weak_symbol!("environ")) } != 0 && !HAS_READ.swap(true, Relaxed) {
        settings::read(c"TIDEMARK_MODE", "collect, ignore-free, leaks or check", Mode::named).map(switch_to);
    }
    true
}

/// Returns false if another mode has been chosen.
fn switch_to(mode: Mode) -> bool {
    if mode.reports() && Mode::current() == Mode::Plain {
        occasions::prepare_to_report();
    }
    let Ok((mut collector, _)) = collect::enter() else { return false };
    if Mode::current() == Mode::Plain {
        collector.pacer.expects_frees = mode == Mode::Collect;
        if mode.reports() {
            tracked::start(mode == Mode::Check);
            collector.disabled += 1;
            collector.unbatched_kinds = !slots::tracked_kinds();
            Thread::current().inspect(|thread| thread.flush(&mut collector.heap));
            alloc::observer::install(tracked::note_object);
        }
        MODE.store(mode as u8, Release);
    }
    Mode::current() == mode
}

/// Chooses a mode for the program. Returns false if it already has another.
pub fn choose(mode: Mode) -> bool {
    let chosen = start() && switch_to(mode);
    promise_report_if_due();
    chosen
}

pub fn library_is_ready(hooks: LsanHooks, watch_endings: extern "C-unwind" fn()) {
    start();
    *LIBRARY.lock() = Some((hooks, watch_endings));
    promise_report_if_due();
}

fn promise_report_if_due() {
    let library = LIBRARY.lock().take_if(|_| Mode::current().reports());
    if let Some((hooks, watch_endings)) = library {
        let _errno = SavedErrno::save();
        occasions::promise_report(Some(hooks));
        watch_endings();
    }
}
