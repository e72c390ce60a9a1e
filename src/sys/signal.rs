//! The signal that stops threads.
//!
//! glibc keeps signal 33 for `setuid`, and lets no thread block it or wait for it. So it reaches threads
//! that block every signal, and takes none from the program. Ours are queued, glibc's are sent with
//! `tgkill`, and the handler passes those on. With a code of its own, it also asks for a leak check.

use super::arch;
use core::ffi::c_void;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const STOP: i32 = 33;
const SA_RESTORER: u64 = 0x0400_0000;

type RawHandler = extern "C" fn(i32, &libc::siginfo_t, *mut c_void);

/// `struct sigaction` as the kernel has it. glibc's wrapper refuses this signal.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

/// The handler that ours replaced.
static EARLIER: AtomicUsize = AtomicUsize::new(0);

/// The `si_code` with which `tidemark leaks --pid` asks for a check.
const REQUEST: i32 = -0x4c4b;

/// Takes the sender's process id, the signal's value and the interrupted context.
pub type OnRequest = fn(i32, usize, &libc::ucontext_t);
static ON_REQUEST: AtomicUsize = AtomicUsize::new(0);

pub fn set_on_request(on_request: OnRequest) {
    ON_REQUEST.store(on_request as usize, Release);
}

/// How many signals the calling thread has handled: ours, and the program's if someone counts those.
/// A thread needs no record for this.
#[inline]
pub fn interruptions() -> &'static [AtomicUsize; 2] {
    // SAFETY: the two words follow the thread's own, and last as long as the caller does.
    unsafe { &*arch::thread_word_address().add(1).cast() }
}

/// What a thread does when told to stop.
pub trait OnStop {
    fn stop(context: &libc::ucontext_t);
}

extern "C" fn handle<H: OnStop>(signal: i32, info: &libc::siginfo_t, context: *mut c_void) {
    let earlier = EARLIER.load(Acquire);
    if info.si_code == libc::SI_QUEUE || info.si_code == REQUEST {
        let _errno = super::SavedErrno::save();
        interruptions()[0].fetch_add(1, Relaxed);
        // SAFETY: the kernel passes the interrupted context, a queued signal has a sender and a value,
        // and the word is zero or such a function.
        unsafe {
            match core::mem::transmute::<usize, Option<OnRequest>>(ON_REQUEST.load(Acquire)) {
                _ if info.si_code != REQUEST => H::stop(&*context.cast()),
                Some(answer) => answer(info.si_pid(), info.si_value().sival_ptr as usize, &*context.cast()),
                None => {}
            }
        }
    } else if earlier > libc::SIG_IGN {
        // SAFETY: this was the signal's handler, and glibc's takes these three arguments.
        let earlier = unsafe { core::mem::transmute::<usize, RawHandler>(earlier) };
        earlier(signal, info, context);
    }
}

/// Makes sure that the handler is ours. glibc sets its own at the first `pthread_create`.
pub fn install<H: OnStop>() -> bool {
    let mut ours = Action {
        handler: handle::<H> as RawHandler as usize,
        flags: (libc::SA_SIGINFO | libc::SA_RESTART) as u64 | SA_RESTORER,
        restorer: arch::signal_return as extern "C" fn() as usize,
        mask: !0,
    };
    let mut present = Action::default();
    // SAFETY: both structures have the kernel's layout, and the handler passes on what is not ours.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, STOP, 0, &mut present, 8);
        present.handler == ours.handler || {
            // Debuggers can see through glibc's way back from a handler, and not through ours.
            if present.handler > libc::SIG_IGN {
                ours.flags = ours.flags & !SA_RESTORER | present.flags & SA_RESTORER;
                ours.restorer = present.restorer;
            }
            EARLIER.store(present.handler, Release);
            libc::syscall(libc::SYS_rt_sigaction, STOP, &ours, 0, 8) == 0
        }
    }
}

/// The outcome of [`send_stop`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Queued,
    /// The thread no longer exists.
    Gone,
    /// The user's queue of signals is full for now.
    Refused,
}

/// Tells a thread to stop.
pub fn send_stop(process: i32, thread: i32) -> Delivery {
    // SAFETY: zeros are a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { core::mem::zeroed() };
    (info.si_signo, info.si_code) = (STOP, libc::SI_QUEUE);
    // SAFETY: `info` is readable.
    match unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, STOP, &info) } {
        0 => Delivery::Queued,
        _ if super::errno() == libc::ESRCH => Delivery::Gone,
        _ => Delivery::Refused,
    }
}

/// Whether the kernel has forgotten a thread.
pub fn is_gone(process: i32, thread: i32) -> bool {
    // SAFETY: signal 0 only checks.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) != 0 && super::errno() == libc::ESRCH }
}

/// Holds signals back from the calling thread until dropped.
pub struct Masked(u64);

impl Masked {
    /// Blocks every signal, glibc's included.
    pub fn all() -> Self {
        Self::block(!0)
    }

    /// Blocks all but the signals that a fault raises, which would kill the process if blocked.
    pub fn asynchronous() -> Self {
        let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
        Self::block(faults.iter().fold(!0, |mask, signal| mask & !(1 << (signal - 1))))
    }

    fn block(mask: u64) -> Self {
        let mut earlier = 0u64;
        // SAFETY: both masks have the kernel's size.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, &mask, &mut earlier, 8) };
        Self(earlier)
    }
}

impl Drop for Masked {
    fn drop(&mut self) {
        // SAFETY: as in `block`.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &self.0, 0, 8) };
    }
}

/// The addresses of a signal stack; empty if there is none.
pub fn stack_range(stack: &libc::stack_t) -> core::ops::Range<usize> {
    stack.ss_sp as usize..stack.ss_sp as usize + stack.ss_size
}

/// The stack pointers that a thread may have left when a signal moved it to its signal `stack`. They are in
/// the contexts that the kernel saved there, each of which describes that stack.
///
/// # Safety
/// The stack must stay readable from `pointer` up while the iterator is used.
pub unsafe fn stacks_left_for(stack: core::ops::Range<usize>, pointer: usize) -> impl Iterator<Item = usize> {
    let last = stack.end.saturating_sub(size_of::<libc::ucontext_t>());
    let alignment = align_of::<libc::ucontext_t>();
    (pointer.next_multiple_of(alignment)..=last).step_by(alignment).filter_map(move |at| {
        // SAFETY: the caller's promise, and any bits are a context.
        let context = unsafe { &*(at as *const libc::ucontext_t) };
        let described = (context.uc_stack.ss_sp as usize, context.uc_stack.ss_size);
        let left = arch::interrupted_stack_pointer(context);
        (described == (stack.start, stack.len()) && !stack.contains(&left)).then_some(left)
    })
}

/// The calling thread's signal stack.
pub fn alternate_stack() -> core::ops::Range<usize> {
    let mut stack = libc::stack_t { ss_sp: core::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: `stack` is writable, and nothing is changed.
    unsafe { libc::sigaltstack(core::ptr::null(), &mut stack) };
    stack_range(&stack)
}
