//! The collector's lock, and the cells that it guards.
//!
//! [`Locked`] is a token: it holds no data, and proves that its thread has the lock. A thread may take the lock
//! again while it holds it, as the program's callbacks do when they allocate. Shared state therefore lives in
//! [`LockCell`]s, each of which is borrowed only while it is in use.

use crate::bias::Bias;
use crate::mutex::Mutex;
use crate::sys::{arch, print, threads};
use core::cell::{RefCell, RefMut};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize, compiler_fence};
use core::time::Duration;

/// All that taking the lock writes, in the one cache line that then passes between processors.
#[repr(align(64))]
struct State {
    mutex: Mutex<()>,
    /// The thread pointer of the thread that holds the lock, or zero.
    holder: AtomicUsize,
    /// How many tokens the holder has. Only the holder uses this and the counts below.
    depth: AtomicUsize,
    acquisitions: AtomicUsize,
    /// The calls of [`Locked::count_towards_bias`].
    short_uses: AtomicUsize,
}

static STATE: State = State {
    mutex: Mutex::new(()),
    holder: AtomicUsize::new(0),
    depth: AtomicUsize::new(0),
    acquisitions: AtomicUsize::new(0),
    short_uses: AtomicUsize::new(0),
};
static BIAS: Bias = Bias::new();

/// The [`Reminder`] that the holder has set, or null.
static REMINDER: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// What a thread does before it sleeps on the lock. It returns how soon to do that again.
pub type Reminder = fn() -> Duration;

fn remind() -> Option<Duration> {
    // SAFETY: the pointer is null or a reminder.
    let reminder = unsafe { core::mem::transmute::<*mut (), Option<Reminder>>(REMINDER.load(Acquire)) };
    reminder.map(|reminder| reminder())
}

/// Returns how long a thread that has found the lock held may sleep.
fn before_sleep() -> Option<Duration> {
    let reminder = remind();
    // SAFETY: the bias is only ever granted on this mutex.
    let recheck = unsafe { BIAS.withdraw(arch::thread_pointer(), &STATE.mutex) };
    [reminder, recheck].into_iter().flatten().min()
}

/// Proof that the calling thread holds the collector's lock. The lock opens when the last token is dropped.
pub struct Locked(PhantomData<*mut ()>);

/// Takes the lock, without starting the collector or registering the thread.
#[inline]
pub fn lock() -> Locked {
    let me = arch::thread_pointer();
    if STATE.holder.load(Relaxed) != me {
        if BIAS.try_enter(me) {
            debug_assert!(!STATE.mutex.is_open());
        } else if threads::is_single_threaded() {
            // SAFETY: a thread that is alone, and does not hold the lock, finds it open.
            unsafe { STATE.mutex.lock_alone() };
        } else {
            core::mem::forget(STATE.mutex.lock_with(before_sleep));
        }
        STATE.holder.store(me, Relaxed);
        STATE.acquisitions.store(STATE.acquisitions.load(Relaxed).wrapping_add(1), Relaxed);
    }
    STATE.depth.store(STATE.depth.load(Relaxed) + 1, Relaxed);
    // A signal handler on this thread may lend the lock while the depth is 1.
    compiler_fence(SeqCst);
    Locked(PhantomData)
}

/// Gives threads that wait for the lock time to take it, for a caller that is about to take it again.
pub fn let_waiters_in() {
    /// About a microsecond, in which a thread that spins sees the lock open.
    const SPINS: usize = 32;
    for _ in 0..SPINS {
        core::hint::spin_loop();
    }
}

/// Releases the lock, for a caller that is about to take it again. A thread that sleeps on it would lose every race
/// while it wakes, so the caller then waits for it.
pub fn hand_over(locked: Locked) {
    /// Well over the time that a thread takes to wake.
    const MOST_YIELDS: usize = 1000;
    let has_sleeper = STATE.mutex.is_contended();
    drop(locked);
    let_waiters_in();
    for _ in 0..MOST_YIELDS {
        if !has_sleeper || !is_open() {
            return;
        }
        crate::sys::yield_now();
    }
}

/// Whether the calling thread holds the lock.
#[inline]
pub fn is_held() -> bool {
    STATE.holder.load(Relaxed) == arch::thread_pointer()
}

/// Whether no thread holds the lock at this moment.
pub fn is_open() -> bool {
    STATE.mutex.is_open() || BIAS.is_unused()
}

impl Locked {
    /// Whether the thread has more than one token, which means that it is inside a callback.
    #[inline]
    pub fn is_nested(&self) -> bool {
        STATE.depth.load(Relaxed) > 1
    }

    /// How often a thread has taken the lock while it did not hold it.
    pub fn acquisitions(&self) -> usize {
        STATE.acquisitions.load(Relaxed)
    }

    /// Counts a short use of the lock that programs make in their inner loops. Now and then that biases the lock
    /// towards the calling thread, so seldom that other threads lose little by ending the bias each time.
    #[inline]
    pub fn count_towards_bias(&self) {
        /// These take about half a millisecond, and ending a bias some tens of microseconds.
        const USES_PER_BIAS: usize = 1 << 16;
        let uses = STATE.short_uses.load(Relaxed).wrapping_add(1);
        STATE.short_uses.store(uses, Relaxed);
        if uses.is_multiple_of(USES_PER_BIAS) {
            self.take_bias();
        }
    }

    #[cold]
    fn take_bias(&self) {
        if !threads::is_single_threaded() {
            BIAS.grant(arch::thread_pointer(), &STATE.mutex);
        }
    }

    /// Has the threads that wait for the lock, now or later, call `reminder`. It must be unset before the lock opens.
    pub fn set_reminder(&self, reminder: Option<Reminder>) {
        REMINDER.store(reminder.map_or(core::ptr::null_mut(), |reminder| reminder as *mut ()), Release);
        if reminder.is_some() {
            STATE.mutex.rouse_waiters();
        }
    }

    pub fn has_reminder(&self) -> bool {
        !REMINDER.load(Relaxed).is_null()
    }

    /// Keeps the lock beyond the present call, until [`Locked::reclaim`] brings the token back.
    pub fn leave_held(self) {
        core::mem::forget(self);
    }

    /// Brings back a token that [`Locked::leave_held`] gave up.
    ///
    /// # Safety
    /// The calling thread must have given one up, and not reclaimed it yet.
    pub unsafe fn reclaim() -> Self {
        assert!(is_held(), "only the lock's holder can release it");
        Self(PhantomData)
    }
}

impl Drop for Locked {
    #[inline]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        let depth = STATE.depth.load(Relaxed) - 1;
        STATE.depth.store(depth, Relaxed);
        if depth > 0 {
            return;
        }
        STATE.holder.store(0, Relaxed);
        if BIAS.leave() {
            // SAFETY: this was the last token, so the thread holds the lock and has no further use for it.
            unsafe {
                if threads::is_single_threaded() { STATE.mutex.unlock_alone() } else { STATE.mutex.unlock() }
            }
        }
    }
}

/// A value that only the holder of the collector's lock can reach.
pub struct LockCell<T>(RefCell<T>);

// SAFETY: the value and its borrow flag are reached only with a `Locked`, which one thread at a time can have.
unsafe impl<T: Send> Sync for LockCell<T> {}

impl<T> LockCell<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// Borrows the value. Aborts if it is borrowed already, which only a callback can bring about.
    #[inline]
    pub fn borrow_mut<'a>(&'a self, _: &'a Locked) -> RefMut<'a, T> {
        self.borrow_as_holder()
    }

    /// Takes the lock and borrows the value, for a caller that needs nothing else.
    #[inline]
    pub fn lock(&self) -> Held<'_, T> {
        let locked = lock();
        Held { value: self.borrow_as_holder(), _locked: locked }
    }

    #[inline]
    fn borrow_as_holder(&self) -> RefMut<'_, T> {
        self.0.try_borrow_mut().unwrap_or_else(|_| refuse_reentry(core::any::type_name::<T>()))
    }
}

/// A borrowed value together with the lock. The borrow ends first.
pub struct Held<'a, T> {
    value: RefMut<'a, T>,
    _locked: Locked,
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Held<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

#[cold]
fn refuse_reentry(part: &str) -> ! {
    print::fatal(format_args!("a callback called into the collector, and needs {part}, which is in use"))
}

/// A piece of starting up that is done once, under the lock. Whether it is done can be asked without the lock.
pub struct Once(AtomicBool);

impl Once {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.load(Acquire)
    }

    /// Runs `work`, unless an earlier call has finished it.
    pub fn call(&self, _: &Locked, work: impl FnOnce()) {
        if !self.is_done() {
            work();
            self.0.store(true, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_is_held_until_the_last_token_goes_in_whatever_order() {
        let outer = lock();
        assert!(!outer.is_nested());
        let inner = lock();
        assert!(inner.is_nested());
        drop(outer);
        assert!(is_held() && !inner.is_nested());
        drop(inner);
        assert!(!is_held());
    }

    #[test]
    fn threads_take_turns_while_they_take_the_bias_from_each_other() {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let take_turns = || {
            for turn in 0..200_000 {
                let locked = lock();
                COUNT.store(core::hint::black_box(COUNT.load(Relaxed)) + 1, Relaxed);
                if turn % 500 == 0 {
                    locked.take_bias();
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(take_turns);
            }
        });
        // A thread that has ended may have the bias.
        let _locked = lock();
        assert_eq!(COUNT.load(Relaxed), 600_000);
    }

    #[test]
    fn threads_take_turns_at_a_cell() {
        static COUNT: LockCell<usize> = LockCell::new(0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..10_000 {
                        *COUNT.lock() += 1;
                    }
                });
            }
        });
        assert_eq!(*COUNT.lock(), 40_000);
    }
}
