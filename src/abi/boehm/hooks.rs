//! This layer's part in each collection, and the callbacks that tell the program of its stages.

use super::allocation::GC_all_interior_pointers;
use super::variables::variables;
use super::{
    control, debug, dump, finalization, leaks, marks, pthreads, roots, statistics, threads, toggles,
};
use crate::collect::embedder::{self, Embedder, Event};
use crate::collect::{self, Collector};
use crate::heap::Heap;
use crate::heap::tracer::Tracer;
use crate::roots::Policy;
use crate::settings::Generations;
use crate::sys::loader::Module;
use crate::threads::Thread;
use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

type Hook = unsafe extern "C" fn();

variables! {
    #[unsafe(no_mangle)]
    GC_push_other_roots: Option<Hook> = Some(push_nothing), GC_set_push_other_roots, GC_get_push_other_roots;
    ON_START: Option<Hook> = None, GC_set_start_callback, GC_get_start_callback;
    ON_EVENT: Option<unsafe extern "C" fn(c_int)> = None, GC_set_on_collection_event, GC_get_on_collection_event;
    ON_THREAD: Option<unsafe extern "C" fn(c_int, libc::pthread_t)> = None, GC_set_on_thread_event, GC_get_on_thread_event;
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
    // SAFETY: the program gave the hook for this stage.
    hook.inspect(|hook| unsafe { hook() });
}

fn announce_threads(event: c_int) {
    if let Some(callback) = ON_THREAD.get() {
        let (collector, own) = (collect::lock(), Thread::current().map(Thread::handle));
        let stopped =
            |thread: &&&Thread| Some(thread.handle()) != own && thread.blocked.load(Relaxed).is_null();
        // SAFETY: the program gave the callback for this stage.
        collector
            .threads
            .threads()
            .iter()
            .filter(stopped)
            .for_each(|thread| unsafe { callback(event, thread.handle()) });
    }
}

fn take_owed_roots() -> Option<Hook> {
    let owed = ROOTS_OWED.get();
    ROOTS_OWED.set(false);
    GC_push_other_roots.get().filter(|_| owed)
}

struct Libgc;

pub fn install(collector: &mut Collector) {
    static LIBGC: &dyn Embedder = &Libgc;
    Libgc.configure(collector);
    embedder::install(&LIBGC);
}

impl Policy for Libgc {
    fn scans_data(&self, module: &Module, segment: Range<usize>) -> bool {
        roots::scans_data(module, segment)
    }

    fn correct_stack_pointer(&self, stack_pointer: usize, thread: libc::pthread_t) -> usize {
        threads::correct_stack_pointer(stack_pointer, thread)
    }
}

impl Embedder for Libgc {
    fn may_collect(&self) -> bool {
        control::may_collect()
    }

    fn configure(&self, collector: &mut Collector) {
        collector.restrict_interior_pointers(!GC_all_interior_pointers.is_on());
        collector.pacer.percent = control::room_percent();
        if leaks::GC_find_leak.is_on() {
            collector.pacer.generations = Generations::Off;
        }
    }

    fn event(&self, event: Event) {
        match event {
            Event::Start => marks::MARKING.set(true),
            Event::Pause => {
                call(ON_START.get());
                ROOTS_OWED.set(true);
                toggles::review();
            }
            Event::Stopped => announce_threads(THREAD_SUSPENDED),
            // The world would not stop. What the hook pushes now is ignored.
            Event::Resumed if ROOTS_OWED.get() => {
                call(take_owed_roots().filter(|_| ON_START.get().is_some()))
            }
            Event::SweepStart => finalization::announce_due(),
            Event::End => {
                statistics::end_period();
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
            announce_threads(THREAD_UNSUSPENDED);
        }
    }

    fn trace_roots(&self, tracer: &mut Tracer) -> usize {
        toggles::trace(tracer);
        pthreads::trace_results(tracer);
        let pushed = marks::lend(tracer, |_| call(take_owed_roots()));
        threads::read_stack_bottom();
        pushed
    }

    fn marked(&self, heap: &mut Heap) {
        leaks::find(heap);
    }

    fn before_sweep(&self, heap: &mut Heap) {
        marks::MARKING.set(false);
        toggles::forget_dead(heap.epoch);
        debug::inspect_heap(heap);
        statistics::GC_gc_no.set(statistics::GC_gc_no.get() + 1);
    }

    fn at_safe_point(&self) {
        statistics::announce_resize();
        finalization::at_safe_point();
    }
}
