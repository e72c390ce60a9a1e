//! Immediate dominators, by Georgiadis and Tarjan's Semi-NCA (2005).
//!
//! It takes O(m log n) time on any shape of heap, and nothing recurses, since a list may have millions of cells.
//! The iterative algorithm of the usual graph crates is quadratic on doubly linked lists, and keeps hash tables.
//!
//! Within this module, a node is known by its *place* in depth-first preorder.

use fixedbitset::FixedBitSet;

use crate::arrays::{self, prefetch};
use crate::graph::{Graph, NONE, Node};

type Place = u32;

/// A depth-first spanning tree.
struct Preorder {
    /// For each node. It is [`NONE`] if the root does not reach the node.
    places: Vec<Place>,
    /// For each place.
    parents: Vec<Place>,
}

/// A node's first successors, padded with [`NONE`]. If there is no padding, the graph may have more.
///
/// Each step of the search waits for the one before, so it should miss the cache only once, here.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Summary([Node; Summary::LEN]);

impl Summary {
    const LEN: usize = 4;
}

/// An edge that the search has yet to follow, or all those that a summary had no room for.
#[derive(Clone, Copy)]
struct Pending {
    from: Place,
    /// [`NONE`] stands for the successors beyond the summary.
    to: Node,
}

impl Preorder {
    fn of(graph: &Graph, root: Node) -> Self {
        let mut summaries = arrays::with_capacity(graph.len());
        for node in 0..graph.len() as Node {
            let all = graph.successors(node);
            summaries.push(Summary(std::array::from_fn(|index| all.get(index).copied().unwrap_or(NONE))));
        }
        // These two sets are small enough to stay in the cache.
        let mut visited = FixedBitSet::with_capacity(graph.len());
        let mut has_more = FixedBitSet::with_capacity(graph.len());
        has_more.extend((0..graph.len()).filter(|&node| graph.successors(node as Node).len() > Summary::LEN));

        let mut nodes: Vec<Node> = arrays::with_capacity(graph.len());
        let mut parents = arrays::with_capacity(graph.len());
        let mut pending = vec![Pending { from: 0, to: root }];
        while let Some(Pending { mut from, to }) = pending.pop() {
            let successors = if to == NONE {
                &graph.successors(nodes[from as usize])[Summary::LEN..]
            } else if visited.put(to as usize) {
                continue;
            } else {
                parents.push(from);
                from = nodes.len() as Place;
                nodes.push(to);
                if has_more[to as usize] {
                    pending.push(Pending { from, to: NONE });
                }
                &summaries[to as usize].0
            };
            for &to in successors {
                if to != NONE && !visited[to as usize] {
                    prefetch(&summaries, to as usize);
                    pending.push(Pending { from, to });
                }
            }
        }
        drop((pending, summaries));
        let mut places = arrays::filled(NONE, graph.len());
        for (place, &node) in (0..).zip(&nodes) {
            places[node as usize] = place;
        }
        Self { places, parents }
    }
}

/// A place's way up through the part of the depth-first tree that has been processed.
#[derive(Clone, Copy)]
struct Link {
    /// Its parent, or a higher ancestor once its path has been compressed.
    ancestor: Place,
    /// The least semidominator from the place up to below that ancestor.
    least: Place,
}

/// The places that have been processed, which are those after `current`.
struct Forest {
    links: Vec<Link>,
    current: Place,
    /// Room for the path that is being compressed.
    path: Vec<Place>,
}

/// A tree of the [`Forest`].
struct Tree {
    root: Place,
    parent: Place,
    /// The least semidominator of any of its places.
    floor: Place,
}

impl Forest {
    /// Whether no link above this one can lower its `least`, given that none is below `floor`.
    fn is_settled(&self, link: Link, floor: Place) -> bool {
        link.ancestor <= self.current || link.least == floor
    }

    /// The least semidominator on the way up from `place`, which is known not to be below `floor`.
    fn evaluate(&mut self, mut place: Place, floor: Place) -> Place {
        while !self.is_settled(self.links[place as usize], floor) {
            self.path.push(place);
            place = self.links[place as usize].ancestor;
        }
        let mut above = self.links[place as usize];
        while let Some(lower) = self.path.pop() {
            above.least = above.least.min(self.links[lower as usize].least);
            self.links[lower as usize] = above;
        }
        above.least
    }

    /// Fetches the link that is `height` above `place`, unless `evaluate` would stop below it.
    fn prefetch(&self, mut place: Place, floor: Place, height: Place) {
        for _ in 0..height {
            let link = self.links[place as usize];
            place = if self.is_settled(link, floor) { place } else { link.ancestor };
        }
        prefetch(&self.links, place as usize);
    }
}

/// For each place, the first place from which a path leads to it through only later ones.
///
/// In a tangled heap, most ways up from a descendant soon meet the least semidominator of all the descendants.
/// Stopping there saves most of the cache misses.
fn semidominators(predecessors: Graph, parents: &[Place]) -> Vec<Place> {
    const LOOKAHEAD: Place = 8;
    const PREFETCHED_LINKS: Place = 3;
    let mut links = arrays::with_capacity(parents.len());
    links.extend(parents.iter().map(|&parent| Link { ancestor: parent, least: parent }));
    let mut forest = Forest { links, current: 0, path: Vec::new() };
    // The last has the earliest places.
    let mut trees: Vec<Tree> = Vec::new();
    let mut semidominators = arrays::filled(0, parents.len());
    for place in (1..parents.len() as Place).rev() {
        forest.current = place;
        let mut floor = NONE;
        while let Some(child) = trees.pop_if(|tree| tree.parent == place) {
            floor = floor.min(child.floor);
        }
        let descendants = place..trees.last().map_or(NONE, |tree| tree.root);
        // The first links of the paths that will soon be evaluated are fetched one after the other.
        for height in 0..PREFETCHED_LINKS {
            let soon = place.saturating_sub((PREFETCHED_LINKS - height) * LOOKAHEAD);
            for &from in predecessors.successors(soon) {
                forest.prefetch(from.max(soon), floor, height);
            }
        }
        let parent = parents[place as usize];
        let mut least = parent;
        for &from in predecessors.successors(place) {
            least = least.min(from);
            let floor = if descendants.contains(&from) { floor } else { 0 };
            if from > place && least > floor {
                least = least.min(forest.evaluate(from, floor));
            }
        }
        forest.links[place as usize].least = least;
        trees.push(Tree { root: place, parent, floor: floor.min(least) });
        semidominators[place as usize] = least;
    }
    semidominators
}

/// Replaces each semidominator with the immediate dominator: the last of the parent's dominators that is no later.
///
/// Climbing to it would be quadratic at worst. Instead an array holds the dominators of the current place, and is
/// bisected. A place overwrites one element of it, which is put back when the walk leaves that place's subtree.
fn refine(semidominators: &mut [Place], parents: &[Place]) {
    struct Visit {
        /// Where its place is in the chain, which ends there.
        index: u32,
        overwritten: Place,
    }
    let mut chain = vec![0];
    let mut visits = vec![Visit { index: 0, overwritten: 0 }];
    for (place, &parent) in parents.iter().enumerate().skip(1) {
        while let Some(visit) = visits.pop_if(|visit| chain[visit.index as usize] != parent) {
            chain[visit.index as usize] = visit.overwritten;
        }
        let above = &chain[..=visits[visits.len() - 1].index as usize];
        let semidominator = semidominators[place];
        let index = if semidominator == parent {
            above.len()
        } else {
            above.partition_point(|&it| it <= semidominator)
        };
        semidominators[place] = above[index - 1];
        if index == chain.len() {
            chain.push(NONE);
        }
        visits.push(Visit { index: index as u32, overwritten: chain[index] });
        chain[index] = place as Place;
    }
}

/// Each node's immediate dominator. That is [`NONE`] for `root`, and for the nodes that it does not reach.
pub(crate) fn immediate_dominators(graph: Graph, root: Node) -> Vec<Node> {
    let Preorder { mut places, parents } = Preorder::of(&graph, root);
    let predecessors = graph.reversed(&places, parents.len());
    let mut dominators = semidominators(predecessors, &parents);
    refine(&mut dominators, &parents);

    let mut nodes = parents;
    for (node, &place) in (0..).zip(&places) {
        if place != NONE {
            nodes[place as usize] = node;
        }
    }
    places[root as usize] = NONE;
    for place in places.iter_mut().filter(|place| **place != NONE) {
        *place = nodes[dominators[*place as usize] as usize];
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph_of(edges: &[Vec<Node>]) -> Graph {
        let pairs = (0..).zip(edges).flat_map(|(from, targets)| targets.iter().map(move |&to| (from, to)));
        Graph::of(edges.len(), pairs)
    }

    fn reached_without(edges: &[Vec<Node>], removed: Node) -> Vec<bool> {
        let mut reached = vec![false; edges.len()];
        let mut pending = vec![0];
        while let Some(node) = pending.pop() {
            if node != removed && !std::mem::replace(&mut reached[node as usize], true) {
                pending.extend(&edges[node as usize]);
            }
        }
        reached
    }

    #[test]
    fn a_node_dominates_what_its_removal_cuts_off() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let len = random.u32(1..24);
            let most = random.u32(2..9);
            let edges: Vec<Vec<_>> =
                (0..len).map(|_| (0..random.u32(0..most)).map(|_| random.u32(0..len)).collect()).collect();
            let dominators = immediate_dominators(graph_of(&edges), 0);
            let reached = reached_without(&edges, NONE);
            for removed in 0..len {
                let still_reached = reached_without(&edges, removed);
                for node in (0..len).filter(|&node| reached[node as usize]) {
                    let above = |&node: &Node| Some(dominators[node as usize]).filter(|&above| above != NONE);
                    let is_dominated = std::iter::successors(Some(node), above).any(|above| above == removed);
                    assert_eq!(is_dominated, !still_reached[node as usize], "{edges:?}");
                }
            }
        }
    }

    #[test]
    fn a_long_list_that_is_held_at_both_ends_has_only_the_root_for_a_dominator() {
        const LEN: Node = 200_000;
        let mut edges = vec![vec![1, LEN]];
        edges.extend((1..=LEN).map(|node| vec![node - 1, (node + 1).min(LEN)]));
        assert!(immediate_dominators(graph_of(&edges), 0)[1..].iter().all(|&dominator| dominator == 0));
    }
}
