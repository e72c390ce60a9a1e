//! Feeding the pacer with what the heap, the clock and the system say, and acting on its answers.

use super::outside::{DescriptorNeed, Outside};
use super::pacing::constants::*;
use super::pacing::race::Speed;
use super::pacing::{self, CollectionKind, HeapSize, Limits, Outcome, Plan};
use super::{Cause, Rules, Schedule};
use crate::heap::pages::REGION;
use crate::heap::usage::USAGE;
use crate::heap::{Ceiling, HUGE_PAGE, PAGE};
use crate::lock::Locked;
use crate::sys::{self, limits};
use crate::threads::Thread;
use core::time::Duration;

/// The plan in force, and what has been seen since it was made.
pub(super) struct Pacer {
    pub plan: Plan,
    /// The bytes that the program is expected to allocate while the background thread marks.
    pub race_bytes: usize,
    pub speed: Speed,
    /// Why a full collection is due whatever the heap's size, if one is.
    urgent: Option<Cause>,
    /// After a collection was postponed: the bytes in use at which to try again.
    retry_at: usize,
    /// How often [`Locked::catch_up`] has emptied a cache, and the bytes in use at which it may again.
    catch_ups: usize,
    next_catch_up: usize,
    /// Allocations since the last collection that stress caused.
    pub stressed: usize,
    /// The size that the control groups leave for the heap, and the resident size at which to ask again.
    quota: Option<usize>,
    next_quota_look: usize,
    /// The finalizers and links that the last collection left.
    entries_kept: usize,
    pub outside: Outside,
    quiet: QuietClock,
    /// The bytes that the last trim meant to keep, if the system would not take the rest, as when they are locked.
    refused_trim: usize,
}

/// What tells that the program has fallen quiet.
struct QuietClock {
    /// When the last collection ended.
    since: Duration,
    last_full_took: Duration,
    /// How many of the clock's collections in a row have released less than half.
    futile: u32,
}

impl Pacer {
    pub const fn new() -> Self {
        Self {
            plan: Plan::FIRST,
            race_bytes: usize::MAX,
            speed: Speed::UNSEEN,
            urgent: None,
            retry_at: 0,
            catch_ups: 0,
            next_catch_up: 0,
            stressed: 0,
            quota: None,
            next_quota_look: FIRST_QUOTA_LOOK,
            entries_kept: 0,
            outside: Outside::NONE,
            quiet: QuietClock { since: Duration::ZERO, last_full_took: Duration::ZERO, futile: 0 },
            refused_trim: 0,
        }
    }
}

pub(super) fn heap_size() -> HeapSize {
    HeapSize {
        in_use: USAGE.bytes(),
        in_spans: USAGE.span_pages.get() * PAGE,
        resident: USAGE.resident_pages.get() * PAGE,
    }
}

pub(super) fn now() -> Duration {
    Duration::from_nanos(sys::now())
}

impl Locked {
    /// The most pages that may be resident after an allocation of `bytes`, or `None` if the collector must
    /// work first.
    #[inline]
    pub fn allowance(&self, bytes: usize) -> Option<Ceiling> {
        let heap = heap_size();
        if !self.collects_unasked() {
            if !self.is_nested() && self.config().rules() == Rules::Malloc {
                self.decay(heap);
            }
            return Some(Ceiling::Unlimited);
        }
        if heap.resident.saturating_add(bytes) > self.pacer().next_quota_look {
            self.update_quota(heap.resident);
        }
        if self.is_stress_due() {
            return None;
        }
        if heap.in_use < self.pacer().retry_at {
            return Some(Ceiling::Unlimited);
        }
        let other_threads = self.threads().threads().len().saturating_sub(1);
        self.pacer().plan.allow_for_threads(other_threads);
        let limits = self.limits();
        let next = self.pacer().plan.next;
        if self.is_incremental() && !self.fits_one_pause(next, heap) {
            let lacks_descriptors = self.pacer().outside.descriptor_need == Some(DescriptorNeed::OnePause);
            let is_due = lacks_descriptors || self.is_slice_due(bytes, heap, &limits);
            return (!is_due).then_some(Ceiling::Unlimited);
        }
        if self.is_due_for_another_reason(heap, &limits) {
            return None;
        }
        let Some(ceiling) = self.pacer().plan.ceiling(bytes, heap, &limits) else {
            return Some(Ceiling::Unlimited);
        };
        // The rest of a huge page is resident too.
        let pages = ceiling / PAGE;
        Some(Ceiling::Pages(if pages > REGION { pages.next_multiple_of(REGION) } else { pages }))
    }

    /// Asks how much memory the control groups leave. Reading their files takes more stack than a fiber may have.
    #[cold]
    fn update_quota(&self, resident: usize) {
        let mut available = None;
        super::entry::with_ample_stack(self, &mut || available = limits::memory_for_heap(resident));
        let mut pacer = self.pacer();
        pacer.quota = available.map(|bytes| QUOTA_FILL.of(bytes));
        pacer.next_quota_look = pacing::next_quota_look(resident, pacer.quota);
    }

    #[inline]
    pub(super) fn collects_unasked(&self) -> bool {
        let nothing_can_die = self.config().rules() == Rules::Malloc && !self.heap().has_collected_objects;
        self.config().schedule() == Schedule::Automatic && !nothing_can_die && self.may_collect()
    }

    #[inline]
    fn is_stress_due(&self) -> bool {
        let every = self.config().settings().stress;
        if every == 0 {
            return false;
        }
        let mut pacer = self.pacer();
        pacer.stressed = (pacer.stressed + 1) % every;
        pacer.stressed == 0
    }

    /// Whether something other than the heap's growth calls for a collection: what lies outside it, or the clock.
    #[inline]
    pub(super) fn is_due_for_another_reason(&self, heap: HeapSize, limits: &Limits) -> bool {
        let entries = self.table_entries();
        let pacer = &mut *self.pacer();
        let in_tables = entries.saturating_sub(pacer.entries_kept) * TABLE_ENTRY_BYTES;
        let allowed = pacer.plan.headroom(heap, limits).max(LEAST_OUTSIDE);
        if pacer.outside.declared >= allowed {
            pacer.urgent = Some(Cause::Outside);
        } else if heap.resident / 2 > limits.least_heap()
            && now() - pacer.quiet.since > pacing::quiet_time(pacer.quiet.last_full_took, pacer.quiet.futile)
        {
            pacer.urgent.get_or_insert(Cause::Quiet);
        }
        pacer.urgent.is_some() || in_tables >= allowed
    }

    /// Whether a collection is due, even if resident pages would let the program go on.
    pub fn is_collection_due(&self) -> bool {
        let (heap, limits) = (heap_size(), self.limits());
        let plan = self.pacer().plan;
        self.config().schedule() == Schedule::Automatic
            && (plan.allocated(heap) >= plan.headroom(heap, &limits)
                || self.is_due_for_another_reason(heap, &limits))
    }

    /// The kind and the cause of the collection that is due.
    pub(super) fn next_collection(&self) -> (CollectionKind, Cause) {
        if let Some(cause) = self.pacer().urgent {
            return (CollectionKind::Full, cause);
        }
        let is_minor =
            self.pacer().plan.next == CollectionKind::Minor && self.writes().confirm(&mut self.heap());
        (if is_minor { CollectionKind::Minor } else { CollectionKind::Full }, Cause::Paced)
    }

    #[inline]
    pub(super) fn limits(&self) -> Limits {
        let config = self.config();
        Limits {
            least_heap: config.settings().least_heap,
            quota: self.pacer().quota,
            percent: config.headroom_percent(),
            expects_frees: config.expects_frees(),
            generations: config.generations(),
        }
    }

    /// How many bytes can be allocated between two collections.
    #[inline]
    pub fn headroom(&self) -> usize {
        let limits = self.limits();
        self.pacer().plan.headroom(heap_size(), &limits)
    }

    /// The size up to which the heap grows without collecting.
    pub fn least_heap(&self) -> usize {
        self.limits().least_heap()
    }

    pub(super) fn table_entries(&self) -> usize {
        self.finalizers().table.len() + self.weak_links().len()
    }

    /// Calls for a full collection, for the sake of what lies outside the heap.
    #[cold]
    pub(super) fn collect_at_next_allocation(&self) {
        let was_urgent = self.pacer().urgent.replace(Cause::Outside).is_some();
        if !was_urgent {
            self.pace_next_allocation();
        }
    }

    /// Undoes one call that disabled collection.
    pub fn enable_collections(&self) {
        self.config().enable();
        self.catch_up();
    }

    /// Follows a call that may have enabled collection. A loop that disables it for some of its allocations can
    /// have every refill fall among those, so an overdue collection must not wait for a refill.
    pub fn catch_up(&self) {
        let heap = heap_size();
        let has_idle_pages = heap.resident > heap.in_spans + HUGE_PAGE;
        if has_idle_pages || heap.in_use < self.pacer().next_catch_up {
            return;
        }
        let allocated = self.pacer().plan.allocated(heap);
        if allocated >= self.headroom() && self.collects_unasked() {
            self.pace_next_allocation();
            let mut pacer = self.pacer();
            if !self.is_collecting() {
                pacer.urgent.get_or_insert(Cause::Paced);
            }
            pacer.catch_ups += 1;
            if pacer.catch_ups.is_multiple_of(CATCH_UPS_IN_A_ROW) {
                pacer.next_catch_up = heap.in_use + CATCH_UP_SHARE.of(heap.in_use);
            }
        }
    }

    /// Empties the calling thread's cache, so that its next allocation asks the pacer.
    pub(super) fn pace_next_allocation(&self) {
        if !self.is_nested()
            && let Some(thread) = Thread::current()
        {
            thread.mutator().flush(&mut self.heap());
        }
    }

    /// Makes the plan that follows a collection.
    pub(super) fn replan(&self, outcome: &Outcome) {
        let (limits, entries) = (self.limits(), self.table_entries());
        let mut pacer = self.pacer();
        pacer.plan = pacer.plan.after(outcome, heap_size().resident, &limits);
        pacer.retry_at = 0;
        pacer.next_catch_up = 0;
        pacer.entries_kept = entries;
        if outcome.kind == CollectionKind::Full {
            pacer.urgent = None;
        }
        self.finalizers().take_count();
        pacer.outside.after_collection(outcome.kind);
    }

    /// How many bytes to keep resident after a collection.
    pub(super) fn retained(&self, cause: Cause) -> usize {
        let (limits, plan) = (self.limits(), self.pacer().plan);
        match cause {
            Cause::Paced | Cause::Outside => plan.retained(&limits),
            Cause::Explicit | Cause::Scarcity => plan.retained_on_request(&limits),
            Cause::Quiet => Plan::retained_when_quiet(heap_size(), &limits),
        }
    }

    /// Starts the clock, as the collector starts.
    pub(super) fn start_quiet_clock(&self) {
        self.pacer().quiet.since = now();
    }

    /// Restarts the clock after a collection, whose pauses `took` so long together.
    pub(super) fn restart_quiet_clock(&self, outcome: &Outcome, cause: Cause, took: Duration) {
        let quiet = &mut self.pacer().quiet;
        quiet.since = now();
        quiet.futile =
            if cause == Cause::Quiet && outcome.freed < outcome.live { quiet.futile + 1 } else { 0 };
        if outcome.kind == CollectionKind::Full {
            // On a busy machine, a pause is mostly time in which other programs ran.
            let micros = (outcome.work + outcome.fixed_work) / WORK_PER_MICROSECOND;
            quiet.last_full_took = took.min(Duration::from_micros(micros as u64));
        }
    }

    /// Lets the heap grow for a while, because a collection could not be done.
    pub(super) fn retry_later(&self) {
        let in_use = USAGE.bytes();
        self.pacer().retry_at = in_use + POSTPONED_SHARE.of(in_use).max(MIB);
    }

    /// Gives memory back if explicit frees have left much of it unused.
    pub fn trim(&self) {
        let Some(keep) = Plan::retained_after_frees(heap_size(), &self.limits()) else { return };
        let mut pacer = self.pacer();
        if keep.abs_diff(pacer.refused_trim) > pacer.refused_trim / 8 {
            self.heap().release_beyond(keep / PAGE);
            pacer.refused_trim = if heap_size().resident > keep { keep } else { 0 };
        }
    }
}
