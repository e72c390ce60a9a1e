//! Allocating objects that have a layout.

use super::native;
use crate::heap::layout::{self, Layout, TRAILER};
use crate::heap::{Kind, Object};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

/// A copy of a layout in the heap, which lives while the program or an object refers to it.
pub fn keep(layout: Layout) -> Option<&'static Layout<'static>> {
    let place = native::allocate(Kind::POINTER_FREE, layout.copy_size(), 0)?;
    // SAFETY: the new object has the room, and lives while anything refers to it.
    Some(unsafe { layout.copy_to(place) })
}

/// Allocates `size` zeroed bytes, aligned to 16, that hold elements with this layout.
#[inline]
pub fn allocate(layout: &'static Layout<'static>, size: usize) -> Option<NonNull<u8>> {
    let start = native::allocate(Kind::DESCRIBED, size.saturating_add(TRAILER), 0)?;
    let object = Object::at(start.as_ptr() as usize)?;
    // SAFETY: the new object is of the described kind.
    unsafe { layout::attach(object, layout) };
    // A signal can stop the thread anywhere, so the layout must be in place before the first pointer is.
    compiler_fence(SeqCst);
    Some(start)
}
