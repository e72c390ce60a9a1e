//! Allocating, and asking about objects.

use crate::abi::{WHOLE_STRING, copy_string, or_null};
use crate::alloc::{self, PAD, native};
use crate::heap::class::Rounding;
use crate::heap::{Kind, Object, layout};
use crate::sys::{self, print};
use crate::threads::cache;
use core::ffi::{c_char, c_int, c_void};

/// Allocates `size` zeroed bytes, aligned to 16, that are scanned for pointers. The object lives while a
/// pointer to any of its bytes, or just past them, is reachable.
///
/// May collect. NULL means that even a full collection made no room; errno is then ENOMEM.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_malloc(size: usize) -> *mut c_void {
    or_null(native::allocate(Kind::SCANNED, size, PAD))
}

/// Like gc_malloc, for data without pointers: the object is neither zeroed nor scanned.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_malloc_atomic(size: usize) -> *mut c_void {
    or_null(native::allocate(Kind::POINTER_FREE, size, PAD))
}

/// Like gc_malloc, but with no byte added to `size`, so 16 bytes take a slot of 16. A pointer just past the
/// object's end does not keep it, and gc_size may give one byte less than `size`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_malloc_exact(size: usize) -> *mut c_void {
    or_null(native::allocate(Kind::SCANNED, size, 0))
}

/// Like gc_malloc_exact, for data without pointers: the object is neither zeroed nor scanned.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_malloc_atomic_exact(size: usize) -> *mut c_void {
    or_null(native::allocate(Kind::POINTER_FREE, size, 0))
}

/// For code that allocates inline: the distance from the thread pointer to the word that points to a thread's
/// free lists. Zero means that the lists do not have this version of the layout. Never blocks.
#[unsafe(no_mangle)]
pub extern "C" fn gc_inline_offset(layout: c_int) -> isize {
    cache::offset_of_lists(layout).unwrap_or(0)
}

/// Like gc_malloc, but the object lives, and keeps what it points to, until gc_free.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_malloc_uncollectable(size: usize) -> *mut c_void {
    or_null(native::allocate(Kind::UNCOLLECTABLE, size, PAD))
}

/// Like gc_malloc(count * size). A product that overflows is an impossible size.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_calloc(count: usize, size: usize) -> *mut c_void {
    or_null(native::allocate(Kind::SCANNED, count.saturating_mul(size), PAD))
}

/// Like gc_malloc, at a multiple of `alignment`. NULL with EINVAL means that this is not a power of two.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    if !alignment.is_power_of_two() {
        sys::set_errno(libc::EINVAL);
        return or_null(None);
    }
    or_null(alloc::with_finalizers(|| native::allocate_with_alignment(Kind::SCANNED, size, PAD, alignment)))
}

/// Copies a string to a new pointer-free object. Otherwise like gc_malloc; NULL also gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn gc_strdup(text: *const c_char) -> *mut c_char {
    // SAFETY: the caller passes null or a C string.
    unsafe {
        copy_string(text, WHOLE_STRING, |bytes| or_null(native::allocate(Kind::POINTER_FREE, bytes, PAD)))
    }
}

#[cold]
fn not_an_object(function: &str, pointer: *mut c_void) -> ! {
    print::fatal(format_args!("{function}({pointer:p}): not the start of an object, or freed already"))
}

/// Resizes an object, and frees the old one if it has to move. The kind and the finalizer stay, and what
/// is added to a scanned object is zero. With NULL for `object` it is gc_malloc.
///
/// May collect. NULL means ENOMEM, and leaves the object as it was. Aborts if `object` is not one.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn gc_realloc(object: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller gives up the old address.
    match unsafe { alloc::resize_cached(object as usize, size, Rounding::new(PAD)) } {
        Some(resized) => resized.as_ptr().cast(),
        // SAFETY: the caller uses only the address that is returned, and `resize_cached` has freed nothing.
        None => unsafe { resize(object, size) },
    }
}

/// # Safety
/// The program gives up the old address, unless the call fails.
#[inline(never)]
unsafe fn resize(object: *mut c_void, size: usize) -> *mut c_void {
    or_null(match Object::at(object as usize) {
        // SAFETY: the caller gives up the old address.
        Some(object) => alloc::with_finalizers(|| unsafe { alloc::resize(object, size, PAD) }),
        None if object.is_null() => native::allocate(Kind::SCANNED, size, PAD),
        None => not_an_object("gc_realloc", object),
    })
}

/// Frees an object now and cancels its finalizer. Only uncollectable objects need this. Weak references to
/// it are cleared by a later collection.
///
/// May wait for the lock. NULL does nothing. Aborts if `object` is not one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_free(object: *mut c_void) {
    // SAFETY: the caller gives the object up.
    if unsafe { alloc::free(object as usize) }.is_err() && !object.is_null() {
        not_an_object("gc_free", object);
    }
}

/// The start of the object that `pointer` points into. Never blocks. NULL means that it points into none;
/// a slot that a thread holds ready for allocation counts as an object.
#[unsafe(no_mangle)]
pub extern "C" fn gc_base(pointer: *const c_void) -> *mut c_void {
    Object::containing(pointer as usize).map_or(0, |object| object.start) as *mut c_void
}

/// The usable size of the object that `pointer` points into, which is at least the size asked for, or 0 if
/// there is none. Never blocks.
#[unsafe(no_mangle)]
pub extern "C" fn gc_size(pointer: *const c_void) -> usize {
    let Some(object) = Object::containing(pointer as usize) else { return 0 };
    object.size() - if object.kind() == Kind::DESCRIBED { layout::TRAILER } else { PAD }
}
