//! Allocating, resizing and freeing, and asking about objects.

use super::start::start;
use super::variables::{Variable, variables};
use super::{control, messages, statistics};
use crate::abi::or_null;
use crate::alloc::{self, BadFree, PAD};
use crate::heap::class::Rounding;
use crate::heap::space::SPACE;
use crate::heap::{Class, GRANULE, Kind, Object};
use crate::lock;
use crate::sys::{self, WORD};
use core::ffi::{c_char, c_int, c_void};
use core::ptr::{NonNull, null_mut};

type OutOfMemoryFn = unsafe extern "C-unwind" fn(usize) -> *mut c_void;

variables! {
    #[unsafe(no_mangle)] pub GC_all_interior_pointers: c_int = 1;
    #[unsafe(no_mangle)] GC_oom_fn: Option<OutOfMemoryFn> = Some(give_up), GC_set_oom_fn, GC_get_oom_fn;
}

extern "C-unwind" fn give_up(_bytes: usize) -> *mut c_void {
    null_mut()
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_all_interior_pointers(on: c_int) {
    let locked = lock::lock();
    GC_all_interior_pointers.set(on);
    pad();
    // A restriction waits for the next collection, but its end cannot: one may be under way in slices.
    if on != 0 {
        locked.restrict_interior_pointers(false);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_all_interior_pointers() -> c_int {
    GC_all_interior_pointers.get()
}

/// The fast path's copy of [`pad`], which every slow path brings up to date.
static ROUNDING: Variable<Rounding> = Variable::new(Rounding::new(PAD));

/// A pointer just past an object keeps it only if interior pointers do.
#[inline(always)]
fn pad() -> usize {
    let pad = PAD * usize::from(GC_all_interior_pointers.is_on());
    if ROUNDING.get().pad() != pad {
        ROUNDING.set(Rounding::new(pad));
    }
    pad
}

/// Allocates like `GC_generic_malloc`. The out-of-memory function may leave by `longjmp`, so the caller
/// must hold nothing that needs dropping.
#[inline(always)]
pub fn allocate(kind: Kind, size: usize) -> *mut c_void {
    match alloc::allocate_rounded(kind, size, ROUNDING.get()) {
        Some(object) => object.as_ptr().cast(),
        None => allocate_slowly(size, kind, None),
    }
}

#[inline(always)]
pub fn allocate_unpadded(kind: Kind, size: usize) -> *mut c_void {
    match alloc::allocate_cached(kind, size, 0) {
        Some(object) => object.as_ptr().cast(),
        None => allocate_slowly(size, kind, Some(0)),
    }
}

#[inline(never)]
fn allocate_slowly(size: usize, kind: Kind, own_pad: Option<usize>) -> *mut c_void {
    start();
    let pad = own_pad.unwrap_or_else(pad);
    or_last_resort(size, || alloc::allocate_slowly(kind, size, pad))
}

#[inline(always)]
fn or_last_resort(size: usize, attempt: impl Fn() -> Option<NonNull<u8>>) -> *mut c_void {
    let attempt = || alloc::with_finalizers(&attempt);
    match attempt().or_else(|| control::collect_despite_stop_function().then(attempt)?) {
        Some(object) => object.as_ptr().cast(),
        None => out_of_memory(size),
    }
}

#[cold]
fn out_of_memory(size: usize) -> *mut c_void {
    messages::warn(c"GC Warning: Out of memory, with a heap of %lu MiB\n", statistics::heap_size() >> 20);
    sys::set_errno(libc::ENOMEM);
    // SAFETY: the program gave the function for this purpose.
    GC_oom_fn.get().map_or(null_mut(), |function| unsafe { function(size) })
}

/// The kind that a program means by a number.
#[inline(always)]
pub fn kind_numbered(number: c_int) -> Kind {
    Kind::from_index(number as usize)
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

#[inline(always)]
unsafe fn allocate_chain(kind: Kind, bytes: usize, chain: *mut usize) {
    start();
    // SAFETY: the caller promises a writable word.
    unsafe {
        if alloc::allocate_batch(kind, bytes, chain).is_none() {
            chain.write(0);
        }
    }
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

fn allocate_aligned(alignment: usize, size: usize) -> *mut c_void {
    start();
    let (bytes, alignment) = (size.saturating_add(pad()), alignment.max(GRANULE));
    or_last_resort(size, || alloc::allocate_aligned(Kind::LIBGC_SCANNED, bytes, alignment, false))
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

/// Copies at most `most` bytes of a string, and a terminator, to what `allocate` gives.
///
/// # Safety
/// `text` is null, or readable up to its terminator or for `most` bytes.
#[inline]
pub unsafe fn copy_string(
    text: *const c_char,
    most: usize,
    allocate: impl FnOnce(usize) -> *mut c_void,
) -> *mut c_char {
    let copy = (!text.is_null()).then(|| {
        // SAFETY: the caller's promise; the copy has room for the terminator too.
        unsafe {
            let length = libc::strnlen(text, most);
            let copy = NonNull::new(allocate(length + 1).cast::<u8>())?;
            copy.as_ptr().copy_from_nonoverlapping(text.cast(), length);
            copy.add(length).write(0);
            Some(copy)
        }
    });
    or_null(copy.flatten()).cast()
}

/// A bound for `strnlen` that no string reaches.
pub const WHOLE: usize = isize::MAX as usize;

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_strdup(text: *const c_char) -> *mut c_char {
    // SAFETY: the caller passes null or a string.
    unsafe { copy_string(text, WHOLE, |bytes| allocate(Kind::LIBGC_POINTER_FREE, bytes)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_strndup(text: *const c_char, most: usize) -> *mut c_char {
    // SAFETY: the caller passes a string, or `most` bytes.
    unsafe { copy_string(text, most, |bytes| allocate(Kind::LIBGC_POINTER_FREE, bytes)) }
}

/// Frees like `GC_free`.
///
/// # Safety
/// The program has given the object up.
#[inline(always)]
pub unsafe fn free(address: usize) {
    // SAFETY: the caller's promise.
    match unsafe { alloc::free(address) } {
        Err(BadFree::Foreign) if address == 0 => {}
        Err(_) => {
            messages::warn(c"GC Warning: Ignoring GC_free(%#lx): not an object, or freed already\n", address)
        }
        Ok(()) => {}
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_free(address: usize) {
    // SAFETY: the caller gives the object up.
    unsafe { free(address) }
}

/// Resizes like `GC_realloc`.
///
/// # Safety
/// The program gives up the old address, unless the call fails.
#[inline(never)]
pub unsafe fn resize(address: usize, size: usize) -> *mut c_void {
    let object = match Object::at(address) {
        Some(object) => object,
        None if address == 0 => return allocate(Kind::LIBGC_SCANNED, size),
        None => messages::abort(format_args!("GC_realloc({address:#x}): not an object, or freed already")),
    };
    // SAFETY: the caller's promise. The out-of-memory function gives null or an object of `size` bytes.
    unsafe {
        let mut new = null_mut();
        if size > 0 {
            if let Some(resized) = alloc::with_finalizers(|| alloc::resize(object, size, pad())) {
                return resized.as_ptr().cast();
            }
            new = out_of_memory(size);
            if new.is_null() {
                return new;
            }
            new.copy_from(address as *const c_void, size.min(object.size()));
        }
        free(address);
        new
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_realloc(address: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller gives up the old address.
    unsafe {
        alloc::grow_cached(address, size, ROUNDING.get())
            .map_or_else(|| resize(address, size), |new| new.as_ptr().cast())
    }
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
    size.into_iter().for_each(|size| *size = object.size());
    object.kind().index() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_size_map_at(size: c_int) -> usize {
    Class::fitting(size as usize, pad()).map_or(usize::MAX, Class::size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_ptr_store_and_dirty(slot: *mut usize, value: usize) {
    // SAFETY: the caller passes a writable word.
    unsafe { slot.write(value) }
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_pages_executable(wanted: c_int) {
    if wanted != 0 {
        let _locked = lock::lock();
        SPACE.make_executable();
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_pages_executable() -> c_int {
    SPACE.is_executable().into()
}
