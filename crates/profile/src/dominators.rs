//! Immediate dominators, by Lengauer and Tarjan's algorithm with path compression (1979).
//!
//! It takes O(m log n) time on any shape of heap, and nothing recurses, since a list may have millions of cells.
//! The iterative algorithm of the usual graph crates is quadratic on doubly linked lists, and keeps hash tables.

use crate::arrays;
use crate::graph::{Graph, NONE, Node};

/// The nodes that `root` reaches in depth-first preorder, each node's place in that, and each place's parent.
fn preorder(graph: &Graph, root: Node) -> (Vec<Node>, Vec<Node>, Vec<Node>) {
    let mut order = arrays::with_capacity(graph.len());
    let mut parents = arrays::with_capacity(graph.len());
    let mut places = arrays::filled(NONE, graph.len());
    let mut pending = vec![(root, 0)];
    while let Some((node, parent)) = pending.pop() {
        if places[node as usize] != NONE {
            continue;
        }
        let place = order.len() as Node;
        places[node as usize] = place;
        order.push(node);
        parents.push(parent);
        let unvisited = graph.successors(node).iter().filter(|&&next| places[next as usize] == NONE);
        pending.extend(unvisited.map(|&next| (next, place)));
    }
    (order, places, parents)
}

/// The part of the depth-first tree that has been processed. Nodes are known by their places in preorder.
struct Forest {
    /// A node's parent, or an ancestor once its path has been compressed.
    ancestors: Vec<Node>,
    /// The node with the least semidominator between a node and that ancestor.
    best: Vec<Node>,
    semidominators: Vec<Node>,
    path: Vec<Node>,
}

impl Forest {
    /// The node with the least semidominator on the way up from `node`, among those from `first_linked` on.
    fn evaluate(&mut self, node: Node, first_linked: Node) -> Node {
        if node < first_linked {
            return node;
        }
        let mut top = node;
        while self.ancestors[top as usize] >= first_linked {
            self.path.push(top);
            top = self.ancestors[top as usize];
        }
        while let Some(lower) = self.path.pop() {
            let above = self.best[top as usize];
            if self.semidominator(above) < self.semidominator(self.best[lower as usize]) {
                self.best[lower as usize] = above;
            }
            self.ancestors[lower as usize] = self.ancestors[top as usize];
            top = lower;
        }
        self.best[node as usize]
    }

    fn semidominator(&self, node: Node) -> Node {
        self.semidominators[node as usize]
    }
}

/// Each node's immediate dominator. That is [`NONE`] for `root`, and for the nodes that it does not reach.
pub(crate) fn immediate_dominators(graph: Graph, root: Node) -> Vec<Node> {
    let (order, mut places, parents) = preorder(&graph, root);
    let len = order.len() as Node;
    let predecessors = graph.reversed(&places, order.len());
    let mut forest = Forest {
        ancestors: parents,
        best: arrays::counting(len),
        semidominators: arrays::counting(len),
        path: Vec::new(),
    };
    // A bucket lists the nodes that have one semidominator, linked through `dominators`.
    let mut buckets = arrays::filled(NONE, order.len());
    let mut dominators = arrays::filled(NONE, order.len());
    for node in (0..len).rev() {
        let mut waiting = buckets[node as usize];
        while waiting != NONE {
            let best = forest.evaluate(waiting, node + 1);
            let dominator = if forest.semidominator(best) < node { best } else { node };
            waiting = std::mem::replace(&mut dominators[waiting as usize], dominator);
        }
        let mut least = node;
        for &from in predecessors.successors(node) {
            let best = forest.evaluate(from, node + 1);
            least = least.min(forest.semidominator(best));
        }
        forest.semidominators[node as usize] = least;
        dominators[node as usize] = std::mem::replace(&mut buckets[least as usize], node);
    }

    places[root as usize] = NONE;
    for node in 1..order.len() {
        if dominators[node] != forest.semidominators[node] {
            dominators[node] = dominators[dominators[node] as usize];
        }
        places[order[node] as usize] = order[dominators[node] as usize];
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph_of(edges: &[Vec<Node>]) -> Graph {
        let mut graph = Graph::with_capacity(0, 0);
        for successors in edges {
            graph.add(successors.iter().copied());
        }
        graph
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
