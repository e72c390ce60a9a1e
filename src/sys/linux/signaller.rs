//! Sending the stop signal, in whichever of three ways the system allows.
//!
//! | Call | Used | Drawback |
//! |---|---|---|
//! | `rt_tgsigqueueinfo` | By default | A seccomp filter may forbid it, and it needs room in the user's queue |
//! | `tgkill` | Where a filter forbids the first | Its signals look like the C library's, so ours are counted |
//! | `kill` | When the queue is full | The kernel chooses the thread, and merges signals that are pending |

use super::c_library::STOP_SIGNAL;
use super::syscall::{Errno, input, syscall};
use crate::sys::{self, memory, sandbox};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU8};
use linux_raw_sys::general::{__NR_kill, __NR_rt_tgsigqueueinfo, __NR_tgkill};

/// The outcome of [`Signaller::send`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// The thread will get the signal.
    Queued,
    /// Some thread that is not in the handler will get it. Send no other until one has arrived.
    ToAnyThread,
    /// The thread no longer exists.
    Gone,
    /// There is no room for the signal at present.
    QueueFull,
    /// The system will not deliver it.
    Forbidden,
}

/// Sends signals for one stop. The handler must be installed.
pub struct Signaller {
    process: i32,
    has_optional_calls: bool,
}

impl Signaller {
    pub fn new() -> Self {
        Self { process: sys::process_id(), has_optional_calls: sandbox::allows_optional_calls() }
    }

    /// Sends the stop signal to the thread with this id.
    pub fn send(&self, thread: i32) -> Delivery {
        let mut delivery = if self.has_optional_calls { self.queue(thread) } else { Delivery::Forbidden };
        if delivery == Delivery::Forbidden {
            delivery = self.tgkill(thread);
        }
        if matches!(delivery, Delivery::QueueFull | Delivery::Forbidden)
            && self.has_optional_calls
            && self.kill()
        {
            return Delivery::ToAnyThread;
        }
        delivery
    }

    /// Takes note that a thread has ended, perhaps with our signals pending. Its id may be used again.
    pub fn forget(&self, thread: i32) {
        if let Some(count) = pending_tgkills(thread) {
            count.store(0, Relaxed);
        }
    }

    fn queue(&self, thread: i32) -> Delivery {
        // SAFETY: zeros are a valid `siginfo_t`.
        let mut info: libc::siginfo_t = unsafe { core::mem::zeroed() };
        info.si_signo = STOP_SIGNAL;
        info.si_code = libc::SI_QUEUE;
        let arguments = [self.process as usize, thread as usize, STOP_SIGNAL as usize, input(&info)];
        // SAFETY: the kernel only reads `info`, and the signal has our handler.
        delivery(unsafe { syscall(__NR_rt_tgsigqueueinfo, arguments) })
    }

    fn tgkill(&self, thread: i32) -> Delivery {
        if PENDING_TGKILLS.load(Relaxed).is_null()
            && let Ok(table) = memory::map(MOST_IDS)
        {
            PENDING_TGKILLS.store(table.as_ptr().cast(), Release);
        }
        let Some(count) = pending_tgkills(thread) else { return Delivery::QueueFull };
        if count.fetch_update(SeqCst, Relaxed, |count| count.checked_add(1)).is_err() {
            return Delivery::Queued;
        }
        // SAFETY: the signal has our handler, which keeps it from the C library's because of the count.
        let result =
            unsafe { syscall(__NR_tgkill, [self.process as usize, thread as usize, STOP_SIGNAL as usize]) };
        if result.is_err() {
            count.fetch_sub(1, Relaxed);
        }
        delivery(result)
    }

    fn kill(&self) -> bool {
        // SAFETY: the signal has our handler.
        unsafe { syscall(__NR_kill, [self.process as usize, STOP_SIGNAL as usize]) }.is_ok()
    }
}

fn delivery(result: Result<usize, Errno>) -> Delivery {
    match result {
        Ok(_) => Delivery::Queued,
        Err(Errno::NO_SUCH_THREAD) => Delivery::Gone,
        Err(Errno::AGAIN) => Delivery::QueueFull,
        Err(_) => Delivery::Forbidden,
    }
}

/// The kernel's `PID_MAX_LIMIT`, above every thread's id.
const MOST_IDS: usize = 4 << 20;

/// For each thread id, how many signals we have sent with `tgkill` that the thread has not handled.
/// It is mapped when that call is first needed.
static PENDING_TGKILLS: AtomicPtr<AtomicU8> = AtomicPtr::new(core::ptr::null_mut());

fn pending_tgkills(thread: i32) -> Option<&'static AtomicU8> {
    let table = PENDING_TGKILLS.load(Acquire);
    // SAFETY: the table has an entry for each id below `MOST_IDS`, and stays mapped.
    (!table.is_null() && (thread as usize) < MOST_IDS).then(|| unsafe { &*table.add(thread as usize) })
}

/// Whether the calling thread should take the `tgkill` that it is handling for one of ours.
///
/// If it takes one of the C library's, ours is still to come and stands in for it. So the C library's handler
/// runs once for each of its signals, and never early.
pub(super) fn claim_tgkill() -> bool {
    pending_tgkills(sys::thread_id())
        .is_some_and(|count| count.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).is_ok())
}
