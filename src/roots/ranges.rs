//! A set of address ranges with logarithmic insertion and removal: a treap in one array.

use crate::array::Array;
use crate::sys::memory::OutOfMemory;
use core::ops::Range;

/// The index of a node, plus one; zero is the empty tree.
type Tree = u32;
/// The start and end of a range.
type Key = (usize, usize);

#[derive(Clone, Copy)]
struct Node {
    /// Empty in an unused node, whose first child is the next unused one.
    key: Key,
    children: [Tree; 2],
    note: usize,
}

pub struct Ranges {
    nodes: Array<Node>,
    root: Tree,
    unused: Tree,
}

impl Ranges {
    pub const fn new() -> Self {
        Self { nodes: Array::new(), root: 0, unused: 0 }
    }

    fn node(&mut self, tree: Tree) -> &mut Node {
        &mut self.nodes[tree as usize - 1]
    }

    /// A scrambled index does as well as a random number.
    fn priority(tree: Tree) -> u64 {
        let mixed = u64::from(tree).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9)
    }

    /// The trees of the keys below `key`, and of the rest.
    fn split(&mut self, tree: Tree, key: Key) -> [Tree; 2] {
        if tree == 0 {
            return [0, 0];
        }
        let node = *self.node(tree);
        let side = usize::from(node.key < key);
        let mut halves = self.split(node.children[side], key);
        self.node(tree).children[side] = core::mem::replace(&mut halves[1 - side], tree);
        halves
    }

    fn merge(&mut self, mut halves: [Tree; 2]) -> Tree {
        if halves.contains(&0) {
            return halves[0] | halves[1];
        }
        let top = usize::from(Self::priority(halves[1]) > Self::priority(halves[0]));
        let tree = halves[top];
        halves[top] = self.node(tree).children[1 - top];
        self.node(tree).children[1 - top] = self.merge(halves);
        tree
    }

    /// The nearest key that is not above `key` (side 0) or not below it (side 1).
    fn nearest(&self, key: Key, side: usize) -> Option<Key> {
        let (mut tree, mut best) = (self.root, None);
        while let Some(node) = tree.checked_sub(1).map(|index| &self.nodes[index as usize]) {
            let eligible = [node.key <= key, node.key >= key][side];
            best = if eligible { Some(node.key) } else { best };
            tree = node.children[if eligible { 1 - side } else { side }];
        }
        best
    }

    /// Adds a range with a word to remember beside it, unless it is empty or already there.
    pub fn insert(&mut self, range: Range<usize>, note: usize) -> Result<(), OutOfMemory> {
        let key = (range.start, range.end);
        if range.is_empty() || self.nearest(key, 0) == Some(key) {
            return Ok(());
        }
        if self.unused == 0 {
            self.nodes.push(Node { key, children: [0, 0], note })?;
            self.unused = self.nodes.len() as Tree;
        }
        let tree = self.unused;
        self.unused = core::mem::replace(self.node(tree), Node { key, children: [0, 0], note }).children[0];
        let [below, above] = self.split(self.root, key);
        let below = self.merge([below, tree]);
        self.root = self.merge([below, above]);
        Ok(())
    }

    /// Removes the ranges that lie wholly within `bounds`.
    pub fn remove_within(&mut self, bounds: Range<usize>) {
        let mut from = (bounds.start, 0);
        while let Some(key) = self.nearest(from, 1).filter(|key| key.0 < bounds.end) {
            from = (key.0, key.1.saturating_add(1));
            if key.1 <= bounds.end {
                let [below, rest] = self.split(self.root, key);
                let [found, above] = self.split(rest, from);
                self.root = self.merge([below, above]);
                *self.node(found) = Node { key: (0, 0), children: [self.unused, 0], note: 0 };
                self.unused = found;
            }
        }
    }

    /// The range that starts nearest below `address`, if it contains it.
    pub fn containing(&self, address: usize) -> Option<Range<usize>> {
        self.nearest((address, usize::MAX), 0)
            .map(|(start, end)| start..end)
            .filter(|range| range.contains(&address))
    }

    /// The ranges and their notes, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        self.nodes
            .iter()
            .map(|node| (node.key.0..node.key.1, node.note))
            .filter(|(range, _)| !range.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn ranges_agree_with_a_plain_set() {
        let (mut ranges, mut model, mut seed) = (Ranges::new(), BTreeSet::new(), 1u64);
        let mut random = |bound: u64| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            ((seed >> 33) % bound) as usize
        };
        for step in 0..3000 {
            let start = random(300);
            let end = start + 1 + random(20);
            if step % 4 == 0 {
                ranges.remove_within(start..end);
                model.retain(|&(low, high)| low < start || high > end);
            } else {
                ranges.insert(start..end, 0).unwrap();
                model.insert((start, end));
            }
            assert_eq!(
                ranges.iter().map(|(range, _)| (range.start, range.end)).collect::<BTreeSet<_>>(),
                model
            );
            assert_eq!(ranges.iter().count(), model.len());
        }
    }
}
