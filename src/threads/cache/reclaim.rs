//! Taking back the slots that other threads hold and do not use.
//!
//! The owner may be in the middle of a pop or a push, with the old head in a register. It has then changed the
//! list's count already, so a list is taken only if its count agrees with its length. It remains to keep the
//! owner from beginning another operation meanwhile, and there are two ways.
//!
//! - In a pause the owner is stopped.
//! - Otherwise its cache's *gate* is closed, which it reads after changing the count. That is Dekker's
//!   protocol, with the owner's fence made by the kernel on our request, so that it costs the owner nothing
//!   (Dice, Huang and Yang, "Asymmetric Dekker synchronization", 2001). No signal is sent. Allocation of the
//!   plain built-in kinds skips the gate, so their lists wait for a pause.

use super::list::{List, Stretch};
use super::{Cache, Next, Supply};
use crate::heap::usage::USAGE;
use crate::heap::{Bin, Heap, PAGE};
use crate::sys::{self, barrier};
use crate::threads::{Registry, Thread, World};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::fence;
use core::time::Duration;

/// Whose lists to take back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reclaim {
    /// Those of the threads that have neither allocated nor freed since the last look.
    Idle,
    /// Those of every thread.
    All,
}

/// Idle threads are looked for after this long, or when the heap has grown by an eighth and by a *step*.
const INTERVAL: Duration = Duration::from_millis(250);
/// The bounds of a step in bytes. It grows by a quarter with each look that finds little, since a look visits every cache.
const LEAST_STEP: usize = 256 << 10;
const LONGEST_STEP: usize = 4 << 20;
/// The clock and the heap's size are consulted whenever this part of a step has entered or left the heap.
const GLANCES_PER_STEP: usize = 4;
/// Fewer bytes in idle caches are not worth interrupting every processor for.
const LEAST_IDLE_BYTES: usize = 256 << 10;

/// When to look for idle threads, between collections.
pub struct IdleWatch {
    step: usize,
    next_traffic: usize,
    /// The fewest pages that have been seen in spans since the last look.
    fewest_pages: usize,
    next_time: Duration,
}

impl IdleWatch {
    pub const fn new() -> Self {
        Self { step: LEAST_STEP, next_traffic: LEAST_STEP, fewest_pages: 0, next_time: Duration::ZERO }
    }

    #[inline]
    fn is_due(&mut self) -> bool {
        let traffic = USAGE.traffic();
        if traffic < self.next_traffic {
            return false;
        }
        self.next_traffic = traffic + self.step / GLANCES_PER_STEP;
        let (now, pages) = (Duration::from_nanos(sys::now()), USAGE.span_pages.get());
        self.fewest_pages = self.fewest_pages.min(pages);
        if now < self.next_time && pages - self.fewest_pages < (self.fewest_pages / 8).max(self.step / PAGE) {
            return false;
        }
        self.next_time = now + INTERVAL;
        true
    }

    /// Notes that a look has taken back so many bytes.
    fn looked(&mut self, bytes: usize) {
        self.fewest_pages = USAGE.span_pages.get();
        self.step = (if bytes >= self.step / 2 { self.step / 2 } else { self.step / 4 * 5 })
            .clamp(LEAST_STEP, LONGEST_STEP);
    }
}

impl Cache {
    /// Whether `which` includes this cache. It counts as a look.
    fn is_among(&self, which: Reclaim) -> bool {
        let activity = self.open_lists().fold(0usize, |sum, (_, list)| sum.rotate_left(7) ^ list.count.get());
        // A list that is emptied and refilled comes back to the same count.
        let activity = activity.wrapping_add(self.refills.get());
        let before = self.last_activity.get();
        self.last_activity.set(activity);
        which == Reclaim::All || activity == before
    }

    /// Takes back the lists of the `wanted` bins. The owner must be stopped, or behind a closed gate.
    pub(super) fn reclaim_lists(&self, wanted: impl Fn(Bin) -> bool, heap: &mut Heap) {
        if self.at_reserve.load(Acquire) || self.claiming.load(Acquire) {
            return;
        }
        for (bin, list) in self.open_lists().filter(|&(bin, _)| wanted(bin)) {
            self.reclaim_list(bin, list, heap);
        }
    }

    fn reclaim_list(&self, bin: Bin, list: &List, heap: &mut Heap) {
        let head = list.head.load(Acquire);
        let length = list.len(bin.class());
        if head == 0 || list.walk(head, bin) != Some(length) {
            return;
        }
        // An operation that began before the gate closed may have ended during the walk.
        fence(Acquire);
        if list.head.load(Relaxed) != head {
            return;
        }
        self.set_next(bin, Supply::List, Next::Undecided);
        list.head.store(0, Relaxed);
        list.reclaimed.store(list.reclaimed.load(Relaxed) + length as u16, Relaxed);
        for Stretch { first, count, .. } in list.stretches_from(head, bin) {
            self.return_slots(first, count, heap);
        }
    }
}

impl Registry {
    /// Takes back every thread's reserves, and the lists of some threads, in a pause.
    pub fn reclaim_stopped_caches(&self, world: &World, which: Reclaim, heap: &mut Heap) {
        for stopped in self.stopped_caches(world) {
            stopped.0.return_reserves(heap);
            if stopped.0.is_among(which) {
                stopped.0.reclaim_lists(|_| true, heap);
            }
        }
    }

    /// Takes back what some threads hold while they run, apart from the lists of the plain built-in kinds.
    /// Without the kernel's help, only their large blocks are taken.
    pub fn reclaim_caches(&self, heap: &mut Heap, which: Reclaim) {
        let is_gated = |bin: Bin| !bin.kind().is_plain();
        let mut bytes = 0;
        for thread in self.threads().iter().filter(|thread| thread.cache.is_among(which)) {
            thread.buffers.flush(heap);
            thread.cache.gate.store(true, Relaxed);
            bytes += thread.cache.cached_bytes(is_gated);
        }
        let is_worthwhile = bytes >= if which == Reclaim::All { 1 } else { LEAST_IDLE_BYTES };
        let is_fenced = is_worthwhile && (self.is_only_the_caller() || barrier::fence_all_threads());
        for cache in
            self.threads().iter().map(|thread| &thread.cache).filter(|cache| cache.gate.load(Relaxed))
        {
            if is_fenced {
                cache.return_reserves(heap);
                cache.reclaim_lists(is_gated, heap);
            }
            cache.gate.store(false, Release);
        }
    }

    fn is_only_the_caller(&self) -> bool {
        self.threads().iter().all(|thread| thread.is(Thread::current()))
    }

    /// Takes back the caches of idle threads, if it is time to look. Slow paths call this.
    #[inline]
    pub fn reclaim_idle_caches_when_due(&mut self, heap: &mut Heap) {
        if self.threads().len() > 1 && self.idle_watch.is_due() {
            let before = USAGE.returned.get();
            self.reclaim_caches(heap, Reclaim::Idle);
            self.idle_watch.looked(USAGE.returned.get() - before);
        }
    }
}
