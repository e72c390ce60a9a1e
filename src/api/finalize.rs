//! Destructors as finalizers.
//!
//! The collector runs its finalizers inside allocations, where safe Rust may hold the very lock that a destructor
//! needs. So the finalizer that it is given only puts the object on a list, and destructors run from there when the
//! program asks, makes a `Shared` that has a destructor, or calls an `unsafe` function that makes a `Gc`.

use super::{OutOfMemory, place, place_padded};
use crate::alloc::PAD;
use crate::collect::finalizers::{Finalizer, Order};
use crate::heap::{Kind, Object};
use core::alloc::Layout;
use core::cell::Cell;
use core::ffi::c_void;
use core::marker::PhantomData;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// The start of an object whose value has a destructor.
struct Header {
    next_due: AtomicPtr<Header>,
    methods: &'static Methods,
}

/// What is done to the value after a header.
struct Methods {
    /// Runs as the object becomes due. It erases the pointers that the destructor cannot use, which would otherwise
    /// keep whatever comes to lie at their addresses for as long as the object waits.
    sever: unsafe fn(*mut Header),
    drop_value: unsafe fn(*mut Header),
}

impl Methods {
    const fn dropping<T>() -> Self {
        /// # Safety
        /// The header must be that of a `T` which is never used again.
        unsafe fn drop_value<T>(header: *mut Header) {
            // SAFETY: the value follows its header, and the caller gives it up.
            unsafe { (&raw mut (*header.cast::<WithHeader<T>>()).value).drop_in_place() }
        }

        Self { sever: |_| {}, drop_value: drop_value::<T> }
    }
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
    /// How many `FinalizersDeferred` this thread holds.
    static DEFERRALS: Cell<usize> = const { Cell::new(0) };
}

/// Keeps this thread from running the destructors of collected objects until it is dropped.
#[must_use = "destructors may run again when this is dropped"]
pub struct FinalizersDeferred(PhantomData<*const ()>);

/// Keeps this thread from running the destructors of collected objects while the result lives, for instance while it
/// holds a lock that they take. Other threads may still run them. Calls nest.
pub fn defer_finalizers() -> FinalizersDeferred {
    DEFERRALS.set(DEFERRALS.get() + 1);
    FinalizersDeferred(PhantomData)
}

impl Drop for FinalizersDeferred {
    fn drop(&mut self) {
        DEFERRALS.set(DEFERRALS.get() - 1);
    }
}

/// Allocates a scanned place for a `T`, with a header if that has a destructor.
#[inline]
pub(super) fn place_for<T>() -> Result<NonNull<T>, OutOfMemory> {
    if !core::mem::needs_drop::<T>() {
        return place(Kind::SCANNED, Layout::new::<T>()).map(NonNull::cast);
    }
    place_with_header(Layout::new::<WithHeader<T>>(), PAD, const { &Methods::dropping::<T>() })
}

/// Allocates a scanned place for a `T`, after a header that drops it. A pointer to the value's start must keep it.
#[cfg(feature = "shared")]
#[inline]
pub(super) fn place_for_dropping<T: super::Trace>() -> Result<NonNull<T>, OutOfMemory> {
    /// # Safety
    /// The header must be that of an unreachable `T`.
    unsafe fn sever<T: super::Trace>(header: *mut Header) {
        // SAFETY: the value follows its header, and nothing but its destructor will use it.
        unsafe { (*header.cast::<WithHeader<T>>()).value.relocate(super::derived::Location::Dead) }
    }

    let methods = const { &Methods { sever: sever::<T>, ..Methods::dropping::<T>() } };
    place_with_header(Layout::new::<WithHeader<T>>(), if size_of::<T>() == 0 { PAD } else { 0 }, methods)
}

/// Allocates a scanned place for `len` elements, after a header that drops them all.
pub(super) fn place_for_slice<T>(len: usize) -> Result<NonNull<T>, OutOfMemory> {
    struct Elements<T>(NonNull<[T]>);

    impl<T> Drop for Elements<T> {
        fn drop(&mut self) {
            // SAFETY: the elements are in the object that is being dropped, so they are never used again.
            unsafe { self.0.drop_in_place() }
        }
    }

    let (layout, offset) = Layout::array::<T>(len)
        .and_then(|elements| Layout::new::<WithHeader<Elements<T>>>().extend(elements))
        .map_err(|_| OutOfMemory)?;
    let owner = place_with_header::<Elements<T>>(layout, PAD, const { &Methods::dropping::<Elements<T>>() })?;
    // SAFETY: the place is new, and the elements lie at `offset` from its start.
    unsafe {
        let first = owner.byte_add(offset - core::mem::offset_of!(WithHeader<Elements<T>>, value)).cast();
        owner.write(Elements(NonNull::slice_from_raw_parts(first, len)));
        Ok(first)
    }
}

/// Allocates a scanned object whose `layout` starts with a `WithHeader<T>`, and returns the place for the `T`.
#[inline]
fn place_with_header<T>(
    layout: Layout,
    pad: usize,
    methods: &'static Methods,
) -> Result<NonNull<T>, OutOfMemory> {
    let whole = place_padded(Kind::SCANNED, layout, pad)?.cast::<WithHeader<T>>().as_ptr();
    // SAFETY: the place is new, and fit for both fields.
    unsafe {
        (&raw mut (*whole).header).write(Header { next_due: AtomicPtr::default(), methods });
        Ok(NonNull::new_unchecked(&raw mut (*whole).value))
    }
}

/// The collected memory that a destructor may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DropUses {
    /// What the value points to is freed by the collection that finds the value unreachable.
    OwnBytes,
    /// What the value points to is marked, and lasts for one more collection.
    Referents,
}

/// Has a value dropped once its object is unreachable.
///
/// # Safety
/// `value` must be in an object with a header. By the time that it is unreachable it must be
/// written, and sound to drop on any thread with no more than it `uses`.
pub(super) unsafe fn drop_when_unreachable(value: NonNull<u8>, uses: DropUses) -> Result<(), OutOfMemory> {
    let object = Object::containing(value.addr().get()).ok_or(OutOfMemory)?;
    let order = if uses == DropUses::OwnBytes { Order::Detached } else { Order::Any };
    let finalizer = Finalizer { function: become_due, data: 0, order, offset: 0 };
    // SAFETY: the object starts with a header, which is all that `become_due` needs.
    unsafe { crate::collect::set_finalizer(object, Some(finalizer)) }?;
    Ok(())
}

/// # Safety
/// The object must start with a header.
unsafe extern "C-unwind" fn become_due(object: *mut c_void, _: *mut c_void) {
    let header = object.cast::<Header>();
    // SAFETY: the object is unreachable, and its header has the methods for its type.
    unsafe { ((*header).methods.sever)(header) };
    let _ = DUE.fetch_update(AcqRel, Acquire, |first| {
        // SAFETY: the object starts with a header, and stays allocated while its finalizer runs.
        unsafe {
            (*header).next_due.store(first, Relaxed);
            crate::heap::cards::wrote_word((*header).next_due.as_ptr() as usize, first as usize);
        }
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
    if DUE.load(Relaxed).is_null() || DEFERRALS.get() > 0 {
        return 0;
    }
    // A destructor that allocates must not start the next, or they would all nest.
    let _until_return_or_panic = defer_finalizers();
    let mut count = 0;
    while let Some(header) = take_due() {
        // SAFETY: the object was unreachable, and only this thread took it from the list. Its link is cleared so
        // that a stray pointer to it does not keep the rest.
        unsafe {
            (*header).next_due.store(null_mut(), Relaxed);
            ((*header).methods.drop_value)(header);
        }
        // The destructor may keep its only pointer to the object where none is seen.
        core::hint::black_box(header);
        count += 1;
    }
    count
}

/// Calls `allocate` until it succeeds, or no destructor is left that could make room.
#[inline]
pub(super) fn with_retry<T>(allocate: impl Fn() -> Result<T, OutOfMemory>) -> Result<T, OutOfMemory> {
    loop {
        match allocate() {
            Err(OutOfMemory) if drop_due() > 0 => {}
            result => return result,
        }
    }
}

/// Runs the finalizers that are due, on this thread, and returns how many values were dropped.
///
/// The finalizer of an object that a `Shared` or a `Gc` has pointed to is its value's `Drop`. It runs at most once, after
/// a collection has found the object unreachable, in no particular order, and on cycles too. It runs only here, in
/// [`collect`](crate::collect()), in making a `Shared` whose value has a destructor, or in an `unsafe` function that
/// makes a `Gc`, and never at exit.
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
///     // SAFETY: the pointer is not used, and the destructor may run on any thread.
///     unsafe { tidemark::Gc::new(Connection) }?;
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
