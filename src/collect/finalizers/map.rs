//! Which objects have which finalizer.
//!
//! Neighbours mostly have the same one, so an entry is a *group*: a finalizer, and a bit for each object within a
//! kilobyte that has it. An object whose finalizer differs from that of its kilobyte's group is a group by itself.
//!
//! The map can mirror its objects in the heap's [`granule_bits`], for threads that do not hold the lock.

use super::{Finalizer, Order};
use crate::collect::table::{Table, Verdict};
use crate::heap::sets::set_bits;
use crate::heap::space::SPACE;
use crate::heap::{GRANULE, Object, granule_bits};
use crate::sys::memory::OutOfMemory;
use core::ffi::c_void;

/// Joined with an object's address, this is the key of its own group.
const ALONE: usize = 1;

#[derive(Clone, Copy)]
pub struct Group {
    pub finalizer: Finalizer,
    pub members: u64,
    /// The members that the collection in progress last found unmarked.
    pub dying: u64,
}

/// The key of an object's shared group, and its bit there.
#[inline(always)]
fn place(object: usize) -> (usize, u64) {
    (object & !(64 * GRANULE - 1), 1 << (object / GRANULE % 64))
}

/// The bit and the address of each of `members`, in the group that begins at `base`.
#[inline(always)]
pub fn addresses(base: usize, members: u64) -> impl Iterator<Item = (u64, usize)> {
    set_bits(members).map(move |index| (1 << index, base + index * GRANULE))
}

/// The bytes of `members`, in the group that begins at `base`. Neighbours so close have the same size.
pub fn bytes(base: usize, members: u64) -> usize {
    let first = addresses(base, members).next().and_then(|(_, first)| Object::containing(first));
    first.map_or(0, |object| object.size() * members.count_ones() as usize)
}

/// The function in a vacant entry.
unsafe extern "C-unwind" fn nothing(_: *mut c_void, _: *mut c_void) {}

pub struct FinalizerMap {
    groups: Table<Group>,
    /// How many objects have a finalizer, and how many of those are alone.
    len: usize,
    alone: usize,
    is_mirrored: bool,
}

impl FinalizerMap {
    pub const fn new() -> Self {
        Self { groups: Table::new(), len: 0, alone: 0, is_mirrored: false }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, object: usize) -> Option<Finalizer> {
        let (key, bit) = place(object);
        let shared = self.groups.get(key).filter(|group| group.members & bit != 0);
        shared.or_else(|| self.groups.get(object | ALONE)).map(|group| group.finalizer)
    }

    /// Returns the finalizer that the object had. On failure it keeps that.
    #[inline(always)]
    pub fn insert(&mut self, object: usize, finalizer: Finalizer) -> Result<Option<Finalizer>, OutOfMemory> {
        let (key, bit) = place(object);
        match self.groups.touch(key) {
            Some(group) if group.finalizer == finalizer && self.alone == 0 => {
                let had = group.members & bit != 0;
                group.members |= bit;
                if !had {
                    self.count_in(object);
                }
                Ok(had.then_some(finalizer))
            }
            _ => self.insert_with_care(object, finalizer),
        }
    }

    #[inline(never)]
    fn insert_with_care(
        &mut self,
        object: usize,
        finalizer: Finalizer,
    ) -> Result<Option<Finalizer>, OutOfMemory> {
        let ((key, bit), new) = (place(object), |members| Group { finalizer, members, dying: 0 });
        let old = match self.groups.touch(key) {
            Some(group) if group.finalizer == finalizer => {
                let had = group.members & bit != 0;
                group.members |= bit;
                had.then_some(finalizer).or_else(|| self.remove_alone(object))
            }
            Some(&mut Group { members, .. }) => {
                let old = self.groups.insert(object | ALONE, new(1))?;
                self.alone += usize::from(old.is_none());
                if members & bit == 0 { old.map(|group| group.finalizer) } else { self.remove_shared(object) }
            }
            None => {
                self.groups.insert(key, new(bit))?;
                self.remove_alone(object)
            }
        };
        if old.is_none() {
            self.count_in(object);
        }
        Ok(old)
    }

    #[inline(always)]
    fn count_in(&mut self, object: usize) {
        self.len += 1;
        if self.is_mirrored {
            granule_bits::flip(object, 1);
        }
    }

    /// Mirrors the objects from now on, and makes room for `more` of them.
    #[inline]
    pub fn prepare_for_posts(&mut self, more: usize) -> Result<(), OutOfMemory> {
        if !self.is_mirrored {
            SPACE.add_granule_bits()?;
            self.is_mirrored = true;
            for (key, group) in self.groups.iter() {
                granule_bits::flip(key & !ALONE, group.members);
            }
        }
        let finalizer = Finalizer { function: nothing, data: 0, order: Order::Any, offset: 0 };
        self.groups.reserve(more, Group { finalizer, members: 0, dying: 0 })
    }

    #[inline]
    pub fn remove(&mut self, object: usize) -> Option<Finalizer> {
        let finalizer = self.remove_shared(object).or_else(|| self.remove_alone(object))?;
        self.len -= 1;
        if self.is_mirrored {
            granule_bits::flip(object, 1);
        }
        Some(finalizer)
    }

    #[inline]
    fn remove_shared(&mut self, object: usize) -> Option<Finalizer> {
        let (key, bit) = place(object);
        let group = self.groups.touch(key).filter(|group| group.members & bit != 0)?;
        group.members ^= bit;
        let finalizer = group.finalizer;
        if group.members == 0 {
            self.groups.remove(key);
        }
        Some(finalizer)
    }

    #[inline]
    fn remove_alone(&mut self, object: usize) -> Option<Finalizer> {
        let group = (self.alone > 0).then(|| self.groups.remove(object | ALONE))??;
        self.alone -= 1;
        Some(group.finalizer)
    }

    /// See [`Table::shrink`].
    pub fn shrink(&mut self, most: usize) -> bool {
        self.groups.shrink(most)
    }

    /// See [`Table::unsettle`].
    pub fn unsettle(&mut self) {
        self.groups.unsettle();
    }

    /// Shows all unsettled groups to `settles`, as [`FinalizerMap::review_some`] does.
    #[inline]
    pub fn review(&mut self, settles: impl FnMut(usize, &mut Group) -> bool) {
        self.review_some(&mut 0, usize::MAX, settles);
    }

    /// Shows about `most` unsettled groups, with their base addresses, to `settles`. That may take members out.
    #[inline]
    pub fn review_some(
        &mut self,
        cursor: &mut usize,
        most: usize,
        mut settles: impl FnMut(usize, &mut Group) -> bool,
    ) -> bool {
        self.groups.review_some(cursor, most, |key, group| {
            let before = group.members;
            let settled = settles(key & !ALONE, group);
            if group.members != before {
                self.len -= (before ^ group.members).count_ones() as usize;
                self.alone -= key & ALONE;
                if self.is_mirrored {
                    granule_bits::flip(key & !ALONE, before ^ group.members);
                }
            }
            match (group.members, settled) {
                (0, _) => Verdict::Remove,
                (_, true) => Verdict::Settle,
                (_, false) => Verdict::Leave,
            }
        })
    }

    /// Every object with its finalizer, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Finalizer)> {
        self.groups.iter().flat_map(|(key, group)| {
            addresses(key & !ALONE, group.members).map(move |(_, object)| (object, group.finalizer))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn groups_agree_with_a_plain_map() {
        let data = |finalizer: Option<Finalizer>| finalizer.map(|finalizer| finalizer.data);
        for variety in [1, 2, 1000] {
            let (mut map, mut model, mut random) = (FinalizerMap::new(), BTreeMap::new(), 1usize);
            for step in 0..40_000 {
                random = random.wrapping_mul(0x5851_f42d_4c95_7f2d) + 1;
                let (object, value) = ((random >> 54) * 48, (random >> 30) % variety);
                let finalizer = Finalizer { function: nothing, data: value, order: Order::Any, offset: 0 };
                assert_eq!(data(map.get(object)), model.get(&object).copied());
                match random >> 20 & 1 {
                    0 => assert_eq!(data(map.remove(object)), model.remove(&object)),
                    _ => {
                        assert_eq!(data(map.insert(object, finalizer).unwrap()), model.insert(object, value))
                    }
                }
                if step % 500 == 499 {
                    let (mut seen, leaves) = (BTreeMap::new(), |object: usize| (object + step) % 7 < 5);
                    map.review(|base, group| {
                        for (bit, object) in addresses(base, group.members) {
                            assert_eq!(seen.insert(object, group.finalizer.data), None);
                            group.members &= if leaves(object) { !bit } else { !0 };
                        }
                        false
                    });
                    assert_eq!(seen, model);
                    model.retain(|&object, _| !leaves(object));
                }
                assert_eq!(map.len(), model.len());
            }
        }
    }
}
