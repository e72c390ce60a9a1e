//! The cell for fields that hold pointers and change.

use super::derived::Location;
use super::rwlock::{self, RwLock};
use super::trace::{Trace, root};
use core::ops::{Deref, DerefMut};
use core::{fmt, mem};

/// A reader-writer lock for a value that holds [`Shared`](crate::Shared) pointers. It is never poisoned.
///
/// A thread that holds a read guard may read again. Any other locking by a thread that holds one of the cell's guards
/// panics or deadlocks.
///
/// ```
/// # use tidemark::{Lock, Shared};
/// let pair = Shared::new(Lock::new((1, Shared::new(2))));
/// let mut guard = pair.write();
/// guard.0 += 1;
/// guard.1 = Shared::new(3);
/// ```
///
/// What it holds can be borrowed only while it cannot be replaced:
///
/// ```compile_fail,E0716
/// # use tidemark::{Lock, Shared};
/// let cell = Shared::new(Lock::new(Shared::new(1)));
/// let number: &i32 = cell.read().as_ref();
/// cell.set(Shared::new(2));
/// assert_eq!(*number, 1);
/// ```
pub struct Lock<T> {
    value: RwLock<T>,
    location: Location,
}

/// Shared access to the value in a [`Lock`].
pub struct ReadGuard<'a, T>(rwlock::ReadGuard<'a, T>);

/// Exclusive access to the value in a [`Lock`]. The value's pointers are roots for as long as the guard lasts.
pub struct WriteGuard<'a, T: Trace> {
    value: rwlock::WriteGuard<'a, T>,
    location: Location,
}

impl<T: Trace> Lock<T> {
    /// An unlocked cell.
    pub const fn new(value: T) -> Self {
        Self { value: RwLock::new(value), location: Location::Anywhere }
    }

    /// Waits until no thread is writing.
    #[inline]
    pub fn read(&self) -> ReadGuard<'_, T> {
        ReadGuard(self.value.read())
    }

    /// Waits until no other guard exists. It takes time for each pointer in the value's own bytes, and none for the
    /// elements of a [`SharedVec`](crate::SharedVec) or a [`SharedMap`](crate::SharedMap).
    #[inline]
    pub fn write(&self) -> WriteGuard<'_, T> {
        let mut guard = WriteGuard { value: self.value.write(), location: self.location };
        root(&mut *guard.value);
        guard
    }

    /// A clone of the value.
    #[inline]
    pub fn get(&self) -> T
    where
        T: Clone,
    {
        T::clone(&self.read())
    }

    /// Stores `value`, and drops the old one after unlocking.
    #[inline]
    pub fn set(&self, value: T) {
        drop(self.replace(value));
    }

    /// Stores `value`, and returns the old one.
    #[inline]
    pub fn replace(&self, value: T) -> T {
        mem::replace(&mut self.write(), value)
    }

    /// Stores the default, and returns the old value.
    #[inline]
    pub fn take(&self) -> T
    where
        T: Default,
    {
        self.replace(T::default())
    }

    /// The value of a cell that is no longer needed.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

// SAFETY: the value is within the cell's own bytes, and a shared reference changes it only through a `WriteGuard`,
// which roots it first.
unsafe impl<T: Trace> Trace for Lock<T> {
    const HAS_DESTRUCTOR: bool = T::HAS_DESTRUCTOR;

    #[inline]
    unsafe fn relocate(&mut self, to: Location) {
        self.location = to;
        // SAFETY: the value is where the cell is.
        unsafe { self.value.get_mut().relocate(to) };
    }
}

impl<T: Trace> Drop for WriteGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the cell has been borrowed since it gave its location, and relocates its value before it moves.
        unsafe { self.value.relocate(self.location) };
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Trace> Deref for WriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Trace> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: Trace + Default> Default for Lock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Trace> From<T> for Lock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: fmt::Debug> fmt::Debug for Lock<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.read().fmt(out)
    }
}
