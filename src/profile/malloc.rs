//! `malloc`, `realloc` and `free` in [`Mode::Profile`].
//!
//! Most blocks are freed into their thread's list and taken from there again, so refills see few of them. Each
//! small allocation is therefore counted here. A sampled block has a tag in its pad byte, which lets `free` pass
//! over all others without the lock. Large blocks are sampled by the allocator, like other large objects.

use super::LEDGER;
use crate::alloc::sampling::{self, Countdown};
use crate::alloc::{self, PAD};
use crate::heap::space::Page;
use crate::heap::{Class, Object};
use crate::lock::{self, Locked};
use crate::malloc::slots::{self, Use};
use crate::malloc::{Allocated, Mode, untracked};
use crate::threads::Thread;
use crate::unwind::{self, Caller};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

/// A slot's old contents may look like the tag, which costs one look into the ledger.
const TAG: u8 = 0xb7;
/// Blocks below this size are zeroed, so that old pointers in them do not pass for holders.
const SHORT: usize = 256;

const _: () = assert!(PAD > 0, "the last byte of a slot must not be the program's");

/// Takes over from [`Mode::Plain`], if that is the mode.
pub(super) fn start(_: &Locked) {
    if Mode::current() == Mode::Plain {
        sampling::exempt(slots::kind(Use::Kept, false));
        Mode::Profile.publish();
    }
}

/// The common case of [`allocate`]: a short block from the cache that is not sampled.
#[inline(always)]
pub fn allocate_cached(size: usize, pc: usize) -> Allocated {
    let class = Class::fitting(size, PAD).filter(|_| size < SHORT && !unwind::is_in_loader(pc))?;
    let countdown = Countdown::of(Thread::current()?);
    let after = countdown.after(class.size())?;
    let block = slots::take_cached(Use::Kept, class)?;
    countdown.set(after);
    let start = block.as_ptr() as usize;
    // SAFETY: the slot has just left the cache, so it is ours, and `fill` returns it.
    Some(unsafe { NonNull::new_unchecked(slots::fill(start..start + class.size(), 0)) })
}

/// `alignment` is a power of two.
#[inline(always)]
pub fn allocate(size: usize, alignment: usize, zeroed: bool, caller: Caller) -> Allocated {
    let block = untracked::allocate(Use::Kept, size, alignment, zeroed || size < SHORT)?;
    if let Some(class) = Class::aligned(size + PAD, alignment) {
        count(block.as_ptr() as usize, class.size(), caller);
    }
    Some(block)
}

/// Counts a new small block, in a slot of `size`, towards the thread's next sample.
#[inline(always)]
fn count(block: usize, size: usize, caller: Caller) {
    let Some(countdown) = Thread::current().map(Countdown::of) else { return };
    match countdown.after(size) {
        Some(after) if !unwind::is_in_loader(caller.pc) => countdown.set(after),
        _ => count_slowly(block, countdown, caller),
    }
}

#[cold]
#[inline(never)]
fn count_slowly(block: usize, countdown: Countdown, caller: Caller) {
    let Some(object) = Object::at(block) else { return };
    let size = object.size();
    let locked = lock::lock();
    if unwind::is_in_loader(caller.pc) {
        // A thread is perhaps being made, and at the first glibc takes the handler of requests away.
        super::triggers::listen(&locked);
    }
    if !countdown.meets_point(&locked, size) {
        return;
    }
    drop(locked);
    // SAFETY: the pad byte is in the slot, which nobody else has seen yet.
    unsafe { ((block + size - 1) as *mut u8).write(TAG) };
    super::record(object, size, caller);
}

/// The pad byte of a small block in `page`.
#[inline(always)]
fn tag_of(page: &Page, block: usize) -> *mut u8 {
    (block + usize::from(page.shape.load(Relaxed) & Page::SIZE) - 1) as *mut u8
}

/// Takes a small block out of the ledger, if it is there.
///
/// # Safety
/// `block` must be a slot in `page`, which the program is giving up.
#[inline(always)]
unsafe fn forget(page: &Page, block: usize) {
    let tag = tag_of(page, block);
    // SAFETY: the pad byte is in the slot, and the program has no right to it.
    unsafe {
        if tag.read() == TAG {
            tag.write(0);
            LEDGER.lock().remove(block);
        }
    }
}

/// The page of a small block whose free the allocator would not report.
#[inline(always)]
fn page_of_small(block: usize) -> Option<&'static Page> {
    Object::page_at(block).filter(|page| alloc::is_cacheable(page, block))
}

/// # Safety
/// The program must not use the block again.
#[inline(always)]
pub unsafe fn free(block: usize) {
    #[cold]
    #[inline(never)]
    unsafe fn free_tagged(page: &Page, block: usize) {
        // SAFETY: the caller gives up this slot of the page.
        unsafe {
            forget(page, block);
            slots::give_small(page, block);
        }
    }
    // SAFETY: the program gives the block up, and a cacheable address is the start of a slot.
    unsafe {
        match page_of_small(block) {
            Some(page) if tag_of(page, block).read() == TAG => free_tagged(page, block),
            Some(page) => slots::give_small(page, block),
            None => slots::give(block),
        }
    }
}

/// `realloc` of a block to a size that is not zero. A block that moves counts as a new one.
///
/// # Safety
/// The program must not use the old address again, unless that is the result or the call fails.
#[inline(always)]
pub unsafe fn reallocate(block: usize, size: usize, caller: Caller) -> Allocated {
    // Once the block is freed, another thread may have a sample at its address. So it leaves the ledger first.
    if let Some(page) = page_of_small(block)
        && !alloc::suits_small(usize::from(page.shape.load(Relaxed) & Page::SIZE), size.saturating_add(PAD))
    {
        // SAFETY: a cacheable address is the start of a slot, and this one is about to move.
        unsafe { forget(page, block) };
    }
    // SAFETY: the caller gives up the old address.
    let new = unsafe { untracked::reallocate(block, size) }?;
    let start = new.as_ptr() as usize;
    if start != block
        && let Some(object) = Object::at(start).filter(|object| !object.is_large())
    {
        count(start, object.size(), caller);
    }
    Some(new)
}
