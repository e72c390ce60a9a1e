//! Objects that each bring a descriptor: `gc_typed.h` and `gc_gcj.h`.
//!
//! A typed object ends with its descriptor, or with the bare bits of a short bitmap. An array has the size of an element
//! before its descriptor. Those words also give a pointer just past the object its room.

use super::allocation::allocate_unpadded;
use super::kinds::{self, Descriptor, LazyKind, MarkFn};
use super::start;
use super::variables::variables;
use crate::alloc;
use crate::heap::kind::Tracing;
use crate::heap::tracer::Tracer;
use crate::heap::{Kind, Object, layout};
use crate::sys::WORD;
use crate::sys::memory::peek;
use core::ffi::{c_int, c_void};
use core::ops::Range;

const BITS: usize = usize::BITS as usize;

static WITH_BITMAP: LazyKind = LazyKind::new(|| kinds::define(Tracing::Bitmap, true));
static TYPED: LazyKind = LazyKind::new(|| kinds::define(Tracing::Described(trace_typed), true));
static ARRAY: LazyKind = LazyKind::new(|| kinds::define(Tracing::Described(trace_array), true));
// For the descriptors that may lead to a mark procedure.
static IMPURE_TYPED: LazyKind = LazyKind::new(|| kinds::define(Tracing::Arbitrary(trace_whole_typed), true));
static IMPURE_ARRAY: LazyKind = LazyKind::new(|| kinds::define(Tracing::Arbitrary(trace_whole_array), true));

/// # Safety
/// The slot must end with zero or with its object's descriptor.
unsafe fn trace_typed(slot: Range<usize>, part: Range<usize>, tracer: &mut Tracer) {
    let end = slot.end - WORD;
    // SAFETY: zero is the descriptor of an object without pointers.
    unsafe { peek::<Descriptor>(end).trace(slot.start..end, part, tracer) }
}

unsafe extern "C" fn trace_whole_typed(object: *const usize, bytes: usize, tracer: &mut Tracer) {
    let slot = object as usize..object as usize + bytes;
    // SAFETY: only `allocate_typed` makes objects of the kind that has this function.
    unsafe { trace_typed(slot.clone(), slot, tracer) }
}

/// # Safety
/// The slot's last two words must be zero or as [`allocate_array`] leaves them.
unsafe fn trace_array(slot: Range<usize>, part: Range<usize>, tracer: &mut Tracer) {
    let end = slot.end - 2 * WORD;
    // SAFETY: both words lie in the slot.
    let (stride, descriptor) = unsafe { (peek::<usize>(end), peek::<Descriptor>(end + WORD)) };
    if stride == 0 || descriptor.as_bitmap() == Some(0) {
        return;
    }
    let mut element = layout::element_containing(slot.start, stride, part.start);
    while element < part.end && stride <= end.saturating_sub(element) {
        // SAFETY: the element lies in the slot, and is zero if the program did not ask for it.
        unsafe { descriptor.trace(element..element + stride, part.clone(), tracer) };
        element += stride;
    }
}

unsafe extern "C" fn trace_whole_array(object: *const usize, bytes: usize, tracer: &mut Tracer) {
    let slot = object as usize..object as usize + bytes;
    // SAFETY: only `allocate_array` makes objects of the kind that has this function.
    unsafe { trace_array(slot.clone(), slot, tracer) }
}

#[inline(always)]
fn allocate_with_trailer<T>(kind: Kind, size: usize, trailer: T) -> *mut c_void {
    let start = allocate_unpadded(kind, size.saturating_add(size_of::<T>()));
    // What the out-of-memory function gives may be of any kind.
    if let Some(object) = Object::containing(start as usize).filter(|object| object.kind() == kind) {
        // SAFETY: the object is new, and has this room at its end.
        unsafe { (object.range().end as *mut T).sub(1).write(trailer) };
    }
    start
}

pub fn allocate_array(count: usize, stride: usize, descriptor: Descriptor) -> *mut c_void {
    #[repr(C)]
    struct Trailer(usize, Descriptor);

    if count == 1 {
        return allocate_typed(stride, descriptor);
    }
    let kind = if descriptor.is_pure() { ARRAY.get() } else { IMPURE_ARRAY.get() };
    allocate_with_trailer(kind, count.saturating_mul(stride), Trailer(stride, descriptor))
}

#[inline(always)]
pub fn allocate_typed(size: usize, descriptor: Descriptor) -> *mut c_void {
    match descriptor.as_bitmap() {
        Some(bits) => allocate_with_trailer(WITH_BITMAP.get(), size, bits),
        None if descriptor.is_pure() => allocate_with_trailer(TYPED.get(), size, descriptor),
        None => allocate_with_trailer(IMPURE_TYPED.get(), size, descriptor),
    }
}

/// The descriptor of an object whose pointers are the words with a set bit.
///
/// # Safety
/// `bitmap` must have enough words for `bits` bits.
pub unsafe fn describe_bitmap(bitmap: *const usize, bits: usize) -> Descriptor {
    start::start();
    // SAFETY: the caller's bitmap has that many bits.
    let is_set = |bit: &usize| unsafe { bitmap.add(bit / BITS).read() } >> (bit % BITS) & 1 != 0;
    let bits = (0..bits).rfind(is_set).map_or(0, |last| last + 1);
    let words = bits.div_ceil(BITS);
    // SAFETY: the caller's bitmap has that many words.
    let word = |index: usize| unsafe { bitmap.add(index).read() } & usize::MAX >> (BITS - (bits - index * BITS).min(BITS));
    if bits <= Descriptor::BITMAP_WORDS {
        return Descriptor::bitmap(if bits == 0 { 0 } else { word(0) });
    }
    if (0..bits).all(|bit| is_set(&bit)) {
        return Descriptor::length(bits * WORD);
    }
    let Some(record) = alloc::allocate_slowly(Kind::LIBGC_POINTER_FREE_UNCOLLECTABLE, (1 + words) * WORD, 0)
    else {
        return Descriptor::length(bits * WORD);
    };
    let record = record.as_ptr().cast::<usize>();
    for (index, value) in core::iter::once(words).chain((0..words).map(word)).enumerate() {
        // SAFETY: the record is new, and has that many words.
        unsafe { record.add(index).write(value) };
    }
    Descriptor::long_bitmap(record)
}

variables! {
    #[unsafe(no_mangle)] GC_gcj_kind: c_int = 0;
    #[unsafe(no_mangle)] GC_gcj_debug_kind: c_int = 0;
    GCJ_PROCEDURE: usize = 0;
}

pub static GCJ: LazyKind = LazyKind::new(|| define_gcj(Descriptor::in_type(WORD as isize)));
pub static GCJ_DEBUG: LazyKind = LazyKind::new(|| define_gcj(Descriptor::procedure(GCJ_PROCEDURE.get(), 1)));

fn define_gcj(descriptor: Descriptor) -> Kind {
    if start::is_set(c"GC_IGNORE_GCJ_INFO") {
        kinds::define(Tracing::Words, true)
    } else {
        kinds::define_by_template(descriptor, false, true)
    }
}

/// Defines the kinds of `gc_gcj.h`, at the first call.
pub fn start_gcj(index: usize, procedure: Option<MarkFn>) {
    let _locked = start::lock();
    if !GC_gcj_kind.is_on() {
        kinds::set_procedure(index, procedure);
        GCJ_PROCEDURE.set(index);
        GC_gcj_kind.set(GCJ.get().index() as c_int);
        GC_gcj_debug_kind.set(GCJ_DEBUG.get().index() as c_int);
    }
}
