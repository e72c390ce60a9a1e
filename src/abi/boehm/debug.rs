//! The checking allocator's functions.

use crate::abi::{WHOLE_STRING, copy_string};
use crate::heap::Kind;
use crate::libgc::allocation::kind_numbered;
use crate::libgc::debug::{HEADER, Site, allocate, free, resize};
use crate::libgc::debug::{resize_or_free, wipe_and_free};
use crate::libgc::roots;
use core::ffi::{c_char, c_int, c_void};

macro_rules! allocators {
    ($($kind:ident => $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(size: usize, file: *const c_char, line: c_int) -> *mut c_void {
            allocate(Kind::$kind, size, Site { file, line })
        }
    )*)*};
}

allocators! {
    LIBGC_SCANNED => GC_debug_malloc GC_debug_malloc_ignore_off_page GC_debug_malloc_stubborn;
    LIBGC_POINTER_FREE => GC_debug_malloc_atomic GC_debug_malloc_atomic_ignore_off_page;
    LIBGC_UNCOLLECTABLE => GC_debug_malloc_uncollectable;
    LIBGC_POINTER_FREE_UNCOLLECTABLE => GC_debug_malloc_atomic_uncollectable;
}

macro_rules! allocators_of_any_kind {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(size: usize, kind: c_int, file: *const c_char, line: c_int) -> *mut c_void {
            allocate(kind_numbered(kind), size, Site { file, line })
        }
    )*};
}

allocators_of_any_kind!(GC_debug_generic_malloc GC_debug_generic_or_special_malloc);

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_debug_malloc_replacement(size: usize) -> *mut c_void {
    allocate(Kind::LIBGC_SCANNED, size, Site::UNKNOWN)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_strdup(
    text: *const c_char,
    file: *const c_char,
    line: c_int,
) -> *mut c_char {
    // SAFETY: the caller passes null or a string.
    unsafe {
        copy_string(text, WHOLE_STRING, |bytes| {
            allocate(Kind::LIBGC_POINTER_FREE, bytes, Site { file, line })
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_strndup(
    text: *const c_char,
    most: usize,
    file: *const c_char,
    line: c_int,
) -> *mut c_char {
    // SAFETY: the caller passes a string, or `most` bytes.
    unsafe { copy_string(text, most, |bytes| allocate(Kind::LIBGC_POINTER_FREE, bytes, Site { file, line })) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_free(address: usize) {
    // SAFETY: the caller gives the object up.
    unsafe { free(address) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_realloc(
    address: usize,
    size: usize,
    file: *const c_char,
    line: c_int,
) -> *mut c_void {
    // SAFETY: the caller gives up the old address.
    unsafe { resize(address, size, Site { file, line }) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_realloc_replacement(address: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller gives up the old address.
    unsafe { resize(address, size, Site::UNKNOWN) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_register_displacement(offset: usize) {
    roots::allow_offset(offset);
    roots::allow_offset(offset.saturating_add(HEADER));
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_debug_header_size() -> usize {
    HEADER
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_debug_malloc_uncollectable_replacement(size: usize) -> *mut c_void {
    allocate(Kind::LIBGC_UNCOLLECTABLE, size, Site::UNKNOWN)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_freezero(address: usize, bytes: usize) {
    // SAFETY: the caller gives the object up.
    unsafe { wipe_and_free(address, bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_reallocf(
    address: usize,
    size: usize,
    file: *const c_char,
    line: c_int,
) -> *mut c_void {
    // SAFETY: the caller gives up the old address.
    unsafe { resize_or_free(address, size, Site { file, line }) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_debug_reallocf_replacement(address: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller gives up the old address.
    unsafe { resize_or_free(address, size, Site::UNKNOWN) }
}
