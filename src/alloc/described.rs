//! Allocating objects that have a layout.

use super::native;
use crate::heap::layout::{Layout, TRAILER, trailer};
use crate::heap::{Kind, Object};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

/// A copy of a layout in the heap, which lives while the program or an object refers to it.
pub fn keep(layout: Layout) -> Option<&'static Layout<'static>> {
    let bytes = size_of::<Layout>() + size_of_val(layout.offsets);
    let copy = native::allocate(Kind::POINTER_FREE, bytes, 0)?.cast::<Layout>();
    // SAFETY: the new object has room for the layout and then its offsets.
    unsafe {
        let offsets = copy.add(1).cast::<usize>().as_ptr();
        offsets.copy_from_nonoverlapping(layout.offsets.as_ptr(), layout.offsets.len());
        copy.write(Layout {
            size: layout.size,
            offsets: core::slice::from_raw_parts(offsets, layout.offsets.len()),
        });
        Some(copy.as_ref())
    }
}

/// Allocates `size` zeroed bytes, aligned to 16, that hold elements with this layout.
#[inline]
pub fn allocate(layout: &'static Layout<'static>, size: usize) -> Option<NonNull<u8>> {
    let start = native::allocate(Kind::DESCRIBED, size.saturating_add(TRAILER), 0)?;
    let object = Object::at(start.as_ptr() as usize)?;
    // SAFETY: the trailer lies in the new object's slot.
    unsafe { trailer(object.start, object.size()).write(Some(layout)) };
    // A signal can stop the thread anywhere, so the layout must be in place before the first pointer is.
    compiler_fence(SeqCst);
    Some(start)
}
