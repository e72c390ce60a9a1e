//! Typed pointers that cost nothing to copy.

use super::{Described, OutOfMemory, PointerFree, Root, finalize, place};
use crate::alloc::described;
use crate::heap::{self, GRANULE, Kind};
use core::alloc::Layout;
use core::fmt;
use core::mem::needs_drop;
use core::ops::Deref;
use core::ptr::NonNull;

/// A pointer to a collected `T`: as cheap as a reference, with no lifetime, and free to form cycles.
///
/// ```
/// use std::cell::Cell;
/// use tidemark::Gc;
///
/// struct Node {
///     value: u32,
///     next: Cell<Option<Gc<Node>>>,
/// }
///
/// // SAFETY: the pointer is kept only in a local variable and in a scanned object.
/// let ring = unsafe { Gc::new(Node { value: 7, next: Cell::new(None) }) }?;
/// ring.next.set(Some(ring));
/// tidemark::collect();
/// assert_eq!(ring.next.get().unwrap().value, 7);
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
///
/// # The promise
///
/// A `Gc` keeps its object only from where the collector looks, and the compiler cannot check that. So every
/// way of getting a first `Gc` to an object is `unsafe`, and the caller promises two things.
///
/// 1. Until its last use, each copy of the `Gc`, and each reference made from it, is kept aligned in one of:
///    a local, a static or a thread-local; a scanned object, or a listed field of a [`Described`] one; a
///    range given to [`add_roots`](crate::add_roots); or, **only if [`Allocator`](crate::Allocator) is the
///    global allocator**, a `Box`, a `Vec` or anything else on Rust's heap. Or else a [`Root`] keeps the object.
/// 2. When the collector drops a value, its destructor does not use or give away a `Gc` stored in that value.
///    The objects that die together are dropped in any order.
///
/// A [`Root`] needs no promise.
#[repr(transparent)]
pub struct Gc<T: ?Sized>(pub(super) NonNull<T>);

// SAFETY: a `Gc` gives only shared access, like `&T`; the constructors deal with where `T` is dropped.
unsafe impl<T: ?Sized + Sync> Send for Gc<T> {}
// SAFETY: threads that share a `Gc` get only `&T`, and copies of the pointer.
unsafe impl<T: ?Sized + Sync> Sync for Gc<T> {}

impl<T: 'static> Gc<T> {
    /// Moves `value` to a scanned object. If it has a destructor, that is the object's finalizer: see
    /// [`run_finalizers`](crate::run_finalizers).
    ///
    /// # Safety
    /// [The promise](Gc#the-promise). If `T` has a destructor, it must be sound to run that on any thread.
    #[inline]
    pub unsafe fn new(value: T) -> Result<Self, OutOfMemory> {
        let object = finalize::with_retry(finalize::place_for::<T>)?;
        if needs_drop::<T>() {
            // Whoever adds to the list of due destructors also empties it, so it cannot grow without bound.
            finalize::drop_due();
            // SAFETY: the value is written next, and the caller lets it be dropped on any thread.
            unsafe { finalize::drop_when_unreachable(object.cast(), finalize::DropUses::Referents) }?;
        }
        // SAFETY: the place is new, and fit for a `T`.
        unsafe { super::write(object, value) };
        Ok(Self(object))
    }

    /// Moves `value` to an object in which only the fields that [`Described`] lists keep others alive.
    /// `T` must have no destructor, and an alignment of at most 16.
    ///
    /// # Safety
    /// [The promise](Gc#the-promise).
    #[inline]
    pub unsafe fn described(value: T) -> Result<Self, OutOfMemory>
    where
        T: Described,
    {
        let object = place_described(1)?;
        // SAFETY: the place is new, and fit for a `T`.
        unsafe { super::write(object, value) };
        Ok(Self(object))
    }
}

impl<T: 'static> Gc<[T]> {
    /// A scanned slice of `element(0)`, `element(1)` and so on. `T` must have no destructor.
    ///
    /// ```
    /// # use tidemark::Gc;
    /// // SAFETY: the pointers are kept only in a local variable and in a scanned object.
    /// let squares = unsafe { Gc::from_fn(100, |n| Gc::new(n * n).unwrap()) }?;
    /// tidemark::collect();
    /// assert_eq!(*squares[9], 81);
    /// # Ok::<(), tidemark::OutOfMemory>(())
    /// ```
    ///
    /// # Safety
    /// [The promise](Gc#the-promise).
    pub unsafe fn from_fn(len: usize, element: impl FnMut(usize) -> T) -> Result<Self, OutOfMemory> {
        const { assert!(!needs_drop::<T>(), "the elements of a collected slice are never dropped") };
        let layout = Layout::array::<T>(len).map_err(|_| OutOfMemory)?;
        let first = finalize::with_retry(|| place(Kind::SCANNED, layout))?;
        // SAFETY: the place is new, and fit for that many elements.
        Ok(unsafe { Self::fill(first.cast(), len, element) })
    }

    /// Like [`Gc::from_fn`], with each element traced as in [`Gc::described`].
    ///
    /// # Safety
    /// [The promise](Gc#the-promise).
    pub unsafe fn described_from_fn(len: usize, element: impl FnMut(usize) -> T) -> Result<Self, OutOfMemory>
    where
        T: Described,
    {
        // SAFETY: the place is new, and fit for that many elements.
        Ok(unsafe { Self::fill(place_described(len)?, len, element) })
    }

    /// # Safety
    /// `first` must be an unused place for `len` elements.
    unsafe fn fill(first: NonNull<T>, len: usize, mut element: impl FnMut(usize) -> T) -> Self {
        for index in 0..len {
            // SAFETY: the index lies within the caller's place.
            unsafe { super::write(first.add(index), element(index)) };
        }
        Self(NonNull::slice_from_raw_parts(first, len))
    }
}

fn place_described<T: Described>(count: usize) -> Result<NonNull<T>, OutOfMemory> {
    let layout = const {
        assert!(!needs_drop::<T>(), "a described object is never dropped");
        assert!(align_of::<T>() <= GRANULE, "a described object is aligned to 16");
        &heap::layout::Layout::new(size_of::<T>(), T::POINTERS)
            .expect("a pointer is misaligned or outside the type")
    };
    finalize::with_retry(|| {
        described::allocate(layout, size_of::<T>().saturating_mul(count)).ok_or(OutOfMemory)
    })
    .map(NonNull::cast)
}

impl<T: ?Sized + PointerFree> Gc<T> {
    /// Copies a string, a slice of numbers or the like to an object that is never scanned.
    ///
    /// # Safety
    /// [The promise](Gc#the-promise).
    pub unsafe fn copy_of(value: &T) -> Result<Self, OutOfMemory> {
        finalize::with_retry(|| Self::place_copy(value))
    }

    pub(super) fn place_copy(value: &T) -> Result<Self, OutOfMemory> {
        let copy = place(Kind::POINTER_FREE, Layout::for_value(value))?;
        let original = NonNull::from(value);
        // SAFETY: the place is new and fit for the value, and `PointerFree` allows copying its bytes.
        unsafe { copy.copy_from_nonoverlapping(original.cast(), size_of_val(value)) };
        Ok(Self(T::at(copy, value)))
    }
}

impl<T: ?Sized> Gc<T> {
    /// A handle that keeps the object from anywhere.
    pub fn root(this: Self) -> Result<Root<T>, OutOfMemory> {
        Root::of(this)
    }

    /// The object's address.
    pub fn as_ptr(this: Self) -> NonNull<T> {
        this.0
    }

    /// Whether two pointers name one object.
    pub fn ptr_eq(this: Self, other: Self) -> bool {
        core::ptr::addr_eq(this.0.as_ptr(), other.0.as_ptr())
    }
}

impl<T: ?Sized> Deref for Gc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: whoever made the first `Gc` promised that this one keeps the object.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> Clone for Gc<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Gc<T> {}

/// Shows the address, since the objects may form a cycle.
impl<T: ?Sized> fmt::Debug for Gc<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Gc({:p})", self.0)
    }
}
