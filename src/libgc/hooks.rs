//! libgc's part in each collection, and the callbacks that tell the program of its stages.

use super::allocation::GC_all_interior_pointers;
use super::variables::variables;
use super::{control, debug, dump, finalization, leaks, marks, roots, statistics, threads, toggles};
use crate::collect;
use crate::collect::embedder::{Embedder, Event};
use crate::heap::tracer::Tracer;
use crate::lock::Locked;
use crate::roots::Policy;
use crate::sys::modules::Module;
use crate::sys::threads::Handle;
use crate::threads::{Thread, World};
use core::ffi::c_int;
use core::ops::Range;

pub type Hook = unsafe extern "C" fn();

variables! {
    #[unsafe(no_mangle)]
    pub GC_push_other_roots: Option<Hook> = Some(push_nothing);
    pub ON_START: Option<Hook> = None;
    pub ON_EVENT: Option<unsafe extern "C" fn(c_int)> = None;
    pub ON_THREAD: Option<unsafe extern "C" fn(c_int, Handle)> = None;
    pub LOGS: bool = false;
    pub DUMPS: bool = false;
    /// Whether the start callback has run, and the other-roots hook has not answered it yet. Programs take
    /// a lock in the one and release it in the other.
    ROOTS_OWED: bool = false;
}

/// The hook that a program's own passes on to. Stacks are scanned whether or not it does.
extern "C" fn push_nothing() {}

const THREAD_SUSPENDED: c_int = 10;
const THREAD_UNSUSPENDED: c_int = 11;

/// The event's `GC_EventType`.
fn number_of(event: Event) -> Option<c_int> {
    use Event::*;
    let numbered =
        [Start, MarkStart, MarkEnd, SweepStart, SweepEnd, End, Stopping, Stopped, Resuming, Resumed];
    numbered.iter().position(|&known| known == event).map(|number| number as c_int)
}

fn call(hook: Option<Hook>) {
    if let Some(hook) = hook {
        // SAFETY: the program gave the hook for this stage.
        unsafe { hook() };
    }
}

fn announce_threads(locked: &Locked, event: c_int) {
    let Some(callback) = ON_THREAD.get() else { return };
    let own = Thread::current().map(Thread::handle);
    for index in 0.. {
        let Some(thread) = locked.threads().threads().get(index).copied() else { return };
        if Some(thread.handle()) != own && !thread.activity.is_blocked() {
            // SAFETY: the program gave the callback for this stage.
            unsafe { callback(event, thread.handle()) };
        }
    }
}

fn take_owed_roots() -> Option<Hook> {
    let owed = ROOTS_OWED.get();
    ROOTS_OWED.set(false);
    GC_push_other_roots.get().filter(|_| owed)
}

struct Libgc;

pub fn install(locked: &Locked) {
    static AFTER_SLOW_PATH: fn() = || {
        statistics::announce_resize();
        finalization::after_slow_path();
    };
    Libgc.configure(locked);
    locked.install(&Libgc);
    collect::replace_after_slow_path(&AFTER_SLOW_PATH);
}

impl Policy for Libgc {
    fn scans_data(&self, module: &Module, segment: Range<usize>) -> bool {
        roots::scans_data(module, segment)
    }

    fn correct_stack_pointer(&self, stack_pointer: usize, thread: Handle) -> usize {
        threads::correct_stack_pointer(stack_pointer, thread)
    }
}

impl Embedder for Libgc {
    fn may_collect(&self, _: &Locked) -> bool {
        control::may_collect()
    }

    fn configure(&self, locked: &Locked) {
        locked.restrict_interior_pointers(!GC_all_interior_pointers.is_on());
        super::time_limit::apply_if_changed(locked);
        locked.config().set_headroom_percent(control::headroom_percent());
        if leaks::GC_find_leak.is_on() {
            locked.config().forbid_write_tracking();
        }
    }

    fn event(&self, locked: &Locked, event: Event) {
        match event {
            Event::Start => marks::MARKING.set(true),
            Event::Pause => {
                call(ON_START.get());
                ROOTS_OWED.set(true);
                toggles::review(locked);
            }
            Event::Stopped => announce_threads(locked, THREAD_SUSPENDED),
            // The world would not stop. What the hook pushes now is ignored.
            Event::Resumed if ROOTS_OWED.get() => {
                call(take_owed_roots().filter(|_| ON_START.get().is_some()))
            }
            Event::MarkStart => statistics::MarkTimes::begin(locked),
            Event::MarkEnd => statistics::MarkTimes::end(locked),
            Event::SweepStart => finalization::announce_due(locked),
            Event::End => {
                statistics::end_period();
                finalization::warn_of_new_cycles(locked);
                leaks::report();
                dump::after_collection(LOGS.get(), DUMPS.get());
            }
            _ => {}
        }
        if let (Some(callback), Some(number)) = (ON_EVENT.get(), number_of(event)) {
            // SAFETY: the program gave the callback for this stage.
            unsafe { callback(number) };
        }
        if event == Event::Resuming {
            announce_threads(locked, THREAD_UNSUSPENDED);
        }
    }

    fn trace_roots(&self, world: &World, tracer: &mut Tracer) -> usize {
        toggles::trace(world.locked(), tracer);
        let pushed = marks::lend(tracer, |_| call(take_owed_roots()));
        threads::read_stack_bottom();
        pushed
    }

    /// The hook runs without the start callback, as it does in libgc's partial collections. That callback may take
    /// a lock, and a search may begin in a signal handler.
    fn show_roots(&self, world: &World, tracer: &mut Tracer) {
        toggles::trace(world.locked(), tracer);
        marks::lend(tracer, |_| call(GC_push_other_roots.get()));
        threads::read_stack_bottom();
    }

    fn mark_more(&self, world: &World) -> bool {
        super::ephemerons::ask_program(world.locked())
    }

    fn marked(&self, world: &World) {
        leaks::find(world.locked());
    }

    fn before_sweep(&self, world: &World) {
        marks::MARKING.set(false);
        toggles::forget_dead(world.locked());
        debug::check_heap(&world.locked().heap());
        statistics::GC_gc_no.set(statistics::GC_gc_no.get() + 1);
    }
}
