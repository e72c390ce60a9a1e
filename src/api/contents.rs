//! What a type can say about the pointers in it.

use core::cell::Cell;
use core::ptr::NonNull;

/// A type that lists its pointers, so that its other fields are never mistaken for them.
///
/// ```
/// use std::mem::offset_of;
/// use tidemark::{Described, Gc};
///
/// struct Entry {
///     hash: u64,
///     next: Option<Gc<Entry>>,
/// }
///
/// // SAFETY: `next` is the only pointer.
/// unsafe impl Described for Entry {
///     const POINTERS: &[usize] = &[offset_of!(Entry, next)];
/// }
///
/// // SAFETY: the pointers are kept only in local variables and in `next`.
/// let chain = unsafe {
///     let last = Gc::described(Entry { hash: 2, next: None })?;
///     Gc::described(Entry { hash: 1, next: Some(last) })?
/// };
/// tidemark::collect();
/// assert_eq!(chain.next.unwrap().hash, 2);
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
///
/// An offset that cannot be right does not compile:
///
/// ```compile_fail,E0080
/// # use tidemark::{Described, Gc};
/// struct Word(usize);
/// unsafe impl Described for Word {
///     const POINTERS: &[usize] = &[8];
/// }
/// let _ = unsafe { Gc::described(Word(0)) };
/// ```
///
/// # Safety
/// Every word that can hold the address of a collected object must be listed. For a `Gc<str>` or a `Gc<[T]>`
/// that is both of its words, as Rust does not say which comes first.
pub unsafe trait Described: 'static {
    /// The byte offsets of the words that can hold an object's address. One that holds something else at times does no harm.
    const POINTERS: &[usize];
}

/// Plain data, which the collector never needs to scan: numbers, strings, and arrays and slices of them.
///
/// # Safety
/// The type must hold no pointer to a collected object, and a copy of its bytes must be a valid value.
/// Implement [`Plain`] rather than this.
pub unsafe trait PointerFree: 'static {
    /// A pointer to a value at `address` that has the length of `like`.
    #[doc(hidden)]
    fn at(address: NonNull<u8>, like: &Self) -> NonNull<Self>;
}

/// A sized type that is [`PointerFree`], as are slices of it.
///
/// # Safety
/// The type must hold no pointer to a collected object, and a copy of its bytes must be a valid value.
pub unsafe trait Plain: 'static + Sized {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: it is not a pointer, and it is `Copy`.
        unsafe impl Plain for $type {}
    )*};
}

plain!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64, bool, char);

// SAFETY: it holds nothing but `T`s.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}
// SAFETY: it holds nothing but a `T`, and no other thread can write that during the copy.
unsafe impl<T: Plain> Plain for Cell<T> {}

// SAFETY: `Plain` makes the same promise.
unsafe impl<T: Plain> PointerFree for T {
    fn at(address: NonNull<u8>, _: &T) -> NonNull<T> {
        address.cast()
    }
}

// SAFETY: it holds nothing but `T`s.
unsafe impl<T: Plain> PointerFree for [T] {
    fn at(address: NonNull<u8>, like: &[T]) -> NonNull<[T]> {
        NonNull::slice_from_raw_parts(address.cast(), like.len())
    }
}

// SAFETY: it holds nothing but bytes.
unsafe impl PointerFree for str {
    fn at(address: NonNull<u8>, like: &str) -> NonNull<str> {
        // SAFETY: the address is not null.
        unsafe { NonNull::new_unchecked(<[u8]>::at(address, like.as_bytes()).as_ptr() as *mut str) }
    }
}
