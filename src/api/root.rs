//! Roots: the safe handle, and ranges of foreign memory.

use super::{Gc, OutOfMemory, PointerFree, Weak, place};
use crate::alloc::{self, native};
use crate::heap::Kind;
use core::alloc::Layout;
use core::fmt;
use core::ops::{Deref, Range};
use core::ptr::NonNull;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};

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
/// Objects that hold roots of each other are never freed, as with `Arc`. Link them by [`Gc`] or [`Weak`].
pub struct Root<T: ?Sized>(NonNull<Anchor<T>>);

/// An uncollectable object, which the last handle frees.
struct Anchor<T: ?Sized> {
    handles: AtomicUsize,
    object: Gc<T>,
}

// SAFETY: a handle gives only shared access, like `&T`, and the count is atomic.
unsafe impl<T: ?Sized + Sync> Send for Root<T> {}
// SAFETY: the same.
unsafe impl<T: ?Sized + Sync> Sync for Root<T> {}

impl<T: Send + 'static> Root<T> {
    /// Moves `value` to a scanned object. If it has a destructor, that is the object's finalizer: see
    /// [`run_finalizers`](crate::run_finalizers). It may run on another thread, so this does not compile:
    ///
    /// ```compile_fail,E0277
    /// tidemark::Root::new(std::rc::Rc::new(1));
    /// ```
    pub fn new(value: T) -> Result<Self, OutOfMemory> {
        // SAFETY: the pointer is only in locals until the anchor has it, and `T` is `Send`.
        Self::of(unsafe { Gc::new(value) }?)
    }
}

impl<T: ?Sized + PointerFree> Root<T> {
    /// Copies a string, a slice of numbers or the like to an object that is never scanned.
    pub fn copy_of(value: &T) -> Result<Self, OutOfMemory> {
        // SAFETY: the pointer is only in locals until the anchor has it.
        Self::of(unsafe { Gc::copy_of(value) }?)
    }
}

impl<T: ?Sized> Root<T> {
    pub(super) fn of(object: Gc<T>) -> Result<Self, OutOfMemory> {
        let anchor = place(Kind::UNCOLLECTABLE, Layout::new::<Anchor<T>>())?.cast();
        // SAFETY: the place is new, and fit for an anchor.
        unsafe { anchor.write(Anchor { handles: AtomicUsize::new(1), object }) };
        Ok(Self(anchor))
    }

    /// A plain pointer to the object, which may outlive the handle.
    ///
    /// # Safety
    /// [The promise](Gc#the-promise).
    pub unsafe fn gc(this: &Self) -> Gc<T> {
        this.anchor().object
    }

    /// A reference that does not keep the object.
    pub fn downgrade(this: &Self) -> Result<Weak<T>, OutOfMemory> {
        Weak::new(this.anchor().object)
    }

    fn anchor(&self) -> &Anchor<T> {
        // SAFETY: the anchor lives as long as any handle.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> Deref for Root<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.anchor().object
    }
}

impl<T: ?Sized> Clone for Root<T> {
    fn clone(&self) -> Self {
        // The count has 64 bits, so even forgotten handles cannot wrap it.
        self.anchor().handles.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

impl<T: ?Sized> Drop for Root<T> {
    fn drop(&mut self) {
        if self.anchor().handles.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this was the last handle.
            let _ = unsafe { alloc::free(self.0.as_ptr() as usize) };
        }
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Root<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, out)
    }
}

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
    native::enter()?.roots().registered.insert(range.start as usize..range.end as usize, 0)
}

/// Stops scanning the added ranges that lie wholly within `range`.
///
/// # Safety
/// No object that is kept only from there may be used again.
pub unsafe fn remove_roots<T>(range: Range<*const T>) {
    crate::lock::lock().roots().registered.remove_within(range.start as usize..range.end as usize);
}
