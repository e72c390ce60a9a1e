//! Allocating, resizing and freeing, and asking about objects.

use super::start::start;
use super::variables::{Variable, variables};
use super::{control, messages, profiler_hook, statistics};
use crate::alloc::{self, BadFree, PAD};
use crate::heap::cards;
use crate::heap::class::Rounding;
use crate::heap::space::SPACE;
use crate::heap::{GRANULE, Kind, Object};
use crate::lock;
use crate::sys::{self};
use core::ffi::{c_int, c_void};
use core::ptr::{NonNull, null_mut};

pub type OutOfMemoryFn = unsafe extern "C-unwind" fn(usize) -> *mut c_void;

variables! {
    #[unsafe(no_mangle)] pub GC_all_interior_pointers: c_int = 1;
    #[unsafe(no_mangle)] pub GC_oom_fn: Option<OutOfMemoryFn> = Some(give_up);
}

extern "C-unwind" fn give_up(_bytes: usize) -> *mut c_void {
    null_mut()
}

pub fn set_all_interior_pointers(on: c_int) {
    let locked = lock::lock();
    GC_all_interior_pointers.set(on);
    pad();
    // A restriction waits for the next collection, but its end cannot: one may be under way in slices.
    if on != 0 {
        locked.restrict_interior_pointers(false);
    }
}

/// The fast path's copy of [`pad`], which every slow path brings up to date.
static ROUNDING: Variable<Rounding> = Variable::new(Rounding::new(PAD));

/// A pointer just past an object keeps it only if interior pointers do.
#[inline(always)]
pub fn pad() -> usize {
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
    let mut object = attempt();
    if object.is_none() && control::collect_despite_stop_function() {
        object = attempt();
    }
    let Some(object) = object else { return out_of_memory(size) };
    // A finalizer may have collected since the object was taken.
    cards::allocated(object.addr().get());
    object.as_ptr().cast()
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

/// Stores a list of new objects, or null, at `chain`.
///
/// # Safety
/// `chain` must be a writable word.
#[inline(always)]
pub unsafe fn allocate_chain(kind: Kind, bytes: usize, chain: *mut usize) {
    start();
    // SAFETY: only the word at `chain`, which is writable, and the new objects are written.
    unsafe {
        if alloc::allocate_batch(kind, bytes, chain).is_none() {
            chain.write(0);
        }
    }
}

pub fn allocate_aligned(alignment: usize, size: usize) -> *mut c_void {
    start();
    let (bytes, alignment) = (size.saturating_add(pad()), alignment.max(GRANULE));
    or_last_resort(size, || alloc::allocate_aligned(Kind::LIBGC_SCANNED, bytes, alignment, false))
}

/// Frees like `GC_free`.
///
/// # Safety
/// The program has given the object up.
#[inline(always)]
pub unsafe fn free(address: usize) {
    profiler_hook::report(address);
    // SAFETY: nothing uses the object again, and an address that is not an object's is refused.
    match unsafe { alloc::free(address) } {
        Err(BadFree::Foreign) if address == 0 => {}
        Err(_) => {
            messages::warn(c"GC Warning: Ignoring GC_free(%#lx): not an object, or freed already\n", address)
        }
        Ok(()) => {}
    }
}

/// Resizes like `GC_realloc`.
///
/// # Safety
/// The program gives up the old address, unless the call fails.
#[inline(always)]
pub unsafe fn resize(address: usize, size: usize) -> *mut c_void {
    // SAFETY: the old address is given up, and `resize_cached` frees it only if it succeeds.
    unsafe {
        alloc::resize_cached(address, size, ROUNDING.get())
            .map_or_else(|| resize_slowly(address, size), |new| profiler_hook::report_move(address, new))
    }
}

/// # Safety
/// The program gives up the old address, unless the call fails.
#[inline(never)]
unsafe fn resize_slowly(address: usize, size: usize) -> *mut c_void {
    let object = match Object::at(address) {
        Some(object) => object,
        None if address == 0 => return allocate(Kind::LIBGC_SCANNED, size),
        None => messages::abort(format_args!("GC_realloc({address:#x}): not an object, or freed already")),
    };
    // SAFETY: nothing uses the old object once it is freed. The out-of-memory function gives
    // null or an object of `size` bytes.
    unsafe {
        let mut new = null_mut();
        if size > 0 {
            if let Some(resized) = alloc::with_finalizers(|| alloc::resize(object, size, pad())) {
                return profiler_hook::report_move(address, resized);
            }
            new = out_of_memory(size);
            if new.is_null() {
                return new;
            }
            cards::copy(new.cast(), address as *const u8, size.min(object.size()));
        }
        free(address);
        new
    }
}

/// Lets the heap hold machine code, from now on.
pub fn make_executable() {
    let _locked = lock::lock();
    SPACE.make_executable();
}

pub fn is_executable() -> bool {
    SPACE.is_executable()
}

/// Zeroes at most `bytes` of an object, and frees it like `GC_free`.
///
/// # Safety
/// The program has given the object up.
pub unsafe fn wipe_and_free(address: usize, bytes: usize) {
    // SAFETY: the bytes lie in the object, which nothing uses again.
    unsafe {
        if let Some(object) = Object::at(address) {
            (address as *mut u8).write_bytes(0, bytes.min(object.size()));
        }
        free(address);
    }
}
