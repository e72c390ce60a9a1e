//! The interface through which pointers are reported to whoever is tracing the heap.

use super::Kind;
use super::kind::Tracing;
use super::second_pass::{self, SecondPass};
use super::space::SPACE;
use super::window::Window;
use crate::sys::valgrind;
use core::mem::MaybeUninit;
use core::ops::Range;

/// A function that reports the pointers in an object of `bytes` bytes, the size of its slot.
pub type TraceFn = unsafe extern "C" fn(object: *const usize, bytes: usize, tracer: &mut Tracer);

/// A function of the collector's that reports the pointers in `part` of a `slot`, and perhaps others nearby.
/// It must be safe to call while a mutator writes the object.
pub type TracePartFn = unsafe fn(slot: Range<usize>, part: Range<usize>, tracer: &mut Tracer);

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
    ///
    /// # Safety
    /// The offsets must lie in the heap.
    unsafe fn offsets(&mut self, offsets: &[usize], reach: Reach);

    /// Takes the words of a range: the aligned ones, and those that a [`SecondPass`] finds.
    ///
    /// # Safety
    /// The range must be readable.
    unsafe fn range(&mut self, range: Range<usize>, reach: Reach);

    /// Takes the words of a root, which the sink may read later in the pause.
    ///
    /// # Safety
    /// The range must stay readable, and keep its pointers, until the pause's marking ends.
    unsafe fn root(&mut self, range: Range<usize>, reach: Reach) {
        // SAFETY: the range is readable now.
        unsafe { self.range(range, reach) }
    }
}

/// A sink that passes each heap offset to a function, whatever its reach.
pub struct EachOffset<F>(pub F);

impl<F: FnMut(usize)> Sink for EachOffset<F> {
    unsafe fn offsets(&mut self, offsets: &[usize], _: Reach) {
        for &offset in offsets {
            self.0(offset);
        }
    }

    unsafe fn range(&mut self, range: Range<usize>, _: Reach) {
        let window = SPACE.window();
        // SAFETY: a sink is given only readable ranges.
        unsafe {
            window.for_each_aligned(range.clone(), |_, offset| self.0(offset));
            if let Some(pass) = SecondPass::if_on(window) {
                pass.for_each(range, |_, offset| self.0(offset));
            }
        }
    }
}

const BUFFER: usize = 96;

/// Collects the pointers that a tracing function finds.
pub struct Tracer<'a> {
    window: Window,
    len: usize,
    offsets: [MaybeUninit<usize>; BUFFER],
    /// The offsets of an object whose pointers to itself do not count; empty otherwise.
    ignored: Range<usize>,
    kind: Kind,
    sink: &'a mut dyn Sink,
}

impl<'a> Tracer<'a> {
    #[inline(always)]
    pub(crate) fn new(sink: &'a mut dyn Sink) -> Self {
        Self {
            window: SPACE.window(),
            len: 0,
            offsets: [const { MaybeUninit::uninit() }; BUFFER],
            ignored: 0..0,
            kind: Kind::SCANNED,
            sink,
        }
    }

    /// Keeps the object that `word` points into. Any other word is ignored.
    #[inline]
    pub fn visit(&mut self, word: usize) {
        let offset = self.window.offset(word);
        if offset < self.window.len {
            self.visit_offset(offset);
        }
    }

    #[inline(always)]
    fn visit_offset(&mut self, offset: usize) {
        if self.ignored.contains(&offset) {
            return;
        }
        if self.len >= BUFFER {
            self.flush();
            self.len = 0;
        }
        self.offsets[self.len].write(offset);
        self.len += 1;
    }

    /// Treats every word of a range as [`Tracer::visit`] does.
    ///
    /// # Safety
    /// The range must be readable.
    #[inline]
    pub(crate) unsafe fn visit_range(&mut self, range: Range<usize>, reach: Reach) {
        // SAFETY: the caller vouches for the range, and Valgrind's copies last while they are visited.
        unsafe {
            if valgrind::is_checking_memory() {
                valgrind::for_each_defined_copy(range, &mut |copy| self.visit_defined(copy, reach));
            } else {
                self.visit_defined(range, reach);
            }
        }
    }

    /// Does what [`Tracer::visit_range`] does, but lets markers share the scanning of a long range.
    ///
    /// # Safety
    /// The range must stay readable, and keep its pointers, until the pause's marking ends.
    pub(crate) unsafe fn visit_root(&mut self, range: Range<usize>, reach: Reach) {
        // SAFETY: the caller promises all that either function asks.
        unsafe {
            if valgrind::is_checking_memory() {
                self.visit_range(range, reach);
            } else {
                self.sink.root(range, reach);
            }
        }
    }

    /// # Safety
    /// The range must be readable.
    #[inline]
    unsafe fn visit_defined(&mut self, range: Range<usize>, reach: Reach) {
        const SHORT: usize = 128;
        let is_short = range.len() <= SHORT && reach == Reach::AsInHeap && !second_pass::is_on();
        let window = self.window;
        // SAFETY: each of these only reads the range.
        unsafe {
            if !is_short && self.ignored.is_empty() {
                return self.sink.range(range, reach);
            }
            window.for_each_aligned(range.clone(), |_, offset| self.visit_offset(offset));
            if !is_short && let Some(filter) = SecondPass::if_on(window) {
                filter.for_each(range, |_, offset| self.visit_offset(offset));
            }
        }
    }

    /// Reports the pointers in `part` of a `slot` of this kind. The program's own functions report the whole.
    ///
    /// # Safety
    /// The slot must hold an object of the kind. None of the program's functions may run beside mutators.
    #[inline(always)]
    pub(crate) unsafe fn visit_object(&mut self, kind: Kind, slot: Range<usize>, part: Range<usize>) {
        self.kind = kind;
        // SAFETY: the heap is readable, and whoever defined the kind promised that its function suits it.
        unsafe {
            match kind.traits().tracing {
                Tracing::Described(trace) => trace(slot, part, self),
                Tracing::Pure(trace) | Tracing::Arbitrary(trace) => {
                    trace(slot.start as *const usize, slot.end - slot.start, self);
                }
                Tracing::Bitmap => super::bitmap::trace_slot(slot, self),
                Tracing::Words => self.visit_words_of(part),
                Tracing::None => {}
            }
        }
    }

    /// # Safety
    /// The range must be readable.
    #[inline(never)]
    unsafe fn visit_words_of(&mut self, part: Range<usize>) {
        // SAFETY: the caller vouches for the range.
        unsafe { self.visit_range(part, Reach::AsInHeap) }
    }

    /// The sink, for candidates that need no buffering.
    #[inline(always)]
    pub(crate) fn sink(&mut self) -> &mut dyn Sink {
        self.sink
    }

    /// The kind of the object whose tracing function is running.
    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// Runs `trace` with pointers into `object` ignored.
    #[inline]
    pub(crate) fn ignoring(&mut self, object: Range<usize>, trace: impl FnOnce(&mut Self)) {
        self.ignored = object.start - self.window.base..object.end - self.window.base;
        trace(self);
        self.ignored = 0..0;
    }

    /// Takes the offsets that have not gone to the sink yet, unless there are more than `most`.
    #[inline(always)]
    pub(crate) fn take_up_to(&mut self, most: usize) -> &[usize] {
        if self.len > most.min(BUFFER) {
            return &[];
        }
        let len = core::mem::take(&mut self.len);
        // SAFETY: `visit_offset` wrote the first `len` elements.
        unsafe { self.offsets[..len].assume_init_ref() }
    }

    /// Passes on what has been visited so far.
    #[inline(never)]
    pub(crate) fn flush(&mut self) {
        let len = core::mem::take(&mut self.len);
        // SAFETY: `visit_offset` wrote the first `len` elements, and is given only offsets in the heap.
        unsafe { self.sink.offsets(self.offsets[..len].assume_init_ref(), Reach::AsInHeap) };
    }
}

impl Drop for Tracer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.len > 0 {
            self.flush();
        }
    }
}
