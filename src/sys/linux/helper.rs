//! Threads of the collector's own, which the C library does not know of.
//!
//! `pthread_create` calls `malloc`, takes locks that a stopped thread may hold, and slows a
//! single-threaded program's stdio for good. A bare `clone` does none of that. The price is that a helper
//! shares its creator's thread-locals, so it must use none.

use super::sandbox::{self, Filter};
use super::signal::Masked;
use super::stack::Stack;
use super::syscall::syscall;
use super::{c_library, futex};
use core::ffi::{CStr, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use linux_raw_sys::general::{__NR_prctl, __NR_tgkill};

/// What a helper is called in `/proc`. A stop knows by this that it need not wait for the thread.
pub(super) const NAME: &CStr = c"tidemark:marker";

type Body = extern "C" fn(*mut c_void) -> i32;

/// A stack on which one helper at a time runs.
pub struct Helper {
    stack: Option<Stack>,
    id: Option<i32>,
    /// The kernel clears this once the thread has left its stack.
    running: AtomicU32,
    /// The processors that it inherited, once it has been kept off its creator's.
    inherited: Option<libc::cpu_set_t>,
}

/// What a helper is to do. It lies at the top of the helper's stack.
#[repr(align(16))]
struct Job {
    body: Body,
    argument: *mut c_void,
}

extern "C" fn begin(job: *mut c_void) -> i32 {
    // SAFETY: the kernel only reads the name, and `Helper::start` passes the job that it wrote.
    let Job { body, argument } = unsafe {
        let _ = syscall(__NR_prctl, [libc::PR_SET_NAME as usize, NAME.as_ptr() as usize]);
        job.cast::<Job>().read()
    };
    body(argument)
}

impl Helper {
    pub const fn new() -> Self {
        Self { stack: None, id: None, running: AtomicU32::new(0), inherited: None }
    }

    /// Starts `body(argument)`. Returns false if the system refuses.
    ///
    /// # Safety
    /// `self` must neither move nor start again before [`Helper::join`], and `body` must use no thread-local.
    pub unsafe fn start(&mut self, body: Body, argument: *mut c_void) -> bool {
        const THREAD: i32 = libc::CLONE_VM
            | libc::CLONE_FS
            | libc::CLONE_FILES
            | libc::CLONE_SIGHAND
            | libc::CLONE_THREAD
            | libc::CLONE_SYSVSEM
            | libc::CLONE_CHILD_CLEARTID;
        if !sandbox::allows_optional_calls() {
            return false;
        }
        self.stack = self.stack.or_else(|| Stack::new().ok());
        let Some(stack) = self.stack else { return false };
        let _inherited = Masked::all();
        self.running.store(1, Relaxed);
        self.inherited = None;
        let job = (stack.top() - size_of::<Job>()) as *mut Job;
        // SAFETY: nothing else uses the stack, and the caller keeps `running` in place.
        let id = unsafe {
            job.write(Job { body, argument });
            c_library::clone_thread(
                begin,
                job.cast(),
                THREAD,
                job.cast(),
                0usize,
                0usize,
                self.running.as_ptr(),
            )
        };
        self.id = Some(id).filter(|&id| id > 0);
        self.id.is_some()
    }

    /// Keeps the helper off the caller's processor. The kernel may have queued it there, even with another one idle.
    pub fn send_away(&mut self) {
        let Some(id) = self.id else { return };
        if self.inherited.is_some() || sandbox::filter() != Filter::None {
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
                libc::sched_setaffinity(id, size_of_val(&set), &set);
            }
        }
    }

    /// Waits until the kernel no longer counts the helper among the process's threads.
    pub fn join(&mut self) {
        let Some(id) = self.id.take() else { return };
        while !futex::spin_until(|| self.running.load(Acquire) == 0) {
            // The caller's processor is about to fall idle.
            if let Some(set) = self.inherited.take() {
                // SAFETY: the set has the size given.
                unsafe { libc::sched_setaffinity(id, size_of_val(&set), &set) };
            }
            futex::wait_for_kernel(&self.running, 1);
        }
        // SAFETY: signal 0 only checks. A filter that refuses it must not keep this loop going.
        while unsafe { syscall(__NR_tgkill, [super::process_id() as usize, id as usize, 0]) }.is_ok() {
            super::yield_now();
        }
    }
}
