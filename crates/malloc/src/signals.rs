//! Stands between the program and its signal handlers, unseen.
//!
//! Every handler of the program's runs through [`relay`], which counts it: that is how a wait tells
//! the program's signals from the collector's. And in a mode that reports, a signal whose default
//! action would end the process runs [`report_and_die`] in its place. So does a fault when lost
//! memory is offloaded, since that memory may have been dropped. A program that asks what is
//! installed hears of its own handler, or of `SIG_DFL`; many install theirs only in that case.

use core::ffi::{c_int, c_void};
use core::mem::zeroed;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

use libc::{SIG_DFL, SIG_ERR, SIG_IGN, sighandler_t, siginfo_t};

use crate::collector::{
    tidemark_explain_fault, tidemark_is_offloading, tidemark_note_program_signal, tidemark_report_signal,
};
use crate::waits::replace;
use crate::{errno, next, set_errno};

/// The kernel passes all three arguments whether or not the handler wants them.
type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

const SIG_HOLD: sighandler_t = 2;
const SIGNALS: usize = 65;

/// The program's last real handler for each signal. Resetting a signal leaves its entry alone,
/// because a `vfork` child does that, and shares this table but not the kernel's.
static HANDLERS: [AtomicUsize; SIGNALS] = [const { AtomicUsize::new(0) }; SIGNALS];
/// Whether the kernel puts the default action back when it calls the handler.
static RUNS_ONCE: [AtomicBool; SIGNALS] = [const { AtomicBool::new(false) }; SIGNALS];
/// A bit for each signal whose default action is replaced, from the lowest for signal 1.
static WATCHED: AtomicU64 = AtomicU64::new(0);
/// A fatal signal that is waiting for its thread to leave the allocator.
static DEFERRED_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The process that got [`DEFERRED_SIGNAL`], or zero.
static DEFERRED_IN: AtomicI32 = AtomicI32::new(0);

fn address_of(handler: Handler) -> sighandler_t {
    handler as sighandler_t
}

unsafe extern "C-unwind" fn relay(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    tidemark_note_program_signal();
    // SAFETY: the kernel, or a handler that chains to this one, passes the context.
    unsafe { explain_fault(signal, context) };
    let (Some(handler), Some(runs_once)) = (HANDLERS.get(signal as usize), RUNS_ONCE.get(signal as usize))
    else {
        return;
    };
    if runs_once.load(Relaxed) {
        watch(signal);
    }
    let handler = handler.load(Acquire);
    // SAFETY: the entry is a handler from before this function was installed for the signal.
    unsafe { core::mem::transmute::<usize, Handler>(handler)(signal, info, context) }
}

/// Ends the process with a message if `signal` reports an access to lost memory that was dropped.
/// The address comes from the context, since the kernel fills in a `siginfo_t` only for a handler that asks.
unsafe fn explain_fault(signal: c_int, context: *mut c_void) {
    if signal == libc::SIGSEGV && tidemark_is_offloading() && !context.is_null() {
        // SAFETY: the caller passes a signal's context.
        let machine = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext };
        #[cfg(target_arch = "x86_64")]
        let address = machine.gregs[libc::REG_CR2 as usize];
        #[cfg(target_arch = "aarch64")]
        let address = machine.fault_address;
        tidemark_explain_fault(address as *mut c_void);
    }
}

/// Changes or reads the action for `signal` through `call`, which takes the handler that the kernel should
/// get and returns the one that it had. Returns the one that the program believes it had.
fn exchange(
    signal: c_int,
    new: Option<sighandler_t>,
    runs_once: bool,
    call: impl FnOnce(sighandler_t) -> sighandler_t,
) -> sighandler_t {
    let Some(entry) = HANDLERS.get(signal as usize) else { return call(new.unwrap_or(SIG_DFL)) };
    let previous = entry.load(Acquire);
    // A raw system call can show the program one of ours, which it may then hand back.
    let not_its_own = [SIG_DFL, SIG_IGN, SIG_HOLD, SIG_ERR, address_of(relay), address_of(report_and_die)];
    let old = match new {
        Some(handler) if !not_its_own.contains(&handler) => {
            entry.store(handler, Release);
            RUNS_ONCE[signal as usize].store(runs_once, Relaxed);
            call(address_of(relay))
        }
        _ => call(new.unwrap_or(SIG_DFL)),
    };
    if new == Some(SIG_DFL) {
        watch(signal);
    }
    match old {
        _ if old == address_of(relay) => previous,
        _ if old == address_of(report_and_die) => SIG_DFL,
        _ => old,
    }
}

unsafe fn change_action(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the program passes null or valid structures, and zero is a valid `sigaction`.
    unsafe {
        let (mut new, mut had) = (new.as_ref().copied(), zeroed::<libc::sigaction>());
        let runs_once = new.is_some_and(|new| new.sa_flags & libc::SA_RESETHAND != 0);
        let handler = exchange(signal, new.map(|new| new.sa_sigaction), runs_once, |handler| {
            let new = new.as_mut().map_or(null(), |new| {
                new.sa_sigaction = handler;
                &raw const *new
            });
            if next::sigaction(signal, new, &mut had) == 0 { had.sa_sigaction } else { SIG_ERR }
        });
        if handler == SIG_ERR {
            return -1;
        }
        if had.sa_sigaction == address_of(report_and_die) {
            had = zeroed();
        }
        if !old.is_null() {
            old.write(libc::sigaction { sa_sigaction: handler, ..had });
        }
        0
    }
}

replace! {
    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
        change_action(signal, new, old)
    }

    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
        change_action(signal, new, old)
    }
}

/// Replaces the functions that are shaped like `signal`.
macro_rules! replace_signal {
    ($($name:ident => $next:ident, runs_once: $runs_once:literal;)*) => {
        replace! {
            $(fn $name(signal: c_int, handler: sighandler_t) -> sighandler_t {
                exchange(signal, Some(handler), $runs_once, |handler| next::$next(signal, handler))
            })*
        }
    };
}

replace_signal! {
    signal => signal, runs_once: false;
    bsd_signal => signal, runs_once: false;
    sigset => sigset, runs_once: false;
    sysv_signal => sysv_signal, runs_once: true;
    __sysv_signal => sysv_signal, runs_once: true;
}

/// From now on, a signal that ends the process gives a report first.
pub fn watch_all() {
    // The kernel spares the first process of a container the default actions.
    // SAFETY: `getpid` has no precondition.
    WATCHED.store(if unsafe { libc::getpid() } == 1 { 0 } else { u64::MAX }, Relaxed);
    if lend_signal_stack() {
        watch_with(libc::SIGSEGV, libc::SA_ONSTACK);
    }
    for signal in 1..SIGNALS as c_int {
        watch(signal);
    }
}

/// From now on, a fault in lost memory that was dropped is explained.
pub fn watch_faults() {
    WATCHED.store(1 << (libc::SIGSEGV - 1), Relaxed);
    // Go's runtime refuses a handler that would run on a goroutine's stack.
    watch_with(libc::SIGSEGV, libc::SA_ONSTACK);
}

/// Gives the calling thread a signal stack if it has none, so that an overflow of its own can be reported.
fn lend_signal_stack() -> bool {
    const SIZE: usize = 256 << 10;
    // SAFETY: the structure is valid, and the new mapping is never removed.
    unsafe {
        let mut stack = zeroed::<libc::stack_t>();
        if libc::sigaltstack(null(), &mut stack) != 0 || stack.ss_flags != libc::SS_DISABLE {
            return false;
        }
        let start = libc::mmap(
            null_mut(),
            SIZE,
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        );
        start != libc::MAP_FAILED
            && libc::sigaltstack(&libc::stack_t { ss_sp: start, ss_flags: 0, ss_size: SIZE }, null_mut()) == 0
    }
}

/// The program's own signal stacks are often too small for a check, so this does not use them.
fn watch(signal: c_int) {
    watch_with(signal, 0);
}

/// Puts [`report_and_die`] in the place of a default action that would end the process.
fn watch_with(signal: c_int, flags: c_int) {
    use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    let spared = [SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH];
    let is_watched =
        WATCHED.load(Relaxed).checked_shr((signal as u32).wrapping_sub(1)).is_some_and(|bits| bits & 1 == 1);
    if !is_watched || spared.contains(&signal) {
        return;
    }
    let errno_before = errno();
    // SAFETY: the structure is valid throughout. glibc refuses the signals that it keeps for itself.
    unsafe {
        let mut action = zeroed::<libc::sigaction>();
        if next::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == SIG_DFL {
            action.sa_sigaction = address_of(report_and_die);
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | flags;
            libc::sigfillset(&mut action.sa_mask);
            next::sigaction(signal, &action, null_mut());
        }
    }
    set_errno(errno_before);
}

unsafe extern "C-unwind" fn report_and_die(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    /// With a millisecond between tries, a process that is stuck in the allocator still dies in time.
    const MOST_TRIES: u32 = 5000;
    static TRIES: AtomicU32 = AtomicU32::new(0);

    let errno_before = errno();
    // SAFETY: the kernel passes a valid `info` and `context`.
    unsafe {
        explain_fault(signal, context);
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        let fault =
            (*info).si_code > 0 && [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP].contains(&signal);
        let can_wait = !fault && signal != SIGABRT && TRIES.fetch_add(1, Relaxed) < MOST_TRIES;
        if !tidemark_report_signal(signal, context, can_wait) {
            if send_again_soon(signal) {
                return set_errno(errno_before);
            }
            tidemark_report_signal(signal, context, false);
        }
        // The signal arrives as this handler returns, so a core dump shows the place that it interrupted.
        next::signal(signal, SIG_DFL);
        libc::sigdelset(&mut (*context.cast::<libc::ucontext_t>()).uc_sigmask, signal);
        libc::raise(signal);
    }
}

/// No check can run inside the allocator, so a timer brings the signal back when the thread may have left.
fn send_again_soon(signal: c_int) -> bool {
    // SAFETY: the structures are valid. These are the raw calls, since glibc's may allocate.
    unsafe {
        DEFERRED_SIGNAL.store(signal, Relaxed);
        DEFERRED_IN.store(libc::getpid(), Release);
        let (mut event, mut when, mut timer) = (zeroed::<libc::sigevent>(), zeroed::<libc::itimerspec>(), 0);
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = signal;
        when.it_value.tv_nsec = 1_000_000;
        libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &raw mut timer) == 0
            && libc::syscall(libc::SYS_timer_settime, timer, 0, &when, 0usize) == 0
    }
}

/// A program that reaches its end before a fatal signal comes back must still die of that signal.
pub fn die_if_put_off() {
    // SAFETY: the set is initialised before it is used.
    unsafe {
        if DEFERRED_IN.load(Acquire) == libc::getpid() {
            let (signal, mut set) = (DEFERRED_SIGNAL.load(Relaxed), zeroed());
            libc::sigaddset(&mut set, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, null_mut());
            libc::raise(signal);
        }
    }
}
