//! A map from addresses, for finalizers and weak links, that no collection has to go through whole.
//!
//! An entry is *settled* once a collection has found its objects alive. Minor collections and final
//! pauses look only at the others. The map grows a few buckets at a time (linear hashing), so no insertion is
//! slow, and neighbouring addresses use neighbouring buckets.

use crate::array::Array;
use crate::heap::sets::set_bits;
use crate::sys::memory::OutOfMemory;

/// The index of a node, plus one; zero ends a chain.
type Chain = u32;

/// Joined with a bucket's index, this says that a node is the first of its chain.
const BUCKET: u32 = 1 << 31;

#[derive(Clone, Copy)]
struct Node<V> {
    key: usize,
    next: Chain,
    /// The index of the node before it, or of its bucket.
    before: u32,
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
    buckets: Array<Chain>,
    /// All the bits that the number of buckets takes.
    mask: usize,
    len: usize,
    /// The key and node that were last touched. The key is zero once that may have gone.
    last: (usize, usize),
    /// The words of flags that have a vacant node. It has room for all of them.
    vacancies: Array<u32>,
}

impl<V: Copy> Table<V> {
    pub const fn new() -> Self {
        Self {
            nodes: Array::new(),
            flags: Array::new(),
            buckets: Array::new(),
            mask: 0,
            len: 0,
            last: (0, 0),
            vacancies: Array::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn bucket(&self, key: usize) -> usize {
        let hash = ((key >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) + (key >> 4 & 255);
        let mask = self.mask;
        core::hint::select_unpredictable(hash & mask < self.buckets.len(), hash & mask, hash & mask >> 1)
    }

    /// The index of the node with this key, in its bucket.
    #[inline(always)]
    fn find_in(&self, bucket: usize, key: usize) -> Option<usize> {
        let mut link = *self.buckets.get(bucket)?;
        loop {
            let index = link.checked_sub(1)? as usize;
            if self.nodes[index].key == key {
                return Some(index);
            }
            link = self.nodes[index].next;
        }
    }

    #[inline(always)]
    fn find(&self, key: usize) -> Option<usize> {
        self.find_in(self.bucket(key), key)
    }

    pub fn get(&self, key: usize) -> Option<V> {
        self.find(key).map(|index| self.nodes[index].value)
    }

    /// An entry's value, to be changed. The entry becomes unsettled.
    #[inline(always)]
    pub fn touch(&mut self, key: usize) -> Option<&mut V> {
        if key != self.last.0 || key == 0 {
            self.last = (key, self.find(key)?);
        }
        Some(self.touch_at(self.last.1))
    }

    #[inline(always)]
    fn touch_at(&mut self, index: usize) -> &mut V {
        self.flags[index / 64].unsettled |= 1 << (index % 64);
        &mut self.nodes[index].value
    }

    /// Adds or replaces an entry, unsettled. Returns the value that it had.
    #[inline(always)]
    pub fn insert(&mut self, key: usize, value: V) -> Result<Option<V>, OutOfMemory> {
        let mut bucket = self.bucket(key);
        if let Some(index) = self.find_in(bucket, key) {
            return Ok(Some(core::mem::replace(self.touch_at(index), value)));
        }
        if self.vacancies.is_empty() {
            self.add_nodes(key, value)?;
            bucket = self.bucket(key);
        }
        let word = self.vacancies[self.vacancies.len() - 1] as usize;
        let flags = &mut self.flags[word];
        let bit = !flags.occupied & (flags.occupied + 1);
        flags.occupied |= bit;
        flags.unsettled |= bit;
        if flags.occupied == u64::MAX {
            self.vacancies.pop();
        }
        let index = 64 * word + bit.trailing_zeros() as usize;
        self.nodes[index].key = key;
        self.nodes[index].value = value;
        self.chain(index, bucket);
        self.len += 1;
        Ok(None)
    }

    /// Adds a word of vacant nodes, which are copies of any entry, and two buckets for each.
    #[inline(never)]
    fn add_nodes(&mut self, key: usize, value: V) -> Result<(), OutOfMemory> {
        let words = self.flags.len() + 1;
        if 2 * 64 * words > BUCKET as usize {
            return Err(OutOfMemory);
        }
        self.nodes.extend_to(64 * words, Node { key, next: 0, before: 0, value })?;
        while self.buckets.len() < 2 * 64 * words {
            self.add_bucket()?;
        }
        self.vacancies.reserve(words)?;
        self.flags.push(Flags::default())?;
        self.vacancies.push(words as u32 - 1)
    }

    #[inline(always)]
    fn chain(&mut self, index: usize, bucket: usize) {
        let next = core::mem::replace(&mut self.buckets[bucket], index as Chain + 1);
        self.nodes[index].next = next;
        self.nodes[index].before = bucket as u32 | BUCKET;
        if let Some(next) = next.checked_sub(1) {
            self.nodes[next as usize].before = index as u32;
        }
    }

    /// Splits the bucket whose keys the new one shares.
    fn add_bucket(&mut self) -> Result<(), OutOfMemory> {
        let new = self.buckets.len();
        self.buckets.push(0)?;
        self.mask = usize::MAX >> self.buckets.len().leading_zeros();
        let mut link =
            new.checked_ilog2().map_or(0, |top| core::mem::take(&mut self.buckets[new ^ 1 << top]));
        while let Some(index) = link.checked_sub(1) {
            link = self.nodes[index as usize].next;
            self.chain(index as usize, self.bucket(self.nodes[index as usize].key));
        }
        Ok(())
    }

    #[inline]
    pub fn remove(&mut self, key: usize) -> Option<V> {
        let index = self.find(key)?;
        self.unchain(index);
        self.vacate(index / 64, 1 << (index % 64), 1);
        Some(self.nodes[index].value)
    }

    #[inline(always)]
    fn unchain(&mut self, index: usize) {
        let Node { next, before, .. } = self.nodes[index];
        match before.checked_sub(BUCKET) {
            Some(bucket) => self.buckets[bucket as usize] = next,
            None => self.nodes[before as usize].next = next,
        }
        if let Some(next) = next.checked_sub(1) {
            self.nodes[next as usize].before = before;
        }
    }

    /// Frees `count` unchained nodes, which are `bits` of one word of flags.
    #[inline(always)]
    fn vacate(&mut self, word: usize, bits: u64, count: usize) {
        let flags = &mut self.flags[word];
        if flags.occupied == u64::MAX {
            self.vacancies.push(word as u32).expect("there is room for every word");
        }
        flags.occupied &= !bits;
        flags.unsettled &= !bits;
        self.len -= count;
        self.last.0 = 0;
    }

    /// Makes every entry unsettled, as a full collection must.
    pub fn unsettle(&mut self) {
        for flags in self.flags.iter_mut() {
            flags.unsettled = flags.occupied;
        }
    }

    /// Gives back the memory of vacant nodes, if most are and there is memory for a copy. All entries are then unsettled.
    pub fn shrink(&mut self) {
        if 4 * self.len >= self.nodes.len() {
            return;
        }
        let mut copy = Self::new();
        if self.iter().all(|(key, value)| copy.insert(key, value).is_ok()) {
            *self = copy;
        }
    }

    /// Judges all unsettled entries.
    #[inline]
    pub fn review(&mut self, judge: impl FnMut(usize, &mut V) -> Verdict) {
        self.review_some(&mut 0, usize::MAX, judge);
    }

    /// Judges about `most` unsettled entries from `cursor` on. Returns whether that was the last of them.
    #[inline]
    pub fn review_some(
        &mut self,
        cursor: &mut usize,
        most: usize,
        mut judge: impl FnMut(usize, &mut V) -> Verdict,
    ) -> bool {
        let mut seen = 0;
        while *cursor < self.flags.len() && seen < most {
            let (mut settled, mut removed) = (0, 0u64);
            for bit in set_bits(self.flags[*cursor].unsettled) {
                let node = &mut self.nodes[64 * *cursor + bit];
                match judge(node.key, &mut node.value) {
                    Verdict::Settle => settled |= 1 << bit,
                    Verdict::Leave => {}
                    Verdict::Remove => {
                        self.unchain(64 * *cursor + bit);
                        removed |= 1 << bit;
                    }
                }
                seen += 1;
            }
            self.flags[*cursor].unsettled &= !settled;
            if removed != 0 {
                self.vacate(*cursor, removed, removed.count_ones() as usize);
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
                table.review(|key, &mut value| {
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
        while model.len() > 100 {
            let (key, (value, _)) = model.pop_first().unwrap();
            assert_eq!(table.remove(key), Some(value));
        }
        table.shrink();
        assert_eq!(table.nodes.len(), 128);
        assert!(model.iter().all(|(&key, &(value, _))| table.get(key) == Some(value)));
    }
}
