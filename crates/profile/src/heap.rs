//! The object graph, as a breadth-first spanning forest and its cross edges.
//!
//! Most objects have one pointer to them, and their parent is then their immediate dominator. Only the others, the
//! *joins*, need an algorithm. It runs on the *kernel*: the joins, and the objects at which the ways to them fork.

use crate::arrays;
use crate::dominators::immediate_dominators;
use crate::graph::{Graph, NONE, Node};

/// Objects are numbered in breadth-first order. The roots' numbers follow theirs.
#[derive(Default)]
pub(crate) struct Heap {
    /// For each object, the root or the earlier object that is before it on a shortest path.
    pub parents: Vec<Node>,
    /// For each object, in granules.
    pub sizes: Vec<u32>,
    pub roots: usize,
    /// The two ends of each cross edge. The second is an object.
    pub sources: Vec<Node>,
    pub targets: Vec<Node>,
}

/// An object's or a root's part in the search for dominators.
#[derive(Clone, Copy, Default)]
struct Role(u8);

impl Role {
    /// The low bits count the edges that lead on towards a join, as far as this.
    const FORK: u8 = 2;
    const JOIN: u8 = 4;

    fn add_ways(&mut self, ways: u8) {
        self.0 = self.0 & Self::JOIN | (self.0 % Self::JOIN + ways).min(Self::FORK);
    }

    fn is_join(self) -> bool {
        self.0 >= Self::JOIN
    }

    fn is_in_kernel(self) -> bool {
        self.0 >= Self::FORK
    }

    /// What it adds to its parent's ways. A join's parent may be its dominator, and so must be in the kernel.
    fn ways_for_parent(self) -> u8 {
        if self.is_join() { Self::FORK } else { self.0.min(1) }
    }
}

impl Heap {
    /// Removes the cross edges that `keep` refuses.
    pub fn retain_edges(&mut self, keep: impl Fn(Node, Node) -> bool) {
        let mut kept = 0;
        for edge in 0..self.sources.len() {
            let (source, target) = (self.sources[edge], self.targets[edge]);
            self.sources[kept] = source;
            self.targets[kept] = target;
            kept += usize::from(keep(source, target));
        }
        self.sources.truncate(kept);
        self.targets.truncate(kept);
    }

    /// Adds a root that points to `targets`.
    pub fn add_root(&mut self, targets: impl Iterator<Item = Node>) {
        let root = (self.parents.len() + self.roots) as Node;
        self.roots += 1;
        for target in targets {
            let parent = &mut self.parents[target as usize];
            if *parent == NONE {
                *parent = root;
            } else if *parent != root {
                self.sources.push(root);
                self.targets.push(target);
            }
        }
    }

    /// Each join in order, with its immediate dominator. That is [`NONE`] if several roots have ways of their own
    /// to it. The cross edges are used up.
    pub fn dominators_of_joins(&mut self) -> Vec<(Node, Node)> {
        let (mut sources, mut targets) =
            (std::mem::take(&mut self.sources), std::mem::take(&mut self.targets));
        let objects = self.parents.len();
        let mut roles = arrays::filled(Role::default(), objects + self.roots);
        for (&source, &target) in sources.iter().zip(&targets) {
            roles[source as usize].add_ways(1);
            roles[target as usize].0 |= Role::JOIN;
        }
        for (object, &parent) in self.parents.iter().enumerate().rev() {
            let ways = roles[object].ways_for_parent();
            roles[parent as usize].add_ways(ways);
        }

        // The kernel's first node points to all the roots. Each other is listed with the kernel's node above it.
        let mut members = vec![NONE];
        let mut above = vec![NONE];
        // For each object and root, the nearest node of the kernel at or above it.
        let mut stand_ins = arrays::filled(0, roles.len());
        for node in (objects..roles.len()).chain(0..objects) {
            stand_ins[node] = self.parents.get(node).map_or(0, |&parent| stand_ins[parent as usize]);
            if node >= objects || roles[node].is_in_kernel() {
                above.push(stand_ins[node]);
                stand_ins[node] = members.len() as Node;
                members.push(node as Node);
            }
        }
        for end in sources.iter_mut().chain(&mut targets) {
            *end = stand_ins[*end as usize];
        }
        drop(stand_ins);
        let cross_edges = sources.iter().copied().zip(targets.iter().copied());
        let kernel = Graph::of(members.len(), above.iter().copied().zip(0..).skip(1).chain(cross_edges));
        drop((sources, targets, above));

        let dominators = immediate_dominators(kernel, 0);
        let joins =
            members.iter().zip(dominators).skip(1).filter(|&(&node, _)| roles[node as usize].is_join());
        joins.map(|(&join, dominator)| (join, members[dominator as usize])).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_has_the_dominators_of_the_whole_graph() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..3000 {
            let (objects, roots) = (random.u32(1..30), random.u32(1..4));
            let mut heap = Heap { roots: roots as usize, ..Heap::default() };
            for object in 0..objects {
                let is_seed = object == 0 || random.u8(..8) == 0;
                let earlier = object.saturating_sub(3)..object;
                heap.parents.push(if is_seed { objects + random.u32(..roots) } else { random.u32(earlier) });
            }
            for _ in 0..random.u32(..8) {
                heap.sources.push(random.u32(..objects + roots));
                heap.targets.push(random.u32(..objects));
            }
            let top = objects + roots;
            let edges = (heap.parents.iter().copied().zip(0..))
                .chain(heap.sources.iter().copied().zip(heap.targets.iter().copied()))
                .chain((objects..top).map(|root| (top, root)));
            let expected = immediate_dominators(Graph::of(top as usize + 1, edges), top);
            let mut found = heap.parents.clone();
            for (join, dominator) in heap.dominators_of_joins() {
                found[join as usize] = dominator.min(top);
            }
            assert_eq!(found, expected[..objects as usize]);
        }
    }
}
