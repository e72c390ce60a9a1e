//! A map from addresses, for finalizers and weak links, that no collection has to go through whole.
//!
//! An entry is *settled* once a collection has found its objects alive. Minor collections and final
//! pauses look only at the others. The map grows a bucket at a time (linear hashing), so no insertion is
//! slow, and neighbouring addresses use neighbouring buckets.

use crate::sys::array::Array;
use crate::sys::memory::OutOfMemory;

/// About how much memory an entry takes, with its buckets.
pub const ENTRY_BYTES: usize = 40;

/// The index of a node, plus one; zero ends a chain.
type Link = u32;

#[derive(Clone, Copy)]
struct Node<V> {
    key: usize,
    next: Link,
    value: V,
}

/// The flags of 64 nodes.
#[derive(Clone, Copy, Default)]
struct Flags {
    occupied: u64,
    unsettled: u64,
}

/// What becomes of an unsettled entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Settle,
    Leave,
    Remove,
}

pub struct Table<V: Copy> {
    nodes: Array<Node<V>>,
    flags: Array<Flags>,
    buckets: Array<Link>,
    len: usize,
    /// Every word of flags below this one is fully occupied.
    first_vacancy: usize,
}

impl<V: Copy> Table<V> {
    pub const fn new() -> Self {
        Self { nodes: Array::new(), flags: Array::new(), buckets: Array::new(), len: 0, first_vacancy: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn bucket(&self, key: usize) -> usize {
        let hash = ((key >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) + (key >> 4 & 255);
        let mask = usize::MAX >> self.buckets.len().leading_zeros();
        core::hint::select_unpredictable(hash & mask < self.buckets.len(), hash & mask, hash & mask >> 1)
    }

    /// The node with this key and the link to the one before it in its chain.
    #[inline]
    fn find(&self, key: usize) -> Option<(usize, Link)> {
        if self.len == 0 {
            return None;
        }
        let (mut link, mut before) = (self.buckets[self.bucket(key)], 0);
        loop {
            let node = &self.nodes[link.checked_sub(1)? as usize];
            if node.key == key {
                return Some((link as usize - 1, before));
            }
            (link, before) = (node.next, link);
        }
    }

    pub fn get(&self, key: usize) -> Option<V> {
        self.find(key).map(|(index, _)| self.nodes[index].value)
    }

    /// Adds or replaces an entry, unsettled. Returns the value that it had.
    #[inline(always)]
    pub fn insert(&mut self, key: usize, value: V) -> Result<Option<V>, OutOfMemory> {
        if let Some((index, _)) = self.find(key) {
            self.flags[index / 64].unsettled |= 1 << (index % 64);
            return Ok(Some(core::mem::replace(&mut self.nodes[index].value, value)));
        }
        if 2 * self.len >= self.buckets.len() {
            self.add_bucket()?;
            self.add_bucket()?;
        }
        while self.flags.get(self.first_vacancy).is_some_and(|flags| flags.occupied == u64::MAX) {
            self.first_vacancy += 1;
        }
        if self.first_vacancy == self.flags.len() {
            let count = Link::try_from(64 * self.flags.len() + 64).map_err(|_| OutOfMemory)?;
            self.nodes.extend_to(count as usize, Node { key, next: 0, value })?;
            self.flags.push(Flags::default())?;
        }
        let flags = &mut self.flags[self.first_vacancy];
        let bit = flags.occupied.trailing_ones();
        flags.occupied |= 1 << bit;
        flags.unsettled |= 1 << bit;
        let index = 64 * self.first_vacancy + bit as usize;
        self.nodes[index] = Node { key, next: 0, value };
        self.chain(index);
        self.len += 1;
        Ok(None)
    }

    #[inline]
    fn chain(&mut self, index: usize) {
        let bucket = self.bucket(self.nodes[index].key);
        self.nodes[index].next = core::mem::replace(&mut self.buckets[bucket], index as Link + 1);
    }

    /// Splits the bucket whose keys the new one shares.
    #[inline(never)]
    fn add_bucket(&mut self) -> Result<(), OutOfMemory> {
        let new = self.buckets.len();
        self.buckets.push(0)?;
        let mut link =
            new.checked_ilog2().map_or(0, |top| core::mem::take(&mut self.buckets[new ^ 1 << top]));
        while let Some(index) = link.checked_sub(1) {
            link = self.nodes[index as usize].next;
            self.chain(index as usize);
        }
        Ok(())
    }

    #[inline]
    pub fn remove(&mut self, key: usize) -> Option<V> {
        let (index, before) = self.find(key)?;
        let Node { next, value, .. } = self.nodes[index];
        match before.checked_sub(1) {
            Some(before) => self.nodes[before as usize].next = next,
            None => {
                let bucket = self.bucket(key);
                self.buckets[bucket] = next;
            }
        }
        let flags = &mut self.flags[index / 64];
        flags.occupied &= !(1 << (index % 64));
        flags.unsettled &= flags.occupied;
        self.first_vacancy = self.first_vacancy.min(index / 64);
        self.len -= 1;
        Some(value)
    }

    /// Makes every entry unsettled, as a full collection must.
    pub fn unsettle(&mut self) {
        self.flags.iter_mut().for_each(|flags| flags.unsettled = flags.occupied);
    }

    /// Judges all unsettled entries.
    #[inline]
    pub fn review(&mut self, judge: impl FnMut(usize, V) -> Verdict) {
        self.review_some(&mut 0, usize::MAX, judge);
    }

    /// Judges about `most` unsettled entries from `cursor` on. Returns whether that was the last of them.
    #[inline]
    pub fn review_some(
        &mut self,
        cursor: &mut usize,
        most: usize,
        mut judge: impl FnMut(usize, V) -> Verdict,
    ) -> bool {
        let mut seen = 0;
        while *cursor < self.flags.len() && seen < most {
            let mut bits = self.flags[*cursor].unsettled;
            seen += bits.count_ones() as usize;
            while bits != 0 {
                let bit = bits.trailing_zeros();
                bits &= bits - 1;
                let Node { key, value, .. } = self.nodes[64 * *cursor + bit as usize];
                match judge(key, value) {
                    Verdict::Settle => self.flags[*cursor].unsettled &= !(1 << bit),
                    Verdict::Leave => {}
                    Verdict::Remove => drop(self.remove(key)),
                }
            }
            *cursor += 1;
        }
        *cursor >= self.flags.len()
    }

    /// Every entry, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, V)> {
        let occupied =
            |&(index, _): &(usize, &Node<V>)| self.flags[index / 64].occupied >> (index % 64) & 1 == 1;
        self.nodes[..64 * self.flags.len()]
            .iter()
            .enumerate()
            .filter(occupied)
            .map(|(_, node)| (node.key, node.value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn table_agrees_with_a_plain_map_and_reviews_only_unsettled_entries() {
        let (mut table, mut model) = (Table::new(), BTreeMap::new());
        for step in 0..60_000usize {
            let key = step * step % 9973 * 24;
            match step % 5 {
                0 => assert_eq!(table.remove(key), model.remove(&key).map(|(value, _)| value)),
                _ => assert_eq!(
                    table.insert(key, step),
                    Ok(model.insert(key, (step, false)).map(|(value, _)| value))
                ),
            }
            if step % 1000 == 999 {
                let verdict = |value: usize| [Verdict::Settle, Verdict::Leave, Verdict::Remove][value % 3];
                let mut seen = BTreeMap::new();
                table.review(|key, value| {
                    seen.insert(key, (value, false));
                    verdict(value)
                });
                assert!(seen.iter().eq(model.iter().filter(|(_, (_, settled))| !settled)));
                model.retain(|_, (value, settled)| {
                    *settled = verdict(*value) == Verdict::Settle;
                    verdict(*value) != Verdict::Remove
                });
                assert_eq!(table.iter().count(), model.len());
            }
        }
    }
}
