//! Immediate dominators, by Georgiadis and Tarjan's Semi-NCA (2005).
//!
//! It takes O(m log n) time on any shape of heap, and nothing recurses, since a list may have millions of cells.
//! The iterative algorithm of the usual graph crates is quadratic on doubly linked lists, and keeps hash tables.
//!
//! Within this module, a node is known by its *place* in depth-first preorder.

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

/// What the search needs of a node. Each step waits for the one before, so it should miss the cache only once.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Summary {
    place: Place,
    /// Its successors, padded with [`NONE`]. If there is no padding, the graph may have more.
    successors: [Node; 3],
}

impl Preorder {
    fn of(graph: &Graph, root: Node) -> Self {
        let mut summaries = arrays::with_capacity(graph.len());
        for node in 0..graph.len() as Node {
            let all = graph.successors(node);
            let successors = std::array::from_fn(|index| all.get(index).copied().unwrap_or(NONE));
            summaries.push(Summary { place: NONE, successors });
        }
        let mut parents = arrays::with_capacity(graph.len());
        let mut pending = vec![(root, 0)];
        while let Some((node, parent)) = pending.pop() {
            let Summary { place: NONE, successors: first } = summaries[node as usize] else { continue };
            let place = parents.len() as Place;
            summaries[node as usize].place = place;
            parents.push(parent);
            let rest = if first[2] == NONE { &[] } else { &graph.successors(node)[first.len()..] };
            for &next in first.iter().filter(|&&next| next != NONE) {
                prefetch(&summaries, next as usize);
            }
            // The last to be pushed is the next to be visited, and so is one that was at hand.
            for &next in rest.iter().chain(&first).filter(|&&next| next != NONE) {
                if summaries[next as usize].place == NONE {
                    pending.push((next, place));
                }
            }
        }
        drop(pending);
        let mut places = arrays::with_capacity(graph.len());
        places.extend(summaries.iter().map(|summary| summary.place));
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

/// The least semidominator on the way up from `place`, among the places after `current`.
fn evaluate(links: &mut [Link], path: &mut Vec<Place>, mut place: Place, current: Place) -> Place {
    while links[place as usize].ancestor > current {
        path.push(place);
        place = links[place as usize].ancestor;
    }
    let mut above = links[place as usize];
    while let Some(lower) = path.pop() {
        above.least = above.least.min(links[lower as usize].least);
        links[lower as usize] = above;
    }
    above.least
}

/// For each place, the first place from which a path leads to it through only later ones.
fn semidominators(predecessors: Graph, parents: &[Place]) -> Vec<Place> {
    const LOOKAHEAD: Place = 8;
    const PREFETCHED_LINKS: Place = 4;
    let mut links = arrays::with_capacity(parents.len());
    links.extend(parents.iter().map(|&parent| Link { ancestor: parent, least: parent }));
    let mut semidominators = arrays::filled(0, parents.len());
    let mut path = Vec::new();
    for place in (1..parents.len() as Place).rev() {
        // The first links of the paths that will soon be evaluated are fetched one after the other.
        for fetched in 0..PREFETCHED_LINKS {
            let soon = place.saturating_sub((PREFETCHED_LINKS - fetched) * LOOKAHEAD);
            for &from in predecessors.successors(soon).iter().filter(|&&from| from > soon) {
                prefetch(&links, (0..fetched).fold(from, |it, _| links[it as usize].ancestor) as usize);
            }
        }
        let mut least = parents[place as usize];
        for &from in predecessors.successors(place) {
            least =
                least.min(if from <= place { from } else { evaluate(&mut links, &mut path, from, place) });
        }
        links[place as usize].least = least;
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
    let mut dominators = semidominators(graph.reversed(&places, parents.len()), &parents);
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
            let edges: Vec<Vec<_>> =
                (0..len).map(|_| (0..random.u32(0..4)).map(|_| random.u32(0..len)).collect()).collect();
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
