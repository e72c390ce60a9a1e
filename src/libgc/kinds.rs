//! Descriptors, mark procedures, and the kinds that programs define with them.

use super::variables::{Variable, variables};
use super::{marks, messages, start};
use crate::heap::kind::{KINDS, Tracing, Traits};
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Tracer};
use crate::heap::{Kind, bitmap};
use crate::sys::WORD;
use crate::sys::memory::peek;
use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// What the program takes for the top of the mark stack is the tracer.
pub type MarkFn =
    unsafe extern "C" fn(object: usize, top: *mut c_void, limit: *mut c_void, env: usize) -> *mut c_void;

const PROCEDURE_COUNT: usize = 64;
const RESERVED_PROCEDURES: usize = 8;
/// The index that stands for a bitmap too long for one word. Its environment is the address of the
/// bitmap's length in words, which the words follow.
const LONG_BITMAP: usize = PROCEDURE_COUNT - 1;
/// What an offset into a type is stored less.
const TYPE_BIAS: isize = 16;

static PROCEDURES: [Variable<Option<MarkFn>>; LONG_BITMAP] = [const { Variable::new(None) }; _];
/// Each kind's descriptor, and 1 if an object's size is added to that.
static TEMPLATES: [(Variable<Descriptor>, Variable<usize>); KINDS] =
    [const { (Variable::new(Descriptor(0)), Variable::new(0)) }; _];

variables! {
    #[unsafe(no_mangle)] GC_least_plausible_heap_addr: usize = usize::MAX;
    #[unsafe(no_mangle)] GC_greatest_plausible_heap_addr: usize = 0;
}

/// The heap's whole reserved range, so that the bounds never have to change.
pub fn publish_bounds() {
    GC_least_plausible_heap_addr.set(SPACE.extent().start);
    GC_greatest_plausible_heap_addr.set(SPACE.extent().end);
}

/// Where an object's pointers are, in the encoding of `gc_mark.h`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Descriptor(usize);

enum Form {
    Length(usize),
    /// The highest bit stands for the first word.
    Bitmap(usize),
    LongBitmap(usize),
    Procedure {
        index: usize,
        env: usize,
    },
    InObject(usize),
    InType(usize),
}

impl Descriptor {
    /// The most words that a bitmap of one word describes.
    pub const BITMAP_WORDS: usize = 62;

    pub fn length(bytes: usize) -> Self {
        Self(bytes)
    }

    pub fn bitmap(bits: usize) -> Self {
        Self(bits.reverse_bits() | 1)
    }

    /// `record` must stay as it is for good.
    pub fn long_bitmap(record: *const usize) -> Self {
        Self::procedure(LONG_BITMAP, record as usize)
    }

    pub fn procedure(index: usize, env: usize) -> Self {
        Self((env * PROCEDURE_COUNT + index) << 2 | 2)
    }

    pub fn in_type(offset: isize) -> Self {
        Self((-offset - TYPE_BIAS) as usize | 3)
    }

    /// The index and the environment, if this is a procedure's descriptor.
    #[inline(always)]
    fn as_procedure(self) -> (usize, usize) {
        ((self.0 >> 2) % PROCEDURE_COUNT, (self.0 >> 2) / PROCEDURE_COUNT)
    }

    #[inline(always)]
    fn form(self) -> Form {
        let rest = self.0 & !3;
        let (index, env) = self.as_procedure();
        match self.0 & 3 {
            0 => Form::Length(rest),
            1 => Form::Bitmap(rest),
            2 if index == LONG_BITMAP => Form::LongBitmap(env),
            2 => Form::Procedure { index, env },
            _ if rest as isize >= 0 => Form::InObject(rest),
            _ => Form::InType((-(rest as isize) - TYPE_BIAS) as usize),
        }
    }

    /// The bits, if this is a bitmap of one word.
    #[inline(always)]
    pub fn as_bitmap(self) -> Option<usize> {
        if let Form::Bitmap(bits) = self.form() { Some(bits) } else { None }
    }

    /// Whether tracing by it reads only the object, and calls none of the program's code.
    #[inline]
    pub fn is_pure(self) -> bool {
        matches!(self.form(), Form::Length(_) | Form::Bitmap(_) | Form::LongBitmap(_))
    }

    /// Reports the pointers in `part` of `object`, and perhaps others of its pointers.
    ///
    /// # Safety
    /// The object must be readable as far as the descriptor reaches, and be all zero or as that says.
    #[inline(always)]
    pub unsafe fn trace(mut self, object: Range<usize>, part: Range<usize>, tracer: &mut Tracer) {
        // SAFETY: every word that is read lies in the object, or in a record that its descriptor names.
        unsafe {
            loop {
                self = match self.form() {
                    Form::Length(bytes) => return trace_length(bytes, object, part, tracer),
                    Form::Bitmap(bits) => return bitmap::trace(bits, object, tracer),
                    Form::LongBitmap(record) => return trace_long_bitmap(record, object, part, tracer),
                    Form::Procedure { index, env } => {
                        return call_procedure(index, env, object.start, tracer);
                    }
                    Form::InObject(offset) => peek(object.start + offset),
                    Form::InType(offset) => match peek::<usize>(object.start) {
                        0 => return,
                        record => peek(record.wrapping_add(offset)),
                    },
                };
            }
        }
    }
}

/// Reports the words that lie in `part` and in the first `bytes` of `object`.
///
/// # Safety
/// The object must be readable.
#[inline(never)]
unsafe fn trace_length(bytes: usize, object: Range<usize>, part: Range<usize>, tracer: &mut Tracer) {
    let end = object.start + bytes.min(object.len());
    // SAFETY: the range lies in the object.
    unsafe { tracer.visit_range(object.start.max(part.start)..end.min(part.end), Reach::AsInHeap) }
}

/// # Safety
/// The object must be readable, and `record` must be a long bitmap's.
#[inline(never)]
unsafe fn trace_long_bitmap(record: usize, object: Range<usize>, part: Range<usize>, tracer: &mut Tracer) {
    use bitmap::COVERED;
    let first = part.start.saturating_sub(object.start) / COVERED;
    let end = part.end.min(object.end).saturating_sub(object.start).div_ceil(COVERED);
    // SAFETY: the record holds its length and then that many words, and each range ends with the object.
    unsafe {
        for index in first..end.min(peek(record)) {
            let bits = peek::<usize>(record + WORD + index * WORD).reverse_bits();
            bitmap::trace(bits, object.start + index * COVERED..object.end, tracer);
        }
    }
}

#[cold]
fn no_such_procedure(index: usize, object: usize) -> ! {
    messages::abort(format_args!(
        "the object at {object:#x} names mark procedure {index}, which does not exist"
    ))
}

/// # Safety
/// The object must be one that the procedure was made for.
#[inline(always)]
unsafe fn call_procedure(index: usize, env: usize, object: usize, tracer: &mut Tracer) {
    let Some(procedure) = PROCEDURES[index].get() else { no_such_procedure(index, object) };
    // SAFETY: the object's descriptor names this procedure, and `top` is the tracer that it may push to.
    marks::lend(tracer, |top| unsafe { procedure(object, top, marks::limit_of(top), env) });
}

/// # Safety
/// The slot must be of a kind that [`define_by_template`] made.
#[inline(always)]
unsafe fn trace_by_template(slot: Range<usize>, part: Range<usize>, tracer: &mut Tracer) {
    let (template, scale) = &TEMPLATES[tracer.kind().index()];
    let descriptor = Descriptor(template.get().0.wrapping_add(scale.get() * slot.len()));
    // SAFETY: the program gave this descriptor for the kind's objects.
    unsafe { descriptor.trace(slot, part, tracer) }
}

unsafe extern "C" fn trace_whole_by_template(object: *const usize, bytes: usize, tracer: &mut Tracer) {
    let slot = object as usize..object as usize + bytes;
    // SAFETY: only kinds with a template have this function.
    unsafe { trace_by_template(slot.clone(), slot, tracer) }
}

/// Spares the commonest template that is not pure the decoding of every other form.
unsafe extern "C" fn trace_by_procedure(object: *const usize, _bytes: usize, tracer: &mut Tracer) {
    let (index, env) = TEMPLATES[tracer.kind().index()].0.get().as_procedure();
    // SAFETY: the program gave this procedure for the kind's objects.
    unsafe { call_procedure(index, env, object as usize, tracer) }
}

/// Adds a kind. One that holds pointers is zeroed, since it may be traced before the program has filled it.
pub fn define(tracing: Tracing, cleared: bool) -> Kind {
    let cleared = cleared || !matches!(tracing, Tracing::None);
    Kind::define(Traits { tracing, cleared, collected: true })
        .unwrap_or_else(|| messages::abort(format_args!("too many kinds of object: the limit is {KINDS}")))
}

/// Adds a kind like `GC_new_kind`.
pub fn define_by_template(template: Descriptor, add_size: bool, cleared: bool) -> Kind {
    let _locked = start::lock();
    let tracing = match template {
        Descriptor(0) if add_size => Tracing::Words,
        Descriptor(0) => Tracing::None,
        _ if template.is_pure() => Tracing::Described(trace_by_template),
        _ if !add_size && matches!(template.form(), Form::Procedure { .. }) => {
            Tracing::Arbitrary(trace_by_procedure)
        }
        _ => Tracing::Arbitrary(trace_whole_by_template),
    };
    let kind = define(tracing, cleared);
    TEMPLATES[kind.index()].0.set(template);
    TEMPLATES[kind.index()].1.set(add_size.into());
    kind
}

/// A kind that is defined at its first use.
pub struct LazyKind {
    /// Zero until then.
    index: AtomicUsize,
    define: fn() -> Kind,
}

impl LazyKind {
    pub const fn new(define: fn() -> Kind) -> Self {
        Self { index: AtomicUsize::new(0), define }
    }

    #[inline(always)]
    pub fn get(&self) -> Kind {
        Kind::from_index(match self.index.load(Acquire) {
            0 => self.first_use(),
            index => index,
        })
    }

    #[cold]
    fn first_use(&self) -> usize {
        let _locked = start::lock();
        if self.index.load(Relaxed) == 0 {
            self.index.store((self.define)().index(), Release);
        }
        self.index.load(Relaxed)
    }
}

pub fn set_procedure(index: usize, procedure: Option<MarkFn>) {
    let Some(entry) = PROCEDURES.get(index) else {
        messages::abort(format_args!("too many mark procedures: the last index is {}", PROCEDURES.len() - 1))
    };
    entry.set(procedure);
}

/// Gives a mark procedure the next free index, and returns that.
pub fn add_procedure(procedure: Option<MarkFn>) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(RESERVED_PROCEDURES);
    let index = NEXT.fetch_add(1, Relaxed);
    set_procedure(index, procedure);
    index
}
