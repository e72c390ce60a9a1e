//! Weak references.

use super::{Gc, OutOfMemory, Root, place};
use crate::alloc::native;
use crate::heap::Kind;
use core::alloc::Layout;
use core::fmt;
use core::num::NonZeroUsize;
use core::ptr::NonNull;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Acquire;

/// A reference that does not keep its object alive. Like a [`Root`], it may be stored anywhere.
///
/// It is cleared by the collection that finds the object unreachable, before the object's destructor runs.
///
/// ```
/// use tidemark::Root;
///
/// let root = Root::new(5)?;
/// let weak = Root::downgrade(&root)?;
/// tidemark::collect();
/// assert_eq!(weak.upgrade()?.as_deref(), Some(&*root));
/// # Ok::<(), tidemark::OutOfMemory>(())
/// ```
pub struct Weak<T: ?Sized>(Root<Link<T>>);

/// A pointer-free object, so that neither field keeps the target.
struct Link<T: ?Sized> {
    /// The target's address, until the collector writes zero here.
    address: AtomicUsize,
    /// Supplies the length of a slice.
    target: NonNull<T>,
}

// SAFETY: a link gives nothing but a `Gc<T>`, and only the collector writes it.
unsafe impl<T: ?Sized + Sync> Sync for Link<T> {}

impl<T: ?Sized> Weak<T> {
    /// A weak reference to the object. See also [`Root::downgrade`].
    pub fn new(Gc(target): Gc<T>) -> Result<Self, OutOfMemory> {
        let link = place(Kind::POINTER_FREE, Layout::new::<Link<T>>())?.cast::<Link<T>>();
        let locked = native::enter()?;
        let address = target.addr().get();
        // SAFETY: the place is new and fit for a link, and a link in the heap may be left to die there.
        unsafe {
            link.write(Link { address: AtomicUsize::new(address), target });
            locked.weak_links().add_reference(link.as_ref().address.as_ptr() as usize, address)?;
        }
        drop(locked);
        Root::of(Gc(link)).map(Self)
    }

    /// A handle to the object, or `None` if it has become unreachable. Making the handle allocates.
    pub fn upgrade(&self) -> Result<Option<Root<T>>, OutOfMemory> {
        // SAFETY: the pointer is only in locals until the handle has it.
        unsafe { self.get() }.map(Root::of).transpose()
    }

    /// A plain pointer to the object, or `None` if it has become unreachable.
    ///
    /// # Safety
    /// [The promise](Gc#the-promise).
    pub unsafe fn get(&self) -> Option<Gc<T>> {
        // The pointer is built from the word that was tested, which keeps the object from the load onwards.
        NonZeroUsize::new(self.0.address.load(Acquire)).map(|address| Gc(self.0.target.with_addr(address)))
    }

    /// Whether a collection has found the object unreachable.
    pub fn is_cleared(&self) -> bool {
        self.0.address.load(Acquire) == 0
    }
}

impl<T: ?Sized> Clone for Weak<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> fmt::Debug for Weak<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Weak").field("is_cleared", &self.is_cleared()).finish()
    }
}
