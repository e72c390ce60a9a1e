//! Telling the collector where else pointers are kept.
//!
//! No range is a pointer to `const`, or GCC would warn of one that is not yet written, such as a new stack.

use super::{fail, status};
use crate::alloc::native;
use core::ffi::{c_int, c_void};

/// Scans the memory from `start` up to `end` until gc_remove_roots. It must stay readable until then.
/// Memory from malloc or mmap is not scanned otherwise.
///
/// May wait for the lock. Returns 0, or -1 with ENOMEM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_add_roots(start: *mut c_void, end: *mut c_void) -> c_int {
    status(native::enter().and_then(|locked| locked.roots().add_range(start as usize..end as usize)))
}

/// Removes the root ranges that lie wholly between `start` and `end`. May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_remove_roots(start: *mut c_void, end: *mut c_void) {
    crate::lock::lock().roots().remove_ranges(start as usize..end as usize);
}

/// Declares the stack of a fiber or coroutine, so that it is scanned while suspended too. Switching stacks
/// needs no call.
///
/// With NULL for `saved_pointer` all of it is scanned. Otherwise that names a variable, readable until
/// gc_remove_stack, in which each switch away from the fiber leaves its stack pointer, and only the part in
/// use is scanned. Registers that a switch saves elsewhere must be in scanned memory.
///
/// May wait for the lock. Returns 0, or -1 with ENOMEM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_add_stack(
    start: *mut c_void,
    end: *mut c_void,
    saved_pointer: *const *mut c_void,
) -> c_int {
    let stack = start as usize..end as usize;
    status(native::enter().and_then(|locked| locked.roots().add_stack(stack, saved_pointer as usize)))
}

/// Removes the declared stacks that lie wholly between `start` and `end`. May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C" fn gc_remove_stack(start: *mut c_void, end: *mut c_void) {
    crate::lock::lock().roots().remove_stacks(start as usize..end as usize);
}

/// Makes a word count as a pointer whatever it holds outside `mask`, wherever the collector looks. For NaN-boxing
/// and tags in the top 16 bits, pass 0xffffffffffff. Call it before the first tagged word is made. Plain pointers
/// still count, and so do the tags of an earlier call.
///
/// May wait for the lock. Returns 0, or -1 with ENOMEM, or with EINVAL if the mask lacks a bit of the heap's
/// addresses. Bits 4 to 47 are always enough.
#[unsafe(no_mangle)]
pub extern "C" fn gc_set_pointer_mask(mask: usize) -> c_int {
    match native::enter().map(|locked| locked.set_pointer_mask(mask)) {
        Ok(Ok(())) => 0,
        Ok(Err(_)) => fail(libc::EINVAL),
        Err(_) => fail(libc::ENOMEM),
    }
}
