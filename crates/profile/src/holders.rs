//! Who holds each object: the nearest of the strongest roots that reach it, through a tree of groups.

use foldhash::HashMap;

use crate::graph::{NONE, Node};
use crate::heap::Heap;
use crate::profile::Amount;
use crate::protocol::GRANULE;

/// Past this depth or this number of groups, objects join the group of their dominator.
const DEEPEST: usize = 10;
const MOST_GROUPS: usize = 1 << 18;
/// Objects that are larger than this are grouped by powers of two.
const LARGE: u64 = 32 << 10;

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
    /// For each object.
    group_of: Vec<u32>,
    parents: Vec<Node>,
}

impl Holders {
    pub fn find(mut heap: Heap) -> Self {
        let mut joins = heap.dominators_of_joins().into_iter().peekable();
        let own_group =
            |root| Group { parent: None, root, size_class: 0, shared: false, own: Amount::default() };
        let mut groups: Vec<_> = (0..heap.roots).map(own_group).collect();
        let mut children = HashMap::default();
        // An object's size gives way to its group. Its dominator is on its shortest path, and so has a group already.
        let mut group_of = heap.sizes;
        for (object, &parent) in heap.parents.iter().enumerate() {
            let group_at = |node: Node| match group_of.get(node as usize) {
                Some(&group) => group as usize,
                None => node as usize - group_of.len(),
            };
            let dominator = joins.next_if(|&(join, _)| join as usize == object).map_or(parent, |(_, it)| it);
            let shared = dominator == NONE;
            let above = if shared { groups[group_at(parent)].root } else { group_at(dominator) };
            let size = u64::from(group_of[object]) * GRANULE;
            let size_class = if size > LARGE { size.next_power_of_two() } else { size };
            let group = if !shared && groups[above].size_class == size_class {
                above
            } else {
                *children
                    .entry((above, size_class, shared))
                    .or_insert_with(|| group_under(&mut groups, above, size_class, shared))
            };
            groups[group].own += Amount { bytes: size as i64, objects: 1 };
            group_of[object] = group as u32;
        }
        Self { groups, group_of, parents: heap.parents }
    }

    pub fn group_of(&self, object: Node) -> usize {
        self.group_of[object as usize] as usize
    }

    /// The groups on a shortest path from a root to `object`, each with the number of objects in a row that are in it.
    pub fn path_to(&self, object: Node) -> Vec<(usize, u64)> {
        let mut path: Vec<(usize, u64)> = Vec::new();
        let mut node = object as usize;
        while node < self.parents.len() {
            let group = self.group_of[node] as usize;
            match path.last_mut() {
                Some((last, count)) if *last == group => *count += 1,
                _ => path.push((group, 1)),
            }
            node = self.parents[node] as usize;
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
