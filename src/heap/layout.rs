//! Objects whose pointers are listed in a layout.
//!
//! They all have one kind, so there can be any number of layouts. The last word of an object's slot holds
//! the address of its layout, and also serves as the pad byte.

use super::tracer::Tracer;
use super::window::read_racy;
use super::{Kind, Object};
use crate::sys::WORD;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// The bytes at the end of a slot that are not the program's.
pub const TRAILER: usize = WORD;

/// Where the pointers are in one element. An object is a row of such elements.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    size: usize,
    offsets: &'a [usize],
    /// Whether the offsets ascend, so that the ones in a piece of a huge element can be found quickly.
    is_sorted: bool,
}

impl<'a> Layout<'a> {
    /// `None` unless each offset names a word that is aligned, and within the element, in every element.
    pub const fn new(size: usize, offsets: &'a [usize]) -> Option<Self> {
        let mut is_sorted = true;
        let mut index = 0;
        while index < offsets.len() {
            let offset = offsets[index];
            if !size.is_multiple_of(WORD) || !offset.is_multiple_of(WORD) || offset >= size {
                return None;
            }
            is_sorted &= index == 0 || offsets[index - 1] <= offset;
            index += 1;
        }
        Some(Self { size, offsets, is_sorted })
    }

    /// The size of an element.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The bytes that [`Layout::copy_to`] writes.
    pub fn copy_size(&self) -> usize {
        size_of::<Self>() + size_of_val(self.offsets)
    }

    /// Writes a copy of the layout, followed by its offsets.
    ///
    /// # Safety
    /// `place` must be aligned, have room for [`Layout::copy_size`], and last while the copy is used.
    pub unsafe fn copy_to(&self, place: NonNull<u8>) -> &'static Layout<'static> {
        let copy = place.cast::<Layout>();
        // SAFETY: the caller's room holds the layout and then its offsets.
        unsafe {
            let first = copy.add(1).cast::<usize>().as_ptr();
            first.copy_from_nonoverlapping(self.offsets.as_ptr(), self.offsets.len());
            let offsets = core::slice::from_raw_parts_mut(first, self.offsets.len());
            offsets.sort_unstable();
            copy.write(Layout { size: self.size, offsets, is_sorted: true });
            copy.as_ref()
        }
    }

    /// Reports the pointers of the element at `element` that lie in `part`, which ends beyond `element`.
    ///
    /// # Safety
    /// `part` must be readable.
    #[inline(always)]
    unsafe fn trace_element(&self, element: usize, part: &Range<usize>, tracer: &mut Tracer) {
        let wanted = part.start.saturating_sub(element)..part.end - element;
        let mut offsets = self.offsets;
        if self.is_sorted && wanted.start > 0 {
            offsets = &offsets[offsets.partition_point(|&offset| offset < wanted.start)..];
        }
        for offset in offsets {
            if wanted.contains(offset) {
                // SAFETY: the word lies in `part`.
                tracer.visit(unsafe { read_racy(element + offset) });
            } else if self.is_sorted {
                break;
            }
        }
    }
}

/// Where a slot keeps the address of its layout, which is null until [`attach`].
///
/// # Safety
/// The slot must be of the described kind.
#[inline(always)]
unsafe fn trailer<'a>(slot: &Range<usize>) -> &'a AtomicPtr<Layout<'static>> {
    // SAFETY: the word is aligned and in the heap, and the program does not use it.
    unsafe { AtomicPtr::from_ptr((slot.end - TRAILER) as *mut _) }
}

/// Gives a new object its layout.
///
/// # Safety
/// The object must be of the described kind.
#[inline]
pub unsafe fn attach(object: Object, layout: &'static Layout<'static>) {
    // SAFETY: the caller vouches for the kind.
    unsafe {
        let (trailer, layout) = (trailer(&object.range()), core::ptr::from_ref(layout).cast_mut());
        trailer.store(layout, Release);
        super::cards::wrote_word(trailer.as_ptr() as usize, layout as usize);
    }
}

/// The layout of a described object, or `None` for any other object.
pub fn of(object: Object) -> Option<&'static Layout<'static>> {
    if object.kind() != Kind::DESCRIBED {
        return None;
    }
    // SAFETY: the object is of the described kind, and keeps its layout alive.
    unsafe { trailer(&object.range()).load(Acquire).as_ref() }
}

/// Reports an object's layout, and the pointers that it lists in `part` of the object.
///
/// # Safety
/// `slot` must be of the described kind, and `part` must lie in it.
pub unsafe fn trace(slot: Range<usize>, part: Range<usize>, tracer: &mut Tracer) {
    // SAFETY: the slot is of the described kind, and no layout is freed while marking goes on.
    let Some(layout) = (unsafe { trailer(&slot).load(Acquire).as_ref() }) else { return };
    tracer.visit(core::ptr::from_ref(layout) as usize);
    if layout.offsets.is_empty() {
        return;
    }
    // The last element may be cut short, if the object was resized.
    let part = part.start..part.end.min(slot.end - TRAILER);
    let mut element = element_containing(slot.start, layout.size, part.start);
    while element < part.end {
        // SAFETY: the part lies in the slot.
        unsafe { layout.trace_element(element, &part, tracer) };
        element = element.saturating_add(layout.size);
    }
}

/// The start of the element that contains `address`, in an array at `array` with elements of `stride` bytes.
#[inline(always)]
pub fn element_containing(array: usize, stride: usize, address: usize) -> usize {
    // Most objects are traced whole, and are spared the division.
    if address == array { array } else { address - (address - array) % stride }
}
