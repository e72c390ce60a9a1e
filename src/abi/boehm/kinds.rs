//! Descriptors, mark procedures, and the kinds that programs define with them.

use super::variables::{Variable, variables};
use super::{marks, messages, start};
use crate::heap::Kind;
use crate::heap::kind::{KINDS, Tracing, Traits};
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Tracer};
use crate::sys::WORD;
use crate::sys::memory::{self, peek};
use core::ffi::{c_int, c_uint, c_void};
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
    /// The lowest bit stands for the first word.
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

    #[inline(always)]
    fn form(self) -> Form {
        let (rest, index, env) =
            (self.0 & !3, (self.0 >> 2) % PROCEDURE_COUNT, (self.0 >> 2) / PROCEDURE_COUNT);
        match self.0 & 3 {
            0 => Form::Length(rest),
            1 => Form::Bitmap(rest.reverse_bits()),
            2 if index == LONG_BITMAP => Form::LongBitmap(env),
            2 => Form::Procedure { index, env },
            _ if rest as isize >= 0 => Form::InObject(rest),
            _ => Form::InType((-(rest as isize) - TYPE_BIAS) as usize),
        }
    }

    /// Whether tracing by it reads only the object, and calls none of the program's code.
    #[inline]
    pub fn is_pure(self) -> bool {
        matches!(self.form(), Form::Length(_) | Form::Bitmap(_) | Form::LongBitmap(_))
    }

    /// Reports the pointers in `object`.
    ///
    /// # Safety
    /// The range must lie in the heap, and be all zero or as the descriptor says.
    #[inline(always)]
    pub unsafe fn trace(mut self, object: Range<usize>, tracer: &mut Tracer) {
        // SAFETY: the caller's promise, here and in the loop.
        unsafe {
            loop {
                self = match self.form() {
                    Form::Length(bytes) => {
                        return trace_words(object.start..object.start + bytes.min(object.len()), tracer);
                    }
                    Form::Bitmap(bits) => return trace_bits(bits, object, tracer),
                    Form::LongBitmap(record) => {
                        let words =
                            memory::words(record + WORD..record + WORD + peek::<usize>(record) * WORD);
                        let starts = object.clone().step_by(usize::BITS as usize * WORD);
                        return starts
                            .zip(words)
                            .for_each(|(start, bits)| trace_bits(bits, start..object.end, tracer));
                    }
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

#[inline]
unsafe fn trace_words(range: Range<usize>, tracer: &mut Tracer) {
    // SAFETY: the caller promises a readable range.
    unsafe {
        match range.len() {
            ..128 => memory::words(range).for_each(|word| tracer.visit(word)),
            _ => tracer.visit_range(range, Reach::AsInHeap),
        }
    }
}

#[inline(always)]
unsafe fn trace_bits(mut bits: usize, object: Range<usize>, tracer: &mut Tracer) {
    bits &= !usize::MAX.unbounded_shl((object.len() / WORD).min(64) as u32);
    while bits != 0 {
        // SAFETY: the caller promises a readable range, and the bit is within it.
        tracer.visit(unsafe { peek(object.start + bits.trailing_zeros() as usize * WORD) });
        bits &= bits - 1;
    }
}

unsafe fn call_procedure(index: usize, env: usize, object: usize, tracer: &mut Tracer) {
    let Some(procedure) = PROCEDURES[index].get() else {
        messages::abort(format_args!(
            "the object at {object:#x} names mark procedure {index}, which does not exist"
        ))
    };
    // SAFETY: the caller promises an object that the procedure was made for.
    marks::lend(tracer, |top| unsafe { procedure(object, top, top.wrapping_byte_add(1 << 20), env) });
}

unsafe extern "C" fn trace_by_template(object: *const usize, bytes: usize, tracer: &mut Tracer) {
    let (template, scale) = &TEMPLATES[tracer.kind.index()];
    let descriptor = Descriptor(template.get().0.wrapping_add(scale.get() * bytes));
    // SAFETY: the program gave this descriptor for the kind's objects.
    unsafe { descriptor.trace(object as usize..object as usize + bytes, tracer) }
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
        _ if template.is_pure() => Tracing::Pure(trace_by_template),
        _ => Tracing::Arbitrary(trace_by_template),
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

/// Exports each function also under its name for holders of the lock, which here can be taken again.
macro_rules! with_inner {
    ($(fn $name:ident | $inner:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> $result $body
        #[unsafe(no_mangle)]
        extern "C" fn $inner $parameters -> $result $body
    )*};
}

static NEXT_PROCEDURE: AtomicUsize = AtomicUsize::new(RESERVED_PROCEDURES);

with_inner! {
    fn GC_new_proc | GC_new_proc_inner(procedure: Option<MarkFn>) -> c_uint {
        let index = NEXT_PROCEDURE.fetch_add(1, Relaxed);
        set_procedure(index, procedure);
        index as c_uint
    }

    // The collector does not use the lists, but a program may look into them, and finds them empty.
    fn GC_new_free_list | GC_new_free_list_inner() -> *mut u8 {
        messages::or_abort(memory::map(memory::system_page())).as_ptr()
    }

    fn GC_new_kind | GC_new_kind_inner(_lists: *mut u8, template: Descriptor, add_size: c_int, cleared: c_int) -> c_uint {
        define_by_template(template, add_size != 0, cleared != 0).index() as c_uint
    }
}
