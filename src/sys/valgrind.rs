//! Telling Valgrind's Memcheck what a conservative collector does on purpose.
//!
//! It reads words that were never written. Silencing those reports is not enough, because Memcheck would then
//! distrust all that is computed from them, down to the addresses of new objects. So the marker is only ever
//! shown words that count as written.

use super::{arch, memory};
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

const RUNNING_ON_VALGRIND: usize = 0x1001;
const CHANGE_SILENCE: usize = 0x1801;
const MAKE_DEFINED: usize = 0x4d43_0002;

static MEMCHECK: AtomicBool = AtomicBool::new(false);

/// The answer is zero if nobody is listening.
fn request(code: usize, first: usize, second: usize) -> usize {
    arch::ask_valgrind(&[code, first, second, 0, 0, 0])
}

/// Finds out whether the tool is Memcheck. The others see the collector as it usually runs.
pub fn start() {
    MEMCHECK.store(request(MAKE_DEFINED, 0, 0) != 0, Relaxed);
}

/// Whether any of Valgrind's tools is running the program.
pub fn is_running() -> bool {
    request(RUNNING_ON_VALGRIND, 0, 0) != 0
}

#[inline]
pub fn is_checking_memory() -> bool {
    MEMCHECK.load(Relaxed)
}

/// Makes a range count as written.
pub fn define(range: Range<usize>) {
    request(MAKE_DEFINED, range.start, range.len());
}

/// Visits copies, which count as written, of the aligned words of a range. The program's own stay as they are.
///
/// # Safety
/// The range must be readable.
#[cold]
pub unsafe fn for_each_defined_copy(range: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
    // SAFETY: the caller vouches that the range is readable.
    let mut words = unsafe { memory::words(range) }.peekable();
    while words.peek().is_some() {
        let copy: [usize; 64] = core::array::from_fn(|_| words.next().unwrap_or(0));
        define(memory::range_of(&copy));
        visit(memory::range_of(&copy));
    }
}

/// Holds back the reports about the calling thread until dropped.
pub struct Silence(());

impl Silence {
    pub fn begin() -> Self {
        request(CHANGE_SILENCE, 1, 0);
        Self(())
    }
}

impl Drop for Silence {
    fn drop(&mut self) {
        request(CHANGE_SILENCE, usize::MAX, 0);
    }
}
