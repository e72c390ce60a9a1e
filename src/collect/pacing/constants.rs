//! Every number that steers the pacer, with its unit and its reason.
//!
//! *Work* is in bytes scanned, of which a processor does about 8,000 in a microsecond.

use core::time::Duration;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// A numerator and a denominator. Between collections the pacer uses no floating point, since programs turn on
/// its traps and test its flags.
#[derive(Clone, Copy)]
pub struct Share(pub usize, pub usize);

impl Share {
    pub const fn of(self, bytes: usize) -> usize {
        bytes.saturating_mul(self.0) / self.1
    }
}

// The headroom.

/// The factor of the square-root rule. At this value a heap of small linked objects, which takes a work of four for
/// each byte, gets its own size again.
pub const HEADROOM_FACTOR: f32 = 0.5;
/// The least headroom for each byte that must be scanned, and for each that need not be. These keep a growing heap
/// within what libgc takes, which collects after two thirds of the first and grows in large steps.
pub const SCANNED_SHARE: f32 = 0.6;
pub const POINTER_FREE_SHARE: f32 = 0.3;
/// The most headroom for each live byte, so that the heap at most doubles.
pub const LARGEST_SHARE: f32 = 1.0;
/// The least headroom in bytes, below which a collection's fixed costs would dominate.
pub const LEAST_HEADROOM: usize = 128 * KIB;
/// The headroom for each live byte in a program that frees, while an eighth or less of its growth is lost.
/// Headroom that fills with live blocks wastes no memory.
pub const FREEING_SHARE: f32 = 2.0;
pub const FREEING_GARBAGE: f32 = 0.125;
/// The least headroom for each live byte under a quota. A program that only collects is no better than a dead one.
pub const QUOTA_SHARE: Share = Share(1, 16);
/// The part of a control group's limit that the heap may take. The rest is for tables and for what is in flight.
pub const QUOTA_FILL: Share = Share(7, 8);
/// The resident bytes at which the quota is first read, which takes a dozen system calls.
pub const FIRST_QUOTA_LOOK: usize = 8 * MIB;
/// The growth, for each byte in use, between attempts at a collection that was postponed.
pub const POSTPONED_SHARE: Share = Share(1, 4);
/// How many times in a row enabling collection empties the thread's cache for the sake of an overdue one, and the
/// growth, for each byte in use, before it does again. The next allocation may be with collection disabled too.
pub const CATCH_UPS_IN_A_ROW: usize = 16;
pub const CATCH_UP_SHARE: Share = Share(1, 8);

// What a collection costs besides marking, as work.

/// Stopping a thread and waking it again: two context switches and a signal, about 25 µs.
pub const THREAD_WORK: usize = 200 * KIB;
/// The headroom in bytes that each such thread earns.
pub const THREAD_HEADROOM: usize = (SCANNED_SHARE * THREAD_WORK as f32) as usize;
/// A mapping or a descriptor in a survey of the process, about 1 µs.
pub const SURVEY_ITEM_WORK: usize = 8 * KIB;
/// A weak link, which is two lookups that mostly hit the cache.
pub const LINK_WORK: usize = 16;
/// A write fault on a watched page, about 2 µs with the split of its huge page.
pub const FAULT_WORK: usize = 16 * KIB;
/// A change to the protection of one page, about 0.4 µs. It counts for more, since markers cannot share it.
pub const PROTECTION_WORK: usize = 12 * KIB;

// Keeping memory.

/// Free pages stay resident up to this many times the heap's target plus this many bytes, for this many full
/// collections. A page that is given back and needed again costs a fault, as much as marking it ten times.
pub const RETENTION_FACTOR: usize = 2;
pub const RETENTION_BYTES: usize = 32 * MIB;
pub const RETENTION_COLLECTIONS: usize = 3;
/// A program is quiet when it has not needed a collection for this long, and for this many times the length of the
/// last full one. The clock then brings one, which so takes at most 2% of the time.
pub const QUIET_TIME: Duration = Duration::from_secs(1);
pub const QUIET_FACTOR: u32 = 50;
/// For that, a collection counts as no longer than its work takes a processor that has nothing else to do.
pub const WORK_PER_MICROSECOND: usize = 8000;
/// How many times longer the clock may wait, after collections of its own that freed little.
pub const LONGEST_QUIET_BACKOFF: u32 = 4;

// Resources outside the heap.

/// The bytes that a finalizer or a weak link takes in its table.
pub const TABLE_ENTRY_BYTES: usize = 40;
/// The bytes that a program's weak table is taken to hold for a link that has just been cleared: an entry and a small
/// value. They earn no headroom, which would let more of them pile up. They count for at most this part of the live bytes.
pub const WEAK_ENTRY_BYTES: usize = 128;
pub const MOST_STALE: Share = Share(1, 2);
/// Ordered finalizers run one link of a chain in each collection, so headroom for the links that wait would compound.
/// Chains up to a depth between these earn none. It bounds how many waiting objects are marked for each finalizer
/// that runs, and doubles when the backlog grows by this much for each of those.
pub const SHALLOWEST_DOOMED_CHAIN: usize = 16;
pub const DEEPEST_DOOMED_CHAIN: usize = 1024;
pub const BACKLOG_GROWTH: Share = Share(1, 8);
/// Objects whose finalizers are due earn no headroom if they will run within this many collections, at the present pace.
pub const QUEUE_LOOKAHEAD: usize = 16;
/// The least bytes outside the heap that are worth a collection.
pub const LEAST_OUTSIDE: usize = 4 * MIB;
/// The part by which the rest of the process must pass its peak before finalizers are suspected of holding it.
pub const OUTSIDE_GROWTH: Share = Share(1, 8);
/// The clock is read at every so many new finalizers, which adds 2 ns to each.
pub const FINALIZERS_PER_TICK: usize = 8;
/// The times between looks at the descriptors (1 µs each) and at the resident size (8 µs), for 1% of the time.
/// A thread opens at most 200 files in the first, and touches at most 10 MB in the second.
pub const DESCRIPTOR_LOOK: Duration = Duration::from_micros(100);
pub const MEMORY_LOOK: Duration = Duration::from_millis(1);
/// How long each free descriptor lets the next look wait. `dup` takes four times as long to use one up. While the number
/// of open ones changes, this can only shorten [`DESCRIPTOR_LOOK`]. While it is steady, this can only lengthen it.
pub const LOOK_PER_FREE_DESCRIPTOR: Duration = Duration::from_nanos(25);
/// The longest wait after a steady look, in which a thread opens at most 1,000 files.
pub const LONGEST_DESCRIPTOR_LOOK: Duration = Duration::from_micros(500);
/// How many descriptors finalizers may hold, however high the limit, unless as many others are open.
pub const IDLE_DESCRIPTORS: usize = 1024;
/// However many descriptors the program has used before, the way to its limit counts as at least this long.
pub const SPARE_DESCRIPTORS: Share = Share(1, 8);
pub const LEAST_SPARE_DESCRIPTORS: usize = 128;
/// Beyond this share of their limit, descriptors matter more than short pauses. Half way there, slices had their turn.
pub const SCARCE_DESCRIPTORS: Share = Share(3, 4);

// Short pauses.

/// The work that a pause may take for each microsecond of the goal. Marking that misses the cache does about
/// 3,500, and the rest is left for stopping threads and for the tables.
pub const PAUSE_WORK_PER_MICROSECOND: usize = 2500;
/// The work that a single pause is taken to do in a microsecond, until one has been timed.
pub const USUAL_SPEED: usize = 8000;
/// How the expected speed of a single pause returns towards the best seen, with each collection in slices.
pub const SPEED_RECOVERY: Share = Share(33, 32);
/// The most work in a mutator's slice whatever the goal, and the work for which the background thread holds the lock.
pub const LARGEST_SLICE: usize = 2 * MIB;
pub const BACKGROUND_SLICE: usize = 256 * KIB;
/// The work of sweeping or cleaning a page, about 0.12 µs, and of settling an entry of a table.
pub const PAGE_WORK: usize = KIB;
pub const SETTLING_WORK: usize = 256;
/// The most work for each byte of any heap: pairs that all point to other pairs take 22.
pub const DENSEST_WORK: usize = 24;
/// The runway, as a part of the headroom: without a background marker, and the least and the most with one.
pub const SLICED_RUNWAY: Share = Share(1, 4);
pub const LEAST_RUNWAY: Share = Share(1, 8);
pub const LONGEST_RUNWAY: Share = Share(7, 8);
/// The next runway over what the last race took, so that mutators seldom have to assist.
pub const RUNWAY_MARGIN: Share = Share(3, 2);
/// The part of the runway in which no assist is asked for, so that the background thread can absorb a burst.
pub const HEAD_START_SHARE: Share = Share(1, 2);
/// How far beyond the headroom a race may go before it is finished in one pause: this part of it, or this many bytes.
pub const OVERRUN_SHARE: Share = Share(1, 2);
pub const LEAST_OVERRUN: usize = 4 * MIB;
/// The part of the headroom that may be allocated while the background thread sweeps unaided.
pub const SWEEP_SHARE: Share = Share(1, 4);
/// The part of the floating garbage that is charged to the headroom, and the most of the headroom that it takes.
/// Charging all of it would bring the next collection sooner, which makes more of it.
pub const FLOATING_SHARE: Share = Share(1, 2);
pub const MOST_FLOATING: Share = Share(1, 4);
/// How far idle resident pages may stretch the headroom.
pub const LARGEST_IDLE_ROOM: Share = Share(3, 2);
/// The most of the last round's work that a round may take. Beyond it mutators assist at every refill, so that the rounds end.
pub const SHRINKING: Share = Share(2, 3);
/// The rounds of cleaning after which a pause is attempted regardless, and the failed pauses that double its budget.
pub const MOST_ROUNDS: usize = 3;
pub const ATTEMPTS_PER_DOUBLING: usize = 6;

// Minor collections.

/// The most minor collections in a row, which bounds how long old garbage waits.
pub const MOST_MINORS: usize = 24;
/// How many come in a row where tests force them, so that short programs have full ones too.
pub const FORCED_MINORS: usize = 7;
/// Minor collections are not tried while a full collection takes less work than this, which is half a millisecond.
pub const LEAST_WORK_FOR_MINORS: usize = 4 * MIB;
/// How much longer a minor collection takes for the same work, since helpers can share less of it.
pub const MINOR_WEIGHT: f32 = 1.7;
/// What it costs to trace a marked object again, as a share of tracing it first.
pub const RETRACING: f32 = 0.6;
/// The work of asking which pages are dirty, for each byte that is watched.
pub const DIRTY_SCAN: f32 = 0.0625;
/// The most that a run of minor collections may be expected to cost, and may turn out to, as shares of what full
/// ones would. The margin covers the estimate's error, and the program's own loss from split huge pages.
pub const WORTH_A_TRY: f32 = 0.7;
pub const WORTH_REPEATING: f32 = 0.75;
/// Watching splits huge pages, and joining them again costs about five times the scanned bytes. The first four
/// collections should save that, so each must save this much work for each scanned byte.
pub const TRACKING_SET_UP: f32 = 1.25;
/// Tracking stays on until this many full collections in a row have begun no run, because of that cost.
pub const TRACKING_PATIENCE: usize = 3;
/// After a run that did not pay, the wait in full collections grows by this factor, up to this many.
pub const BACKOFF_FACTOR: usize = 3;
pub const LONGEST_BACKOFF: usize = 64;
/// A run ends when its survivors have taken this part of the headroom.
pub const PROMOTION_SHARE: Share = Share(3, 4);
/// A collection that comes before this part of the headroom is used says little about how objects live.
pub const REPRESENTATIVE_SHARE: Share = Share(1, 8);
