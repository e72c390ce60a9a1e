//! Finalizers and weak references.

use super::{fail, status};
use crate::alloc::native;
use crate::collect;
use crate::collect::finalizers::{Finalizer, Order};
use crate::heap::{Kind, Object};
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Acquire;

/// Runs once, after `object` has become unreachable. The object and all that it points to are still whole,
/// and storing a pointer to it revives it. No lock of the collector's is held, so it may allocate.
pub type Finalize = Option<unsafe extern "C-unwind" fn(object: *mut c_void, data: *mut c_void)>;

/// # Safety
/// It must be sound to call the function, on any thread, with the object and the data.
unsafe fn set_finalizer(object: *mut c_void, function: Finalize, data: *mut c_void, order: Order) -> c_int {
    let Some(object) = Object::at(object as usize) else { return fail(libc::EINVAL) };
    let finalizer = function.map(|function| Finalizer { function, data: data as usize, order, offset: 0 });
    native::start();
    // SAFETY: the function suits this object and this data, which the collector keeps until it has run.
    status(unsafe { collect::set_finalizer(object, finalizer) }.map(drop))
}

/// Sets or replaces an object's finalizer; NULL for `finalize` removes it. `data` is kept alive.
///
/// It runs before the finalizers of the objects that this one points to. Those on one cycle run in any
/// order, after the finalizers of the objects that point to the cycle.
///
/// May wait for the lock. Returns 0, or -1 with ENOMEM, or with EINVAL if `object` is not the start of one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_set_finalizer(
    object: *mut c_void,
    finalize: Finalize,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the header requires a function that accepts the object and the data, on any thread.
    unsafe { set_finalizer(object, finalize, data, Order::BeforeOrOnCycle) }
}

/// Like gc_set_finalizer, but it runs in no particular order, so a chain needs only one collection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_set_finalizer_unordered(
    object: *mut c_void,
    finalize: Finalize,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the header requires a function that accepts the object and the data, on any thread.
    unsafe { set_finalizer(object, finalize, data, Order::Any) }
}

/// Finalizers normally run inside calls that may collect. While `deferred`, they run only in
/// gc_run_finalizers, which suits those that take the program's locks. Never blocks.
#[unsafe(no_mangle)]
pub extern "C" fn gc_defer_finalizers(deferred: bool) {
    collect::defer_finalizers(deferred);
}

/// Runs the finalizers that are due on this thread, and returns their number. May wait for the lock.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_run_finalizers() -> usize {
    collect::run_finalizers()
}

/// A reference that does not keep its object alive. It is itself collected when it is no longer reachable.
pub struct Weak(AtomicPtr<c_void>);

/// Makes a weak reference to `pointer`, which may point anywhere into an object.
///
/// May collect. NULL means ENOMEM.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_weak_new(pointer: *mut c_void) -> *mut Weak {
    let Some(weak) = native::allocate(Kind::POINTER_FREE, size_of::<Weak>(), 0) else { return null_mut() };
    // SAFETY: the new object has room, and is a link that lies in the heap.
    let added = native::enter().and_then(|locked| unsafe {
        weak.cast().write(Weak(AtomicPtr::new(pointer)));
        locked.weak_links().add_reference(weak.as_ptr() as usize, pointer as usize)
    });
    if status(added) == 0 { weak.as_ptr().cast() } else { null_mut() }
}

/// The pointer that `weak` was made with. Never blocks. NULL means that its object has become unreachable,
/// even if a finalizer has since revived it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_weak_get(weak: *const Weak) -> *mut c_void {
    // SAFETY: the caller passes null or a weak reference.
    unsafe { weak.as_ref() }.map_or(null_mut(), |weak| weak.0.load(Acquire))
}
