//! Zeroes dead stack, so that it does not keep garbage alive.
//!
//! A call that returns leaves its values on the stack. Later frames cover that memory without writing all
//! of it, and the collector sees the old values through the gaps. This is the price of scanning
//! conservatively. It is never unsafe, and it matters in two cases:
//!
//! - A loop that walks along an endless list must not keep the head, or it keeps everything.
//! - Under `--cells`, one dead list can be the difference between running and running out.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A prime, so that it does not keep step with the calls in a loop.
const PERIOD: usize = 4093;

/// How many more tail calls may pass before one of them wipes the stack below it.
pub static COUNTDOWN: AtomicUsize = AtomicUsize::new(PERIOD);

/// Counts a tail call, which is how every loop turns.
#[inline(always)]
pub fn count_turn() {
    match COUNTDOWN.load(Relaxed) - 1 {
        0 => _ = below_loop(),
        left => COUNTDOWN.store(left, Relaxed),
    }
}

/// Ends a countdown. Like all that compiled code calls, it returns a word.
#[cold]
pub extern "C" fn below_loop() -> usize {
    COUNTDOWN.store(PERIOD, Relaxed);
    tidemark::wipe_stack();
    0
}

/// Zeroes the frames of a call that has just returned, and passes its result on. Under `--cells` every
/// call is followed by this, so the callee has wiped up after its own callees and it need not reach far.
#[inline(never)]
pub extern "C" fn after_call<Word>(result: Word) -> Word {
    black_box(&mut [0_usize; 256]);
    result
}
