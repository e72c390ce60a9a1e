//! The states in which a thread stands still without a stop: *blocked*, when it has promised not to touch the
//! heap, and *suspended*, when the program has asked for it to be held.
//!
//! A suspended thread counts as blocked. It is held where a stop parked it, or at the end of its blocking call.

use super::{Context, Scope, World};
use crate::lock::Locked;
use crate::sys::futex;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

/// Whether a thread is suspended, and where it is held.
#[derive(Clone, Copy)]
enum Suspension {
    None = 0,
    /// In the stop signal's handler. It was the suspension that made the thread blocked.
    InHandler,
    /// At the end of the blocking call that the thread was in already.
    AfterCall,
}

/// The context at which a thread is blocked, or `None` if it is active.
pub type BlockedAt = Option<NonNull<Context>>;

/// The thread is suspended, and must [`Activity::await_resumption`] first.
pub struct Suspended;

/// One thread's state, which changes only under the lock. All zeros means active.
pub struct Activity {
    blocked_at: AtomicPtr<Context>,
    /// A [`Suspension`], and a futex.
    suspension: AtomicU32,
}

impl Activity {
    pub fn is_blocked(&self) -> bool {
        !self.blocked_at.load(Relaxed).is_null()
    }

    /// Makes the calling thread blocked or active, and returns what it was.
    ///
    /// # Safety
    /// A context must be the calling thread's, and stay in place until the next change.
    pub unsafe fn change(&self, _: &Locked, new: BlockedAt) -> Result<BlockedAt, Suspended> {
        if !self.is(Suspension::None) {
            return Err(Suspended);
        }
        Ok(NonNull::new(self.blocked_at.swap(new.map_or(core::ptr::null_mut(), NonNull::as_ptr), Relaxed)))
    }

    /// Holds the thread, which is blocked, when it next tries to become active.
    pub fn suspend_after_call(&self, _: &Locked) {
        assert!(self.is_blocked());
        self.suspension.store(Suspension::AfterCall as u32, Relaxed);
    }

    /// Holds the thread beyond the end of the stop, in which it stands at `context`.
    pub fn suspend(&self, world: &World, context: &Context) {
        if self.is_blocked() {
            return self.suspend_after_call(world.locked());
        }
        self.blocked_at.store(core::ptr::from_ref(context).cast_mut(), Relaxed);
        self.suspension.store(Suspension::InHandler as u32, Relaxed);
    }

    /// Lets the thread go on, if it is suspended.
    pub fn resume(&self, _: &Locked) {
        if self.is(Suspension::InHandler) {
            self.blocked_at.store(core::ptr::null_mut(), Relaxed);
        }
        self.suspension.store(Suspension::None as u32, Release);
        futex::wake(&self.suspension, 1);
    }

    /// Waits for as long as the thread is suspended. Only the thread itself calls this.
    pub fn await_resumption(&self) {
        while let suspension @ 1.. = self.suspension.load(Acquire) {
            futex::wait(&self.suspension, suspension, None);
        }
    }

    /// The thread's context, if a stop of this scope need not signal it. A thread that is held in the signal's
    /// handler could not answer.
    pub(super) fn still_at(&self, scope: Scope) -> BlockedAt {
        let stands_still = scope < Scope::EvenBlocked || self.is(Suspension::InHandler);
        NonNull::new(self.blocked_at.load(Relaxed)).filter(|_| stands_still)
    }

    /// Makes the state that of a new thread.
    pub(super) fn reset(&self) {
        self.blocked_at.store(core::ptr::null_mut(), Relaxed);
        self.suspension.store(Suspension::None as u32, Relaxed);
    }

    fn is(&self, suspension: Suspension) -> bool {
        self.suspension.load(Relaxed) == suspension as u32
    }
}
