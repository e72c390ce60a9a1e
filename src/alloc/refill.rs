//! The slow path of allocation: taking slots or pages from the heap, and collecting when that is due.
//!
//! Memory is zeroed after the lock is released, unless a tracing function might see its old bytes meanwhile.

use crate::collect::stats::HISTORY;
use crate::collect::{self, Cause, Collector, embedder, finalizers};
use crate::heap::{Bin, Class, GRANULE, Kind, PAGE, Shortage};
use crate::sys::{self, SavedErrno};
use crate::threads::{Thread, cache};
use core::ptr::NonNull;

/// Calls `take` under the lock, with a ceiling for the resident pages, until it succeeds or nothing helps.
pub(super) fn obtain<T>(
    bytes: usize,
    mut take: impl FnMut(&mut Collector, &'static Thread, usize) -> Result<T, Shortage>,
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
                take(collector, thread, usize::MAX).or_else(|_| {
                    collector.collect(context, Cause::Scarcity);
                    take(collector, thread, usize::MAX)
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

/// Makes sure that the calling thread has a slot of `bin`, in its list unless it `may_run`.
fn refill(bin: Bin, may_run: bool) -> Option<&'static Thread> {
    let (thread, unprepared) = obtain(bin.class().size(), |collector, thread, ceiling| {
        if thread.cache.has_slot(bin, may_run) {
            return Ok((thread, false));
        }
        let singly =
            collector.settings.stress > 0 || collector.unbatched_kinds >> bin.kind().index() & 1 == 1;
        let most = if singly { 1 } else { cache::batch(bin.class()) };
        thread.cache.claim(&mut collector.heap, bin, most, ceiling, may_run)?;
        let prepares_now = bin.kind().traits().has_tracing_function();
        if prepares_now {
            thread.cache.prepare_claim();
        }
        Ok((thread, !prepares_now))
    })?;
    if unprepared {
        thread.cache.prepare_claim();
    }
    Some(thread)
}

fn allocate_large(kind: Kind, bytes: usize, alignment: usize, zeroed: bool) -> Option<NonNull<u8>> {
    // SAFETY: only parts of the new object are passed.
    let clear =
        |range: core::ops::Range<usize>| unsafe { (range.start as *mut u8).write_bytes(0, range.len()) };
    let (start, dirty) = obtain(bytes, |collector, thread, ceiling| {
        let (start, dirty) = collector.heap.allocate_large(kind, bytes, alignment, ceiling)?;
        thread.cache.count_bypass();
        if zeroed && kind.traits().has_tracing_function() {
            clear(dirty);
            return Ok((start, 0..0));
        }
        Ok((start, dirty))
    })?;
    if zeroed && !dirty.is_empty() {
        clear(dirty);
    }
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
                .or_else(|| refill(bin, true)?.cache.pop(bin))?;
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
    let hand_over = |thread: &Thread| unsafe { thread.cache.hand_over(bin, destination) };
    (Thread::current().is_some_and(hand_over) || hand_over(refill(bin, false)?)).then_some(())
}
