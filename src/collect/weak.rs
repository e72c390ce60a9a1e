//! All weak links, and what the program can do with them.

use super::links::Links;
use super::targets::Targets;
use crate::heap::Object;
use crate::sys::memory::OutOfMemory;

/// When a weak link is cleared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkKind {
    /// As soon as its target is unreachable, before a finalizer can revive that.
    Short,
    /// When its target is freed.
    Long,
}

/// The weak links of both kinds.
pub struct WeakLinks {
    pub(super) short: Links,
    pub(super) long: Links,
    pub(super) targets: Targets,
}

impl WeakLinks {
    pub(super) const fn new() -> Self {
        Self { short: Links::new(), long: Links::new(), targets: Targets::new() }
    }

    #[inline(always)]
    pub fn of_kind(&mut self, kind: LinkKind) -> &mut Links {
        match kind {
            LinkKind::Short => &mut self.short,
            LinkKind::Long => &mut self.long,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    /// Adds a short link that is also cleared if its target is uncollectable and the program frees that.
    ///
    /// # Safety
    /// The link must be a word of an object in the heap.
    pub unsafe fn add_reference(&mut self, link: usize, target: usize) -> Result<(), OutOfMemory> {
        self.targets.add(target)?;
        // SAFETY: a link in the heap stays writable until its object dies.
        unsafe { self.short.insert(link, target) }?;
        Ok(())
    }

    /// Forgets the links in an uncollectable object that the program frees. Returns true if a weak reference may
    /// lead there, in which case a later collection frees the object and the caller must not.
    ///
    /// # Safety
    /// The program must not use the object again.
    pub unsafe fn take_over_freed(&mut self, object: Object) -> bool {
        self.short.remove_within(object.range());
        self.long.remove_within(object.range());
        // SAFETY: the caller gives the object up.
        unsafe { self.targets.adopt(object) }
    }
}
