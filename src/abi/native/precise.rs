//! Objects that are traced precisely: by a list of offsets, or by a function.

use super::fail;
use crate::abi::or_null;
use crate::alloc::{PAD, described, native};
use crate::heap::Kind;
use crate::heap::kind::{KINDS, Tracing};
use crate::heap::layout::Layout;
use crate::heap::tracer::{TraceFn, Tracer};
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

/// Where the pointers are in a structure. It is collected when neither the program nor an object needs it.
pub struct OpaqueLayout;

/// What a tracing function reports pointers to.
pub struct OpaqueTracer;

/// Calls gc_visit for each pointer in `object`, which has at least the `size` bytes that were asked for.
///
/// It runs while the program is stopped, perhaps on several threads at once, and may see an object that is
/// half written, or zero but for its first word. It must read only the object and constant data, call nothing
/// else of the collector's, and not allocate, lock or use a thread-local.
pub type Trace = Option<unsafe extern "C" fn(object: *const c_void, size: usize, tracer: *mut OpaqueTracer)>;

fn invalid<T>() -> *mut T {
    fail(libc::EINVAL);
    null_mut()
}

/// Describes a structure of `size` bytes whose only pointers are at the `count` byte offsets in `offsets`,
/// which is copied. There may be any number of layouts.
///
/// May collect. NULL means ENOMEM, or EINVAL if a pointer would be misaligned or outside the structure.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn gc_layout_new(
    size: usize,
    offsets: *const usize,
    count: usize,
) -> *const OpaqueLayout {
    let offsets = match count {
        0 => &[],
        _ if offsets.is_null() => return invalid(),
        // SAFETY: the caller passes that many offsets.
        _ => unsafe { core::slice::from_raw_parts(offsets, count) },
    };
    let Some(layout) = Layout::new(size, offsets) else { return invalid() };
    or_null(described::keep(layout).map(|kept| core::ptr::NonNull::from(kept).cast())).cast()
}

/// Like gc_calloc, for `count` structures in which only the pointers that `layout` lists keep objects alive.
/// The object takes one more word. NULL with EINVAL means that `layout` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn gc_malloc_layout(layout: *const OpaqueLayout, count: usize) -> *mut c_void {
    // SAFETY: the caller passes null, or what `gc_layout_new` returned.
    let Some(layout) = (unsafe { layout.cast::<Layout>().as_ref() }) else { return invalid() };
    or_null(described::allocate(layout, layout.size().saturating_mul(count)))
}

/// Defines a kind of object whose pointers `trace` finds, for tagged values and unions. Never blocks.
/// Returns the kind, or -1 with EINVAL if `trace` is NULL, or with ENOMEM if there are about fifty already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_kind_new(trace: Trace) -> c_int {
    // SAFETY: the two function types differ only in what their pointers point to.
    let Some(trace) = (unsafe { core::mem::transmute::<Trace, Option<TraceFn>>(trace) }) else {
        return fail(libc::EINVAL);
    };
    // SAFETY: the header requires a function that reads only the object and constant data, on any thread.
    unsafe { Kind::with_tracer(trace) }.map_or_else(|| fail(libc::ENOMEM), |kind| kind.index() as c_int)
}

/// Like gc_malloc, for a kind that gc_kind_new returned. NULL with EINVAL means that `kind` is not one.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn gc_malloc_kind(kind: c_int, size: usize) -> *mut c_void {
    let kind = usize::try_from(kind).ok().filter(|&index| index < KINDS).map(Kind::from_index);
    match kind.filter(|&kind| matches!(kind.traits().tracing, Tracing::Pure(_))) {
        Some(kind) => or_null(native::allocate(kind, size, PAD)),
        None => invalid(),
    }
}

/// Keeps the object that `pointer` points into, and ignores any other value. Only a tracing function may
/// call it. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_visit(tracer: *mut OpaqueTracer, pointer: *const c_void) {
    // SAFETY: the caller passes the tracer that it was given.
    unsafe { (*tracer.cast::<Tracer>()).visit(pointer as usize) }
}
