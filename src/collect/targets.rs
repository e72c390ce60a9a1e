//! Uncollectable objects that weak references lead to.
//!
//! Links cannot be looked up by their target. So when the program frees such an object, it stays until the
//! next full collection has gone through the links, and no weak reference comes to name its successor.

use super::ephemerons::Ephemerons;
use super::links::Links;
use super::table::{Table, Verdict};
use crate::heap::{Heap, Object};
use crate::sys::memory::OutOfMemory;

/// Each object's start, and whether the program has freed it. Freed ones are never settled.
pub struct Targets(Table<bool>);

impl Targets {
    pub const fn new() -> Self {
        Self(Table::new())
    }

    /// Records that a weak reference leads to `address`.
    pub fn add(&mut self, address: usize) -> Result<(), OutOfMemory> {
        match Object::containing(address).filter(|object| !object.kind().traits().collected) {
            Some(object) => self.0.insert(object.start, false).map(drop),
            None => Ok(()),
        }
    }

    /// Takes over an object that the program has freed, if it is one of these. Returns whether it is.
    ///
    /// # Safety
    /// The program must not use the object again.
    pub unsafe fn adopt(&mut self, object: Object) -> bool {
        let adopted = self.0.get(object.start).is_some() && self.0.insert(object.start, true).is_ok();
        if adopted {
            // SAFETY: the program has given the object up. It is a root, and must keep nothing meanwhile.
            unsafe { (object.start as *mut u8).write_bytes(0, object.size()) };
        }
        adopted
    }

    /// Clears the links and ephemerons that lead to the freed objects, and frees them. Marking must be complete.
    pub(super) fn release(&mut self, heap: &mut Heap, links: &mut Links, ephemerons: &mut Ephemerons) {
        let mut any = false;
        self.0.review(|start, &mut freed| {
            let Some(object) = Object::at(start).filter(|_| freed) else { return Verdict::Settle };
            object.unmark();
            any = true;
            Verdict::Leave
        });
        if any {
            links.unsettle();
            links.clear_dead(heap.epoch(), true);
            ephemerons.unsettle();
            ephemerons.clear_dead(heap.epoch(), true);
            self.0.review(|start, _| {
                if let Some(object) = Object::at(start) {
                    heap.free(object);
                }
                Verdict::Remove
            });
        }
    }
}
