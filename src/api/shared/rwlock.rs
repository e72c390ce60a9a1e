//! A reader-writer lock that uses no atomic read-modify-write while the process has one thread, as glibc's `malloc`
//! does not. A pair of them costs more than an allocation.

use crate::sys::{futex, threads};
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU16};
use core::time::Duration;
use std::sync::{self, PoisonError};

/// The weight of a writer in `early_guards`. A reader's is one.
const WRITER: u16 = 1 << 15;

pub struct RwLock<T> {
    /// The guards taken while the process had one thread. Only that thread writes this.
    early_guards: AtomicU16,
    /// Whether `threaded` has been used. It then always is, even if the process is down to one thread again.
    is_threaded: AtomicBool,
    threaded: sync::RwLock<()>,
    value: UnsafeCell<T>,
}

// SAFETY: the guards give readers on any thread a `&T`, or one writer a `&mut T`.
unsafe impl<T: Send + Sync> Sync for RwLock<T> {}
impl<T> UnwindSafe for RwLock<T> {}
impl<T> RefUnwindSafe for RwLock<T> {}

/// Holds the lock through `threaded`, or else with a `WEIGHT` in `early_guards`. Like `G`, it stays on its thread.
pub struct Guard<'a, T, G, const WEIGHT: u16> {
    lock: &'a RwLock<T>,
    threaded: Option<G>,
}

pub type ReadGuard<'a, T> = Guard<'a, T, sync::RwLockReadGuard<'a, ()>, 1>;
pub type WriteGuard<'a, T> = Guard<'a, T, sync::RwLockWriteGuard<'a, ()>, WRITER>;

impl<T> RwLock<T> {
    #[inline]
    pub const fn new(value: T) -> Self {
        Self {
            early_guards: AtomicU16::new(0),
            is_threaded: AtomicBool::new(false),
            threaded: sync::RwLock::new(()),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    pub fn read(&self) -> ReadGuard<'_, T> {
        if self.try_early(1, WRITER - 1) {
            return Guard { lock: self, threaded: None };
        }
        self.wait_for_early_guards(WRITER);
        Guard { lock: self, threaded: Some(self.threaded.read().unwrap_or_else(PoisonError::into_inner)) }
    }

    #[inline]
    pub fn write(&self) -> WriteGuard<'_, T> {
        if self.try_early(WRITER, 1) {
            return Guard { lock: self, threaded: None };
        }
        self.wait_for_early_guards(1);
        Guard { lock: self, threaded: Some(self.threaded.write().unwrap_or_else(PoisonError::into_inner)) }
    }

    #[inline]
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }

    /// Adds `weight` to the early guards if they weigh less than `limit`, and no other thread can interfere.
    #[inline]
    fn try_early(&self, weight: u16, limit: u16) -> bool {
        if !threads::is_single_threaded() || self.is_threaded.load(Relaxed) {
            return false;
        }
        let guards = self.early_guards.load(Relaxed);
        if guards < limit {
            self.early_guards.store(guards + weight, Relaxed);
        }
        guards < limit
    }

    /// Bars further early guards, and waits until those that exist weigh less than `limit`.
    #[inline]
    fn wait_for_early_guards(&self, limit: u16) {
        self.is_threaded.store(true, Relaxed);
        // Only a guard that was held as the second thread started is ever waited for, so polling will do.
        while self.early_guards.load(Acquire) >= limit {
            assert!(
                !threads::is_single_threaded(),
                "deadlock: this thread already holds a guard of the lock"
            );
            futex::sleep(Duration::from_micros(100));
        }
    }
}

impl<T, G, const WEIGHT: u16> Drop for Guard<'_, T, G, WEIGHT> {
    #[inline]
    fn drop(&mut self) {
        if self.threaded.is_none() {
            let guards = &self.lock.early_guards;
            guards.store(guards.load(Relaxed) - WEIGHT, Release);
        }
    }
}

impl<T, G, const WEIGHT: u16> Deref for Guard<'_, T, G, WEIGHT> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: no other guard that writes exists while this one does.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.lock.value.get() }
    }
}
