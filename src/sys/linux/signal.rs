//! The handler of the signal that stops threads.
//!
//! The C library keeps one signal for `setuid`, and lets no thread block it or wait for it. So it reaches
//! threads that block every signal, and takes none from the program. With a code of its own, the signal also
//! carries the requests of `tidemark leaks --pid`.
//!
//! A process may hold several copies of this library. Their handlers form a chain, with each copy in it once
//! and the C library's handler at its end. Every copy sees every stop signal, and ignores it unless it is the
//! one that is stopping threads.

use super::c_library::STOP_SIGNAL;
use super::syscall::{input, output, syscall};
use super::{futex, signaller, tasks};
use crate::sys::{self, arch, memory};
use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use core::time::Duration;
use linux_raw_sys::general::{
    __NR_rt_sigaction, __NR_rt_sigprocmask, SA_NOCLDSTOP, SA_NOCLDWAIT, SA_ONSTACK, SA_RESTART, SA_RESTORER,
    SA_SIGINFO, SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK,
};

/// The `si_code` with which `tidemark leaks --pid` asks for a check.
const REQUEST: i32 = -0x4c4b;

/// What a thread does when the signal reaches it. It may be on a signal stack with little room.
pub trait Handler {
    /// Some copy of the library wants the thread's attention.
    fn on_signal(interrupted: &Interrupted);

    /// Another process sent a request with this value.
    fn on_request(sender: i32, value: usize, interrupted: &Interrupted);
}

/// The state of the code that a signal interrupted.
#[repr(transparent)]
pub struct Interrupted(libc::ucontext_t);

impl Interrupted {
    pub fn stack_pointer(&self) -> usize {
        arch::interrupted_stack_pointer(&self.0)
    }

    /// The thread's signal stack; empty if it has none.
    pub fn signal_stack(&self) -> Range<usize> {
        stack_range(&self.0.uc_stack)
    }

    /// Memory that holds every register. The kernel saves them above this structure: up to the old stack's
    /// red zone, or up to the top of the signal stack if it switched to that.
    pub fn registers(&self) -> Range<usize> {
        let (frame, signal_stack) = (memory::range_of(self).start, self.signal_stack());
        let switched = signal_stack.contains(&frame) && !signal_stack.contains(&self.stack_pointer());
        frame..if switched { signal_stack.end } else { self.stack_pointer() - arch::RED_ZONE }
    }
}

/// How many signals the calling thread has handled: ours, and the program's if someone counts those.
/// A thread needs no record for this.
#[inline]
pub fn interruptions() -> &'static [AtomicUsize; 2] {
    // SAFETY: the two words follow the thread's own, and last as long as the caller does.
    unsafe { &*arch::thread_word_address().add(1).cast() }
}

/// A copy's place in the chain. Other copies read it, so its layout must never change.
#[repr(C)]
struct Link {
    /// The handler that this copy's replaced.
    next_handler: AtomicUsize,
    /// The link of that handler, or null if it is the C library's.
    next: AtomicPtr<Link>,
    /// In the last link, the thread that has the [`Turn`], or zero.
    turn: AtomicU32,
}

static LINK: Link = Link {
    next_handler: AtomicUsize::new(0),
    next: AtomicPtr::new(core::ptr::null_mut()),
    turn: AtomicU32::new(0),
};

impl Link {
    /// This link and all that follow it.
    fn chain(&'static self) -> impl Iterator<Item = &'static Self> {
        // SAFETY: links are statics of libraries that are never unloaded.
        core::iter::successors(Some(self), |link| unsafe { link.next.load(Acquire).as_ref() })
    }

    fn precede(&self, action: &Action) {
        let next = action.link().map_or(core::ptr::null(), core::ptr::from_ref);
        self.next.store(next.cast_mut(), Release);
        self.next_handler.store(action.handler, Release);
    }
}

type RawHandler = unsafe extern "C" fn(i32, *const libc::siginfo_t, *mut c_void);

/// Called with this in place of a signal, a copy's handler stores its link's address through the last argument.
const WHICH_LINK: i32 = 0;

unsafe extern "C" fn handle<H: Handler>(signal: i32, info: *const libc::siginfo_t, context: *mut c_void) {
    if signal == WHICH_LINK {
        // SAFETY: `Action::link` passes the address of its result.
        return unsafe { context.cast::<Option<&Link>>().write(Some(&LINK)) };
    }
    // SAFETY: these are the kernel's arguments.
    arch::with_aligned_stack(|| unsafe { dispatch::<H>(signal, info, context) });
}

/// Gives a signal to `H`, to the next handler in the chain, or to both.
///
/// # Safety
/// The arguments must be those that the kernel passed to the signal's handler.
#[inline(always)]
unsafe fn dispatch<H: Handler>(signal: i32, info: *const libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the signal's details and the interrupted context.
    let (details, interrupted) = unsafe { (&*info, &*context.cast::<Interrupted>()) };
    // The C library sends its own signals with `tgkill`, and must get each of them and no other.
    let is_borrowed_code = details.si_code == libc::SI_TKILL && signaller::claim_tgkill();
    if details.si_code != libc::SI_TKILL || is_borrowed_code {
        interruptions()[0].fetch_add(1, Relaxed);
        if details.si_code == REQUEST {
            // SAFETY: a queued signal has a sender and a value.
            let (sender, value) = unsafe { (details.si_pid(), details.si_value().sival_ptr as usize) };
            H::on_request(sender, value, interrupted);
        } else {
            H::on_signal(interrupted);
        }
        if is_borrowed_code || LINK.next.load(Relaxed).is_null() {
            return;
        }
    }
    let next = LINK.next_handler.load(Acquire);
    if next > libc::SIG_IGN {
        // SAFETY: this was the signal's handler, and the C library's takes these three arguments as ours does.
        unsafe { core::mem::transmute::<usize, RawHandler>(next)(signal, info, context) };
    }
}

/// `struct sigaction` as the kernel has it. The C library's wrapper refuses this signal.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

impl Action {
    /// Flags that only `SIGCHLD` has a use for, by which copies of the library know each other's handlers.
    const SIGNATURE: u64 = (SA_NOCLDSTOP | SA_NOCLDWAIT) as u64;

    /// Returns the signal's action, after replacing it if `new` is given.
    fn exchange(new: Option<&Self>) -> Option<Self> {
        let mut old = Self::default();
        let arguments = [STOP_SIGNAL as usize, new.map_or(0, input), output(&mut old), size_of::<u64>()];
        // SAFETY: both structures have the kernel's layout, and our handler passes on what is not ours.
        unsafe { syscall(__NR_rt_sigaction, arguments) }.ok()?;
        Some(old)
    }

    /// The link of the copy whose handler this is.
    fn link(&self) -> Option<&'static Link> {
        let mut link = None;
        if self.flags & Self::SIGNATURE == Self::SIGNATURE && self.handler > libc::SIG_IGN {
            // SAFETY: the signature marks a copy's `handle`, which answers this question.
            unsafe {
                let handler = core::mem::transmute::<usize, RawHandler>(self.handler);
                handler(WHICH_LINK, core::ptr::null(), (&raw mut link).cast());
            }
        }
        link
    }
}

/// Makes sure that this copy's handler is in the chain, which the C library replaces at the first
/// `pthread_create`. Returns false if the system refuses.
pub fn install<H: Handler>() -> bool {
    let has_ours = |action: &Action| {
        action.link().is_some_and(|first| first.chain().any(|link| core::ptr::eq(link, &LINK)))
    };
    let Some(present) = Action::exchange(None) else { return false };
    if has_ours(&present) {
        return true;
    }
    let mut ours = Action {
        handler: handle::<H> as RawHandler as usize,
        flags: u64::from(SA_SIGINFO | SA_RESTART | SA_ONSTACK | SA_RESTORER) | Action::SIGNATURE,
        restorer: arch::signal_return as extern "C" fn() as usize,
        mask: !0,
    };
    // Debuggers can see through the C library's way back from a handler, and not through ours.
    if present.handler > libc::SIG_IGN {
        ours.flags &= present.flags | !u64::from(SA_RESTORER);
        ours.restorer = present.restorer;
    }
    // Until the link is right, a signal that passed through it could miss the copy that sent it.
    let _masked = Masked::all();
    LINK.precede(&present);
    let Some(replaced) = Action::exchange(Some(&ours)) else { return false };
    // Another copy may have come between the two calls.
    if replaced.handler != present.handler && !has_ours(&replaced) {
        LINK.precede(&replaced);
    }
    true
}

/// The right to stop threads, which one copy of the library has at a time. Two copies that stopped threads at
/// once would each wait for those that the other holds.
pub struct Turn(&'static AtomicU32);

impl Turn {
    /// Waits for the turn; the thread can be stopped meanwhile. The handler must be installed.
    /// `None` means that the calling thread has the turn already, in another copy.
    pub fn take() -> Option<Self> {
        const RECHECK: Duration = Duration::from_millis(10);
        let word = &LINK.chain().last().unwrap_or(&LINK).turn;
        let me = sys::thread_id() as u32;
        let mut expected = 0;
        while let Err(holder) = word.compare_exchange(expected, me, Acquire, Relaxed) {
            expected = 0;
            if holder == me {
                return None;
            } else if holder != 0 && tasks::is_gone(sys::process_id(), holder as i32) {
                // A fork left the holder behind.
                expected = holder;
            } else if holder != 0 {
                futex::wait(word, holder, Some(RECHECK));
            }
        }
        Some(Self(word))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.store(0, Release);
        futex::wake(self.0, 1);
    }
}

/// Changes the calling thread's signal mask until dropped.
pub struct Masked(u64);

impl Masked {
    /// Blocks every signal, the C library's included.
    pub fn all() -> Self {
        Self::change(SIG_BLOCK, !0)
    }

    /// Blocks all but the signals that a fault raises, which would kill the process if blocked.
    pub fn asynchronous() -> Self {
        let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
        Self::change(SIG_BLOCK, faults.iter().fold(!0, |mask, &signal| mask & !Self::bit(signal)))
    }

    /// Unblocks the stop signal, so that a thread can be stopped while it is in that signal's handler.
    pub fn stoppable() -> Self {
        Self::change(SIG_UNBLOCK, Self::bit(STOP_SIGNAL))
    }

    fn bit(signal: i32) -> u64 {
        1 << (signal - 1)
    }

    fn change(how: u32, mask: u64) -> Self {
        Self(change_mask(how, mask))
    }
}

impl Drop for Masked {
    fn drop(&mut self) {
        change_mask(SIG_SETMASK, self.0);
    }
}

/// Returns the earlier mask.
fn change_mask(how: u32, mask: u64) -> u64 {
    let mut earlier = 0u64;
    let arguments = [how as usize, input(&mask), output(&mut earlier), size_of::<u64>()];
    // SAFETY: both masks have the kernel's size.
    let _ = unsafe { syscall(__NR_rt_sigprocmask, arguments) };
    earlier
}

fn stack_range(stack: &libc::stack_t) -> Range<usize> {
    stack.ss_sp as usize..stack.ss_sp as usize + stack.ss_size
}

/// The calling thread's signal stack; empty if it has none.
pub fn signal_stack() -> Range<usize> {
    let mut stack = libc::stack_t { ss_sp: core::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: `stack` is writable, and nothing is changed.
    unsafe { libc::sigaltstack(core::ptr::null(), &mut stack) };
    stack_range(&stack)
}

/// The stack pointers that a thread may have left when a signal moved it to its signal `stack`. They are in
/// the contexts that the kernel saved there, each of which describes that stack.
///
/// # Safety
/// The stack must stay readable from `pointer` up while the iterator is used.
pub unsafe fn stacks_left_for(stack: Range<usize>, pointer: usize) -> impl Iterator<Item = usize> {
    let last = stack.end.saturating_sub(size_of::<Interrupted>());
    let alignment = align_of::<Interrupted>();
    (pointer.next_multiple_of(alignment)..=last).step_by(alignment).filter_map(move |at| {
        // SAFETY: the address is in the part that the caller vouches for, and any bits are a context.
        let context = unsafe { &*(at as *const Interrupted) };
        let described = (context.0.uc_stack.ss_sp as usize, context.0.uc_stack.ss_size);
        let left = context.stack_pointer();
        (described == (stack.start, stack.len()) && !stack.contains(&left)).then_some(left)
    })
}
