//! Root slots: uncollectable words, each of which keeps the object of one rooted pointer.
//!
//! A thread keeps free slots in a list, so that rooting costs a handful of plain loads and stores. Any thread may
//! release a slot.

use crate::alloc;
use crate::api::{Kind, OutOfMemory, allocate_exact};
use core::cell::Cell;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

/// Holds an object's address or, while it is in a free list, the next slot's.
pub type Slot = NonNull<*mut u8>;

/// A thread that has dropped many pointers keeps at most 1 MiB of their slots.
const MOST_KEPT: usize = 1 << 16;

struct FreeList {
    first: Cell<*mut u8>,
    /// How many more slots the list may take. It is zero unless a `Keeper` will empty the list.
    room: Cell<usize>,
}

/// Frees the thread's list when the thread ends. It is apart from the list so that the fast paths test no state.
struct Keeper;

std::thread_local! {
    static FREE: FreeList = const { FreeList { first: Cell::new(null_mut()), room: Cell::new(0) } };
    static KEEPER: Keeper = {
        FREE.with(|free| free.room.set(MOST_KEPT));
        Keeper
    };
}

impl FreeList {
    #[inline]
    fn pop(&self) -> Option<Slot> {
        let slot: Slot = NonNull::new(self.first.get())?.cast();
        // SAFETY: a slot in the list is this thread's, and holds the link.
        self.first.set(unsafe { slot.read() });
        self.room.set(self.room.get() + 1);
        Some(slot)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        FREE.with(|free| {
            while let Some(slot) = free.pop() {
                // SAFETY: the slot was unused, and has left the list.
                unsafe { deallocate(slot) };
            }
            free.room.set(0);
        });
    }
}

/// A slot that keeps `object` until it is released.
#[inline]
pub fn acquire(object: NonNull<u8>) -> Result<Slot, OutOfMemory> {
    let slot = match FREE.with(FreeList::pop) {
        Some(slot) => slot,
        None => allocate()?,
    };
    // SAFETY: nothing else uses the slot. The write is volatile because the collector reads it unseen.
    unsafe { slot.write_volatile(object.as_ptr()) };
    compiler_fence(SeqCst);
    Ok(slot)
}

/// # Safety
/// The slot must come from [`acquire`], and is not used again.
#[inline]
pub unsafe fn release(slot: Slot) {
    // A signal may start a collection at any instruction, so every earlier use of the object must be complete.
    compiler_fence(SeqCst);
    FREE.with(|free| match free.room.get() {
        // SAFETY: the caller gives the slot up.
        0 => unsafe { deallocate(slot) },
        room => {
            // SAFETY: the caller gives the slot up, so it can hold the link.
            unsafe { slot.write_volatile(free.first.replace(slot.as_ptr().cast())) };
            free.room.set(room - 1);
        }
    });
}

#[inline(never)]
fn allocate() -> Result<Slot, OutOfMemory> {
    // This fails only in a thread that is ending, whose list then stays closed.
    let _ = KEEPER.try_with(|_| {});
    allocate_exact(Kind::UNCOLLECTABLE, size_of::<*mut u8>()).map(NonNull::cast)
}

/// # Safety
/// The slot is in no list, and is not used again.
#[inline(never)]
unsafe fn deallocate(slot: Slot) {
    // SAFETY: the slot is a whole uncollectable object, which the caller gives up.
    let _ = unsafe { alloc::free(slot.addr().get()) };
}
