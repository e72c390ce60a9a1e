//! The machine stack that programs run on, and the check that ends a runaway recursion.
//!
//! Every call compares its stack pointer with [`LIMIT`]. Ctrl-C raises the limit above any stack, so
//! the same comparison also stops an endless loop.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Location};

/// The room for Lisp calls. The kernel provides only the pages that are touched.
const CALL_BYTES: usize = 512 << 20;

/// The room below the limit, for all that may follow a check: the most deeply nested form, a run of the
/// JIT over it, and a collection.
const SPARE_BYTES: usize = 64 << 20;

const INTERRUPTED: usize = usize::MAX;

/// The lowest stack address at which a call may start.
pub static LIMIT: AtomicUsize = AtomicUsize::new(0);

/// Runs `work` on a thread with a large stack.
pub fn run<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    tidemark_frontend::on_stack_of(CALL_BYTES + SPARE_BYTES, work)
}

/// Sets the limit for a program that starts near the base of the stack, and forgets any interrupt.
pub fn reset_limit() {
    LIMIT.store(pointer() - CALL_BYTES, Relaxed);
}

/// Makes Ctrl-C fail the running program instead of ending the process.
pub fn catch_interrupts() {
    extern "C" fn interrupt(_: libc::c_int) {
        LIMIT.store(INTERRUPTED, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::signal(libc::SIGINT, interrupt as extern "C" fn(_) as libc::sighandler_t) };
}

#[inline(always)]
fn pointer() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

#[inline(always)]
pub fn check(call: &Location) -> Result<(), Error> {
    if pointer() < LIMIT.load(Relaxed) { Err(stop(call)) } else { Ok(()) }
}

/// The error for a call that failed the check.
#[cold]
pub fn stop(call: &Location) -> Error {
    call.error(match LIMIT.load(Relaxed) {
        INTERRUPTED => "interrupted",
        _ => "stack overflow: the recursion is too deep",
    })
}
