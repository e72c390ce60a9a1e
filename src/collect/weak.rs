//! All weak links, and what the program can do with them.

use super::ephemerons::{Ephemeron, Ephemerons};
use super::links::Links;
use super::targets::Targets;
use crate::heap::Object;
use crate::heap::space::SPACE;
use crate::sys::memory::OutOfMemory;

/// When a weak link is cleared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkKind {
    /// As soon as its target is unreachable, before a finalizer can revive that.
    Short,
    /// When its target is freed.
    Long,
}

/// The weak links of both kinds, and the ephemerons.
pub struct WeakLinks {
    pub(super) short: Links,
    pub(super) long: Links,
    pub ephemerons: Ephemerons,
    pub(super) targets: Targets,
}

impl WeakLinks {
    pub(super) const fn new() -> Self {
        Self {
            short: Links::new(),
            long: Links::new(),
            ephemerons: Ephemerons::new(),
            targets: Targets::new(),
        }
    }

    #[inline(always)]
    pub fn of_kind(&mut self, kind: LinkKind) -> &mut Links {
        match kind {
            LinkKind::Short => &mut self.short,
            LinkKind::Long => &mut self.long,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.short.len() + self.long.len() + self.ephemerons.len()
    }

    /// Adds a short link that is also cleared if its target is uncollectable and the program frees that.
    ///
    /// # Safety
    /// The link must be a word of an object in the heap.
    pub unsafe fn add_reference(&mut self, link: usize, target: usize) -> Result<(), OutOfMemory> {
        let target = SPACE.untag(target);
        self.targets.add(target)?;
        // SAFETY: a link in the heap stays writable until its object dies.
        unsafe { self.short.insert(link, target) }?;
        Ok(())
    }

    /// Makes an ephemeron of a new object. It is also cleared if its key is uncollectable and the program frees that.
    ///
    /// # Safety
    /// `place` must be the start of a collected, pointer-free object that has room, and no other use.
    pub unsafe fn add_ephemeron(
        &mut self,
        place: *mut Ephemeron,
        key: usize,
        value: usize,
    ) -> Result<(), OutOfMemory> {
        self.targets.add(SPACE.untag(key))?;
        // SAFETY: `insert` asks just what the caller has promised.
        unsafe { self.ephemerons.insert(place, key, value) }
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
