//! A map from addresses, for finalizers and weak links, that no collection has to go through whole.
//!
//! An entry is *settled* once a collection has found its objects alive. Minor collections and final
//! pauses look only at the others. The map grows and shrinks a few buckets at a time (linear hashing), so no
//! call is slow, and neighbouring addresses use neighbouring buckets.

mod places;
#[cfg(test)]
mod tests;

use crate::array::Array;
use crate::heap::sets::set_bits;
use crate::sys::memory::OutOfMemory;
use places::Places;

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

/// What becomes of an unsettled entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Settle,
    Leave,
    Remove,
}

pub struct Table<V: Copy> {
    nodes: Array<Node<V>>,
    places: Places,
    buckets: Array<Chain>,
    /// All the bits that the number of buckets takes.
    mask: usize,
    len: usize,
    /// The key and node that were last touched. The key is zero once that may have gone.
    last: (usize, usize),
}

impl<V: Copy> Table<V> {
    pub const fn new() -> Self {
        Self {
            nodes: Array::new(),
            places: Places::new(),
            buckets: Array::new(),
            mask: 0,
            len: 0,
            last: (0, 0),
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
        self.places.unsettle_in(index / 64, 1 << (index % 64));
        &mut self.nodes[index].value
    }

    /// Adds or replaces an entry, unsettled. Returns the value that it had.
    #[inline(always)]
    pub fn insert(&mut self, key: usize, value: V) -> Result<Option<V>, OutOfMemory> {
        let mut bucket = self.bucket(key);
        if let Some(index) = self.find_in(bucket, key) {
            return Ok(Some(core::mem::replace(self.touch_at(index), value)));
        }
        if self.places.is_full() {
            self.add_nodes(key, value)?;
            bucket = self.bucket(key);
        }
        let index = self.places.occupy();
        self.nodes[index].key = key;
        self.nodes[index].value = value;
        self.chain(index, bucket);
        self.len += 1;
        Ok(None)
    }

    /// Makes sure that `more` entries can be added without memory, until the table shrinks. Any value is a `filler`.
    #[inline]
    pub fn reserve(&mut self, more: usize, filler: V) -> Result<(), OutOfMemory> {
        while 64 * self.places.words() < self.len + more {
            self.add_nodes(0, filler)?;
        }
        Ok(())
    }

    /// Adds a word of vacant nodes, which are copies of any entry, and two buckets for each.
    #[inline(never)]
    fn add_nodes(&mut self, key: usize, value: V) -> Result<(), OutOfMemory> {
        let words = self.places.words() + 1;
        if 2 * 64 * words > BUCKET as usize {
            return Err(OutOfMemory);
        }
        self.nodes.extend_to(64 * words, Node { key, next: 0, before: 0, value })?;
        while self.buckets.len() < 2 * 64 * words {
            self.add_bucket()?;
        }
        self.places.push_word()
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
        if let Some(top) = new.checked_ilog2() {
            let split = core::mem::take(&mut self.buckets[new ^ 1 << top]);
            self.rechain(split);
        }
        Ok(())
    }

    /// Joins the last bucket, which must not be the only one, with the one that it was split from.
    fn drop_bucket(&mut self) {
        let last = self.buckets.pop().expect("a bucket to drop");
        self.mask = usize::MAX >> self.buckets.len().leading_zeros();
        self.rechain(last);
    }

    /// Puts the nodes of a chain that has left its bucket where their keys now belong.
    fn rechain(&mut self, mut link: Chain) {
        while let Some(index) = link.checked_sub(1) {
            link = self.nodes[index as usize].next;
            self.chain(index as usize, self.bucket(self.nodes[index as usize].key));
        }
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

    /// Frees `count` unchained nodes, which are `bits` of one word.
    #[inline(always)]
    fn vacate(&mut self, word: usize, bits: u64, count: usize) {
        self.places.vacate(word, bits);
        self.len -= count;
        self.last.0 = 0;
    }

    /// Makes every entry unsettled, as a full collection must.
    pub fn unsettle(&mut self) {
        self.places.unsettle_all();
    }

    /// Gives back the memory of about `most` nodes, while over half are vacant. Returns whether that is done.
    /// The entries that move become unsettled, and a review in progress may miss them.
    pub fn shrink(&mut self, most: usize) -> bool {
        let needed = (2 * self.len).div_ceil(64).max(1);
        if self.places.words() <= needed {
            return true;
        }
        let words = needed.max(self.places.words().saturating_sub(most / 64 + 1));
        for word in (words..self.places.words()).rev() {
            for bit in set_bits(self.places.pop_word()) {
                self.unchain(64 * word + bit);
                let (node, index) = (self.nodes[64 * word + bit], self.places.occupy());
                self.nodes[index] = node;
                self.chain(index, self.bucket(node.key));
            }
        }
        while self.buckets.len() > 2 * 64 * words {
            self.drop_bucket();
        }
        self.last.0 = 0;
        self.nodes.truncate(64 * words);
        self.nodes.shrink_to(0);
        self.buckets.shrink_to(0);
        self.places.release();
        words == needed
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
        while *cursor < self.places.words() && seen < most {
            let (word, unsettled) = self.places.step(cursor);
            let (mut settled, mut removed) = (0, 0u64);
            for bit in set_bits(unsettled) {
                let node = &mut self.nodes[64 * word + bit];
                match judge(node.key, &mut node.value) {
                    Verdict::Settle => settled |= 1 << bit,
                    Verdict::Leave => {}
                    Verdict::Remove => {
                        self.unchain(64 * word + bit);
                        removed |= 1 << bit;
                    }
                }
            }
            seen += unsettled.count_ones().max(1) as usize;
            self.places.settle(word, settled | removed);
            if removed != 0 {
                self.vacate(word, removed, removed.count_ones() as usize);
            }
        }
        *cursor >= self.places.words()
    }

    /// Every entry, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, V)> {
        let nodes_of =
            move |word| set_bits(self.places.occupied(word)).map(move |bit| &self.nodes[64 * word + bit]);
        (0..self.places.words()).flat_map(nodes_of).map(|node| (node.key, node.value))
    }
}
