//! Who holds each object.
//!
//! A conservative scan finds stale copies of pointers, mostly on stacks. Were all roots equal, one such copy would
//! leave a global variable dominating nothing. So roots are tried in order of [`Strength`], and an edge into what a
//! stronger root reaches is ignored. Among equals, an object is credited to the nearest.

use foldhash::HashMap;

use crate::arrays;
use crate::dominators::immediate_dominators;
use crate::graph::{Graph, NONE, Node};
use crate::profile::Amount;
use crate::protocol::{GRANULE, Strength};

/// Past this depth or this number of groups, objects join the group of their dominator.
const DEEPEST: usize = 10;
const MOST_GROUPS: usize = 1 << 18;
/// Objects that are larger than this are grouped by powers of two.
const LARGE: u64 = 32 << 10;

/// The objects that a root points to.
pub(crate) struct Root {
    pub strength: Strength,
    pub targets: Vec<Node>,
}

/// Objects of one size whose dominators are in one group. A list or a tree is one group, however deep.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    /// A root's own group has none.
    pub parent: Option<usize>,
    pub root: usize,
    size_class: u64,
    pub shared: bool,
    pub own: Amount,
}

pub(crate) struct Holders {
    /// The first are the roots' own, in order, and each comes after its parent.
    pub groups: Vec<Group>,
    objects: usize,
    /// For each node, its group, and the node before it on a shortest path.
    group_of: Vec<u32>,
    previous: Vec<Node>,
    /// For each node, the length of that path.
    depths: Vec<u32>,
}

/// A breadth-first search from each strength of root in turn.
struct Search {
    order: Vec<Node>,
    previous: Vec<Node>,
    strengths: Vec<Option<Strength>>,
}

impl Search {
    fn run(graph: &Graph, roots: &[(Strength, Node)]) -> Self {
        let mut order = arrays::with_capacity(graph.len());
        let mut previous = arrays::filled(NONE, graph.len());
        let mut strengths = arrays::filled(None, graph.len());
        for equals in roots.chunk_by(|a, b| a.0 == b.0) {
            let mut next = order.len();
            for &(strength, root) in equals {
                strengths[root as usize] = Some(strength);
                order.push(root);
            }
            while let Some(&node) = order.get(next) {
                next += 1;
                for &target in graph.successors(node) {
                    if strengths[target as usize].is_none() {
                        strengths[target as usize] = Some(equals[0].0);
                        previous[target as usize] = node;
                        order.push(target);
                    }
                }
            }
        }
        Self { order, previous, strengths }
    }
}

impl Holders {
    /// `graph` has the objects, whose sizes in granules are `sizes`.
    pub fn find(mut graph: Graph, sizes: &[u32], roots: Vec<Root>) -> Self {
        let objects = graph.len();
        let own_group =
            |root| Group { parent: None, root, size_class: 0, shared: false, own: Amount::default() };
        let mut groups: Vec<_> = (0..roots.len()).map(own_group).collect();
        let mut roots: Vec<_> =
            roots.into_iter().map(|root| (root.strength, graph.add(root.targets))).collect();
        roots.sort_unstable();
        let Search { order, previous, strengths } = Search::run(&graph, &roots);
        graph.retain(|from, to| strengths[from as usize] == strengths[to as usize]);
        drop(strengths);
        let top = graph.add(roots.iter().map(|&(_, root)| root));
        let dominators = immediate_dominators(graph, top);

        let mut group_of = arrays::filled(NONE, previous.len());
        let mut depths = arrays::filled(0, previous.len());
        let mut children = HashMap::default();
        // A node's dominator lies on its shortest path, and so comes before it.
        for node in order.into_iter().map(|node| node as usize) {
            if let Some(root) = node.checked_sub(objects) {
                group_of[node] = root as u32;
                continue;
            }
            let before = previous[node] as usize;
            let shared = dominators[node] == top;
            let parent = match shared {
                true => groups[group_of[before] as usize].root,
                false => group_of[dominators[node] as usize] as usize,
            };
            let size = u64::from(sizes[node]) * GRANULE;
            let size_class = if size > LARGE { size.next_power_of_two() } else { size };
            let group = *children
                .entry((parent, size_class, shared))
                .or_insert_with(|| group_under(&mut groups, parent, size_class, shared));
            groups[group].own += Amount { bytes: size as i64, objects: 1 };
            group_of[node] = group as u32;
            depths[node] = depths[before] + 1;
        }
        Self { groups, objects, group_of, previous, depths }
    }

    /// `None` if no root reaches the object.
    pub fn group_of(&self, object: Node) -> Option<usize> {
        Some(self.group_of[object as usize]).filter(|&group| group != NONE).map(|group| group as usize)
    }

    pub fn distance_from_root(&self, object: Node) -> u32 {
        self.depths[object as usize]
    }

    /// The groups on a shortest path from a root to `object`, each with the number of objects in a row that are in it.
    pub fn path_to(&self, object: Node) -> Vec<(usize, u64)> {
        let mut path: Vec<(usize, u64)> = Vec::new();
        let mut node = object as usize;
        while node < self.objects {
            let group = self.group_of[node] as usize;
            match path.last_mut() {
                Some((last, count)) if *last == group => *count += 1,
                _ => path.push((group, 1)),
            }
            node = self.previous[node] as usize;
        }
        path.reverse();
        path
    }
}

/// The group for an object whose dominator is in `parent`. An ancestor's is used again for its size.
fn group_under(groups: &mut Vec<Group>, parent: usize, size_class: u64, shared: bool) -> usize {
    let ancestors: Vec<_> = std::iter::successors(Some(parent), |&group| groups[group].parent).collect();
    let of_objects = &ancestors[..ancestors.len() - 1];
    if let Some(&group) = of_objects.iter().find(|&&group| groups[group].size_class == size_class) {
        return group;
    }
    if !of_objects.is_empty() && (of_objects.len() >= DEEPEST || groups.len() >= MOST_GROUPS) {
        return parent;
    }
    let root = groups[parent].root;
    groups.push(Group { parent: Some(parent), root, size_class, shared, own: Amount::default() });
    groups.len() - 1
}
