//! Destructors as finalizers.
//!
//! The collector runs its finalizers inside any allocation, and with the global allocator that includes
//! `Box::new`, where Rust code expects neither a panic nor a call back into the program. So the finalizer that
//! it is given only puts the object on a list, and destructors run from there at a few stated places.

use super::{OutOfMemory, place};
use crate::alloc::native;
use crate::collect::finalizers::{Finalizer, Order};
use crate::heap::{Kind, Object};
use core::alloc::Layout;
use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// The start of an object whose value has a destructor.
struct Header {
    next_due: AtomicPtr<Header>,
    drop_value: unsafe fn(*mut Header),
}

#[repr(C)]
struct WithHeader<T> {
    header: Header,
    value: T,
}

/// The objects whose destructors are due. As a static it keeps them. An object joins only once, and its address
/// is not reused while a thread holds it, so plain compare-and-swap is enough.
static DUE: AtomicPtr<Header> = AtomicPtr::new(null_mut());

std::thread_local! {
    /// Whether this thread is in a destructor. One that allocates must not start the next, or they would all nest.
    static DROPPING: Cell<bool> = const { Cell::new(false) };
}

/// Allocates a place whose `T` is dropped once it is unreachable.
///
/// # Safety
/// The caller must write a `T` there that may be dropped on any thread.
pub(super) unsafe fn place_with_destructor<T>() -> Result<NonNull<T>, OutOfMemory> {
    /// The header must be that of a `T` which is never used again.
    unsafe fn drop_value<T>(header: *mut Header) {
        // SAFETY: the caller's promise.
        unsafe { (&raw mut (*header.cast::<WithHeader<T>>()).value).drop_in_place() }
    }

    // Whoever adds to the list also empties it, so it cannot grow without bound.
    drop_due();
    let whole = place(Kind::SCANNED, Layout::new::<WithHeader<T>>())?.cast::<WithHeader<T>>().as_ptr();
    let object = Object::at(whole as usize).ok_or(OutOfMemory)?;
    let finalizer = Finalizer { function: become_due, data: 0, order: Order::Any, offset: 0 };
    // SAFETY: the place is new and starts with a header, which is all that `become_due` needs.
    unsafe {
        (&raw mut (*whole).header)
            .write(Header { next_due: AtomicPtr::default(), drop_value: drop_value::<T> });
        native::enter()?.set_finalizer(object, Some(finalizer))?;
        Ok(NonNull::new_unchecked(&raw mut (*whole).value))
    }
}

/// # Safety
/// The object must start with a header.
unsafe extern "C-unwind" fn become_due(object: *mut c_void, _: *mut c_void) {
    let header = object.cast::<Header>();
    let _ = DUE.fetch_update(AcqRel, Acquire, |first| {
        // SAFETY: the caller's promise.
        unsafe { (*header).next_due.store(first, Relaxed) };
        Some(header)
    });
}

fn take_due() -> Option<*mut Header> {
    // SAFETY: an object that was on the list lives while this thread holds its address.
    let rest = |first: *mut Header| unsafe { first.as_ref() }.map(|first| first.next_due.load(Relaxed));
    DUE.fetch_update(AcqRel, Acquire, rest).ok()
}

/// Runs the destructors that are due, and counts them.
pub(super) fn drop_due() -> usize {
    struct Dropping;

    impl Drop for Dropping {
        fn drop(&mut self) {
            DROPPING.set(false);
        }
    }

    if DUE.load(Relaxed).is_null() || DROPPING.replace(true) {
        return 0;
    }
    let _until_return_or_panic = Dropping;
    // SAFETY: the object was unreachable, and only this thread took it from the list. Its link is cleared so
    // that a stray pointer to it does not keep the rest.
    let finalize = |header: *mut Header| unsafe {
        (*header).next_due.store(null_mut(), Relaxed);
        ((*header).drop_value)(header);
        // The destructor may keep its only pointer to the object where none is seen.
        core::hint::black_box(header);
    };
    core::iter::from_fn(take_due).map(finalize).count()
}

/// Calls `allocate` until it succeeds, or no destructor is left that could make room.
#[inline]
pub(super) fn with_retry(allocate: impl Fn() -> Option<NonNull<u8>>) -> Result<NonNull<u8>, OutOfMemory> {
    loop {
        match allocate() {
            Some(object) => return Ok(object),
            None if drop_due() == 0 => return Err(OutOfMemory),
            None => {}
        }
    }
}

/// Runs the finalizers that are due, on this thread, and returns how many values were dropped.
///
/// An object's finalizer is its value's `Drop`. It runs at most once, after a collection has found the object
/// unreachable, in no particular order, and on cycles too. It runs only here, in [`collect`](crate::collect()),
/// or in a function that makes a `Gc`, a `Root` or a `Weak`: never inside the global allocator, and not at exit.
/// It may allocate, and a panic in it reaches the caller.
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
///
/// static CLOSED: AtomicUsize = AtomicUsize::new(0);
/// struct Connection;
/// impl Drop for Connection {
///     fn drop(&mut self) {
///         CLOSED.fetch_add(1, Relaxed);
///     }
/// }
///
/// for _ in 0..100 {
///     tidemark::Root::new(Connection)?;
/// }
/// tidemark::collect();
/// // A stale word on the stack may keep a few.
/// assert!(CLOSED.load(Relaxed) > 90);
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
pub fn run_finalizers() -> usize {
    crate::collect::run_finalizers();
    drop_due()
}
