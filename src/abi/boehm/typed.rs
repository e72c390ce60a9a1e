//! `gc_typed.h` and `gc_gcj.h`.

use crate::heap::cards;
use crate::libgc::allocation::allocate;
use crate::libgc::debug::{self, Site};
use crate::libgc::kinds::{Descriptor, MarkFn};
use crate::libgc::messages;
use crate::libgc::typed::{GCJ, GCJ_DEBUG, allocate_array, allocate_typed, describe_bitmap, start_gcj};
use crate::sys::WORD;
use core::ffi::c_uint;
use core::ffi::{c_char, c_int, c_void};

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_malloc_explicitly_typed(size: usize, descriptor: Descriptor) -> *mut c_void {
    allocate_typed(size, descriptor)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_malloc_explicitly_typed_ignore_off_page(
    size: usize,
    descriptor: Descriptor,
) -> *mut c_void {
    allocate_typed(size, descriptor)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_calloc_explicitly_typed(
    count: usize,
    stride: usize,
    descriptor: Descriptor,
) -> *mut c_void {
    allocate_array(count, stride, descriptor)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_make_descriptor(bitmap: *const usize, bits: usize) -> Descriptor {
    // SAFETY: the caller passes a bitmap of that many bits.
    unsafe { describe_bitmap(bitmap, bits) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_init_gcj_malloc(index: c_int, procedure: Option<MarkFn>) {
    start_gcj(index as usize, procedure);
}

#[unsafe(no_mangle)]
extern "C" fn GC_init_gcj_malloc_mp(index: c_uint, procedure: Option<MarkFn>, descriptor_offset: usize) {
    if descriptor_offset != WORD {
        messages::abort(format_args!(
            "a gcj type's descriptor must be at offset {WORD}, not {descriptor_offset}"
        ));
    }
    start_gcj(index as usize, procedure);
}

#[inline(always)]
fn with_type(object: *mut c_void, record: usize) -> *mut c_void {
    // SAFETY: the object is null or new, and every object has a first word.
    if let Some(first) = unsafe { object.cast::<usize>().as_mut() } {
        // SAFETY: a reference is writable and aligned.
        unsafe { cards::store(first, record) };
    }
    object
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_gcj_malloc(size: usize, record: usize) -> *mut c_void {
    with_type(allocate(GCJ.get(), size), record)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_gcj_malloc_ignore_off_page(size: usize, record: usize) -> *mut c_void {
    with_type(allocate(GCJ.get(), size), record)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_debug_gcj_malloc(
    size: usize,
    record: usize,
    file: *const c_char,
    line: c_int,
) -> *mut c_void {
    with_type(debug::allocate(GCJ_DEBUG.get(), size.max(WORD), Site { file, line }), record)
}

/// The part of `struct GC_calloc_typed_descr_s` that is used.
#[repr(C)]
struct PreparedArray {
    descriptor: Descriptor,
    count: usize,
    stride: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_calloc_prepare_explicitly_typed(
    prepared: *mut PreparedArray,
    _its_size: usize,
    count: usize,
    stride: usize,
    descriptor: Descriptor,
) -> c_int {
    // SAFETY: the caller passes a writable structure of eight words.
    unsafe { prepared.write(PreparedArray { descriptor, count, stride }) };
    count.checked_mul(stride).is_some().into()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_calloc_do_explicitly_typed(prepared: &PreparedArray) -> *mut c_void {
    allocate_array(prepared.count, prepared.stride, prepared.descriptor)
}
