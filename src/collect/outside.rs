//! Telling the pacer of memory and descriptors outside the heap, which only finalizers release.

use super::finalizers;
use super::pacing::CollectionKind;
use super::pacing::constants::*;
use super::pacing::outside::{Descriptors, OutsideMemory};
use super::trigger::now;
use crate::heap::PAGE;
use crate::heap::usage::USAGE;
use crate::lock::Locked;
use crate::sys::{self, SavedErrno, limits};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// When to look at the process's descriptors next, in nanoseconds.
static NEXT_LOOK: AtomicU64 = AtomicU64::new(0);

/// What has been seen outside the heap.
pub(super) struct Outside {
    /// The bytes that the program has declared since the last full collection.
    pub declared: usize,
    /// The finalizers that it has registered since the last collection.
    finalizers: usize,
    memory: OutsideMemory,
    /// When the process's memory was last looked at.
    memory_look: Duration,
    descriptors: Descriptors,
    /// Whether a full collection has ended since they last called for one.
    has_collected: bool,
    /// What the open descriptors call for, until a thread comes to do it.
    pub descriptor_need: Option<DescriptorNeed>,
}

/// The collection that open descriptors call for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DescriptorNeed {
    AnyCollection,
    /// So few are left that the collection cannot be spread over slices.
    OnePause,
}

impl Outside {
    pub const NONE: Self = Self {
        declared: 0,
        finalizers: 0,
        memory: OutsideMemory::UNSEEN,
        memory_look: Duration::ZERO,
        descriptors: Descriptors::UNSEEN,
        has_collected: false,
        descriptor_need: None,
    };

    pub fn after_collection(&mut self, kind: CollectionKind) {
        if kind == CollectionKind::Full {
            self.declared = 0;
            self.has_collected = true;
            self.descriptor_need = None;
        }
        self.finalizers = 0;
        self.memory.after_collection();
    }
}

/// Whether a new finalizer should be registered under the lock, so that the pacer looks at the process.
pub(super) fn is_look_due() -> bool {
    sys::now() >= NEXT_LOOK.load(Relaxed)
}

impl Locked {
    /// Counts memory outside the heap that only a collection can lead to the release of.
    pub fn add_outside_bytes(&self, bytes: usize) {
        let declared = self.pacer().outside.declared.saturating_add(bytes);
        self.pacer().outside.declared = declared;
        if declared >= self.headroom().max(LEAST_OUTSIDE) {
            self.collect_at_next_allocation();
        }
    }

    /// Takes back memory that [`Locked::add_outside_bytes`] has counted.
    pub fn remove_outside_bytes(&self, bytes: usize) {
        let outside = &mut self.pacer().outside;
        outside.declared = outside.declared.saturating_sub(bytes);
    }

    /// Counts new finalizers, and now and then looks at what the process holds outside the heap.
    #[inline]
    pub(super) fn note_finalizers(&self, count: usize) {
        let mut pacer = self.pacer();
        pacer.outside.finalizers += count;
        // A thread that posts finalizers comes here at its own ticks.
        let is_tick = pacer.outside.finalizers % FINALIZERS_PER_TICK < count || self.finalizers().is_shared();
        drop(pacer);
        if is_tick {
            self.watch_outside();
        }
    }

    #[inline(never)]
    fn watch_outside(&self) {
        if self.has_outside_grown() {
            self.collect_at_next_allocation();
        }
        // A thread that was sent to collect may lose its processor on the way, while the others use up the
        // descriptors. So every thread follows it from its next tick.
        let needs_descriptors = self.pacer().outside.descriptor_need.is_some();
        if needs_descriptors && self.collects_unasked() {
            NEXT_LOOK.store(0, Relaxed);
            self.pace_next_allocation();
        }
    }

    fn has_outside_grown(&self) -> bool {
        let (time, headroom) = (now(), self.headroom());
        let outside = &mut self.pacer().outside;
        if time >= Duration::from_nanos(NEXT_LOOK.load(Relaxed)) {
            let _errno = SavedErrno::save();
            let found = limits::descriptors();
            let wait = match &found {
                Some(found) => outside.descriptors.next_look(found.open, found.limit),
                None => DESCRIPTOR_LOOK,
            };
            NEXT_LOOK.store((time + wait).as_nanos() as u64, Relaxed);
            self.finalizers().empty_inboxes();
            outside.finalizers += self.finalizers().take_count();
            if let Some(found) = &found
                && outside.has_collected
                && !finalizers::any_due()
            {
                outside.descriptors.settle(found.open);
            }
            if let Some(found) = found
                && outside.descriptors.observe(found.open, found.limit)
            {
                outside.has_collected = false;
                let is_scarce = found.open > SCARCE_DESCRIPTORS.of(found.limit);
                outside.descriptor_need =
                    Some(if is_scarce { DescriptorNeed::OnePause } else { DescriptorNeed::AnyCollection });
                return true;
            }
            if time - outside.memory_look >= MEMORY_LOOK
                && let Some(resident) = limits::resident_bytes()
            {
                outside.memory_look = time;
                let beyond_heap = resident.saturating_sub(USAGE.resident_pages.get() * PAGE);
                outside.memory.observe(beyond_heap, outside.finalizers, headroom);
            }
        }
        outside.memory.is_due(outside.finalizers, headroom)
    }
}
