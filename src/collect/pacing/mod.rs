//! When to collect, and how much memory to keep. Everything here is a pure function of counted work, so a busy
//! program collects at the same points on any machine.
//!
//! The *headroom* is how much the program may allocate between two collections. It follows MemBalancer's rule
//! (Kirisame, Shenoy and Panchekha, 2022), which minimises the time in collections plus a price on memory:
//!
//! ```text
//! headroom = HEADROOM_FACTOR * sqrt(work of a collection * share of allocation that dies * live bytes)
//! ```
//!
//! The price of a byte is taken to fall as the heap grows, which is where the live bytes come from, and makes the
//! rule the same at every scale. The result is clamped to shares of the live bytes.

#![forbid(unsafe_code)]

pub mod constants;
mod minors;
pub mod outside;
pub mod race;
#[cfg(test)]
mod simulation;

use crate::settings::Generations;
use constants::*;
use core::time::Duration;
use minors::MinorRuns;

/// How much of the heap a collection covers.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum CollectionKind {
    /// The objects allocated since the last collection.
    Minor,
    Full,
}

/// What a collection found. Sizes are in bytes, and work in bytes scanned.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub kind: CollectionKind,
    /// Whether it marked in slices, and so has paid for setting up write tracking.
    pub sliced: bool,
    /// What survived, and the part of that which may hold pointers.
    pub live: usize,
    pub scanned: usize,
    /// The share of that which is kept only for finalizers that are due or for cleared weak links, and so is as good as freed.
    pub doomed_share: f32,
    /// What was allocated since the collection before, and the part of that while this one was marking.
    pub allocated: usize,
    pub raced: usize,
    /// What was freed, and the part of that which was new.
    pub freed: usize,
    pub died_young: usize,
    /// What the collecting thread's cache gave back, and will claim again.
    pub uncached: usize,
    /// The scanned survivors in spans with room, which every minor collection would trace again.
    pub sparse: usize,
    /// The work of marking, and of the write faults that led to it.
    pub work: usize,
    /// The work that every collection takes however small the heap: threads, roots and tables.
    pub fixed_work: usize,
    /// The work of putting pages under watch.
    pub watching_work: usize,
}

impl Outcome {
    /// The share of the new bytes that survived.
    fn survival(&self) -> f32 {
        (1.0 - ratio(self.died_young, self.allocated)).max(0.0)
    }

    /// An estimate of the floating garbage: what survived only because it was allocated while marking went on.
    /// The newest objects are the likeliest to be reachable, which the square root allows for.
    fn floating(&self) -> usize {
        (self.raced.min(self.live) as f32 * self.survival().sqrt() * self.garbage_share()) as usize
    }

    /// The share of what was allocated that turned out to be garbage.
    fn garbage_share(&self) -> f32 {
        ratio(self.freed, self.allocated).min(1.0)
    }
}

/// What the program and the system allow. It may change between collections.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The heap grows to this many bytes before it collects, and keeps them.
    pub least_heap: usize,
    /// The bytes that the heap should stay within if it can.
    pub quota: Option<usize>,
    /// Scales the headroom; 100 is the default.
    pub percent: usize,
    /// Whether the program frees most of what it drops.
    pub expects_frees: bool,
    pub generations: Generations,
}

impl Limits {
    fn within_quota(&self, bytes: usize) -> usize {
        self.quota.map_or(bytes, |quota| bytes.min(quota))
    }

    /// The size up to which the heap grows without collecting.
    pub fn least_heap(&self) -> usize {
        self.within_quota(self.least_heap)
    }
}

/// The heap's size at one moment, in bytes.
#[derive(Clone, Copy)]
pub struct HeapSize {
    /// Slots that are not free.
    pub in_use: usize,
    /// Pages that belong to spans.
    pub in_spans: usize,
    /// Pages that take memory, free or not.
    pub resident: usize,
}

/// What is to happen until the next collection, and the history that led to that.
#[derive(Clone, Copy)]
pub struct Plan {
    pub next: CollectionKind,
    /// The bytes in use after the last collection, and how many more may be before the next.
    base: usize,
    headroom: usize,
    /// The bytes in use after the last full collection, and the headroom that it gave.
    full_base: usize,
    full_headroom: usize,
    /// The heap's target after each of the last few full collections, latest first.
    targets: [usize; RETENTION_COLLECTIONS],
    /// The work that each byte allocated added to the last full collection.
    growth: Share,
    minors: MinorRuns,
}

/// The headroom that the rule gives, if each collection is expected to take `work`.
fn headroom_for(outcome: &Outcome, work: f32, limits: &Limits) -> usize {
    let lasting = (1.0 - outcome.doomed_share) * (1.0 - ratio(outcome.floating(), outcome.live));
    let live = outcome.live as f32 * lasting;
    let scanned = outcome.scanned as f32 * lasting;
    // An object with a finalizer takes its room for two collections, so half the headroom fills as much memory.
    let fixed = outcome.fixed_work as f32 * (1.0 - outcome.doomed_share / 2.0);
    let least = SCANNED_SHARE * (scanned + fixed) + POINTER_FREE_SHARE * (live - scanned);
    let balanced = HEADROOM_FACTOR * (work * lasting * outcome.garbage_share() * live).sqrt();
    let is_only_growing = limits.expects_frees && outcome.garbage_share() <= FREEING_GARBAGE;
    let headroom = if is_only_growing { FREEING_SHARE * live } else { balanced.min(LARGEST_SHARE * live) };
    let headroom = Share(limits.percent, 100).of(headroom.max(least) as usize);
    // Floating garbage has used up some of the headroom already.
    (headroom - FLOATING_SHARE.of(outcome.floating()).min(MOST_FLOATING.of(headroom))).max(LEAST_HEADROOM)
}

impl Plan {
    pub const FIRST: Self = Self {
        next: CollectionKind::Full,
        base: 0,
        headroom: LEAST_HEADROOM,
        full_base: 0,
        full_headroom: LEAST_HEADROOM,
        targets: [0; _],
        growth: Share(DENSEST_WORK, 4),
        minors: MinorRuns::NONE,
    };

    /// The plan that follows this one, after a collection that has left `resident` bytes.
    pub fn after(mut self, outcome: &Outcome, resident: usize, limits: &Limits) -> Self {
        // Resident pages are filled before the heap collects, whatever the headroom.
        let room_beside = |live: usize, headroom: usize| headroom.max(resident.saturating_sub(live));
        match outcome.kind {
            CollectionKind::Full => {
                let is_representative = outcome.allocated > REPRESENTATIVE_SHARE.of(self.full_headroom);
                let room = room_beside(outcome.live, headroom_for(outcome, 0.0, limits));
                let run = self.minors.after_full(outcome, room, is_representative);
                let run = run.filter(|_| limits.generations != Generations::Off);
                self.next = if run.is_some() { CollectionKind::Minor } else { CollectionKind::Full };
                self.headroom = headroom_for(outcome, run.unwrap_or(outcome.work as f32), limits);
                let density = ratio(outcome.work, outcome.live).min(DENSEST_WORK as f32);
                self.growth = Share((16.0 * density * (1.0 - outcome.garbage_share())) as usize, 16);
                self.full_base = outcome.live;
                self.full_headroom = self.headroom;
                self.targets.rotate_right(1);
                self.targets[0] = outcome.live + self.headroom;
            }
            CollectionKind::Minor => {
                // Survivors, old garbage among them, use up the headroom that the last full collection gave.
                let promoted = outcome.live.saturating_sub(self.full_base);
                self.headroom = self.full_headroom - promoted.min(PROMOTION_SHARE.of(self.full_headroom));
                self.next = self.minors.after_minor(outcome, room_beside(outcome.live, self.headroom));
                if promoted > PROMOTION_SHARE.of(room_beside(self.full_base, self.full_headroom)) {
                    self.next = CollectionKind::Full;
                }
            }
        }
        self.base = outcome.live;
        self.headroom += outcome.uncached;
        self.next = match limits.generations {
            Generations::Off => CollectionKind::Full,
            Generations::WhereTheyPay => self.next,
            Generations::Always => self.minors.forced_kind(),
        };
        self
    }

    /// Gives the least headroom that stopping so many other threads earns, without waiting for a collection to.
    pub fn allow_for_threads(&mut self, others: usize) {
        self.headroom = self.headroom.max(others * THREAD_HEADROOM);
    }

    /// The net bytes allocated since the last collection.
    pub fn allocated(&self, heap: HeapSize) -> usize {
        heap.in_use.saturating_sub(self.base)
    }

    /// How many bytes can be allocated between the last collection and the next.
    pub fn headroom(&self, heap: HeapSize, limits: &Limits) -> usize {
        self.fitted_headroom(heap, limits).max(limits.least_heap().saturating_sub(self.base))
    }

    /// The planned headroom, or what a quota leaves of it.
    fn fitted_headroom(&self, heap: HeapSize, limits: &Limits) -> usize {
        let Some(quota) = limits.quota else { return self.headroom };
        let fitting = self.allocated(heap) + quota.saturating_sub(heap.in_spans);
        self.headroom.min(fitting.max(QUOTA_SHARE.of(self.base)).max(LEAST_HEADROOM))
    }

    /// The resident bytes that allocating `bytes` more must stay within, or `None` while there is headroom.
    pub fn ceiling(&self, bytes: usize, heap: HeapSize, limits: &Limits) -> Option<usize> {
        let is_used_up = self.allocated(heap).saturating_add(bytes) >= self.fitted_headroom(heap, limits);
        is_used_up.then(|| heap.resident.max(limits.least_heap()))
    }

    /// How many bytes to keep resident for a program that is busy, and so may need what it did of late.
    pub fn retained(&self, limits: &Limits) -> usize {
        Self::retained_for(self.targets.into_iter().fold(0, usize::max), limits)
    }

    /// How many bytes to keep resident after a collection that the program asked for.
    pub fn retained_on_request(&self, limits: &Limits) -> usize {
        Self::retained_for(self.targets[0], limits)
    }

    /// How many bytes to keep resident for a program that is quiet, which is what it has in spans.
    pub fn retained_when_quiet(heap: HeapSize, limits: &Limits) -> usize {
        heap.in_spans.max(limits.least_heap())
    }

    /// How many bytes to keep resident after explicit frees, if enough more are to be worth a system call.
    pub fn retained_after_frees(heap: HeapSize, limits: &Limits) -> Option<usize> {
        let keep = Self::retained_for(heap.in_spans, limits);
        (heap.resident > keep + keep / 2).then_some(keep)
    }

    fn retained_for(target: usize, limits: &Limits) -> usize {
        limits.within_quota((RETENTION_FACTOR * target + RETENTION_BYTES).max(limits.least_heap))
    }

    /// The work of the last collection of a kind, if there has been one.
    pub fn last_work(&self, kind: CollectionKind) -> Option<usize> {
        self.minors.last_work(kind)
    }

    /// The work that a collection of this kind would take now, if the program behaves as it has.
    pub fn expected_work(&self, kind: CollectionKind, heap: HeapSize) -> usize {
        let allocated = self.allocated(heap);
        self.last_work(kind).unwrap_or(allocated) + self.growth.of(allocated)
    }

    /// Whether a minor collection could follow one that has taken `work`.
    pub fn may_choose_minor(&self, work: usize, limits: &Limits) -> bool {
        match limits.generations {
            Generations::Off => false,
            Generations::WhereTheyPay => self.next == CollectionKind::Minor || self.minors.may_begin(work),
            Generations::Always => true,
        }
    }

    /// Makes the next collection a full one, and gives up on minor ones for longer each time.
    pub fn back_off(&mut self) {
        self.minors.back_off();
        self.next = CollectionKind::Full;
    }

    /// Whether minor collections are not going to be tried soon.
    pub fn has_given_up_on_minors(&self, limits: &Limits) -> bool {
        self.next == CollectionKind::Full
            && self.minors.are_over()
            && limits.generations != Generations::Always
    }
}

/// How long a program must have gone without a collection to count as quiet. The last full one `took` so long,
/// and the last `futile` ones that the clock brought released little.
pub fn quiet_time(took: Duration, futile: u32) -> Duration {
    QUIET_TIME.max(took * QUIET_FACTOR) * LONGEST_QUIET_BACKOFF.min(futile.saturating_add(1))
}

/// The resident size at which to read the quota again. Looks come more often as the heap nears it.
pub fn next_quota_look(resident: usize, quota: Option<usize>) -> usize {
    let quadrupled = 3 * resident + FIRST_QUOTA_LOOK;
    let halfway = quota.map_or(quadrupled, |quota| quota.saturating_sub(resident) / 2);
    resident + halfway.min(quadrupled).max(QUOTA_SHARE.of(resident))
}

pub fn ratio(part: usize, whole: usize) -> f32 {
    part as f32 / whole.max(1) as f32
}
