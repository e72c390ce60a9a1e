//! Ephemerons, of which weak maps are made.

use super::derived::Location;
use super::{Shared, Trace, out_of_memory};
use crate::alloc::native;
use crate::api::OutOfMemory;
use crate::collect;
use core::fmt;
use core::num::NonZeroUsize;
use core::ptr::NonNull;

/// A key and a value. It never keeps the key, and keeps the value only while the key is reachable in some other way,
/// so the value may point to its key. It may be kept anywhere, and cannot be changed.
///
/// The collection that finds the key unreachable clears it, before either destructor runs.
///
/// ```
/// #![forbid(unsafe_code)]
/// use tidemark::{Ephemeron, Shared};
///
/// let owner = Shared::new(7);
/// let entry = Ephemeron::new(&owner, &Shared::new((owner.clone(), "spring")));
/// tidemark::collect();
/// assert_eq!(entry.value().unwrap().1, "spring");
/// assert!(Shared::ptr_eq(&entry.key().unwrap(), &owner));
/// ```
pub struct Ephemeron<K: ?Sized, V: ?Sized> {
    words: Shared<collect::Ephemeron>,
    /// These supply a slice's length or a trait object's table. Their addresses are not the objects'.
    key: NonNull<K>,
    value: NonNull<V>,
}

// SAFETY: it gives nothing but `Shared` pointers to the key and the value, which these bounds let any thread have.
unsafe impl<K: ?Sized + Sync, V: ?Sized + Sync> Send for Ephemeron<K, V> {}
// SAFETY: a shared reference only loads atomic words, and makes such pointers of them.
unsafe impl<K: ?Sized + Sync, V: ?Sized + Sync> Sync for Ephemeron<K, V> {}

impl<K: ?Sized, V: ?Sized> Ephemeron<K, V> {
    /// Pairs `key` with `value`.
    ///
    /// # Panics
    /// If the heap is full.
    pub fn new(key: &Shared<K>, value: &Shared<V>) -> Self {
        let (key, value) = (key.object(), value.object());
        let words = native::new_ephemeron(key.addr().get(), value.addr().get());
        Self {
            words: Shared::rooting(words.unwrap_or_else(|OutOfMemory| out_of_memory())),
            key: key.with_addr(NonZeroUsize::MAX),
            value: value.with_addr(NonZeroUsize::MAX),
        }
    }

    /// The key, or `None` if it has become unreachable.
    pub fn key(&self) -> Option<Shared<K>> {
        NonZeroUsize::new(self.words.key()).map(|address| Shared::rooting(self.key.with_addr(address)))
    }

    /// The value, or `None` if the key has become unreachable. The result keeps the value even if the key then dies.
    pub fn value(&self) -> Option<Shared<V>> {
        NonZeroUsize::new(self.words.value()).map(|address| Shared::rooting(self.value.with_addr(address)))
    }

    /// Whether the key has been found unreachable.
    pub fn is_cleared(&self) -> bool {
        self.words.key() == 0
    }
}

// SAFETY: the only pointer is `words`, which nothing changes through a shared reference, and there is no destructor.
unsafe impl<K: ?Sized + 'static, V: ?Sized + 'static> Trace for Ephemeron<K, V> {
    const HAS_DESTRUCTOR: bool = false;

    #[inline]
    unsafe fn relocate(&mut self, to: Location) {
        // SAFETY: the field is where the ephemeron is.
        unsafe { self.words.relocate(to) }
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Ephemeron<K, V> {
    fn clone(&self) -> Self {
        Self { words: self.words.clone(), key: self.key, value: self.value }
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for Ephemeron<K, V> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Ephemeron").field("is_cleared", &self.is_cleared()).finish()
    }
}
