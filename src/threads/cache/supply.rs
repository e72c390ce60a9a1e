//! Filling a cache. Slots are first *claimed*, under the lock or from the reserve, and then *prepared* without it.

use super::Cache;
use super::list::{clear, link};
use crate::heap::space::SPACE;
use crate::heap::{Bin, Claim, Heap, Object, PAGE, RefillRequest, Shortage};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

/// A reserve is at most this share of the spans that its list has taken of late.
const RECENT_SPANS_PER_RESERVED: usize = 4;

impl Cache {
    /// Claims slots of a bin. The caller prepares them before it uses the cache again.
    #[inline]
    pub fn claim(&self, heap: &mut Heap, bin: Bin, mut request: RefillRequest) -> Result<(), Shortage> {
        if self.claim_reserved(bin) {
            return Ok(());
        }
        // SAFETY: others read the claim only while it is pending.
        let (claim, list) = (unsafe { &mut *self.claim.get() }, &self.lists[bin.index()]);
        let recent_spans = list.recent_spans.load(Relaxed);
        request.reserve = request.reserve.min(usize::from(recent_spans) / RECENT_SPANS_PER_RESERVED);
        let reserve = heap.claim(bin, request, claim)?;
        self.open(bin);
        self.supplied.add(claim.count + reserve.len() * claim.count);
        list.recent_spans
            .store(recent_spans.saturating_add(u8::from(claim.consecutive) + reserve.len() as u8), Relaxed);
        list.ahead.set(claim.next_span.wrapping_sub(claim.span_start) as i32);
        list.reserve_is_zero.store(claim.zeroed, Relaxed);
        list.set_reserve(reserve);
        self.claiming.store(true, Relaxed);
        Ok(())
    }

    /// The same from the bin's reserve, if it has one. This needs no lock.
    #[inline]
    pub fn claim_reserved(&self, bin: Bin) -> bool {
        let list = &self.lists[bin.index()];
        self.at_reserve.store(true, Relaxed);
        compiler_fence(SeqCst);
        let page = list.reserve().next();
        if let Some(page) = page {
            // SAFETY: others read the claim only while it is pending.
            let claim = unsafe { &mut *self.claim.get() };
            (claim.span_start, claim.bin, claim.count) = (SPACE.address(page), bin, bin.class().slots());
            (claim.consecutive, claim.zeroed) = (true, list.reserve_is_zero.load(Relaxed));
            list.ahead.set(PAGE as i32);
            compiler_fence(SeqCst);
            self.claiming.store(true, Relaxed);
            compiler_fence(SeqCst);
            list.reserve[0].store(page as u32 + 1, Relaxed);
        }
        compiler_fence(SeqCst);
        self.at_reserve.store(false, Relaxed);
        page.is_some()
    }

    /// The start of the span of the claim that is pending, and its number of slots.
    pub fn pending_claim(&self) -> (usize, usize) {
        // SAFETY: only the owner writes the claim, and it is the caller.
        let claim = unsafe { &*self.claim.get() };
        (claim.span_start, claim.count)
    }

    /// Makes the claimed slots the list of their bin, which must be empty.
    pub fn prepare_list(&self) {
        // SAFETY: only the owner writes the claim.
        let claim = unsafe { &*self.claim.get() };
        let list = &self.lists[claim.bin.index()];
        let step = list.step();
        // SAFETY: claimed slots are ours.
        let head = unsafe {
            if claim.consecutive && step == claim.bin.class().size() {
                match (claim.zeroed, claim.needs_clearing()) {
                    (true, _) => {}
                    (false, true) => clear_all(claim),
                    (false, false) => claim.for_each(|slot| (slot as *mut usize).write(0)),
                }
                let last = claim.span_start + (claim.count - 1) * step;
                (last as *mut usize).write(link(last, step, 0));
                claim.span_start
            } else {
                chain(claim, |slot, next| link(slot, step, next))
            }
        };
        list.count.subtract(claim.count);
        self.publish(|| list.head.store(head, Relaxed));
    }

    /// Links the claimed slots by their addresses, and hands them to the program at `destination`.
    ///
    /// # Safety
    /// `destination` must be writable.
    pub unsafe fn prepare_chain(&self, destination: *mut usize) {
        // SAFETY: only the owner writes the claim, claimed slots are ours, and the caller's promise.
        unsafe {
            let head = chain(&*self.claim.get(), |_, next| next);
            self.publish(|| destination.write_volatile(head));
        }
    }

    /// Ends the claim, but not before `store` has put its slots where a collection finds them.
    #[inline(always)]
    fn publish(&self, store: impl FnOnce()) {
        compiler_fence(SeqCst);
        store();
        compiler_fence(SeqCst);
        self.claiming.store(false, Relaxed);
    }

    /// Gives the reserves back, unless the owner is in the middle of using one. It must be the caller, or stopped.
    pub fn return_reserves(&self, heap: &mut Heap) {
        if self.at_reserve.load(Relaxed) {
            return;
        }
        for bin in self.bins() {
            let list = &self.lists[bin.index()];
            for first in list.reserve().filter_map(|page| Object::at(SPACE.address(page))) {
                self.return_slots(first, bin.class().slots(), heap);
            }
            list.set_reserve(0..0);
            list.recent_spans.store(list.recent_spans.load(Relaxed) / 4 * 3, Relaxed);
        }
    }
}

/// # Safety
/// The claim must be the caller's, and consecutive.
#[inline(always)]
unsafe fn clear_all(claim: &Claim) {
    // SAFETY: the caller's promise.
    unsafe { (claim.span_start as *mut u8).write_bytes(0, claim.count * claim.bin.class().size()) }
}

/// Zeroes the slots if need be, and gives each the word that `link` makes of it and the next. Returns the first.
///
/// # Safety
/// The claim must be the caller's.
#[inline(always)]
unsafe fn chain(claim: &Claim, link: impl Fn(usize, usize) -> usize) -> usize {
    let (size, mut head) = (claim.bin.class().size(), 0);
    let mut before = &raw mut head;
    // SAFETY: the caller's promise; `before` is `head` or the first word of a slot.
    unsafe {
        let mut append = |slot: usize| {
            before.write(link(before as usize, slot));
            before = slot as *mut usize;
        };
        let mut clearing = |size: usize| {
            claim.for_each(|slot| {
                clear(slot, size);
                append(slot);
            })
        };
        match claim.needs_clearing() {
            true if claim.consecutive => {
                clear_all(claim);
                claim.for_each(append);
            }
            // Each range of sizes gets a loop that has no test for it.
            true if size <= 32 => clearing(size),
            true if size <= 64 => clearing(size),
            true => clearing(size),
            false => claim.for_each(append),
        }
        before.write(link(before as usize, 0));
    }
    head.wrapping_sub(link(&raw const head as usize, 0))
}
