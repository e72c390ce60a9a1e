//! Short-lived threads that glibc does not know of.
//!
//! `pthread_create` calls `malloc`, takes locks that a stopped thread may hold, and slows a
//! single-threaded program's stdio for good. A bare `clone` does none of that. The price is that a helper
//! shares its creator's thread-locals, so it must use none.

use super::{memory, signal};
use core::ffi::c_void;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

const STACK: usize = 256 << 10;

/// A stack on which one helper at a time runs.
pub struct Helper {
    stack: usize,
    id: i32,
    /// The kernel clears this once the thread has left its stack.
    running: AtomicU32,
    /// The processors that it inherited, once it has been kept off its creator's.
    inherited: Option<libc::cpu_set_t>,
}

impl Helper {
    pub const fn new() -> Self {
        Self { stack: 0, id: 0, running: AtomicU32::new(0), inherited: None }
    }

    /// Starts `body(argument)`. Returns false if the system refuses.
    ///
    /// # Safety
    /// `self` must neither move nor start again before [`Helper::join`], and `body` must use no thread-local.
    pub unsafe fn start(&mut self, body: extern "C" fn(*mut c_void) -> i32, argument: *mut c_void) -> bool {
        const THREAD: i32 = libc::CLONE_VM
            | libc::CLONE_FS
            | libc::CLONE_FILES
            | libc::CLONE_SIGHAND
            | libc::CLONE_THREAD
            | libc::CLONE_SYSVSEM
            | libc::CLONE_CHILD_CLEARTID;
        if !super::sandbox::allows_optional_calls() {
            return false;
        }
        if self.stack == 0 {
            let Ok(stack) = memory::map(STACK) else { return false };
            self.stack = stack.as_ptr() as usize;
        }
        let _inherited = signal::Masked::all();
        self.running.store(1, Relaxed);
        self.inherited = None;
        let top = (self.stack + STACK) as *mut c_void;
        // SAFETY: nothing else uses the stack, and the caller keeps `running` in place.
        let id = unsafe { libc::clone(body, top, THREAD, argument, 0usize, 0usize, self.running.as_ptr()) };
        self.id = id.max(0);
        id > 0
    }

    /// Keeps the helper off the caller's processor. The kernel may have queued it there, even with another one idle.
    pub fn send_away(&mut self) {
        if self.id == 0
            || self.inherited.is_some()
            || super::sandbox::filter() != super::sandbox::Filter::None
        {
            return;
        }
        // SAFETY: zeros are an empty set, each set has the size given, and the processor's number is within it.
        unsafe {
            let (mut set, mut own): (libc::cpu_set_t, u32) = (core::mem::zeroed(), u32::MAX);
            libc::syscall(libc::SYS_getcpu, &raw mut own, 0usize, 0usize);
            if own < libc::CPU_SETSIZE as u32 && libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0
            {
                self.inherited = Some(set);
                libc::CPU_CLR(own as usize, &mut set);
                libc::sched_setaffinity(self.id, size_of_val(&set), &set);
            }
        }
    }

    /// Waits until the kernel no longer counts the helper among the process's threads.
    pub fn join(&mut self) {
        let id = core::mem::take(&mut self.id);
        if id == 0 {
            return;
        }
        while !super::lock::spin_until(|| self.running.load(Acquire) == 0) {
            // SAFETY: the set has the size given. The caller's processor is about to fall idle.
            self.inherited.take().map(|set| unsafe { libc::sched_setaffinity(id, size_of_val(&set), &set) });
            // SAFETY: the address is valid. The kernel's wake-up is not a private one.
            unsafe { libc::syscall(libc::SYS_futex, &self.running, libc::FUTEX_WAIT, 1, 0) };
        }
        // SAFETY: signal 0 only checks. A filter that refuses it must not keep this loop going.
        while unsafe { libc::syscall(libc::SYS_tgkill, super::process_id(), id, 0) } == 0 {
            super::yield_now();
        }
    }
}
