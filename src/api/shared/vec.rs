//! A growable array in the collected heap.

use super::buffer::{self, Collected, first_capacity};
use super::derived::Location;
use super::rwlock::{self, RwLock};
use super::trace::{Trace, root};
use super::{Shared, out_of_memory};
use crate::api::{write, wrote};
use core::ops::Deref;
use core::ptr::NonNull;
use core::{fmt, iter, mem};
use std::vec::Vec;

/// A `Vec` whose elements may be part of a cycle. Like an `Arc<RwLock<Vec<T>>>`, it changes through a shared
/// reference, and a clone names the same elements.
///
/// ```
/// # use tidemark::{Shared, SharedVec};
/// let numbers = SharedVec::from_iter([3, 1, 2].map(Shared::new));
/// numbers.push(Shared::new(0));
/// numbers.edit(|numbers| numbers.sort());
/// assert_eq!(*numbers.read()[3], 3);
/// ```
///
/// An element cannot be moved out through a guard:
///
/// ```compile_fail,E0596
/// # use tidemark::{Shared, SharedVec};
/// let numbers = SharedVec::from_iter([Some(Shared::new(1))]);
/// let hidden = Box::new(numbers.read()[0].take());
/// ```
#[derive(tidemark_derive::Trace)]
pub struct SharedVec<T: Trace>(Shared<Storage<T>>);

/// The elements of a [`SharedVec`], as a slice. Changing the vector on the same thread meanwhile panics or deadlocks.
pub struct VecGuard<'a, T>(rwlock::ReadGuard<'a, Elements<T>>);

struct Storage<T>(RwLock<Elements<T>>);

// SAFETY: it enters the heap empty and never leaves, and `Elements` relocates what comes and goes.
unsafe impl<T: Trace> Trace for Storage<T> {
    const HAS_DESTRUCTOR: bool = T::HAS_DESTRUCTOR;
}

/// Unrooted elements. One that leaves is rooted in place, so the bytes that stay behind keep nothing alive.
struct Elements<T>(allocator_api2::vec::Vec<T, Collected>);

impl<T: Trace> Elements<T> {
    #[inline]
    fn reserve(&mut self, additional: usize) {
        if additional > self.0.capacity() - self.0.len() {
            self.grow(additional);
        }
    }

    /// Copies the elements to a buffer with room for `additional` more. `Vec` would do that without the barrier.
    #[inline(never)]
    fn grow(&mut self, additional: usize) {
        let (old, len) = (self.0.as_mut_ptr(), self.0.len());
        let capacity = len.saturating_add(additional.max(len));
        let Some(buffer) = buffer::allocate::<T>(capacity) else { out_of_memory() };
        // SAFETY: the new buffer is `Collected`'s and has that capacity. The old one keeps the elements' targets until
        // it is replaced, and is then left to the collector, so each element has one owner.
        unsafe {
            if len > 0 {
                buffer.as_ptr().copy_from_nonoverlapping(old, len);
                wrote(buffer, len);
            }
            let roomy =
                allocator_api2::vec::Vec::from_raw_parts_in(buffer.as_ptr(), len, capacity, Collected);
            write(NonNull::from(&mut self.0), roomy);
            // A stale pointer to the old buffer must not keep elements that are removed later.
            if len > 0 {
                old.write_bytes(0, len);
            }
        }
    }

    #[inline]
    fn push(&mut self, value: T) {
        let index = self.0.len();
        if index == self.0.capacity() {
            self.grow(first_capacity::<T>());
        }
        self.0.push(value);
        // SAFETY: the element is in a scanned buffer, and is rooted before it leaves the vector.
        unsafe { self.0[index].relocate(Location::Heap) };
    }

    #[inline]
    fn pop(&mut self) -> Option<T> {
        root(self.0.last_mut()?);
        self.0.pop()
    }

    #[inline]
    fn replace(&mut self, index: usize, value: T) -> T {
        let element = &mut self.0[index];
        root(element);
        let old = mem::replace(element, value);
        // SAFETY: the new element is in a scanned buffer, and is rooted before it leaves the vector.
        unsafe { element.relocate(Location::Heap) };
        old
    }

    fn append(&mut self, values: Vec<T>) {
        self.reserve(values.len());
        for value in values {
            self.push(value);
        }
    }

    fn take_all(&mut self) -> Vec<T> {
        for element in &mut self.0 {
            root(element);
        }
        self.0.drain(..).collect()
    }
}

impl<T: Trace> SharedVec<T> {
    /// An empty vector. It may run destructors, as [`Shared::new`] does.
    #[inline]
    pub fn new() -> Self {
        Self(Shared::with_buffer(Storage(RwLock::new(Elements(allocator_api2::vec::Vec::new_in(Collected))))))
    }

    /// Makes room for `additional` more elements.
    pub fn reserve(&self, additional: usize) {
        self.elements().write().reserve(additional);
    }

    /// Lends the elements as a slice.
    #[inline]
    pub fn read(&self) -> VecGuard<'_, T> {
        VecGuard(self.elements().read())
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.read().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.read().is_empty()
    }

    /// A clone of the element at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<T>
    where
        T: Clone,
    {
        self.read().get(index).cloned()
    }

    /// Clones of the elements, in order. No lock is held between them, so the loop may change the vector.
    pub fn iter(&self) -> impl Iterator<Item = T>
    where
        T: Clone,
    {
        let mut indices = 0..;
        iter::from_fn(move || self.get(indices.next()?))
    }

    /// Adds an element at the end.
    #[inline]
    pub fn push(&self, value: T) {
        self.elements().write().push(value);
    }

    /// Adds elements at the end. The iterator runs before the vector is locked.
    pub fn extend(&self, values: impl IntoIterator<Item = T>) {
        let values = Vec::from_iter(values);
        self.elements().write().append(values);
    }

    /// Removes the last element.
    #[inline]
    pub fn pop(&self) -> Option<T> {
        self.elements().write().pop()
    }

    /// Stores `value` at `index`, and returns the old element. Panics if `index` is out of bounds.
    #[inline]
    pub fn set(&self, index: usize, value: T) -> T {
        self.elements().write().replace(index, value)
    }

    /// Removes the element at `index`, and puts the last in its place. Panics if `index` is out of bounds.
    pub fn swap_remove(&self, index: usize) -> T {
        let mut elements = self.elements().write();
        let len = elements.0.len();
        assert!(index < len, "the index is {index} but the length is {len}");
        let last = elements.pop().expect("an index is in bounds");
        if index == len - 1 { last } else { elements.replace(index, last) }
    }

    /// Removes every element.
    pub fn clear(&self) {
        let removed = self.elements().write().take_all();
        drop(removed);
    }

    /// Lends the elements as an ordinary `Vec`, for `insert`, `remove`, `retain`, `sort` and the rest. It takes time
    /// for each element, and holds the lock. If `change` panics, the vector is left empty.
    pub fn edit<R>(&self, change: impl FnOnce(&mut Vec<T>) -> R) -> R {
        let mut elements = self.elements().write();
        let mut values = elements.take_all();
        let result = change(&mut values);
        elements.append(values);
        result
    }

    /// Whether two vectors are one and the same.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        Shared::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    fn elements(&self) -> &RwLock<Elements<T>> {
        &Deref::deref(&self.0).0
    }
}

impl<T> Deref for VecGuard<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0.0
    }
}

impl<T: Trace> Clone for SharedVec<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Trace> Default for SharedVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Trace> FromIterator<T> for SharedVec<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let this = Self::new();
        let values = values.into_iter();
        let mut elements = this.elements().write();
        elements.reserve(values.size_hint().0);
        for value in values {
            elements.push(value);
        }
        drop(elements);
        this
    }
}

impl<T: Trace> From<Vec<T>> for SharedVec<T> {
    fn from(values: Vec<T>) -> Self {
        Self::from_iter(values)
    }
}

impl<T: Trace + fmt::Debug> fmt::Debug for SharedVec<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.read().fmt(out)
    }
}
