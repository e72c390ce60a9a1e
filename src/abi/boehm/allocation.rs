//! Allocating, resizing and freeing, and asking about objects.

use crate::abi::{WHOLE_STRING, copy_string};
use crate::heap::{Class, GRANULE, Kind, Object};
use crate::libgc::allocation::wipe_and_free;
use crate::libgc::allocation::{
    GC_all_interior_pointers, GC_oom_fn, OutOfMemoryFn, allocate, allocate_aligned, allocate_chain,
    allocate_unpadded, free, is_executable, kind_numbered, make_executable, pad, resize,
    set_all_interior_pointers,
};
use crate::libgc::messages;
use crate::sys::memory::system_page;
use crate::sys::{self, WORD};
use core::ffi::{c_char, c_int, c_void};
use core::ptr::{NonNull, null_mut};

accessors! {
    GC_set_oom_fn, GC_get_oom_fn => GC_oom_fn: Option<OutOfMemoryFn>;
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_all_interior_pointers(on: c_int) {
    set_all_interior_pointers(on);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_all_interior_pointers() -> c_int {
    GC_all_interior_pointers.get()
}

/// Exports allocators of one kind. Any pointer into a large object counts, so `ignore_off_page` adds nothing.
macro_rules! allocators {
    ($($kind:ident, $allocate:ident => $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(size: usize) -> *mut c_void {
            $allocate(Kind::$kind, size)
        }
    )*)*};
}

allocators! {
    LIBGC_SCANNED, allocate => GC_malloc GC_malloc_ignore_off_page GC_malloc_stubborn;
    LIBGC_POINTER_FREE, allocate => GC_malloc_atomic GC_malloc_atomic_ignore_off_page;
    LIBGC_UNCOLLECTABLE, allocate_unpadded => GC_malloc_uncollectable;
    LIBGC_POINTER_FREE_UNCOLLECTABLE, allocate_unpadded => GC_malloc_atomic_uncollectable;
}

/// Exports allocators of any kind.
macro_rules! generic_allocators {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(size: usize, kind: c_int) -> *mut c_void {
            allocate(kind_numbered(kind), size)
        }
    )*};
}

generic_allocators! {
    GC_generic_malloc GC_generic_malloc_ignore_off_page GC_generic_malloc_uncollectable
    GC_generic_or_special_malloc GC_malloc_kind GC_malloc_kind_global
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_generic_malloc_many(bytes: usize, kind: c_int, chain: *mut usize) {
    // SAFETY: the caller passes a writable word.
    unsafe { allocate_chain(kind_numbered(kind), bytes, chain) }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_malloc_many(size: usize) -> usize {
    let mut chain = 0;
    // SAFETY: the word is ours.
    unsafe { allocate_chain(Kind::LIBGC_SCANNED, size.saturating_add(pad()), &mut chain) };
    chain
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_memalign(alignment: usize, size: usize) -> *mut c_void {
    if alignment > GRANULE && !alignment.is_power_of_two() {
        sys::set_errno(libc::EINVAL);
        return null_mut();
    }
    allocate_aligned(alignment, size)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_posix_memalign(
    result: *mut *mut c_void,
    alignment: usize,
    size: usize,
) -> c_int {
    if alignment < WORD || !alignment.is_power_of_two() {
        return libc::EINVAL;
    }
    let Some(object) = NonNull::new(allocate_aligned(alignment, size)) else { return libc::ENOMEM };
    // SAFETY: the caller passes a writable pointer.
    unsafe { result.write(object.as_ptr()) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_strdup(text: *const c_char) -> *mut c_char {
    // SAFETY: the caller passes null or a string.
    unsafe { copy_string(text, WHOLE_STRING, |bytes| allocate(Kind::LIBGC_POINTER_FREE, bytes)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_strndup(text: *const c_char, most: usize) -> *mut c_char {
    // SAFETY: the caller passes a string, or `most` bytes.
    unsafe { copy_string(text, most, |bytes| allocate(Kind::LIBGC_POINTER_FREE, bytes)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_free(address: usize) {
    // SAFETY: the caller gives the object up.
    unsafe { free(address) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_realloc(address: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller gives up the old address.
    unsafe { resize(address, size) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_base(address: usize) -> usize {
    Object::containing(address).map_or(0, |object| object.start)
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_heap_ptr(address: usize) -> c_int {
    Object::page_at(address).is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_size(address: usize) -> usize {
    Object::containing(address).map_or(0, Object::size)
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_kind_and_size(address: usize, size: Option<&mut usize>) -> c_int {
    let Some(object) = Object::containing(address) else {
        messages::abort(format_args!("GC_get_kind_and_size({address:#x}): not an object"))
    };
    if let Some(size) = size {
        *size = object.size();
    }
    object.kind().index() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_size_map_at(size: c_int) -> usize {
    Class::fitting(size as usize, pad()).map_or(usize::MAX, Class::size)
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_pages_executable(wanted: c_int) {
    if wanted != 0 {
        make_executable();
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_pages_executable() -> c_int {
    is_executable().into()
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_freezero(address: usize, bytes: usize) {
    // SAFETY: the caller gives the object up.
    unsafe { wipe_and_free(address, bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_reallocf(address: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller gives up the old address, and a resize that fails has not freed it.
    unsafe {
        let new = resize(address, size);
        if new.is_null() && size != 0 {
            free(address);
        }
        new
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_valloc(size: usize) -> *mut c_void {
    allocate_aligned(system_page(), size)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_pvalloc(size: usize) -> *mut c_void {
    allocate_aligned(system_page(), size.checked_next_multiple_of(system_page()).unwrap_or(usize::MAX))
}

/// While interior pointers are on, every request gets its byte.
#[unsafe(no_mangle)]
extern "C" fn GC_get_dont_add_byte_at_end() -> c_int {
    0
}
