//! Filling a cache. Slots are first *claimed*, under the lock or from the reserve, and then *prepared* without it.

use super::Mutator;
use super::list::{SCATTERED, clear, link};
use crate::heap::cards;
use crate::heap::space::SPACE;
use crate::heap::{Bin, Claim, GRANULE, Heap, RefillRequest, Shortage};
use crate::sys::{self, arch};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::compiler_fence;
use core::time::Duration;

/// A reserve is at most this share of the spans that its list has taken of late.
const RECENT_SPANS_PER_RESERVED: usize = 4;
/// How long a thread may refill from its reserves without taking the lock, which is where the pacer reads the clock.
const LONGEST_UNPACED: Duration = Duration::from_millis(250);
/// How far ahead linking short slots prefetches. The program pops them by itself, so allocation cannot.
const CHAIN_AHEAD: usize = 2048;

/// Slots that a thread has claimed. It must prepare them before it uses its cache again.
#[must_use]
pub struct Claimed(Mutator);

impl Mutator {
    /// Claims slots of a bin: no more than the request allows, and few until the thread has used many.
    #[inline]
    pub fn claim(self, heap: &mut Heap, bin: Bin, mut request: RefillRequest) -> Result<Claimed, Shortage> {
        self.note_claim();
        if let Some(claimed) = self.claim_reserved(bin) {
            return Ok(claimed);
        }
        let (cache, list) = (self.cache, self.list(bin));
        assert!(
            !cache.claiming.load(Relaxed),
            "an allocation began inside another, as from a signal handler"
        );
        self.open_or_adapt(bin, heap);
        let recent_spans = list.recent_spans.load(Relaxed);
        request.slots = request.slots.min(list.most_claimed(bin.class()));
        request.reserve = request.reserve.min(usize::from(recent_spans) / RECENT_SPANS_PER_RESERVED);
        // SAFETY: others read the claim only while it is pending.
        let claim = unsafe { &mut *cache.claim.get() };
        let reserve = heap.claim(bin, request, claim)?;
        cache.supplied.add(claim.count * (1 + reserve.len()));
        let new_spans = u8::from(claim.run().is_some()) + reserve.len() as u8;
        list.recent_spans.store(recent_spans.saturating_add(new_spans), Relaxed);
        list.reserve_is_zero.store(claim.zeroed, Relaxed);
        list.set_reserve(reserve);
        cache.claiming.store(true, Release);
        Ok(Claimed(self))
    }

    /// Notes that the thread claims memory under the lock.
    #[inline]
    pub(super) fn note_claim(self) {
        self.cache.claimed_at.set(sys::coarse_now() as usize);
    }

    /// Whether the thread has claimed slots under the lock of late. If not, the program may have fallen quiet.
    #[inline]
    pub fn is_busy(self) -> bool {
        let elapsed = sys::coarse_now().wrapping_sub(self.cache.claimed_at.get() as u64);
        elapsed < LONGEST_UNPACED.as_nanos() as u64
    }

    /// Claims a span of the bin's reserve, if it has one. This needs no lock.
    #[inline]
    pub fn claim_reserved(self, bin: Bin) -> Option<Claimed> {
        let (cache, list) = (self.cache, self.list(bin));
        cache.at_reserve.store(true, Relaxed);
        compiler_fence(SeqCst);
        let reserve = if cache.gate.load(Acquire) { 0..0 } else { list.reserve() };
        if !reserve.is_empty() {
            // SAFETY: others read the claim only while it is pending.
            let claim = unsafe { &mut *cache.claim.get() };
            claim.set_run(
                SPACE.address(reserve.start),
                bin,
                bin.class().slots(),
                list.reserve_is_zero.load(Relaxed),
            );
            cache.claiming.store(true, Release);
            list.reserve_length.store(reserve.len() as u8 - 1, Release);
        }
        cache.at_reserve.store(false, Release);
        (!reserve.is_empty()).then_some(Claimed(self))
    }
}

impl Claimed {
    /// Which slots they are.
    pub fn claim(&self) -> &Claim {
        // SAFETY: nobody writes the claim while it is pending, which it is as long as `self` exists.
        unsafe { &*self.0.cache.claim.get() }
    }

    /// Makes the slots the list of their bin, which must be empty.
    pub fn prepare_list(self) {
        let claim = self.claim();
        let list = self.0.list(claim.bin);
        let step = list.step();
        // SAFETY: claimed slots are the thread's own.
        let head = unsafe {
            match claim.run() {
                Some(run) if step == claim.bin.class().size() => link_run(claim, run),
                _ => arch::vectorized(
                    #[inline(always)]
                    || chain(claim, |slot, next| link(slot, step, next)),
                ),
            }
        };
        list.forget(claim.bin.class());
        assert!(list.room() >= claim.count, "a free list is overfull");
        list.count.subtract(claim.count);
        let hint = if claim.run().is_some() { 0 } else { SCATTERED };
        list.ahead.store(claim.distance_to_next as i32 | hint, Relaxed);
        self.publish(|| list.head.store(head, Relaxed));
    }

    /// Links the slots by their addresses, and hands them to the program at `destination`.
    ///
    /// # Safety
    /// `destination` must be writable.
    pub unsafe fn prepare_chain(self, destination: *mut usize) {
        let claim = self.claim();
        let size = claim.bin.class().size();
        // SAFETY: claimed slots are the thread's own, and the caller vouches for the destination.
        unsafe {
            let head = arch::vectorized(
                #[inline(always)]
                || match claim.run() {
                    Some(run) if size <= 2 * GRANULE && run.len().is_multiple_of(2 * GRANULE) => {
                        chain_short_run(run, size)
                    }
                    None if size == GRANULE => chain_pairs(claim),
                    _ => chain(claim, |_, next| next),
                },
            );
            if cards::is_on() {
                claim.for_each(|slot| cards::wrote(slot, 1));
            }
            self.publish(|| cards::store(destination, head));
        }
    }

    /// Ends the claim, but not before `store` has put its slots where a collection finds them.
    #[inline(always)]
    fn publish(self, store: impl FnOnce()) {
        compiler_fence(SeqCst);
        store();
        compiler_fence(SeqCst);
        self.0.cache.refills.add(1);
        self.0.cache.claiming.store(false, Release);
    }
}

/// Makes a list of the consecutive slots of a claim, in which every link but the last is zero. Returns the first.
///
/// # Safety
/// The claim must be the caller's, and `run` its addresses.
#[inline(always)]
unsafe fn link_run(claim: &Claim, run: Range<usize>) -> usize {
    let size = claim.bin.class().size();
    // SAFETY: every write lies in a claimed slot.
    unsafe {
        if claim.needs_clearing() {
            (run.start as *mut u8).write_bytes(0, run.len());
        } else if !claim.zeroed {
            claim.for_each(|slot| (slot as *mut usize).write(0));
        }
        ((run.end - size) as *mut usize).write(link(run.end - size, size, 0));
    }
    run.start
}

/// Zeroes the slots if need be, and gives each the word that `link` makes of it and the next. Returns the first.
///
/// # Safety
/// The claim must be the caller's.
#[inline(always)]
unsafe fn chain(claim: &Claim, link: impl Fn(usize, usize) -> usize) -> usize {
    let (size, mut head) = (claim.bin.class().size(), 0);
    let mut before = &raw mut head;
    // SAFETY: the slots are the caller's, and `before` is `head` or the first word of a slot.
    unsafe {
        let append = |slot: usize| {
            before.write(link(before as usize, slot));
            before = slot as *mut usize;
        };
        match claim.run() {
            _ if !claim.needs_clearing() => claim.for_each(append),
            Some(run) => {
                (run.start as *mut u8).write_bytes(0, run.len());
                claim.for_each(append);
            }
            // Each range of sizes gets a loop that has no test for it.
            None if size <= 32 => clear_each(claim, size, append),
            None if size <= 64 => clear_each(claim, size, append),
            None => clear_each(claim, size, append),
        }
        before.write(link(before as usize, 0));
    }
    head.wrapping_sub(link(&raw const head as usize, 0))
}

/// Zeroes each slot of `size` bytes, and then visits it.
///
/// # Safety
/// The claim must be the caller's.
#[inline(always)]
unsafe fn clear_each(claim: &Claim, size: usize, mut visit: impl FnMut(usize)) {
    claim.for_each(
        #[inline(always)]
        |slot| {
            // SAFETY: the slot is the caller's.
            unsafe { clear(slot, size) };
            visit(slot);
        },
    );
}

/// Zeroes a run of slots of one or two granules and links them by address, with one store for each two granules.
///
/// # Safety
/// The run must be the caller's, and its length a multiple of two granules.
#[inline(always)]
unsafe fn chain_short_run(run: Range<usize>, size: usize) -> usize {
    const STEP: usize = 2 * GRANULE;
    // A mask of the words of a step that are links. Each moves on by a step, and the other words stay zero.
    let is_link = [usize::MAX, 0, if size == GRANULE { usize::MAX } else { 0 }, 0];
    let mut words = [run.start + size, 0, (run.start + STEP) & is_link[2], 0];
    for at in run.clone().step_by(STEP) {
        arch::prefetch_for_later(at + CHAIN_AHEAD);
        // SAFETY: the granules lie in the run.
        unsafe { (at as *mut [usize; 4]).write(words) };
        for (word, mask) in words.iter_mut().zip(is_link) {
            *word += STEP & mask;
        }
    }
    // SAFETY: the last slot lies in the run.
    unsafe { ((run.end - size) as *mut usize).write(0) };
    run.start
}

/// Zeroes slots of one granule and links them by address, with one store for each. Returns the first.
///
/// # Safety
/// The claim must be the caller's.
#[inline(always)]
unsafe fn chain_pairs(claim: &Claim) -> usize {
    let mut head = [0usize; 2];
    let mut before = &raw mut head;
    // SAFETY: `before` is `head` or a slot of the caller's.
    unsafe {
        claim.for_each(|slot| {
            arch::prefetch_for_later(slot + CHAIN_AHEAD);
            before.write([slot, 0]);
            before = slot as *mut [usize; 2];
        });
        before.write([0; 2]);
    }
    head[0]
}
