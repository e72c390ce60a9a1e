//! A directed graph in compressed sparse rows.

use crate::arrays::{self, prefetch};

pub(crate) type Node = u32;
/// No node.
pub(crate) const NONE: Node = Node::MAX;

pub(crate) struct Graph {
    /// Where each node's edges begin in `targets`, and last where they all end.
    starts: Vec<u32>,
    targets: Vec<Node>,
}

impl Graph {
    /// The graph of `len` nodes with these edges, which may come in any order.
    pub fn of(len: usize, edges: impl Iterator<Item = (Node, Node)> + Clone) -> Self {
        let mut starts = arrays::filled(0, len + 1);
        in_batches(edges.clone(), |batch| {
            for &(from, _) in &*batch {
                prefetch(&starts, from as usize);
            }
            for &(from, _) in &*batch {
                starts[from as usize] += 1;
            }
        });
        let mut total = 0;
        for end in &mut starts {
            total += *end;
            *end = total;
        }
        let mut targets = arrays::filled(0, total as usize);
        in_batches(edges, |batch| {
            for &(from, _) in &*batch {
                prefetch(&starts, from as usize);
            }
            // Each edge's source gives way to its index in `targets`.
            for (from, _) in &mut *batch {
                starts[*from as usize] -= 1;
                *from = starts[*from as usize];
                prefetch(&targets, *from as usize);
            }
            for &(index, to) in &*batch {
                targets[index as usize] = to;
            }
        });
        Self { starts, targets }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn successors(&self, node: Node) -> &[Node] {
        &self.targets[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// The graph with every edge reversed and every node renamed. Nodes that are renamed [`NONE`] are left out.
    pub fn reversed(mut self, names: &[Node], len: usize) -> Self {
        for target in &mut self.targets {
            *target = names[*target as usize];
        }
        let named = (0..).zip(names).filter(|&(_, &name)| name != NONE);
        Self::of(len, named.flat_map(|(node, &name)| self.successors(node).iter().map(move |&to| (to, name))))
    }
}

/// Hands over so many edges at a time that their cache misses can overlap.
fn in_batches(edges: impl Iterator<Item = (Node, Node)>, mut process: impl FnMut(&mut [(Node, Node)])) {
    let (mut batch, mut len) = ([(0, 0); 512], 0);
    for edge in edges {
        batch[len] = edge;
        len += 1;
        if len == batch.len() {
            process(&mut batch);
            len = 0;
        }
    }
    process(&mut batch[..len]);
}
