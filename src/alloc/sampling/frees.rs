//! Explicit frees of sampled kinds.
//!
//! A slot that the program frees into its thread's list serves an allocation without a refill, so it is counted
//! as it is freed. Most such slots are no samples and have no sample point, and those take no lock.

use super::Countdown;
use crate::alloc::free::is_slot_without;
use crate::heap::Object;
use crate::heap::space::Page;
use crate::lock::Locked;
use crate::sys::memory::{self, OutOfMemory};
use crate::threads::Thread;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::OnceLock;

/// Neighbours share a counter, and so programs that free in order miss the cache seldom.
const BYTES_PER_COUNTER: usize = 128;
const COUNTERS: usize = 1 << 17;

/// A counting filter of the live samples' addresses. It changes only under the lock, and a full counter stays full.
static SAMPLES: OnceLock<&[AtomicU8; COUNTERS]> = OnceLock::new();

pub(super) fn start(_: &Locked) -> Result<(), OutOfMemory> {
    // SAFETY: the mapping is this long and is never unmapped, and zeros are valid counters.
    let counters = unsafe { memory::map(COUNTERS)?.cast().as_ref() };
    SAMPLES.get_or_init(|| counters);
    Ok(())
}

#[inline(always)]
fn counter(start: usize) -> Option<&'static AtomicU8> {
    Some(&SAMPLES.get()?[start / BYTES_PER_COUNTER % COUNTERS])
}

fn count(start: usize, change: i8) {
    if let Some(counter) = counter(start).filter(|counter| counter.load(Relaxed) < u8::MAX) {
        counter.store(counter.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }
}

/// Has the profiler told when the object at `start` is freed. The caller holds the lock.
pub fn watch(start: usize) {
    count(start, 1);
}

/// Undoes [`watch`]. The caller holds the lock.
pub fn unwatch(start: usize) {
    count(start, -1);
}

/// Frees a slot without the lock, if it is of a sampled kind and needs nothing but to be counted.
///
/// # Safety
/// The program must have given the slot up.
#[inline(always)]
pub(in crate::alloc) unsafe fn try_recycle(address: usize) -> Option<()> {
    counter(address).filter(|counter| counter.load(Relaxed) == 0)?;
    let page = Object::page_at(address)
        .filter(|page| is_slot_without(page, address, Page::FINALIZABLE | Page::LINKED))?;
    let (thread, bin, shape) = (Thread::current()?, page.bin(), page.shape.load(Relaxed));
    let countdown = Countdown::of(thread);
    let after = countdown.after(usize::from(shape & Page::SIZE)).filter(|_| super::covers(bin.kind()))?;
    // SAFETY: the program has given the slot up, and the bin and the shape are its page's.
    if !thread.mutator().has_ample_room(bin) || !unsafe { thread.mutator().push(bin, shape, address) } {
        return None;
    }
    countdown.set(after);
    Some(())
}

/// Takes back a freed slot of a sampled kind. It joins the calling thread's list, unless it has a sample point: the
/// next allocation, which would have got it, is then sampled.
///
/// # Safety
/// The program must have given the slot up.
pub(in crate::alloc) unsafe fn recycle(locked: &Locked, thread: &Thread, slot: Object) {
    if Countdown::of(thread).meets_point(locked, slot.size()) {
        thread.mutator().push_point(slot.bin(), &mut locked.heap());
    // SAFETY: the program has given the slot up.
    } else if unsafe { thread.mutator().push_unsampled(slot) } {
        return;
    }
    locked.heap().free(slot);
}
