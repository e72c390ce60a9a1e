//! When to collect, and how much memory to keep. This is arithmetic on counted
//! work and never looks at a clock, so a program behaves the same on a busy machine.

#![forbid(unsafe_code)]

use super::Config;
use super::generations::Streaks;
use crate::heap::pages::REGION;
use crate::heap::usage::USAGE;
use crate::heap::{Ceiling, PAGE};
use crate::settings::Generations;
use crate::sys::limits;

pub const MIB: usize = 1 << 20;
/// Below this size the heap grows without collecting.
const LEAST_HEAP: usize = 4 * MIB;
/// A heap smaller than this does not ask how much memory it may have.
const FIRST_LOOK: usize = 8 * MIB;
/// The room for garbage, as a share of the live bytes that may hold pointers and of those that may not.
const SCANNED_SHARE: f32 = 0.6;
const POINTER_FREE_SHARE: f32 = 0.3;
/// The first of those after a collection of a large heap that freed next to nothing.
const GROWING_SHARE: f32 = 0.8;
const LARGE_HEAP: usize = 64 * MIB;
/// Where objects are small, collections are dear, and in a steady state they get more room: this times the
/// geometric mean of the work and the live bytes, up to a share of those.
const WORK_SHARE: f32 = 0.42;
const MOST_SHARE: f32 = 1.0;
/// The part of that for collections in slices, during which the program goes on allocating.
const SLICED_SHARE: f32 = 0.75;

/// How much of the heap a collection covers.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum CollectionKind {
    /// The objects allocated since the last collection.
    Minor,
    Full,
}

/// What a collection found.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub kind: CollectionKind,
    pub sliced: bool,
    /// Bytes that survived, those of them that may hold pointers, and bytes of roots.
    pub live: usize,
    pub scanned: usize,
    pub roots: usize,
    /// Bytes allocated since the collection before.
    pub allocated: usize,
    /// Bytes freed, and those of them that were new.
    pub freed: usize,
    pub died_young: usize,
    /// Scanned bytes that survived in spans with room, which every minor collection would trace again.
    pub sparse: usize,
    pub work: usize,
    /// Further work that went into putting pages under watch.
    pub watching_work: usize,
    /// The part of the work that went into objects which only await their finalizers.
    pub finalization_work: usize,
}

impl Outcome {
    /// The share of the new bytes that survived.
    pub fn survival(&self) -> f32 {
        (1.0 - rate(self.died_young, self.allocated)).max(0.0)
    }
}

pub struct Pacer {
    /// Allocations since the last collection that stress caused.
    pub stressed: usize,
    /// The finalizers and links that the last collection left.
    pub entries_kept: usize,
    /// The pages that the last trim meant to keep, if the system would not take the rest, as when they are locked.
    pub refused_trim: usize,
    pub next: CollectionKind,
    /// The bytes that the last pause took out of its thread's cache, which will claim as many again.
    pub flushed: usize,
    /// Bytes in use after the last collection, and how many more may be before the next.
    base: usize,
    budget: usize,
    /// The resident pages after the last collection.
    resident: usize,
    /// The last full collection's live bytes and budget.
    full_live: usize,
    full_budget: usize,
    /// The last minor collection's work.
    minor_work: Option<usize>,
    streaks: Streaks,
    /// The bytes worth keeping resident after each of the last few full collections.
    wanted: [usize; 3],
    /// The size that the heap should stay within if it can, and the size at which to ask for that again.
    quota: usize,
    next_look: usize,
}

impl Pacer {
    pub const fn new() -> Self {
        Self {
            stressed: 0,
            entries_kept: 0,
            refused_trim: 0,
            next: CollectionKind::Full,
            flushed: 0,
            base: 0,
            resident: 0,
            budget: MIB,
            full_live: 0,
            full_budget: MIB,
            minor_work: None,
            streaks: Streaks::new(),
            wanted: [0; 3],
            quota: usize::MAX,
            next_look: FIRST_LOOK,
        }
    }

    /// The work of the last collection of an kind.
    pub fn last_work(&self, kind: CollectionKind) -> Option<usize> {
        if kind == CollectionKind::Full { Some(self.streaks.full_work) } else { self.minor_work }
    }

    /// Net bytes allocated since the last collection.
    pub fn allocated(&self) -> usize {
        USAGE.bytes().saturating_sub(self.base)
    }

    /// Keeps up with the memory that the control groups leave, before the heap grows by `bytes`.
    /// It asks more often the nearer the heap comes to that.
    #[inline]
    pub fn mind_quota(&mut self, bytes: usize) {
        let resident = USAGE.resident_pages.get() * PAGE;
        if resident.saturating_add(bytes) > self.next_look {
            self.quota = limits::memory_for_heap(resident) / 8 * 7;
            let halfway = self.quota.saturating_sub(resident) / 2;
            self.next_look = resident + halfway.min(3 * resident + FIRST_LOOK).max(resident / 16);
            self.fit_budget();
        }
    }

    /// A full quota still leaves some room, because a program that only collects is no better than a dead one.
    fn fit_budget(&mut self) {
        let spare = self.quota.saturating_sub(USAGE.span_pages.get() * PAGE);
        let most = self.allocated().saturating_add(spare).max(self.base / 16).max(MIB / 2);
        (self.budget, self.full_budget) = (self.budget.min(most), self.full_budget.min(most));
    }

    pub fn least_heap(&self, config: &Config) -> usize {
        LEAST_HEAP.max(config.settings().least_heap).min(self.quota)
    }

    /// The most pages that may be resident after allocating `bytes` more without a collection.
    ///
    /// Memory that is resident anyway is always used first, so the heap collects only when it would grow.
    pub fn ceiling(&self, bytes: usize, config: &Config) -> Ceiling {
        if self.allocated().saturating_add(bytes) < self.budget {
            return Ceiling::Unlimited;
        }
        Ceiling::Pages(
            USAGE.resident_pages.get().next_multiple_of(REGION).max(self.least_heap(config) / PAGE),
        )
    }

    /// How many bytes can be allocated between two collections.
    pub fn headroom(&self, config: &Config) -> usize {
        self.budget.max(self.least_heap(config).saturating_sub(self.base))
    }

    /// Whether a collection in slices should begin before `bytes` more are allocated. Resident pages are used
    /// first here too, while enough remain for the time that slices take, and while they keep the heap from growing.
    pub fn wants_slices(&self, bytes: usize, config: &Config) -> bool {
        let resident = USAGE.resident_pages.get();
        let idle = resident.saturating_sub(USAGE.span_pages.get()) * PAGE;
        let has_spare = resident <= self.resident && idle.saturating_sub(bytes) > self.headroom(config) / 2;
        !has_spare && self.allocated().saturating_add(bytes) >= self.headroom(config) / 8 * 7
    }

    /// Lets the heap grow for a while, because a collection could not be done.
    pub fn postpone(&mut self, entries: usize) {
        self.entries_kept = entries;
        self.budget = self.allocated() + (USAGE.bytes() / 4).max(MIB);
    }

    /// Plans the next collection.
    pub fn plan(&mut self, outcome: Outcome, config: &Config) {
        self.resident = USAGE.resident_pages.get();
        let grown = outcome.live.saturating_sub(core::mem::replace(&mut self.base, outcome.live));
        match outcome.kind {
            CollectionKind::Full => self.plan_after_full(outcome, config),
            CollectionKind::Minor => self.plan_after_minor(outcome),
        }
        if config.expects_frees() && grown > outcome.allocated / 8 * 7 {
            self.budget = self.budget.max(outcome.live + outcome.live.min(32 * MIB));
        }
        self.budget += self.flushed;
        self.fit_budget();
        self.next = match config.generations() {
            Generations::Off => CollectionKind::Full,
            Generations::WhereTheyPay => self.next,
            Generations::Always if self.streaks.minors < 7 => CollectionKind::Minor,
            Generations::Always => CollectionKind::Full,
        };
    }

    fn plan_after_full(&mut self, outcome: Outcome, config: &Config) {
        // Room in proportion to what a collection costs keeps its share of the time constant.
        // While nothing dies in a large heap, collecting is futile, so it is done less often.
        let is_growing = outcome.freed < outcome.allocated / 8 && outcome.live > LARGE_HEAP;
        let share = if is_growing { GROWING_SHARE } else { SCANNED_SHARE };
        let room = share * (outcome.scanned + outcome.roots) as f32
            + POINTER_FREE_SHARE * (outcome.live - outcome.scanned) as f32;
        let scale =
            (1.0 - rate(outcome.finalization_work, outcome.work)) * config.headroom_percent() as f32 / 100.0;
        self.budget = ((room * scale) as usize).max(MIB / 2);

        let is_telling = outcome.allocated > self.full_budget / 8;
        let (next, work) =
            self.streaks.after_full(&outcome, self.room_with_idle_pages(outcome.live), is_telling);
        if outcome.freed >= outcome.allocated / 2 {
            let room =
                (WORK_SHARE * (work * outcome.live as f32).sqrt()).min(MOST_SHARE * outcome.live as f32);
            let room = if outcome.sliced { SLICED_SHARE * room } else { room };
            self.budget = self.budget.max((room * scale) as usize);
        }
        (self.next, self.full_live, self.full_budget) = (next, outcome.live, self.budget);
        self.wanted.rotate_right(1);
        self.wanted[0] = 2 * (outcome.live + self.budget) + 32 * MIB;
    }

    fn plan_after_minor(&mut self, outcome: Outcome) {
        self.minor_work = Some(outcome.work);
        let promoted = outcome.live.saturating_sub(self.full_live);
        self.budget = self.full_budget.saturating_sub(promoted).max(self.full_budget / 4);
        self.next = self.streaks.after_minor(&outcome, self.room_with_idle_pages(outcome.live));
        if promoted > self.full_budget.max(self.room_with_idle_pages(self.full_live)) / 4 * 3 {
            self.next = CollectionKind::Full;
        }
    }

    /// The budget, or what the resident pages have beyond `live` bytes if that is more.
    fn room_with_idle_pages(&self, live: usize) -> usize {
        self.budget.max((self.resident * PAGE).saturating_sub(live))
    }

    /// Whether a minor collection could follow one that has taken `work`.
    pub fn may_choose_minor(&self, work: usize) -> bool {
        self.next == CollectionKind::Minor || self.streaks.may_begin(work)
    }

    /// Gives up on generations for longer each time.
    pub fn back_off(&mut self) {
        self.streaks.back_off();
        self.next = CollectionKind::Full;
    }

    /// Whether generations are not going to be tried soon.
    pub fn has_given_up(&self, config: &Config) -> bool {
        self.next == CollectionKind::Full
            && self.streaks.are_over()
            && config.generations() != Generations::Always
    }

    /// How many pages to keep resident: enough for the last few collections' needs, or only for the last.
    pub fn pages_to_keep(&self, promptly: bool, config: &Config) -> usize {
        let wanted = if promptly { self.wanted[0] } else { self.wanted.into_iter().fold(0, usize::max) };
        wanted.max(self.least_heap(config)).min(self.quota) / PAGE
    }

    /// How many pages to keep resident when explicit frees have left many unused, if they have.
    pub fn pages_to_keep_after_frees(&self, config: &Config) -> Option<usize> {
        let used = USAGE.span_pages.get();
        let spare = (self.headroom(config) / PAGE).max(used / 2).max(32 * MIB / PAGE);
        let keep = (used + spare).max(self.pages_to_keep(false, config));
        (USAGE.resident_pages.get() > keep + spare).then_some(keep)
    }
}

/// Work for each byte allocated.
pub fn rate(work: usize, allocated: usize) -> f32 {
    work as f32 / allocated.max(1) as f32
}
