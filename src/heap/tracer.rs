//! The interface through which pointers are reported to whoever is tracing the heap.

use super::Kind;
use super::space::SPACE;
use super::window::Window;
use crate::sys::{memory, valgrind};
use core::mem::MaybeUninit;
use core::ops::Range;

/// A function that reports the pointers in an object of `bytes` bytes, the size of its slot.
pub type TraceFn = unsafe extern "C" fn(object: *const usize, bytes: usize, tracer: &mut Tracer);

/// Which addresses within an object count as pointers to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Any, as on a stack.
    Interior,
    /// Those that count in the heap: any, unless the program has restricted them.
    AsInHeap,
}

/// Receives what a [`Tracer`] is told.
pub trait Sink {
    /// Takes possible pointers, as offsets into the heap.
    fn offsets(&mut self, offsets: &[usize], reach: Reach);

    /// Takes the aligned words of a range.
    ///
    /// # Safety
    /// The range must be readable.
    unsafe fn range(&mut self, range: Range<usize>, reach: Reach);
}

const BUFFER: usize = 96;

/// Collects the pointers that a tracing function finds.
pub struct Tracer<'a> {
    window: Window,
    len: usize,
    offsets: [MaybeUninit<usize>; BUFFER],
    /// The offsets of an object whose pointers to itself do not count; empty otherwise.
    ignored: Range<usize>,
    pub(crate) kind: Kind,
    sink: &'a mut dyn Sink,
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(sink: &'a mut dyn Sink) -> Self {
        Self {
            window: SPACE.window(),
            len: 0,
            offsets: [MaybeUninit::uninit(); BUFFER],
            ignored: 0..0,
            kind: Kind::SCANNED,
            sink,
        }
    }

    /// Keeps the object that `word` points into. Any other word is ignored.
    #[inline]
    pub fn visit(&mut self, word: usize) {
        if self.len >= BUFFER {
            self.flush();
            self.len = 0;
        }
        let offset = self.window.offset(word);
        self.offsets[self.len].write(offset);
        self.len += usize::from(
            (offset < self.window.len)
                & (offset.wrapping_sub(self.ignored.start) >= self.ignored.end - self.ignored.start),
        );
    }

    /// Treats every aligned word of a range as [`Tracer::visit`] does.
    ///
    /// # Safety
    /// The range must be readable.
    #[inline]
    pub(crate) unsafe fn visit_range(&mut self, range: Range<usize>, reach: Reach) {
        const SHORT: usize = 128;
        // SAFETY: the caller's promise.
        unsafe {
            let mut visit = |range: Range<usize>| {
                if (range.len() <= SHORT && reach == Reach::AsInHeap) || !self.ignored.is_empty() {
                    memory::words(range).for_each(|word| self.visit(word));
                } else {
                    self.sink.range(range, reach);
                }
            };
            match valgrind::is_checking_memory() {
                true => valgrind::for_each_defined_copy(range, &mut visit),
                false => visit(range),
            }
        }
    }

    /// Runs `trace` with pointers into `object` ignored.
    #[inline]
    pub(crate) fn ignoring(&mut self, object: Range<usize>, trace: impl FnOnce(&mut Self)) {
        self.ignored = object.start - self.window.base..object.end - self.window.base;
        trace(self);
        self.ignored = 0..0;
    }

    /// Passes on what has been visited so far.
    pub(crate) fn flush(&mut self) {
        let len = core::mem::take(&mut self.len);
        // SAFETY: `visit` wrote the first `len` entries.
        self.sink.offsets(unsafe { self.offsets[..len].assume_init_ref() }, Reach::AsInHeap);
    }
}

impl Drop for Tracer<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}
