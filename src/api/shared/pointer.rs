//! The safe collected pointer.

use super::derived::Location;
use super::slots::{self, Slot};
use super::{Trace, out_of_memory};
use crate::api::finalize::DropUses;
use crate::api::{Gc, Kind, OutOfMemory, Root, Weak, finalize, place_exact, wrote};
use core::alloc::Layout;
use core::borrow::Borrow;
use core::num::NonZeroUsize;
use core::ops::Deref;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::ptr::{self, NonNull};
use std::string::String;
use std::vec::Vec;

/// Set in a pointer that leads to a root slot. Objects and slots are aligned, so neither address has it.
const ROOTED: usize = 1;

/// The address in a dead value's pointers. It is not rooted, and names no object.
const SEVERED: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// A pointer to a collected `T`, used like an `Arc`, whose cycles are freed. It may be kept anywhere.
///
/// ```
/// #![forbid(unsafe_code)]
/// use tidemark::{Lock, Shared, Trace};
///
/// #[derive(Trace)]
/// struct Node {
///     value: u32,
///     next: Lock<Option<Shared<Node>>>,
/// }
///
/// let ring = Shared::new(Node { value: 7, next: Lock::new(None) });
/// ring.next.set(Some(ring.clone()));
/// tidemark::collect();
/// assert_eq!(ring.next.get().unwrap().value, 7);
/// ```
///
/// A reference cannot outlive the pointer that it came from:
///
/// ```compile_fail,E0505
/// let shared = tidemark::Shared::new(1);
/// let number: &i32 = &shared;
/// drop(shared);
/// assert_eq!(*number, 1);
/// ```
///
/// Only a pointer to a `Sync` value may go to another thread:
///
/// ```compile_fail,E0277
/// let counter = tidemark::Shared::new(std::cell::Cell::new(1));
/// std::thread::spawn(move || counter.set(2));
/// ```
///
/// # Panics
/// Every operation that makes or clones a pointer panics if the heap is full, except [`Shared::try_new`].
pub struct Shared<T: ?Sized>(NonNull<T>);

// SAFETY: it gives only shared access, any thread may release a slot, and `Trace` lets any thread drop the value.
unsafe impl<T: ?Sized + Sync> Send for Shared<T> {}
// SAFETY: a shared reference can only read the pointer and its slot, and reach a `&T`.
unsafe impl<T: ?Sized + Sync> Sync for Shared<T> {}

impl<T: ?Sized> Unpin for Shared<T> {}
impl<T: ?Sized + RefUnwindSafe> UnwindSafe for Shared<T> {}

impl<T: Trace> Shared<T> {
    /// Moves `value` to the collected heap. If it has a destructor, this first runs
    /// [those that are due](crate::run_finalizers), so that they cannot pile up.
    #[inline]
    pub fn new(value: T) -> Self {
        Self::try_new(value).unwrap_or_else(|OutOfMemory| out_of_memory())
    }

    /// Like [`Shared::new`], but reports a full heap.
    #[inline]
    pub fn try_new(value: T) -> Result<Self, OutOfMemory> {
        Self::try_place(value, DropUses::OwnBytes)
    }

    /// Moves a collection's storage to the heap. Its destructor reads a collected buffer.
    #[inline]
    pub(super) fn with_buffer(storage: T) -> Self {
        Self::try_place(storage, DropUses::Referents).unwrap_or_else(|OutOfMemory| out_of_memory())
    }

    #[inline]
    fn try_place(value: T, uses: DropUses) -> Result<Self, OutOfMemory> {
        let mut object = if T::HAS_DESTRUCTOR {
            finalize::drop_due();
            finalize::with_retry(finalize::place_for_dropping::<T>)?
        } else {
            place_exact(Kind::SCANNED, Layout::new::<T>())?.cast()
        };
        let this = Self::try_rooting(object)?;
        // SAFETY: the place is new, scanned and fit for a `T`, which `Trace` lets any thread drop. It has a header if
        // there is a destructor, and `this` keeps it until it is written.
        unsafe {
            if T::HAS_DESTRUCTOR {
                finalize::drop_when_unreachable(object.cast(), uses)?;
            }
            object.write(value);
            object.as_mut().relocate(Location::Heap);
        }
        Ok(this)
    }
}

impl<T: Trace> Shared<[T]> {
    fn try_from_vec(values: Vec<T>) -> Result<Self, OutOfMemory> {
        let first = if T::HAS_DESTRUCTOR {
            finalize::drop_due();
            finalize::with_retry(|| finalize::place_for_slice::<T>(values.len()))?
        } else {
            place_exact(Kind::SCANNED, Layout::for_value(&*values))?.cast()
        };
        let this = Self::try_rooting(NonNull::slice_from_raw_parts(first, values.len()))?;
        // SAFETY: the place is new, scanned and fit for the elements, which `Trace` lets any thread drop. It has a header
        // if they have destructors, and nothing below can fail before all are written.
        unsafe {
            if T::HAS_DESTRUCTOR {
                finalize::drop_when_unreachable(first.cast(), DropUses::Referents)?;
            }
            for (index, value) in values.into_iter().enumerate() {
                first.add(index).write(value);
                first.add(index).as_mut().relocate(Location::Heap);
            }
        }
        Ok(this)
    }
}

impl<T: ?Sized> Shared<T> {
    /// Turns the pointer into one to a trait object, or an array's into a slice's.
    ///
    /// ```
    /// # use tidemark::Shared;
    /// let shown: Shared<dyn std::fmt::Display> = Shared::unsize(Shared::new(5), |number| number as _);
    /// assert_eq!(shown.to_string(), "5");
    /// ```
    ///
    /// # Panics
    /// If `coerce` returns another address than it was given.
    pub fn unsize<U: ?Sized + 'static>(this: Self, coerce: impl FnOnce(&T) -> &U) -> Shared<U> {
        let coerced = NonNull::from(coerce(&this));
        assert!(ptr::addr_eq(coerced.as_ptr(), Self::as_ptr(&this)), "`unsize` may change only the type");
        Shared::rooting(coerced)
    }

    /// A reference that does not keep the object. [`Weak::upgrade_shared`] leads back.
    pub fn downgrade(this: &Self) -> Weak<T> {
        Weak::new(Gc(this.object())).unwrap_or_else(|OutOfMemory| out_of_memory())
    }

    /// The value's address, which never changes.
    pub fn as_ptr(this: &Self) -> *const T {
        this.object().as_ptr()
    }

    /// Whether two pointers name one object.
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        ptr::addr_eq(Self::as_ptr(this), Self::as_ptr(other))
    }

    #[inline]
    fn try_rooting(object: NonNull<T>) -> Result<Self, OutOfMemory> {
        let slot = slots::acquire(object.cast())?;
        Ok(Self(object.with_addr(slot.expose_provenance() | ROOTED)))
    }

    #[inline]
    pub(super) fn rooting(object: NonNull<T>) -> Self {
        Self::try_rooting(object).unwrap_or_else(|OutOfMemory| out_of_memory())
    }

    #[inline]
    fn slot(&self) -> Option<Slot> {
        let address = self.0.addr().get();
        if address & ROOTED == 0 {
            return None;
        }
        // SAFETY: without the tag it is the address of a slot, which is not null.
        Some(NonNull::with_exposed_provenance(unsafe { NonZeroUsize::new_unchecked(address - ROOTED) }))
    }

    #[inline]
    pub(super) fn object(&self) -> NonNull<T> {
        match self.slot() {
            // SAFETY: the pointer owns its slot, which holds the object's address.
            Some(slot) => self.0.with_addr(unsafe { NonZeroUsize::new_unchecked(slot.read().addr()) }),
            None => self.0,
        }
    }
}

impl<T: ?Sized> Weak<T> {
    /// A pointer to the object, or `None` if it has become unreachable.
    pub fn upgrade_shared(&self) -> Option<Shared<T>> {
        // SAFETY: the plain pointer is only in a local variable until a slot has it.
        unsafe { self.get() }.map(|object| Shared::rooting(object.0))
    }
}

// SAFETY: the only field is the pointer itself, which nothing changes through a shared reference. Dropping it never
// touches the target.
unsafe impl<T: ?Sized + 'static> Trace for Shared<T> {
    const HAS_DESTRUCTOR: bool = false;

    #[inline]
    unsafe fn relocate(&mut self, to: Location) {
        match (self.slot(), to) {
            (Some(slot), Location::Heap) => {
                self.0 = self.object();
                // SAFETY: the slot keeps the target until the barrier has recorded the store. From then on the scanned
                // object that the pointer is in does, and the pointer has given the slot up.
                unsafe {
                    wrote(NonNull::from(self), 1);
                    slots::release(slot);
                }
            }
            (None, Location::Anywhere) => *self = Self::rooting(self.0),
            (None, Location::Dead) => self.0 = self.0.with_addr(SEVERED),
            (Some(_), Location::Anywhere | Location::Dead) | (None, Location::Heap) => {}
        }
    }
}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: while the pointer is borrowed, either its slot or the live object that it is in keeps the target.
        unsafe { self.object().as_ref() }
    }
}

impl<T: ?Sized> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self::rooting(self.object())
    }
}

impl<T: ?Sized> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.slot() {
            // SAFETY: the pointer owns the slot, and ends here.
            unsafe { slots::release(slot) };
        }
    }
}

impl<T: ?Sized> AsRef<T> for Shared<T> {
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T: ?Sized> Borrow<T> for Shared<T> {
    fn borrow(&self) -> &T {
        self
    }
}

impl<T: Trace + Default> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl Default for Shared<str> {
    fn default() -> Self {
        Self::from("")
    }
}

impl<T: Trace> Default for Shared<[T]> {
    fn default() -> Self {
        Self::from(Vec::new())
    }
}

impl<T: Trace> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

/// The copy is never scanned.
impl From<&str> for Shared<str> {
    fn from(text: &str) -> Self {
        Self::rooting(Gc::place_copy(text).unwrap_or_else(|OutOfMemory| out_of_memory()).0)
    }
}

impl From<String> for Shared<str> {
    fn from(text: String) -> Self {
        Self::from(text.as_str())
    }
}

impl<T: Trace> From<Vec<T>> for Shared<[T]> {
    fn from(values: Vec<T>) -> Self {
        Self::try_from_vec(values).unwrap_or_else(|OutOfMemory| out_of_memory())
    }
}

impl<T: Trace + Clone> From<&[T]> for Shared<[T]> {
    fn from(values: &[T]) -> Self {
        Self::from(values.to_vec())
    }
}

impl<T: Trace, const N: usize> From<[T; N]> for Shared<[T]> {
    fn from(values: [T; N]) -> Self {
        Shared::unsize(Shared::new(values), |array| &array[..])
    }
}

impl<T: Trace> FromIterator<T> for Shared<[T]> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self::from(Vec::from_iter(values))
    }
}

/// From now on it takes a collection to drop the value.
impl<T: ?Sized> From<Root<T>> for Shared<T> {
    fn from(root: Root<T>) -> Self {
        // SAFETY: `root` is a handle.
        unsafe { root.anchor().give_to_collector() };
        Self::rooting(root.object().0)
    }
}

crate::api::forward::forward_traits!(Shared);
