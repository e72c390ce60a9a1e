//! What the handles to one object share: an uncollectable block that keeps the object, and counts them.
//!
//! While only handles lead to an object, its anchor *owns* it, and the last handle drops and frees it as an `Arc`
//! would. Once a plain `Gc` to it exists, it is the collector's, and the last handle only lets go.

use super::{Gc, OutOfMemory, finalize, place};
use crate::alloc;
use crate::heap::{Kind, Object};
use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// Who ends an object's life.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Collector,
    /// The anchor, which only frees it.
    Anchor,
    /// The anchor, which drops its value first. The object has the header of a finalized one.
    AnchorWithDestructor,
}

/// The part of an anchor that does not depend on the object's type.
struct Counts {
    handles: AtomicUsize,
    /// The weak references, plus one while there is any handle.
    observers: AtomicUsize,
    first_owner: Owner,
    is_collectors: AtomicBool,
    /// Ends the object's life and the handles' share in the anchor.
    finish: unsafe fn(NonNull<Counts>),
    /// The next anchor in this thread's queue of anchors to finish.
    next: Cell<Option<NonNull<Counts>>>,
}

#[repr(C)]
pub(super) struct Anchor<T: ?Sized> {
    counts: Counts,
    /// Keeps the object while there are handles.
    object: Cell<Option<Gc<T>>>,
}

/// Destructors that drop handles nest this deep. The rest wait in a queue, so a long chain needs no deep stack.
const DEEPEST_NESTING: usize = 32;

std::thread_local! {
    static NESTING: Cell<usize> = const { Cell::new(0) };
    static WAITING: Cell<Option<NonNull<Counts>>> = const { Cell::new(None) };
}

impl<T: ?Sized> Anchor<T> {
    /// An anchor with one handle.
    pub fn new(object: Gc<T>, owner: Owner) -> Result<NonNull<Self>, OutOfMemory> {
        let anchor = place(Kind::UNCOLLECTABLE, Layout::new::<Self>())?.cast();
        let counts = Counts {
            handles: AtomicUsize::new(1),
            observers: AtomicUsize::new(1),
            first_owner: owner,
            is_collectors: AtomicBool::new(owner == Owner::Collector),
            finish: Self::finish,
            next: Cell::new(None),
        };
        // SAFETY: the place is new, and fit for an anchor.
        unsafe { anchor.write(Self { counts, object: Cell::new(Some(object)) }) };
        Ok(anchor)
    }

    /// # Safety
    /// The caller must have a handle.
    pub unsafe fn object(&self) -> Gc<T> {
        // SAFETY: the field is cleared only after the last handle has gone.
        unsafe { self.object.get().unwrap_unchecked() }
    }

    /// Leaves the object to the collector, because a pointer to it is about to exist that no count covers.
    ///
    /// # Safety
    /// The caller must have a handle.
    pub unsafe fn give_to_collector(&self) {
        let was_owned = !self.is_collectors() && !self.counts.is_collectors.swap(true, AcqRel);
        if was_owned && self.counts.first_owner == Owner::AnchorWithDestructor {
            // SAFETY: such an object has the header. Without memory for a finalizer its value is only never dropped.
            let _ = unsafe {
                finalize::drop_when_unreachable(self.object().0.cast(), finalize::DropUses::Referents)
            };
        }
    }

    pub fn is_collectors(&self) -> bool {
        self.counts.is_collectors.load(Acquire)
    }

    /// Adds a handle, unless the last has gone. The count has 64 bits, so even forgotten handles cannot wrap it.
    pub fn add_handle(&self) -> bool {
        self.counts.handles.fetch_update(Acquire, Acquire, |count| (count > 0).then(|| count + 1)).is_ok()
    }

    pub fn has_handles(&self) -> bool {
        self.counts.handles.load(Acquire) > 0
    }

    pub fn add_observer(&self) {
        self.counts.observers.fetch_add(1, Relaxed);
    }

    /// # Safety
    /// The caller gives up one handle.
    pub unsafe fn drop_handle(this: NonNull<Self>) {
        // SAFETY: the handle has kept the anchor so far, and the last one keeps it until it is finished.
        unsafe {
            if this.as_ref().counts.handles.fetch_sub(1, AcqRel) == 1 {
                finish_in_turn(this.cast());
            }
        }
    }

    /// # Safety
    /// The caller gives up one share of the observers' count.
    pub unsafe fn drop_observer(this: NonNull<Self>) {
        // SAFETY: the share has kept the anchor so far, and nothing uses it after the last.
        unsafe {
            if this.as_ref().counts.observers.fetch_sub(1, Release) == 1 {
                core::sync::atomic::fence(Acquire);
                let _ = alloc::free(this.addr().get());
            }
        }
    }

    /// # Safety
    /// `counts` must be those of an anchor of this type whose last handle has gone.
    unsafe fn finish(counts: NonNull<Counts>) {
        /// Frees the memory even if the destructor panics. Until then the anchor keeps the object for it.
        struct Free<T: ?Sized>(NonNull<Anchor<T>>);

        impl<T: ?Sized> Drop for Free<T> {
            fn drop(&mut self) {
                // SAFETY: the handles' share keeps the anchor, and nothing else leads to an object that it owns.
                unsafe {
                    let anchor = self.0.as_ref();
                    let address = anchor.object.take().map_or(0, |object| object.0.addr().get());
                    if let Some(object) = Object::containing(address).filter(|_| !anchor.is_collectors()) {
                        let _ = alloc::free(object.start);
                    }
                    Anchor::drop_observer(self.0);
                }
            }
        }

        let free = Free(counts.cast::<Self>());
        // SAFETY: the handles' share keeps the anchor, and a value that it owns is never used again.
        unsafe {
            let anchor = free.0.as_ref();
            if anchor.counts.first_owner == Owner::AnchorWithDestructor && !anchor.is_collectors() {
                anchor.object().0.drop_in_place();
            }
        }
    }
}

/// Finishes an anchor now, or after the destructors that the thread is in if they are nested too deep.
///
/// # Safety
/// The anchor's last handle must have gone just now.
unsafe fn finish_in_turn(counts: NonNull<Counts>) {
    /// Ends one level of nesting. The outermost finishes the anchors that wait, even if a destructor panics.
    struct Level;

    impl Drop for Level {
        fn drop(&mut self) {
            while NESTING.get() == 1
                && let Some(waiting) = WAITING.get()
            {
                // SAFETY: a waiting anchor is still to be finished, and only this thread knows of it.
                unsafe {
                    WAITING.set(waiting.as_ref().next.take());
                    finish_in_turn(waiting);
                }
            }
            NESTING.set(NESTING.get() - 1);
        }
    }

    // SAFETY: the handles' share keeps the anchor until it is finished, and no other thread touches `next`.
    let (finish, next) = unsafe { (counts.as_ref().finish, &counts.as_ref().next) };
    if NESTING.get() == DEEPEST_NESTING {
        next.set(WAITING.replace(Some(counts)));
        return;
    }
    NESTING.set(NESTING.get() + 1);
    let _level = Level;
    // SAFETY: the function was stored for this anchor's type.
    unsafe { finish(counts) }
}
