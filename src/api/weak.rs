//! Weak references.

use super::anchor::Anchor;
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
/// It is cleared before the object's destructor runs: by the last [`Root`] if only those have led to the object, or
/// else by the collection that finds it unreachable.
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
pub struct Weak<T: ?Sized> {
    link: Root<Link<T>>,
    /// The anchor of the root that it was made from.
    anchor: Option<NonNull<Anchor<T>>>,
}

// SAFETY: it gives nothing but handles and pointers to a shared `T`, and the anchor's counts are atomic.
unsafe impl<T: ?Sized + Sync> Send for Weak<T> {}
// SAFETY: every method takes `&self` and changes only atomics.
unsafe impl<T: ?Sized + Sync> Sync for Weak<T> {}

/// A pointer-free object, so that neither field keeps the target.
struct Link<T: ?Sized> {
    /// The target's address, until the collector writes zero here.
    address: AtomicUsize,
    /// Supplies the length of a slice.
    target: NonNull<T>,
}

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
        // The collector owns the link, because only a sweep takes it out of the table.
        Ok(Self { link: Root::of(Gc(link))?, anchor: None })
    }

    pub(super) fn observing(root: &Root<T>) -> Result<Self, OutOfMemory> {
        let mut weak = Self::new(root.object())?;
        root.anchor().add_observer();
        weak.anchor = Some(root.0);
        Ok(weak)
    }

    /// A handle to the object, or `None` if it has become unreachable. Making the handle may allocate.
    pub fn upgrade(&self) -> Result<Option<Root<T>>, OutOfMemory> {
        match self.shared_handle() {
            Some(root) => Ok(Some(root)),
            None => self.linked_object().map(Root::of).transpose(),
        }
    }

    /// A plain pointer to the object, or `None` if it has become unreachable. As after [`Root::gc`], it then takes
    /// a collection to drop the value.
    ///
    /// # Safety
    /// [The promise](Gc#the-promise).
    pub unsafe fn get(&self) -> Option<Gc<T>> {
        if self.anchor().is_some_and(|anchor| !anchor.is_collectors())
            && let Some(root) = self.shared_handle()
        {
            // SAFETY: `root` is a handle.
            unsafe { root.anchor().give_to_collector() };
        }
        self.linked_object()
    }

    /// Whether the object has been found unreachable.
    pub fn is_cleared(&self) -> bool {
        !self.anchor().is_some_and(Anchor::has_handles) && self.linked_object().is_none()
    }

    fn anchor(&self) -> Option<&Anchor<T>> {
        // SAFETY: this reference is among the anchor's observers.
        self.anchor.map(|anchor| unsafe { anchor.as_ref() })
    }

    /// Another handle of the root that this was made from, if that has any left.
    fn shared_handle(&self) -> Option<Root<T>> {
        if self.anchor()?.add_handle() { self.anchor.map(Root) } else { None }
    }

    /// The object, if it is the collector's and still reachable.
    fn linked_object(&self) -> Option<Gc<T>> {
        if self.anchor().is_some_and(|anchor| !anchor.is_collectors()) {
            return None;
        }
        // The pointer is built from the word that was tested, which keeps the object from the load onwards.
        NonZeroUsize::new(self.link.address.load(Acquire))
            .map(|address| Gc(self.link.target.with_addr(address)))
    }
}

impl<T: ?Sized> Clone for Weak<T> {
    fn clone(&self) -> Self {
        if let Some(anchor) = self.anchor() {
            anchor.add_observer();
        }
        Self { link: self.link.clone(), anchor: self.anchor }
    }
}

impl<T: ?Sized> Drop for Weak<T> {
    fn drop(&mut self) {
        if let Some(anchor) = self.anchor {
            // SAFETY: this reference's share ends here.
            unsafe { Anchor::drop_observer(anchor) }
        }
    }
}

impl<T: ?Sized> fmt::Debug for Weak<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Weak").field("is_cleared", &self.is_cleared()).finish()
    }
}
