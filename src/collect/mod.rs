//! The collector: the parts that its lock guards, and the collections that use them.
//!
//! | Module | Job |
//! |---|---|
//! | `entry`, `fork`, `config` | Taking the lock, forking, and what the program has asked for |
//! | `trigger`, `outside`, `pacing`, `decay` | When to collect, how, and how much memory to keep |
//! | `collection`, `explicit` | One collection, as a list of phases; one that the program asks for |
//! | `marking`, `sweeping` | The phases |
//! | `slices`, `background`, `crowding` | The same phases in small steps, for short pauses, and the thread that does them |
//! | `writes` | The remembered set: pages that may have been written |
//! | `finalizers`, `finalizing`, `weak` | Finalizers and weak links |
//! | `ephemerons`, `chains`, `tags` | Ephemerons, and the mask for tagged pointers |
//! | `embedder`, `survey`, `stats`, `verify` | Hooks, roots, figures, and the verifier |

mod background;
mod chains;
mod collection;
mod config;
mod crowding;
mod decay;
pub mod embedder;
mod entry;
mod ephemerons;
mod explicit;
pub mod finalizers;
mod finalizing;
mod fork;
mod links;
mod marking;
mod outside;
mod pacing;
mod slices;
pub mod stats;
mod survey;
mod sweeping;
pub mod table;
mod tags;
mod targets;
mod trigger;
mod verify;
mod weak;
mod writes;

pub use collection::{Cause, NotCollected};
pub use config::{Config, Rules, Schedule};
pub use entry::{enter, with_context};
pub use ephemerons::Ephemeron;
pub use explicit::collect_explicitly;
pub use finalizing::{
    after_slow_path, defer_finalizers, replace_after_slow_path, run_finalizers,
    run_finalizers_unless_deferred, run_some_finalizers, set_finalizer,
};
pub use survey::Survey;
pub use tags::BadMask;
pub use weak::{LinkKind, WeakLinks};

use crate::heap::granules::Granules;
use crate::heap::space::SPACE;
use crate::heap::{Heap, PAGE, SpanId};
use crate::lock::{LockCell, Locked};
use crate::mark::{Markers, interior};
use crate::roots::Roots;
use crate::settings::Settings;
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::{sanitizer, valgrind};
use crate::threads::{Registry, Thread};
use collection::Collection;
use core::cell::RefMut;
use finalizers::Finalizers;
use trigger::Pacer;
use writes::Writes;

/// Declares the collector's parts, and for each a method of [`Locked`] that borrows it.
macro_rules! parts {
    ($($(#[$doc:meta])* $visibility:vis $name:ident: $type:ty = $initial:expr;)*) => {
        /// The parts lie together so that one range keeps them out of the roots.
        struct Parts {
            $($name: LockCell<$type>,)*
        }

        static PARTS: Parts = Parts { $($name: LockCell::new($initial),)* };

        impl Locked {$(
            $(#[$doc])*
            #[inline]
            $visibility fn $name(&self) -> RefMut<'_, $type> {
                PARTS.$name.borrow_mut(self)
            }
        )*}
    };
}

parts! {
    /// What the environment and the program have asked for.
    pub config: Config = Config::new();
    /// The pages and spans.
    pub heap: Heap = Heap::new();
    /// The mutator threads.
    pub threads: Registry = Registry::new();
    /// What the program has said about roots.
    pub roots: Roots = Roots::new();
    /// The collecting thread's marker and its helpers.
    pub markers: Markers = Markers::new();
    /// The registered finalizers, and the queue of those that are due.
    pub finalizers: Finalizers = Finalizers::new();
    /// The weak links.
    pub weak_links: WeakLinks = WeakLinks::new();
    /// The schedule of collections.
    pacer: Pacer = Pacer::new();
    /// The remembered set.
    writes: Writes = Writes::new();
    /// A collection that is waiting for its next slice, or was postponed.
    unfinished: Option<Collection> = None;
}

impl Locked {
    /// Maps the heap and reads the environment, unless that has been done.
    fn start(&self) -> Result<(), OutOfMemory> {
        if SPACE.page_count() > 0 {
            return Ok(());
        }
        crate::sys::threads::check_assumptions();
        self.markers().start()?;
        self.roots().start(memory::range_of(&PARTS))?;
        self.heap().start()?;
        valgrind::start();
        sanitizer::add_leak_roots(SPACE.extent());
        let settings = Settings::from_environment();
        self.config().load(settings);
        if !settings.huge_pages {
            crate::sys::paging::forbid_huge_pages();
        }
        if settings.ignore_pins {
            self.writes().ignore_pins();
        }
        if settings.ignore_seccomp {
            crate::sys::sandbox::trust_added_filters();
        }
        self.markers().set_limit(settings.markers);
        self.heap().dangling = settings.verify.then(Granules::new);
        self.finalizers().keeps_all_referents = settings.verify;
        self.set_heap_limit(settings.heap_limit);
        self.start_quiet_clock();
        Ok(())
    }

    /// Puts `rules` in force, unless rules that keep more are.
    pub fn adopt_rules(&self, rules: Rules) {
        self.config().adopt(rules);
        if rules >= Rules::Native {
            interior::set_restricted(false);
        }
        if rules == Rules::Malloc {
            self.roots().whole_process = true;
            // Programs keep tags in the top 16 bits.
            SPACE.narrow_mask(usize::MAX >> 16);
        }
    }

    /// Makes only an object's start and the allowed offsets count in the heap, if libgc's rules apply.
    pub fn restrict_interior_pointers(&self, restricted: bool) {
        interior::set_restricted(restricted && self.config().rules() == Rules::Libgc);
    }

    /// Makes allocation fail rather than give objects more than `bytes`. Zero removes the limit.
    pub fn set_heap_limit(&self, bytes: usize) {
        self.heap().pages.limit = if bytes == 0 { usize::MAX } else { bytes / PAGE };
    }

    /// Collects at every so many allocations. Zero ends that.
    pub fn set_stress(&self, every: usize) {
        self.config().set_stress(every);
        self.pacer().stressed = 0;
        if let Some(thread) = Thread::current() {
            thread.mutator().flush(&mut self.heap());
        }
    }

    /// Relies on the program's write barrier from now on. A `malloc` does not, since its callers know of none.
    pub fn enable_write_barrier(&self) -> Result<(), OutOfMemory> {
        if self.config().rules() == Rules::Malloc {
            return Ok(());
        }
        self.writes().use_barrier(&mut self.heap())
    }

    /// Whether short pauses are wanted, and the system has not refused what they need.
    pub fn is_incremental(&self) -> bool {
        self.config().wants_short_pauses() && !self.writes().is_refused()
    }

    /// Every span. The heap is borrowed only within each step, so the caller may run the program's code.
    pub fn spans(&self) -> impl Iterator<Item = SpanId> {
        Heap::walk_spans(|from| self.heap().next_span(from))
    }

    /// Makes the next collection a full one, because the sticky marks can no longer be trusted.
    pub fn distrust_marks(&self) {
        self.pacer().plan.back_off();
    }
}

/// Does a full collection, then lets finalizers run.
pub fn collect() {
    // The log tells of a collection that was postponed, and one that is disabled is as the program wished.
    let _ = collect_explicitly();
    after_slow_path();
}
