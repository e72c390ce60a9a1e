//! Objects whose pointers are listed in a layout.
//!
//! They all have one kind, so there can be any number of layouts. The last word of an object's slot holds
//! the address of its layout, and also serves as the pad byte.

use super::tracer::Tracer;
use super::{Kind, Object};
use crate::sys::WORD;

/// The bytes at the end of a slot that are not the program's.
pub const TRAILER: usize = WORD;

/// Where the pointers are in one element. An object is a row of such elements.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub size: usize,
    pub offsets: &'a [usize],
}

impl<'a> Layout<'a> {
    /// `None` unless each offset names a word that is aligned, and within the element, in every element.
    pub const fn new(size: usize, offsets: &'a [usize]) -> Option<Self> {
        let mut rest = offsets;
        while let [offset, others @ ..] = rest {
            if !size.is_multiple_of(WORD) || !offset.is_multiple_of(WORD) || *offset >= size {
                return None;
            }
            rest = others;
        }
        Some(Self { size, offsets })
    }
}

/// Where a slot keeps its layout.
pub fn trailer(start: usize, slot_size: usize) -> *mut Option<&'static Layout<'static>> {
    (start + slot_size - TRAILER) as *mut _
}

/// The layout of a described object, or `None` for any other object.
pub fn of(object: Object) -> Option<&'static Layout<'static>> {
    // SAFETY: an object of this kind has a trailer.
    (object.kind() == Kind::DESCRIBED).then(|| unsafe { trailer(object.start, object.size()).read() })?
}

/// Reports an object's layout, and the pointers that it lists.
///
/// # Safety
/// The arguments must be a slot of the described kind.
pub unsafe extern "C" fn trace(object: *const usize, bytes: usize, tracer: &mut Tracer) {
    // SAFETY: the slot has a trailer, which is zero until the layout is written.
    let Some(layout) = (unsafe { trailer(object as usize, bytes).read() }) else { return };
    tracer.visit(core::ptr::from_ref(layout) as usize);
    if layout.offsets.is_empty() {
        return;
    }
    // The last element may be cut short, if the object was resized.
    let end = bytes - TRAILER;
    for element in (0..end).step_by(layout.size) {
        for offset in layout.offsets.iter().filter(|&&offset| offset < end - element) {
            // SAFETY: the word is aligned and lies in the slot.
            tracer.visit(unsafe { object.byte_add(element + offset).read_volatile() });
        }
    }
}
