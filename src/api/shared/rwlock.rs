//! A reader-writer lock for the collections, where a pair of atomic read-modify-writes costs more than an allocation.
//!
//! It uses none while the process has one thread, as glibc's `malloc` does not. After that a writer takes one, and
//! unlocks with a plain store.

use crate::sys::{futex, threads};
use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

/// The weights of guards in [`State::guards`].
const READER: u32 = 1;
const WRITER: u32 = u32::MAX;

/// A writer's look for sleepers can overtake the store that unlocks, and so miss one, who then wakes after this long.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

std::thread_local! {
    /// How many read guards this thread holds, of any lock. A waiting writer may be waiting for one of them, so a
    /// thread that holds some never lets a writer go first.
    static READ_GUARDS: Cell<usize> = const { Cell::new(0) };
}

struct State {
    /// The weight of the guards that exist.
    guards: AtomicU32,
    /// Whether a thread may be asleep on `guards`. Whoever wakes it clears this.
    has_sleeper: AtomicBool,
    /// Whether a writer is waiting. New readers then let it go first, so that they cannot starve it.
    has_waiting_writer: AtomicBool,
}

impl State {
    #[inline]
    fn lock(&self, weight: u32) {
        if threads::is_single_threaded() {
            let Some(guards) = self.guards.load(Relaxed).checked_add(weight) else { deadlock() };
            self.guards.store(guards, Relaxed);
        } else if !self.try_lock(weight) {
            self.contend(weight);
        }
    }

    #[inline]
    fn try_lock(&self, weight: u32) -> bool {
        if weight == WRITER {
            return self.guards.compare_exchange(0, WRITER, Acquire, Relaxed).is_ok();
        }
        let gives_way = self.has_waiting_writer.load(Relaxed) && READ_GUARDS.get() == 0;
        !gives_way && self.guards.fetch_update(Acquire, Relaxed, |guards| guards.checked_add(READER)).is_ok()
    }

    #[cold]
    fn contend(&self, weight: u32) {
        while !futex::spin_until(|| {
            self.guards.load(Relaxed).checked_add(weight).is_some() && self.try_lock(weight)
        }) {
            if weight == WRITER {
                self.has_waiting_writer.store(true, Relaxed);
            }
            self.has_sleeper.store(true, SeqCst);
            match self.guards.load(SeqCst) {
                // The lock is open, but a writer that has been woken is to have it first.
                0 => crate::sys::yield_now(),
                guards => futex::wait(&self.guards, guards, Some(LONGEST_SLEEP)),
            }
        }
        if weight == WRITER {
            self.has_waiting_writer.store(false, Relaxed);
        }
    }

    #[inline]
    fn unlock(&self, weight: u32) {
        if weight == WRITER {
            self.guards.store(0, Release);
        } else if threads::is_single_threaded() {
            return self.guards.store(self.guards.load(Relaxed) - READER, Relaxed);
        } else if self.guards.fetch_sub(READER, Release) > READER {
            return;
        }
        if self.has_sleeper.load(Relaxed) {
            self.wake_sleepers();
        }
    }

    #[cold]
    fn wake_sleepers(&self) {
        self.has_sleeper.store(false, SeqCst);
        futex::wake(&self.guards, i32::MAX);
    }
}

#[cold]
fn deadlock() -> ! {
    panic!("deadlock: this thread already holds a guard of the lock")
}

pub struct RwLock<T> {
    state: State,
    value: UnsafeCell<T>,
}

// SAFETY: the guards give readers on any thread a `&T`, or one writer a `&mut T`.
unsafe impl<T: Send + Sync> Sync for RwLock<T> {}
impl<T> UnwindSafe for RwLock<T> {}
impl<T> RefUnwindSafe for RwLock<T> {}

/// Holds a lock with some `WEIGHT`. Like the standard library's guards, it stays on its thread.
pub struct Guard<'a, T, const WEIGHT: u32>(&'a RwLock<T>, PhantomData<std::sync::MutexGuard<'a, ()>>);

pub type ReadGuard<'a, T> = Guard<'a, T, READER>;
pub type WriteGuard<'a, T> = Guard<'a, T, WRITER>;

impl<T> RwLock<T> {
    #[inline]
    pub const fn new(value: T) -> Self {
        let state = State {
            guards: AtomicU32::new(0),
            has_sleeper: AtomicBool::new(false),
            has_waiting_writer: AtomicBool::new(false),
        };
        Self { state, value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn read(&self) -> ReadGuard<'_, T> {
        self.state.lock(READER);
        READ_GUARDS.set(READ_GUARDS.get() + 1);
        Guard(self, PhantomData)
    }

    #[inline]
    pub fn write(&self) -> WriteGuard<'_, T> {
        self.state.lock(WRITER);
        Guard(self, PhantomData)
    }

    #[inline]
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T, const WEIGHT: u32> Drop for Guard<'_, T, WEIGHT> {
    #[inline]
    fn drop(&mut self) {
        if WEIGHT == READER {
            READ_GUARDS.set(READ_GUARDS.get() - 1);
        }
        self.0.state.unlock(WEIGHT);
    }
}

impl<T, const WEIGHT: u32> Deref for Guard<'_, T, WEIGHT> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: no other guard that writes exists while this one does.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.0.value.get() }
    }
}
