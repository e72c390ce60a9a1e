//! Statistics, and the log line.

use super::pacing::{CollectionKind, Outcome};
use crate::heap::PAGE;
use crate::heap::kind::KINDS;
use crate::heap::usage::{Counter, USAGE};
use crate::lock::Locked;
use crate::sys::print;
use core::time::Duration;

/// How the heap is being collected at present.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Mode {
    /// Every collection is a full one, in one pause.
    #[default]
    Full,
    /// Most collections cover only new objects.
    Generational,
    /// Marking is done in slices, with the program running in between.
    Incremental,
    /// Every collection is a full one, because the system refuses to track writes.
    Untracked,
}

/// Figures about the heap. Sizes are those of slots, which are a little larger than the requests.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// Objects allocated so far.
    pub allocations: u64,
    /// Bytes allocated so far.
    pub allocated_bytes: u64,
    /// Collections so far.
    pub collections: u64,
    /// How many of them covered only new objects.
    pub minor_collections: u64,
    /// Bytes that collections have freed.
    pub reclaimed_bytes: u64,
    /// Bytes that the last collection kept.
    pub live_bytes: u64,
    /// Memory that the heap takes now.
    pub heap_bytes: u64,
    /// The most that it has taken.
    pub peak_heap_bytes: u64,
    /// The share, from 0 to 1, of the pages in use that no object occupied after the last collection.
    pub fragmentation: f64,
    /// How often the collector has held the program up.
    pub pauses: u64,
    /// For how long in all, in nanoseconds.
    pub total_pause_ns: u64,
    /// The longest time.
    pub longest_pause_ns: u64,
    /// How the heap is being collected.
    pub mode: Mode,
    /// How often the collector's lock has been taken.
    pub lock_acquisitions: u64,
}

/// What collections have recorded. It can be read without the lock.
pub struct History {
    pub collections: Counter,
    pub minors: Counter,
    pub live: Counter,
    /// The bytes of all spans after the last collection, and the objects of each kind.
    pub span_bytes: Counter,
    pub objects: [Counter; KINDS],
    /// [`USAGE`]`.taken` when the last collection ended.
    pub taken: Counter,
    pub pauses: Counter,
    pub total_pause: Counter,
    pub longest_pause: Counter,
}

pub static HISTORY: History = History {
    collections: Counter::new(),
    minors: Counter::new(),
    live: Counter::new(),
    span_bytes: Counter::new(),
    objects: [const { Counter::new() }; _],
    taken: Counter::new(),
    pauses: Counter::new(),
    total_pause: Counter::new(),
    longest_pause: Counter::new(),
};

/// How often one collection has held the program up, for how long in all, and the longest time in nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Pauses {
    pub count: usize,
    pub total: Duration,
    longest: u64,
}

impl Pauses {
    pub const NONE: Self = Self { count: 0, total: Duration::ZERO, longest: 0 };

    pub fn record(&mut self, nanoseconds: u64) {
        self.count += 1;
        self.total += Duration::from_nanos(nanoseconds);
        self.longest = self.longest.max(nanoseconds);
        HISTORY.pauses.add(1);
        HISTORY.total_pause.add(nanoseconds as usize);
        HISTORY.longest_pause.set(HISTORY.longest_pause.get().max(nanoseconds as usize));
    }
}

impl Locked {
    pub(super) fn record_collection(&self, outcome: &Outcome) {
        HISTORY.collections.add(1);
        HISTORY.minors.add(usize::from(outcome.kind == CollectionKind::Minor));
        HISTORY.live.set(outcome.live);
        HISTORY.span_bytes.set(USAGE.span_pages.get() * PAGE);
        HISTORY.taken.set(USAGE.taken.get());
        for (kept, used) in HISTORY.objects.iter().zip(&USAGE.slots) {
            kept.set(used.get());
        }
    }

    pub fn mode(&self) -> Mode {
        if self.writes().is_refused() {
            Mode::Untracked
        } else if self.is_incremental() {
            Mode::Incremental
        } else if self.writes().is_on() && self.config().generations() != crate::settings::Generations::Off {
            Mode::Generational
        } else {
            Mode::Full
        }
    }

    pub fn stats(&self) -> Stats {
        let stats = self.threads().cache_stats();
        let read = |counter: &Counter| counter.get() as u64;
        let (live, spans) = (HISTORY.live.get(), HISTORY.span_bytes.get());
        Stats {
            allocations: stats.allocations as u64,
            allocated_bytes: stats.allocated_bytes() as u64,
            collections: read(&HISTORY.collections),
            minor_collections: read(&HISTORY.minors),
            reclaimed_bytes: read(&USAGE.reclaimed),
            live_bytes: live as u64,
            heap_bytes: read(&USAGE.resident_pages) * PAGE as u64,
            peak_heap_bytes: read(&USAGE.peak_pages) * PAGE as u64,
            fragmentation: spans.saturating_sub(live) as f64 / spans.max(1) as f64,
            pauses: read(&HISTORY.pauses),
            total_pause_ns: read(&HISTORY.total_pause),
            longest_pause_ns: read(&HISTORY.longest_pause),
            mode: self.mode(),
            lock_acquisitions: self.acquisitions() as u64,
        }
    }

    pub(super) fn log_collection(&self, outcome: &Outcome, Pauses { count: pauses, longest, .. }: Pauses) {
        if !self.config().settings().log {
            return;
        }
        let kind = if outcome.kind == CollectionKind::Full { "full" } else { "minor" };
        let mode = ["full", "generational", "incremental", "untracked"][self.mode() as usize];
        print::line(format_args!(
            "collection {} {kind}: live {} KiB, freed {} KiB, heap {} KiB, work {} KiB, pauses {pauses}, longest {}.{:03} ms, mode {mode}",
            HISTORY.collections.get(),
            outcome.live >> 10,
            outcome.freed >> 10,
            (USAGE.resident_pages.get() * PAGE) >> 10,
            outcome.work >> 10,
            longest / 1_000_000,
            longest / 1000 % 1000,
        ));
    }
}
