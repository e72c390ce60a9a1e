//! Growable arrays: a scanned header that never moves, and storage that is replaced as it fills.
//!
//! The storage of numbers and booleans is pointer-free, so the collector never reads it, and no number
//! in it can be mistaken for a pointer.

use std::ptr::NonNull;

use tidemark::Kind;

use super::fault::{Fault, Result};
use super::value::{Value, allocate, allocate_values, copy_values};
use crate::bytecode::Storage;

const SMALLEST_GROWN_CAPACITY: u32 = 4;

#[derive(Clone, Copy)]
pub struct Array(NonNull<Header>);

#[derive(Clone, Copy)]
struct Header {
    elements: NonNull<Value>,
    length: u32,
    capacity: u32,
}

fn kind_of(storage: Storage) -> Kind {
    match storage {
        Storage::Scanned => Kind::SCANNED,
        Storage::PointerFree => Kind::POINTER_FREE,
    }
}

impl Array {
    #[inline]
    pub fn new(storage: Storage, values: &[Value]) -> Result<Array> {
        let elements =
            if values.is_empty() { NonNull::dangling() } else { copy_values(kind_of(storage), values)? };
        // If this collects, `elements` is in a register or on the native stack, and that keeps it.
        let array = Array(allocate(Kind::SCANNED, 0)?);
        array.set_header(Header { elements, length: values.len() as u32, capacity: values.len() as u32 });
        Ok(array)
    }

    #[inline(always)]
    pub fn len(self) -> u32 {
        self.header().length
    }

    /// The address of an element, valid until the array grows.
    #[inline(always)]
    pub fn element(self, index: i64) -> Result<NonNull<Value>> {
        let index = Fault::check_index(index, self.len())?;
        // SAFETY: the storage holds at least `length` values.
        Ok(unsafe { self.header().elements.add(index) })
    }

    #[inline(always)]
    pub fn push(self, storage: Storage, value: Value) -> Result<()> {
        if self.len() == self.header().capacity {
            self.grow(storage)?;
        }
        let header = self.header();
        // SAFETY: the length is now below the capacity.
        unsafe { tidemark::write(header.elements.add(header.length as usize), value) };
        self.set_length(header.length + 1);
        Ok(())
    }

    pub fn pop(self) -> Result<Value> {
        let header = self.header();
        let length = header.length.checked_sub(1).ok_or(Fault::EmptyArray)?;
        self.set_length(length);
        // SAFETY: this was the last element. It is cleared since the collector scans all of the storage.
        Ok(unsafe { header.elements.add(length as usize).replace(0.into()) })
    }

    #[cold]
    fn grow(self, storage: Storage) -> Result<()> {
        let old = self.header();
        let capacity = old.capacity.checked_mul(2).ok_or(Fault::OutOfMemory)?.max(SMALLEST_GROWN_CAPACITY);
        let elements = allocate_values(kind_of(storage), capacity as usize)?;
        // SAFETY: the new storage is separate from the old, which the header keeps, and larger.
        unsafe {
            elements.copy_from_nonoverlapping(old.elements, old.length as usize);
            tidemark::wrote(elements, old.length as usize);
        }
        self.set_header(Header { elements, capacity, ..old });
        Ok(())
    }

    #[inline(always)]
    fn header(self) -> Header {
        // SAFETY: `new` wrote the header, and holding its address keeps it alive.
        unsafe { self.0.read() }
    }

    #[inline(always)]
    fn set_header(self, header: Header) {
        // SAFETY: the header is alive, and no reference to it is ever made.
        unsafe { tidemark::write(self.0, header) }
    }

    #[inline(always)]
    fn set_length(self, length: u32) {
        // SAFETY: the header is alive, and a number needs no barrier.
        unsafe { (*self.0.as_ptr()).length = length }
    }
}
