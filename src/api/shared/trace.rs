//! Which types may be stored in a [`Shared`](super::Shared), and where their pointers are.

use crate::api::Weak;
use core::cell::{Cell, OnceCell, RefCell};
use core::marker::PhantomData;
use core::mem::needs_drop;
use core::sync::atomic;
use derived::Location;
use std::boxed::Box;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, VecDeque};
use std::string::String;
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use std::vec::Vec;

/// A type that can live in the collected heap, with its [`Shared`](crate::Shared) pointers free to form cycles.
/// Derive it.
///
/// ```
/// #![forbid(unsafe_code)]
/// use tidemark::{Lock, Shared, SharedVec, Trace};
///
/// #[derive(Trace)]
/// struct Node {
///     name: String,
///     parent: Lock<Option<Shared<Node>>>,
///     children: SharedVec<Shared<Node>>,
///     #[trace(skip)]
///     log: Option<std::fs::File>,
/// }
/// ```
///
/// A skipped field may have any type that is `Send`. A `Shared` inside it stays a root, so a cycle through it leaks.
///
/// # What does not compile
///
/// A pointer in memory that the collector does not manage:
///
/// ```compile_fail,E0277
/// # use tidemark::{Shared, Trace};
/// #[derive(Trace)]
/// struct Node(Vec<Shared<Node>>);
/// ```
///
/// A pointer in a cell that would let it out of the heap unnoticed:
///
/// ```compile_fail,E0277
/// # use tidemark::{Shared, Trace};
/// #[derive(Trace)]
/// struct Node(std::cell::RefCell<Option<Shared<Node>>>);
/// ```
///
/// A destructor beside a traced field, since it could reach a neighbour that has been dropped. Give the destructor
/// to a field's type instead. A type whose fields are all skipped may have one.
///
/// ```compile_fail,E0119
/// # use tidemark::{Shared, Trace};
/// #[derive(Trace)]
/// struct Node(Shared<Node>);
/// impl Drop for Node {
///     fn drop(&mut self) {}
/// }
/// ```
///
/// A field that cannot be dropped on another thread:
///
/// ```compile_fail,E0277
/// #[derive(tidemark::Trace)]
/// struct Node(#[trace(skip)] std::rc::Rc<u8>);
/// ```
///
/// A pointer that is not aligned:
///
/// ```compile_fail,E0793
/// # use tidemark::{Shared, Trace};
/// #[derive(Trace)]
/// #[repr(C, packed)]
/// struct Node(u8, Shared<Node>);
/// ```
///
/// A borrow, which the object could outlive:
///
/// ```compile_fail,E0597
/// let name = String::from("ebb");
/// tidemark::Shared::new(name.as_str());
/// ```
///
/// # Safety
/// `relocate` must pass its argument to the same fields each time, and do nothing else. Those fields must lie within
/// the value's own bytes, and neither a shared reference nor a destructor may move them out or change them. No
/// destructor may read them, or any other collected object that is not rooted. It must be sound to drop the value on any thread.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in the collected heap",
    note = "derive `Trace` for it, or mark the field `#[trace(skip)]`"
)]
pub unsafe trait Trace: 'static {
    /// Whether dropping the value does more than drop unrooted pointers, which takes nothing.
    #[doc(hidden)]
    const HAS_DESTRUCTOR: bool;

    /// Roots or unroots the value's pointers.
    ///
    /// # Safety
    /// For `Location::Heap`, the value must be in a scanned object, and stay there until it is rooted again.
    /// After `Location::Dead` it may only be dropped.
    #[doc(hidden)]
    #[inline]
    unsafe fn relocate(&mut self, _to: Location) {}
}

/// A type with no [`Shared`](crate::Shared) in it, which a traced field may hold in the standard library's cells and
/// collections. Implementing it for a type that does hold one is safe, but a cycle through that pointer leaks.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be traced inside a standard cell or collection",
    note = "keep `Shared` pointers in a `Lock`, a `SharedVec` or a `SharedMap`",
    note = "if `{Self}` holds none, implement `Leaf` for it, or mark the field `#[trace(skip)]`"
)]
pub trait Leaf: Send + 'static {}

/// What the derived code refers to.
#[doc(hidden)]
pub mod derived {
    /// Where a value is, as far as its pointers are concerned.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Location {
        Heap,
        Anywhere,
        /// In an unreachable object, which is only still to be dropped.
        Dead,
    }

    pub trait TracedTypeMustNotImplementDrop {}

    #[allow(drop_bounds)]
    impl<T: Drop> TracedTypeMustNotImplementDrop for T {}

    pub const fn skipped_needs_drop<T: Send>() -> bool {
        core::mem::needs_drop::<T>()
    }
}

macro_rules! leaves {
    ($($(for[$($parameters:tt)*])? type $type:ty;)*) => {$(
        impl<$($($parameters)*)?> Leaf for $type {}

        // SAFETY: no field is relocated, and a leaf is `Send`.
        unsafe impl<$($($parameters)*)?> Trace for $type {
            const HAS_DESTRUCTOR: bool = needs_drop::<Self>();
        }
    )*};
}

leaves! {
    type (); type bool; type char; type f32; type f64;
    type u8; type u16; type u32; type u64; type u128; type usize;
    type i8; type i16; type i32; type i64; type i128; type isize;
    type atomic::AtomicU8; type atomic::AtomicU16; type atomic::AtomicU32; type atomic::AtomicU64;
    type atomic::AtomicI8; type atomic::AtomicI16; type atomic::AtomicI32; type atomic::AtomicI64;
    type atomic::AtomicBool; type atomic::AtomicUsize; type atomic::AtomicIsize;
    type String; type std::ffi::CString; type std::ffi::OsString; type std::path::PathBuf;
    type core::time::Duration; type std::time::Instant; type std::time::SystemTime; type std::hash::RandomState;
    for[T: ?Sized + Sync + 'static] type &'static T;
    for[T: ?Sized + Send + 'static] type PhantomData<T>;
    for[R: 'static] type fn() -> R;
    for[R: 'static, A: 'static] type fn(A) -> R;
    for[R: 'static, A: 'static, B: 'static] type fn(A, B) -> R;
    for[R: 'static, A: 'static, B: 'static, C: 'static] type fn(A, B, C) -> R;
    for[R: 'static, A: 'static, B: 'static, C: 'static, D: 'static] type fn(A, B, C, D) -> R;
    for[T: Leaf] type core::ops::Range<T>;
    for[T: Leaf] type Cell<T>;
    for[T: Leaf] type RefCell<T>;
    for[T: Leaf] type OnceCell<T>;
    for[T: Leaf] type Mutex<T>;
    for[T: Leaf] type RwLock<T>;
    for[T: Leaf] type OnceLock<T>;
    for[T: ?Sized + Leaf] type Box<T>;
    for[T: ?Sized + Leaf + Sync] type Arc<T>;
    for[T: Leaf] type Vec<T>;
    for[T: Leaf] type VecDeque<T>;
    for[T: Leaf] type BinaryHeap<T>;
    for[T: Leaf] type BTreeSet<T>;
    for[K: Leaf, V: Leaf] type BTreeMap<K, V>;
    for[T: Leaf, S: Send + 'static] type HashSet<T, S>;
    for[K: Leaf, V: Leaf, S: Send + 'static] type HashMap<K, V, S>;
}

impl Leaf for str {}
impl<T: Leaf> Leaf for [T] {}
impl<T: Leaf, const N: usize> Leaf for [T; N] {}
impl<T: Leaf> Leaf for Option<T> {}
impl<T: Leaf, E: Leaf> Leaf for Result<T, E> {}
impl<T: ?Sized + Sync + 'static> Leaf for Weak<T> {}

// SAFETY: no field is relocated. Dropping it changes only atomic counts, and never touches the target.
unsafe impl<T: ?Sized + 'static> Trace for Weak<T> {
    const HAS_DESTRUCTOR: bool = true;
}

// SAFETY: the elements are the array's own bytes, and it adds no destructor.
unsafe impl<T: Trace, const N: usize> Trace for [T; N] {
    const HAS_DESTRUCTOR: bool = T::HAS_DESTRUCTOR;

    #[inline]
    unsafe fn relocate(&mut self, to: Location) {
        for element in self {
            // SAFETY: the element is where the array is.
            unsafe { element.relocate(to) };
        }
    }
}

// SAFETY: the contents are the option's own bytes, and it adds no destructor.
unsafe impl<T: Trace> Trace for Option<T> {
    const HAS_DESTRUCTOR: bool = T::HAS_DESTRUCTOR;

    #[inline]
    unsafe fn relocate(&mut self, to: Location) {
        if let Some(value) = self {
            // SAFETY: the contents are where the option is.
            unsafe { value.relocate(to) };
        }
    }
}

// SAFETY: either variant's contents are the result's own bytes, and it adds no destructor.
unsafe impl<T: Trace, E: Trace> Trace for Result<T, E> {
    const HAS_DESTRUCTOR: bool = T::HAS_DESTRUCTOR || E::HAS_DESTRUCTOR;

    #[inline]
    unsafe fn relocate(&mut self, to: Location) {
        // SAFETY: the contents are where the result is.
        unsafe {
            match self {
                Ok(value) => value.relocate(to),
                Err(error) => error.relocate(to),
            }
        }
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),*))*) => {$(
        impl<$($type: Leaf),*> Leaf for ($($type,)*) {}

        // SAFETY: the fields are the tuple's own bytes, and it adds no destructor.
        unsafe impl<$($type: Trace),*> Trace for ($($type,)*) {
            const HAS_DESTRUCTOR: bool = $($type::HAS_DESTRUCTOR)||*;

            #[inline]
            unsafe fn relocate(&mut self, to: Location) {
                // SAFETY: each field is where the tuple is.
                unsafe { $(self.$index.relocate(to);)* }
            }
        }
    )*};
}

tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// Roots the pointers of a value that is about to leave the heap, or to be lent mutably.
#[inline]
pub(super) fn root(value: &mut impl Trace) {
    // SAFETY: a rooted value may be anywhere.
    unsafe { value.relocate(Location::Anywhere) }
}
