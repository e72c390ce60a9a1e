//! A growable array in memory of its own, which is neither `malloc`'s nor scanned.

use crate::sys::memory::{self, OutOfMemory};
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

/// Like `Vec`, but growth can fail, and moves pages instead of copying them.
pub struct Array<T: Copy> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
}

// SAFETY: the array owns its mapping and its elements.
unsafe impl<T: Copy + Send> Send for Array<T> {}

impl<T: Copy> Array<T> {
    pub const fn new() -> Self {
        Self { start: NonNull::dangling(), len: 0, capacity: 0 }
    }

    /// Makes room for `more` elements beyond the present ones.
    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<(), OutOfMemory> {
        if more <= self.spare() { Ok(()) } else { self.grow(more) }
    }

    #[cold]
    fn grow(&mut self, more: usize) -> Result<(), OutOfMemory> {
        let wanted = self.len.saturating_add(more).max(2 * self.capacity);
        let bytes = wanted
            .checked_mul(size_of::<T>())
            .and_then(|n| n.checked_next_multiple_of(memory::system_page()));
        let bytes = bytes.ok_or(OutOfMemory)?;
        let start = match self.capacity {
            0 => memory::map(bytes)?,
            // SAFETY: the mapping is ours, and `&mut self` excludes references into it.
            _ => unsafe { memory::remap(self.start.cast(), self.capacity * size_of::<T>(), bytes)? },
        };
        (self.start, self.capacity) = (start.cast(), bytes / size_of::<T>());
        Ok(())
    }

    /// How many elements can be added without growing.
    #[inline]
    pub fn spare(&self) -> usize {
        self.capacity - self.len
    }

    #[inline]
    pub fn push(&mut self, value: T) -> Result<(), OutOfMemory> {
        self.reserve(1)?;
        // SAFETY: there is room for one more.
        unsafe { self.start.add(self.len).write(value) };
        self.len += 1;
        Ok(())
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let last = *self.last()?;
        self.len -= 1;
        Some(last)
    }

    pub fn extend_from_slice(&mut self, values: &[T]) -> Result<(), OutOfMemory> {
        self.reserve(values.len())?;
        // SAFETY: there is room for the values, and `&mut self` rules out that they lie in the array.
        unsafe { self.end().copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        self.len += values.len();
        Ok(())
    }

    /// Appends copies of `value` until there are `len` elements.
    pub fn extend_to(&mut self, len: usize, value: T) -> Result<(), OutOfMemory> {
        self.reserve(len.saturating_sub(self.len))?;
        (self.len..len).try_for_each(|_| self.push(value))
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Keeps the elements for which `keep` is true, in order.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len {
            if keep(&mut self[index]) {
                self[kept] = self[index];
                kept += 1;
            }
        }
        self.len = kept;
    }

    /// Gives back the memory beyond the present elements, or beyond `capacity` if that is more.
    pub fn shrink_to(&mut self, capacity: usize) {
        let bytes = (capacity.max(self.len).max(1) * size_of::<T>()).next_multiple_of(memory::system_page());
        let old = self.capacity * size_of::<T>();
        if bytes < old
            // SAFETY: the mapping is ours, `&mut self` rules out references into it, and only unused elements are cut off.
            && let Ok(start) = unsafe { memory::remap(self.start.cast(), old, bytes) }
        {
            (self.start, self.capacity) = (start.cast(), bytes / size_of::<T>());
        }
    }

    /// Where the next element would go.
    #[inline]
    pub fn end(&mut self) -> *mut T {
        // SAFETY: `len` is within the mapping.
        unsafe { self.start.as_ptr().add(self.len) }
    }

    /// Adopts the elements that were written from [`Array::end`] up to `end`.
    ///
    /// # Safety
    /// They must be initialised and within the reserved room.
    #[inline]
    pub unsafe fn set_end(&mut self, end: *mut T) {
        // SAFETY: `end` lies within the same mapping, at or after its start.
        self.len = unsafe { end.offset_from_unsigned(self.start.as_ptr()) };
    }
}

impl<T: Copy> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` elements are initialised.
        unsafe { core::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Copy> DerefMut for Array<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` elements are initialised, and `&mut self` makes the borrow exclusive.
        unsafe { core::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Copy> Drop for Array<T> {
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the mapping is ours and ends here.
            unsafe { memory::unmap(self.start.as_ptr() as usize, self.capacity * size_of::<T>()) };
        }
    }
}
