//! The slow path of allocation: slots for a thread's cache, or pages for a large object.
//!
//! Memory is zeroed after the lock is released, unless a tracing function might see its old bytes meanwhile.
//! What a callback allocates is marked at once, since the collection that called it may be past its roots.

use super::obtain::{obtain, with_finalizers};
use super::sampling::{self, Cut};
use crate::collect;
use crate::heap::cards;
use crate::heap::{Bin, Ceiling, Class, Contents, GRANULE, Kind, Object, PAGE, RefillRequest, Shortage};
use crate::heap::{LargeRequest, NeedsZeroing};
use crate::lock::{self, Locked};
use crate::threads::cache::{Claimed, Supply};
use crate::threads::{Mutator, Thread};
use core::ptr::NonNull;

/// Claims slots of `bin` for the calling thread and has `prepare` use them, unless its cache `is_served` already.
/// Returns whether the first of them is sampled.
#[inline(always)]
fn refill(
    bin: Bin,
    supply: Supply,
    is_served: impl Fn(Mutator) -> bool,
    prepare: impl Fn(Claimed),
) -> Option<bool> {
    if let Some(mutator) = Mutator::current()
        && !is_served(mutator)
        && mutator.is_busy()
        && let Some(claimed) = mutator.claim_reserved(bin)
    {
        prepare(claimed);
        return Some(false);
    }
    let mut is_sampled = false;
    let unprepared = obtain(bin.class().size(), |locked, thread, ceiling| {
        // A callback may have allocated meanwhile.
        if is_served(thread.mutator()) {
            return Ok(None);
        }
        let mut request = refill_request(locked, bin, ceiling);
        let cut = Cut::plan(locked, &thread.cache, bin, supply, &mut request);
        let claimed = thread.mutator().claim(&mut locked.heap(), bin, request)?;
        is_sampled = cut.is_some_and(|cut| cut.commit(locked, &thread.cache, claimed.claim()));
        if locked.is_nested() {
            locked.keep_callback_allocation(thread, None);
        }
        if bin.kind().traits().has_tracing_function() {
            prepare(claimed);
            return Ok(None);
        }
        Ok(Some(claimed))
    })?;
    if let Some(claimed) = unprepared {
        prepare(claimed);
    }
    Some(is_sampled)
}

#[inline]
fn refill_request(locked: &Locked, bin: Bin, ceiling: Ceiling) -> RefillRequest {
    const MOST_RESERVED: usize = 15;
    /// With this many threads, the lock costs more than a longer list does in the processor's cache.
    const CROWD: usize = 8;
    let reserve = reserve_pages(locked, bin.kind()).min(MOST_RESERVED);
    // Partly used spans make no reserve. A list that the program frees into needs its room.
    let is_doubled = reserve > 0 && bin.kind().is_plain() && locked.threads().threads().len() >= CROWD;
    let pages = if is_doubled { 2 } else { 1 };
    let slots = if is_unbatched(locked, bin.kind()) { 1 } else { pages * bin.class().slots_per_page() };
    RefillRequest { slots, cut: None, reserve, ceiling }
}

#[inline]
fn is_unbatched(locked: &Locked, kind: Kind) -> bool {
    let config = locked.config();
    config.settings().stress > 0 || config.is_unbatched(kind)
}

/// The most pages that one of a thread's reserves may take.
#[inline]
fn reserve_pages(locked: &Locked, kind: Kind) -> usize {
    /// The threads' reserves for one bin take at most this part of the headroom.
    const SHARE: usize = 2;
    // Refills pace a collection's slices, and a tracing function must not see a slot that is not cleared.
    if is_unbatched(locked, kind) || locked.is_collecting() || kind.traits().has_tracing_function() {
        return 0;
    }
    locked.headroom() / (SHARE * PAGE) / locked.threads().threads().len().max(1)
}

fn allocate_large(kind: Kind, bytes: usize, alignment: usize, zeroed: bool) -> Option<NonNull<u8>> {
    let contents = if zeroed { Contents::Zeros } else { Contents::Any };
    let mutator = Mutator::current().filter(|_| alignment == PAGE && !lock::is_held());
    let (start, unzeroed) = match mutator.and_then(|mutator| mutator.take_large(kind, bytes)) {
        Some((object, is_zero)) => {
            (object.start, Some(NeedsZeroing(object.range())).filter(|_| zeroed && !is_zero))
        }
        None => obtain(bytes, |locked, thread, ceiling| {
            take_large(locked, thread, LargeRequest { kind, bytes, alignment, contents, more: 0, ceiling })
        })?,
    };
    if let Some(unzeroed) = unzeroed {
        // SAFETY: nobody else has seen the new object.
        unsafe { unzeroed.clear() };
    }
    Mutator::current()?.count_bypass();
    if sampling::interval() != 0 {
        sampling::report(start);
    }
    NonNull::new(start as *mut u8)
}

/// Takes a large object from the heap, and a reserve of them if other threads may want the lock.
fn take_large(
    locked: &Locked,
    thread: &Thread,
    mut request: LargeRequest,
) -> Result<(usize, Option<NeedsZeroing>), Shortage> {
    let (kind, mutator) = (request.kind, thread.mutator());
    if locked.threads().threads().len() > 1 && request.alignment == PAGE && !locked.is_nested() {
        let most_pages = reserve_pages(locked, kind);
        (request.bytes, request.more) =
            mutator.plan_large(&mut locked.heap(), kind, request.bytes, most_pages);
    }
    let (start, unzeroed, row) = locked.heap().allocate_large(request)?;
    mutator.reserve_large(kind, request.bytes, row);
    if locked.is_nested() {
        locked.keep_callback_allocation(thread, Object::at(start));
    }
    if kind.traits().has_tracing_function() {
        // SAFETY: nobody else has seen the new object.
        unsafe { unzeroed.clear() };
        return Ok((start, None));
    }
    Ok((start, Some(unzeroed)))
}

/// Allocates `size + pad` bytes after [`super::allocate_cached`] could not. It may collect, and runs no finalizer.
/// On failure it has collected in full, and sets `errno` to `ENOMEM`.
#[cold]
#[inline(never)]
pub fn allocate_slowly(kind: Kind, size: usize, pad: usize) -> Option<NonNull<u8>> {
    super::observer::allocated(allocate_aligned(kind, size.saturating_add(pad), GRANULE, false), size)
}

/// Allocates at a multiple of `alignment`, a power of two. The object is zeroed if its kind is cleared or
/// `zeroed` is set. It collects and fails as [`allocate_slowly`] does.
#[inline(never)]
pub fn allocate_aligned(kind: Kind, bytes: usize, alignment: usize, zeroed: bool) -> Option<NonNull<u8>> {
    let Some(class) = Class::aligned(bytes, alignment) else {
        return allocate_large(kind, bytes, alignment.max(PAGE), zeroed || kind.traits().cleared);
    };
    let bin = Bin::new(kind, class);
    // Another thread may take the list back at any time, even right after a refill.
    let mut is_sampled = false;
    let slot = loop {
        match Mutator::current().and_then(|mutator| mutator.pop(bin)) {
            Some(slot) => break slot,
            None => {
                is_sampled =
                    refill(bin, Supply::List, |mutator| mutator.has_slot(bin), Claimed::prepare_list)?
            }
        }
    };
    if is_sampled {
        sampling::report(slot.as_ptr() as usize);
    }
    if zeroed && !kind.traits().cleared {
        // SAFETY: the slot has just left the cache, so it is ours.
        unsafe { slot.write_bytes(0, class.size()) };
    }
    Some(slot)
}

/// Stores at `destination` a list of objects of at least `bytes` bytes, linked through their first words.
/// The list is there before a collection can run. Finalizers run only before that, since they may use the list.
///
/// # Safety
/// `destination` must be writable.
#[inline]
pub unsafe fn allocate_batch(kind: Kind, bytes: usize, destination: *mut usize) -> Option<()> {
    let Some(class) = Class::fitting(bytes, 0) else {
        let object = with_finalizers(|| allocate_slowly(kind, bytes, 0))?.cast::<usize>();
        // SAFETY: the object is new, and the caller promises a writable destination.
        unsafe {
            object.write(0);
            cards::store(destination, object.as_ptr() as usize);
        }
        return Some(());
    };
    // SAFETY: the caller promises a writable destination.
    let prepare = |claimed: Claimed| unsafe { claimed.prepare_chain(destination) };
    for _ in 0..2 {
        collect::after_slow_path();
        if let Some(is_sampled) = refill(Bin::new(kind, class), Supply::Chain, |_| false, prepare) {
            if is_sampled {
                // SAFETY: the destination has just been written.
                sampling::report(unsafe { destination.read() });
            }
            return Some(());
        }
    }
    None
}
