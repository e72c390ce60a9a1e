//! What a thread keeps for the checks.

use super::quarantine::Batch;
use crate::collect;
use crate::sys::{SavedErrno, memory};
use crate::threads::Thread;
use crate::unwind::Unwinder;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

/// What the thread's `checker` word holds in place of the address of its [`Local`], while that is borrowed.
const IN_USE: usize = 1;

/// All zeros is a valid one. It stays with the thread's record, and so passes to a later thread.
#[repr(C)]
pub struct Local {
    /// How many times `__lsan_disable` was called and not undone.
    pub ignoring: isize,
    pub freed: Batch,
    pub unwinder: Unwinder,
}

/// The calling thread's [`Local`], until this is dropped.
pub struct Borrowed {
    thread: &'static Thread,
    local: &'static mut Local,
}

impl Local {
    /// `None` if there is no memory, or in a signal handler that interrupted its use.
    #[inline(always)]
    pub fn borrow() -> Option<Borrowed> {
        let ready = Thread::current().map(|thread| (thread, thread.clients.checker.load(Relaxed)));
        let (thread, address) = match ready {
            Some((thread, address)) if address > IN_USE => (thread, address),
            Some((_, IN_USE)) => return None,
            _ => Self::first_use()?,
        };
        thread.clients.checker.store(IN_USE, Relaxed);
        compiler_fence(SeqCst);
        // SAFETY: the mapping is this thread's alone, and the word above keeps a second borrower out.
        Some(Borrowed { thread, local: unsafe { &mut *(address as *mut Self) } })
    }

    #[cold]
    fn first_use() -> Option<(&'static Thread, usize)> {
        let _errno = SavedErrno::save();
        let thread = collect::enter().ok()?.1;
        if thread.checks.load(Relaxed) == 0 {
            thread.checks.store(memory::map(size_of::<Self>()).ok()?.as_ptr() as usize, Relaxed);
        }
        let address = thread.checks.load(Relaxed);
        // SAFETY: the mapping is a `Local`, whose last thread has ended.
        let local = unsafe { &mut *(address as *mut Self) };
        local.ignoring = 0;
        local.unwinder.reset();
        Some((thread, address))
    }
}

impl Deref for Borrowed {
    type Target = Local;

    #[inline(always)]
    fn deref(&self) -> &Local {
        self.local
    }
}

impl DerefMut for Borrowed {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Local {
        self.local
    }
}

impl Drop for Borrowed {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.thread.clients.checker.store(core::ptr::from_mut(self.local) as usize, Relaxed);
    }
}
