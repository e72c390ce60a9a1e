//! Values, structs, and the allocation that all objects go through.

use std::ptr::NonNull;

use tidemark::Kind;

use super::array::Array;
use super::closure::Closure;
use super::fault::{Fault, Result};
use super::string::Str;

/// One untagged word. The instruction that reads it knows which field was written.
#[derive(Clone, Copy)]
#[repr(C)]
pub union Value {
    /// Also a `bool`, as 0 or 1.
    pub int: i64,
    pub float: f64,
    pub string: Str,
    pub array: Array,
    /// A struct is nothing but its fields. `None` is `nil`.
    pub fields: Option<NonNull<Value>>,
    pub closure: Option<Closure>,
}

macro_rules! values_from {
    ($($source:ty => $field:ident),*) => {$(
        impl From<$source> for Value {
            #[inline(always)]
            fn from(value: $source) -> Value {
                Value { $field: value.into() }
            }
        }
    )*};
}

values_from!(i64 => int, i32 => int, u32 => int, bool => int, f64 => float);
values_from!(Str => string, Array => array, Closure => closure, NonNull<Value> => fields);

impl Value {
    /// The address of a struct's field.
    ///
    /// # Safety
    /// The value must be `nil`, or a struct that has more than `index` fields.
    #[inline(always)]
    pub unsafe fn field(self, index: u32) -> Result<NonNull<Value>> {
        // SAFETY: the caller's promise.
        unsafe { Ok(self.fields.ok_or(Fault::Nil)?.add(index as usize)) }
    }
}

/// Allocates a `T` and `extra` bytes after it.
///
/// The VM always keeps an object's own address, never only the address just past its end, so it can
/// ask for exact sizes: a struct of two fields takes 16 bytes.
#[inline(always)]
pub fn allocate<T>(kind: Kind, extra: usize) -> Result<NonNull<T>> {
    Ok(tidemark::allocate_exact(kind, size_of::<T>() + extra)?.cast())
}

/// Allocates room for `count` values. Even an empty struct gets an address of its own.
#[inline(always)]
pub fn allocate_values(kind: Kind, count: usize) -> Result<NonNull<Value>> {
    allocate(kind, count.saturating_sub(1) * size_of::<Value>())
}

/// Allocates a copy of `values`.
#[inline(always)]
pub fn copy_values(kind: Kind, values: &[Value]) -> Result<NonNull<Value>> {
    let copy = allocate_values(kind, values.len())?;
    // SAFETY: the copy is new, and has room for all of the values, which the value stack still keeps.
    unsafe {
        copy.as_ptr().copy_from_nonoverlapping(values.as_ptr(), values.len());
        tidemark::wrote(copy, values.len());
    }
    Ok(copy)
}
