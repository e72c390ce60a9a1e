//! The collector: everything that the lock guards, and the collections that use it.

mod cycle;
pub mod embedder;
mod finalizer_map;
pub mod finalizers;
mod generations;
pub mod links;
mod lock;
mod pacing;
mod slices;
pub mod stats;
pub mod table;
mod targets;
mod verify;
mod writes;

pub use cycle::Cause;
pub use lock::{Locked, enter, holds_lock, is_open, lock, unlock, with_context};

use crate::heap::granules::Granules;
use crate::heap::space::SPACE;
use crate::heap::usage::USAGE;
use crate::heap::{Ceiling, Heap, PAGE};
use crate::mark::{Markers, interior};
use crate::roots::Roots;
use crate::settings::{Generations, Settings};
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::{print, pthread, sanitizer, valgrind};
use crate::threads::{Registry, Scope, Thread};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use finalizers::Finalizers;
use links::Links;

/// The index in [`Collector::links`] of those that are cleared before finalizers can revive their target.
pub const SHORT: usize = 0;
/// The index of those that are cleared only when their target is freed.
pub const LONG: usize = 1;

pub struct Collector {
    pub heap: Heap,
    pub threads: Registry,
    pub roots: Roots,
    pub markers: Markers,
    pub finalizers: Finalizers,
    pub links: [Links; 2],
    pub targets: targets::Targets,
    pub pacer: pacing::Pacer,
    pub settings: Settings,
    pub scope: Scope,
    /// How many times collection has been disabled and not enabled again.
    pub disabled: usize,
    /// Whether only explicit collections are wanted.
    pub manual: bool,
    /// A bit for each kind whose slots a thread takes one at a time, so that every allocation is a slow one.
    pub unbatched_kinds: u64,
    writes: writes::Writes,
    cycle: Option<cycle::Cycle>,
    /// Allocations since the last collection that stress caused.
    stressed: usize,
    /// The finalizers and links that the last collection left.
    entries_kept: usize,
    /// The pages that the last trim meant to keep, if the system would not take the rest, as when they are locked.
    refused_trim: usize,
    /// Whether one of our own interfaces has been used.
    native: bool,
    locked_for_fork: bool,
}

impl Collector {
    const fn new() -> Self {
        Self {
            heap: Heap::new(),
            threads: Registry::new(),
            roots: Roots::new(),
            markers: Markers::new(),
            finalizers: Finalizers::new(),
            links: [Links::new(), Links::new()],
            targets: targets::Targets::new(),
            pacer: pacing::Pacer::new(),
            settings: Settings::DEFAULT,
            scope: Scope::Joined,
            disabled: 0,
            manual: false,
            unbatched_kinds: 0,
            writes: writes::Writes::new(),
            cycle: None,
            stressed: 0,
            entries_kept: 0,
            refused_trim: 0,
            native: false,
            locked_for_fork: false,
        }
    }

    /// Does nothing the second time.
    fn start(&mut self) -> Result<(), OutOfMemory> {
        if SPACE.page_count() > 0 {
            return Ok(());
        }
        if !pthread::is_supported() {
            print::fatal(format_args!(
                "this C library does not describe its threads; glibc 2.34 or later is needed"
            ));
        }
        self.markers.start()?;
        let own = memory::range_of(self);
        self.roots.start(own)?;
        self.heap.start()?;
        valgrind::start();
        sanitizer::add_leak_roots(SPACE.extent());
        self.settings = Settings::from_environment();
        self.pacer.generations = self.settings.generations;
        self.pacer.least_heap = self.pacer.least_heap.max(self.settings.least_heap);
        self.markers.set_limit(self.settings.markers);
        self.heap.dangling = self.settings.verify.then(Granules::new);
        self.set_heap_limit(self.settings.heap_limit);
        Ok(())
    }

    /// Switches to the rules of our own interfaces, which are the safer ones: every thread and every
    /// interior pointer counts.
    #[inline]
    pub fn use_native_rules(&mut self) {
        self.scope = self.scope.max(Scope::All);
        self.native = true;
        interior::set_restricted(false);
    }

    pub fn has_native_rules(&self) -> bool {
        self.native
    }

    /// Makes only an object's start and the allowed offsets count in the heap, unless native rules apply.
    pub fn restrict_interior_pointers(&mut self, restricted: bool) {
        interior::set_restricted(restricted && !self.native);
    }

    /// Zero removes the limit.
    pub fn set_heap_limit(&mut self, bytes: usize) {
        self.heap.pages.limit = if bytes == 0 { usize::MAX } else { bytes / PAGE };
    }

    /// Collects at every so many allocations; zero ends that.
    pub fn set_stress(&mut self, every: usize) {
        (self.settings.stress, self.stressed) = (every, 0);
        Thread::current().inspect(|thread| _ = thread.cache.flush(&mut self.heap));
    }

    /// Whether short pauses are wanted and not ruled out.
    pub fn is_incremental(&self) -> bool {
        self.settings.incremental && self.pacer.generations != Generations::Off && !self.writes.refused
    }

    /// Whether a collection has begun and not ended.
    pub fn is_collecting(&self) -> bool {
        self.cycle.is_some()
    }

    pub fn may_collect(&self) -> bool {
        self.disabled == 0 && embedder::current().may_collect()
    }

    /// The most pages that may be resident after an allocation of `bytes`, or `None` if the collector must
    /// work first.
    #[inline]
    pub fn allowance(&mut self, bytes: usize) -> Option<Ceiling> {
        let is_all_mallocs = self.roots.whole_process && !self.heap.has_collected_objects;
        if self.manual || is_all_mallocs || !self.may_collect() {
            return Some(Ceiling::Unlimited);
        }
        self.pacer.mind_quota(bytes);
        if self.settings.stress > 0 {
            self.stressed = (self.stressed + 1) % self.settings.stress;
            (self.stressed > 0).then_some(())?;
        }
        // Finalizers and links take memory outside the heap, which a collection frees too.
        let bytes =
            bytes.saturating_add(self.table_entries().saturating_sub(self.entries_kept) * table::ENTRY_BYTES);
        match &self.cycle {
            _ if !self.is_incremental() => Some(self.pacer.ceiling(bytes)),
            Some(cycle) => (!cycle.slices.is_due()).then_some(Ceiling::Unlimited),
            None => (!self.pacer.wants_slices(bytes)).then_some(Ceiling::Unlimited),
        }
    }

    fn table_entries(&self) -> usize {
        self.finalizers.table.len() + self.links[SHORT].0.len() + self.links[LONG].0.len()
    }

    /// Gives memory back if explicit frees have left much of it unused.
    pub fn trim(&mut self) {
        let is_worth_a_try = |&keep: &usize| keep.abs_diff(self.refused_trim) > self.refused_trim / 8;
        if let Some(keep) = self.pacer.pages_to_keep_after_frees().filter(is_worth_a_try) {
            self.heap.pages.release_beyond(keep);
            self.refused_trim = if USAGE.resident_pages.get() > keep { keep } else { 0 };
        }
    }
}

/// Does a full collection, then lets finalizers run. Returns false if collection is disabled or was put off.
pub fn collect() -> bool {
    let collected = with_context(|collector, context| collector.collect(context, Cause::Explicit));
    embedder::current().at_safe_point();
    collected.unwrap_or(false)
}

/// Whether finalizers run only when the program asks.
pub static FINALIZERS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// Runs the finalizers that are due, and counts them.
pub fn run_finalizers() -> usize {
    let take = || finalizers::any_due().then(|| enter().ok()?.0.finalizers.take_due()).flatten();
    core::iter::from_fn(take).map(finalizers::Due::run).count()
}

/// Runs them on the collector's own initiative, which it never does from within a finalizer or a callback.
#[inline]
pub fn run_finalizers_unless_deferred() {
    struct Finalizing(&'static Thread);

    impl Drop for Finalizing {
        fn drop(&mut self) {
            self.0.finalizing.store(false, Relaxed);
        }
    }

    if finalizers::any_due()
        && !FINALIZERS_DEFERRED.load(Relaxed)
        && !holds_lock()
        && let Some(thread) = Thread::current()
        && !thread.finalizing.swap(true, Relaxed)
    {
        let _guards = (Finalizing(thread), crate::sys::SavedErrno::save());
        run_finalizers();
    }
}
