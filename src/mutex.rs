//! A mutex, built on a futex, that a forked child can release.

use crate::sys::futex::{AtomicU32, spin_until, wait, wake};
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::time::Duration;

const OPEN: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// A mutex. Unlike `std`'s, it can be taken and released in different calls.
pub struct Mutex<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only by the thread that holds the lock.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(OPEN), value: UnsafeCell::new(value) }
    }

    /// Whether nobody holds it at this moment.
    pub fn is_open(&self) -> bool {
        self.state.load(Relaxed) == OPEN
    }

    /// Whether a thread may be asleep, waiting for it.
    pub fn is_contended(&self) -> bool {
        self.state.load(Relaxed) == CONTENDED
    }

    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.state.compare_exchange(OPEN, HELD, Acquire, Relaxed).ok().map(|_| Guard { lock: self })
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.lock_with(|| None)
    }

    /// Takes the lock. Each time that the thread is about to sleep, `before_sleep` says for how long at most.
    #[inline]
    pub fn lock_with(&self, before_sleep: fn() -> Option<Duration>) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.contend(before_sleep))
    }

    /// Makes sure that if any thread waits, one calls its `before_sleep` again and sees what the caller has
    /// written. Only the holder may call this.
    pub fn rouse_waiters(&self) {
        if self.state.swap(HELD, AcqRel) == CONTENDED {
            wake(&self.state, i32::MAX);
        }
    }

    /// Takes the lock, with no guard and without an atomic operation, which costs more than a short critical section does.
    ///
    /// # Safety
    /// The lock must be open, and no other thread that uses it may exist.
    #[inline]
    pub unsafe fn lock_alone(&self) {
        self.state.store(HELD, Relaxed);
    }

    /// Releases the lock without an atomic operation.
    ///
    /// # Safety
    /// The caller must hold the lock, and no other thread that uses it may exist.
    #[inline]
    pub unsafe fn unlock_alone(&self) {
        self.state.store(OPEN, Relaxed);
    }

    #[cold]
    fn contend(&self, before_sleep: fn() -> Option<Duration>) -> Guard<'_, T> {
        let take = || {
            self.state.load(Relaxed) == OPEN
                && self.state.compare_exchange(OPEN, HELD, Acquire, Relaxed).is_ok()
        };
        if !spin_until(take) {
            while self.state.swap(CONTENDED, Acquire) != OPEN {
                wait(&self.state, CONTENDED, before_sleep());
            }
        }
        Guard { lock: self }
    }

    /// Releases a lock whose guard was forgotten.
    ///
    /// # Safety
    /// The caller must hold the lock, and use no guard afterwards.
    #[inline]
    pub unsafe fn unlock(&self) {
        if self.state.swap(OPEN, Release) == CONTENDED {
            wake(&self.state, 1);
        }
    }
}

/// Access to a locked value.
pub struct Guard<'a, T> {
    lock: &'a Mutex<T>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this guard holds the lock and ends here.
        unsafe { self.lock.unlock() }
    }
}
