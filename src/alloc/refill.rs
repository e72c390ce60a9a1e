//! The slow path of allocation: taking slots or pages from the heap, and collecting when that is due.
//!
//! Memory is zeroed after the lock is released, unless a tracing function might see its old bytes meanwhile.

use crate::collect::stats::HISTORY;
use crate::collect::{self, Cause, Collector, embedder, finalizers};
use crate::heap::{Bin, Ceiling, Class, GRANULE, Kind, PAGE, RefillRequest, Shortage};
use crate::sys::{self, SavedErrno};
use crate::threads::Thread;
use crate::threads::cache::{self, Cache};
use core::ptr::NonNull;

/// Calls `take` under the lock, with a ceiling for the resident pages, until it succeeds or nothing helps.
pub(super) fn obtain<T>(
    bytes: usize,
    mut take: impl FnMut(&mut Collector, &'static Thread, Ceiling) -> Result<T, Shortage>,
) -> Option<T> {
    let errno = SavedErrno::save();
    let result = (|| {
        let (mut collector, thread) = collect::enter().ok()?;
        let shortage = match collector.allowance(bytes).map(|ceiling| take(&mut collector, thread, ceiling)) {
            Some(Ok(taken)) => return Some(taken),
            Some(Err(shortage)) => shortage,
            None => Shortage::Ceiling,
        };
        let mut paced = (shortage == Shortage::Ceiling).then(|| HISTORY.collections.get());
        drop(collector);
        // Finalizers let go of memory that only a further collection can free.
        for _ in 0..3 {
            let taken = collect::with_context(|collector, context| {
                // Another thread may have collected while this one waited.
                if paced.take() == Some(HISTORY.collections.get()) {
                    collector.advance(context);
                }
                take(collector, thread, Ceiling::Unlimited).or_else(|_| {
                    collector.collect(context, Cause::Scarcity);
                    take(collector, thread, Ceiling::Unlimited)
                })
            });
            match taken.ok()? {
                Ok(taken) => return Some(taken),
                Err(_) if finalizers::any_due() => embedder::current().at_safe_point(),
                Err(_) => break,
            }
        }
        None
    })();
    drop(errno);
    if result.is_none() {
        sys::set_errno(libc::ENOMEM);
    }
    result
}

/// Claims slots of `bin` for the calling thread and has `prepare` use them, unless its cache `is_served` already.
#[inline(always)]
fn refill(bin: Bin, is_served: impl Fn(&Cache) -> bool, prepare: impl Fn(&Cache)) -> Option<&'static Cache> {
    let (cache, unprepared) = match Thread::current() {
        Some(thread) if thread.cache.claim_reserved(bin) => (&thread.cache, true),
        _ => obtain(bin.class().size(), |collector, thread, ceiling| {
            // A finalizer or a callback may have allocated meanwhile.
            if is_served(&thread.cache) {
                return Ok((&thread.cache, false));
            }
            let request = refill_request(collector, bin, ceiling);
            thread.cache.claim(&mut collector.heap, bin, request)?;
            let prepares_now = bin.kind().traits().has_tracing_function();
            if prepares_now {
                prepare(&thread.cache);
            }
            Ok((&thread.cache, !prepares_now))
        })?,
    };
    if unprepared {
        prepare(cache);
    }
    Some(cache)
}

#[inline]
fn refill_request(collector: &Collector, bin: Bin, ceiling: Ceiling) -> RefillRequest {
    const MOST_RESERVED: usize = 15;
    /// The threads' reserves for one bin take at most this part of the room for garbage.
    const SHARE: usize = 16;
    if collector.settings.stress > 0 || collector.unbatched_kinds >> bin.kind().index() & 1 == 1 {
        return RefillRequest { slots: 1, reserve: 0, ceiling };
    }
    // Slices are paced by claims, and a tracing function must not see a slot that is not cleared.
    let reserve = match collector.settings.incremental || bin.kind().traits().has_tracing_function() {
        true => 0,
        false => collector.pacer.room() / (SHARE * PAGE) / collector.threads.threads().len().max(1),
    };
    RefillRequest { slots: cache::batch(bin.class()), reserve: reserve.min(MOST_RESERVED), ceiling }
}

fn allocate_large(kind: Kind, bytes: usize, alignment: usize, zeroed: bool) -> Option<NonNull<u8>> {
    let (start, unzeroed) = obtain(bytes, |collector, thread, ceiling| {
        let (start, unzeroed) = collector.heap.allocate_large(kind, bytes, alignment, ceiling)?;
        thread.cache.count_bypass();
        let mut unzeroed = zeroed.then_some(unzeroed);
        // SAFETY: the object is ours.
        unzeroed
            .take_if(|_| kind.traits().has_tracing_function())
            .inspect(|unzeroed| unsafe { unzeroed.clear() });
        Ok((start, unzeroed))
    })?;
    // SAFETY: as above.
    unzeroed.inspect(|unzeroed| unsafe { unzeroed.clear() });
    NonNull::new(start as *mut u8)
}

/// Allocates `size + pad` bytes after [`super::allocate_cached`] could not.
/// On failure it has collected in full, and sets `errno` to `ENOMEM`.
#[cold]
#[inline(never)]
pub fn allocate_slowly(kind: Kind, size: usize, pad: usize) -> Option<NonNull<u8>> {
    super::observer::allocated(allocate_aligned(kind, size.saturating_add(pad), GRANULE, false), size)
}

/// Allocates at a multiple of `alignment`, a power of two. The object is zeroed if its kind is cleared or
/// `zeroed` is set. Fails as [`allocate_slowly`] does.
#[inline(never)]
pub fn allocate_aligned(kind: Kind, bytes: usize, alignment: usize, zeroed: bool) -> Option<NonNull<u8>> {
    let object = match Class::aligned(bytes, alignment).map(|class| Bin::new(kind, class)) {
        Some(bin) => {
            let slot = Thread::current()
                .and_then(|thread| thread.cache.pop(bin))
                .or_else(|| refill(bin, |cache| !cache.is_first(bin, 0), Cache::prepare_list)?.pop(bin))?;
            if zeroed && !kind.traits().cleared {
                // SAFETY: the slot is ours.
                unsafe { slot.write_bytes(0, bin.class().size()) };
            }
            slot
        }
        None => allocate_large(kind, bytes, alignment.max(PAGE), zeroed || kind.traits().cleared)?,
    };
    embedder::current().at_safe_point();
    Some(object)
}

/// Stores at `destination` a list of objects of at least `bytes` bytes, linked through their first words.
/// The list is there before a collection can run. Fails as [`allocate_slowly`] does.
///
/// # Safety
/// `destination` must be writable.
#[inline]
pub unsafe fn allocate_batch(kind: Kind, bytes: usize, destination: *mut usize) -> Option<()> {
    let Some(bin) = Class::fitting(bytes, 0).map(|class| Bin::new(kind, class)) else {
        let object = allocate_slowly(kind, bytes, 0)?.cast::<usize>();
        // SAFETY: the caller's promise; the object is ours.
        unsafe { (object.write(0), destination.write_volatile(object.as_ptr() as usize)) };
        return Some(());
    };
    embedder::current().at_safe_point();
    // SAFETY: the caller's promise.
    refill(bin, |_| false, |cache| unsafe { cache.prepare_chain(destination) }).map(drop)
}
