//! Roots: the safe handle, and ranges of foreign memory.

use super::anchor::{Anchor, Owner};
use super::{Gc, OutOfMemory, PointerFree, Weak, finalize};
use crate::alloc::native;
use core::mem::needs_drop;
use core::ops::{Deref, Range};
use core::ptr::NonNull;

/// A handle that keeps a collected `T` alive from anywhere, whichever the global allocator is. It needs no
/// `unsafe`.
///
/// ```
/// use tidemark::Root;
///
/// let names = vec![Root::copy_of("ebb")?, Root::copy_of("flood")?];
/// tidemark::collect();
/// assert_eq!(&*names[1], "flood");
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
///
/// A reference cannot outlive its handle:
///
/// ```compile_fail,E0505
/// let root = tidemark::Root::new(1).unwrap();
/// let number: &i32 = &root;
/// drop(root);
/// assert_eq!(*number, 1);
/// ```
///
/// As with `Arc`, the last handle drops the value, unless [`Root::gc`] has left that to the collector.
/// Objects that hold roots of each other are never freed. Link them by `Shared`, [`Gc`] or [`Weak`].
pub struct Root<T: ?Sized>(pub(super) NonNull<Anchor<T>>);

// SAFETY: a handle gives only shared access, like `&T`, and the count is atomic.
unsafe impl<T: ?Sized + Sync> Send for Root<T> {}
// SAFETY: threads that share a handle get only `&T`, and change only the atomic count.
unsafe impl<T: ?Sized + Sync> Sync for Root<T> {}

impl<T: Send + 'static> Root<T> {
    /// Moves `value` to a scanned object. No other value's destructor runs meanwhile.
    ///
    /// The value may be dropped on another thread, so this does not compile:
    ///
    /// ```compile_fail,E0277
    /// tidemark::Root::new(std::rc::Rc::new(1));
    /// ```
    pub fn new(value: T) -> Result<Self, OutOfMemory> {
        let object = finalize::place_for::<T>()?;
        let owner = if needs_drop::<T>() { Owner::AnchorWithDestructor } else { Owner::Anchor };
        let anchor = Anchor::new(Gc(object), owner)?;
        // SAFETY: the place is new and fit for a `T`, and no handle exists yet.
        unsafe { super::write(object, value) };
        Ok(Self(anchor))
    }
}

impl<T: ?Sized + PointerFree> Root<T> {
    /// Copies a string, a slice of numbers or the like to an object that is never scanned.
    pub fn copy_of(value: &T) -> Result<Self, OutOfMemory> {
        Anchor::new(Gc::place_copy(value)?, Owner::Anchor).map(Self)
    }
}

impl<T: ?Sized> Root<T> {
    /// A handle to an object that is the collector's.
    pub(super) fn of(object: Gc<T>) -> Result<Self, OutOfMemory> {
        Anchor::new(object, Owner::Collector).map(Self)
    }

    /// A plain pointer to the object, which may outlive the handle. From now on it takes a collection to drop the
    /// value. Like every way of getting a `Gc`, this may [run destructors](crate::run_finalizers).
    ///
    /// # Safety
    /// [The promise](Gc#the-promise).
    pub unsafe fn gc(this: &Self) -> Gc<T> {
        finalize::drop_due();
        // SAFETY: `this` is a handle.
        unsafe { this.anchor().give_to_collector() };
        this.object()
    }

    /// A reference that does not keep the object.
    pub fn downgrade(this: &Self) -> Result<Weak<T>, OutOfMemory> {
        Weak::observing(this)
    }

    pub(super) fn anchor(&self) -> &Anchor<T> {
        // SAFETY: the anchor lives as long as any handle.
        unsafe { self.0.as_ref() }
    }

    /// The object, for as long as the handle lives.
    pub(super) fn object(&self) -> Gc<T> {
        // SAFETY: `self` is a handle.
        unsafe { self.anchor().object() }
    }
}

impl<T: ?Sized> Deref for Root<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the anchor keeps the object for as long as the handle is borrowed.
        unsafe { self.object().0.as_ref() }
    }
}

impl<T: ?Sized> Clone for Root<T> {
    fn clone(&self) -> Self {
        self.anchor().add_handle();
        Self(self.0)
    }
}

impl<T: ?Sized> Drop for Root<T> {
    fn drop(&mut self) {
        // SAFETY: this handle ends here.
        unsafe { Anchor::drop_handle(self.0) }
    }
}

super::forward::forward_traits!(Root);

/// Scans a range of memory, such as a mapping or a buffer from another allocator, until [`remove_roots`].
///
/// ```
/// use tidemark::Gc;
///
/// let mut table: Vec<Option<Gc<u32>>> = vec![None; 64];
/// // SAFETY: the vector neither grows nor dies while it is a root, and no pointer in it is used afterwards.
/// unsafe {
///     tidemark::add_roots(table.as_ptr_range())?;
///     table[3] = Some(Gc::new(42)?);
///     tidemark::collect();
///     assert_eq!(*table[3].unwrap(), 42);
///     tidemark::remove_roots(table.as_ptr_range());
/// }
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
///
/// # Safety
/// The memory must stay readable until it is removed.
pub unsafe fn add_roots<T>(range: Range<*const T>) -> Result<(), OutOfMemory> {
    native::enter()?.roots().add_range(range.start as usize..range.end as usize)
}

/// Stops scanning the added ranges that lie wholly within `range`.
///
/// # Safety
/// No object that is kept only from there may be used again.
pub unsafe fn remove_roots<T>(range: Range<*const T>) {
    crate::lock::lock().roots().remove_ranges(range.start as usize..range.end as usize);
}
