//! Finds the lost blocks, and tells the direct leaks from those that only they lead to.

use super::guard;
use super::node::Node;
use super::notes::Block;
use super::report::{Amount, Entry, NO_MEMORY, Record};
use crate::array::Array;
use crate::heap::Object;
use crate::inspect::{Failure, Graph, GraphNode, Scanner, Seen};
use crate::malloc::slots;
use crate::sys::arch;
use crate::unwind::StackId;

/// A depth-first search that can be continued from one start after another.
struct Search {
    seen: Seen,
    scanner: Scanner,
    pending: Array<usize>,
    out_of_memory: bool,
}

impl Search {
    #[inline(always)]
    fn meet(&mut self, node: Node) {
        if self.seen.insert(node.object) {
            arch::prefetch(node.object.start);
            self.out_of_memory |= self.pending.push(node.object.start).is_err();
        }
    }

    /// Visits the nodes that were met, and all that they lead to.
    fn finish(&mut self, mut visit: impl FnMut(&Node)) {
        while let Some(start) = self.pending.pop() {
            if let Some(node) = Object::at(start).and_then(Node::of) {
                visit(&node);
                self.scanner.for_each_edge(node, &mut |_, next| self.meet(next));
            }
        }
    }
}

/// Two amounts for each stack.
struct Totals {
    /// For each stack's id, one more than the index of its row.
    index: Array<u32>,
    rows: Array<(StackId, [Amount; 2])>,
    out_of_memory: bool,
}

impl Totals {
    const fn new() -> Self {
        Self { index: Array::new(), rows: Array::new(), out_of_memory: false }
    }

    fn add(&mut self, stack: StackId, column: usize, bytes: usize) {
        let id = stack.0 as usize;
        if self.index.get(id).is_none_or(|&row| row == 0) {
            if self.index.extend_to(id + 1, 0).and(self.rows.push((stack, Default::default()))).is_err() {
                self.out_of_memory = true;
                return;
            }
            self.index[id] = self.rows.len() as u32;
        }
        self.rows[self.index[id] as usize - 1].1[column].add(bytes);
    }
}

/// Adds the leaks to a record, and if asked the reachable blocks too.
pub fn find(graph: &mut Graph, list_reachable: bool, record: &mut Record) -> Result<(), Failure> {
    let mut search = Search {
        seen: graph.unseen::<Node>()?,
        scanner: graph.scanner(),
        pending: Array::new(),
        out_of_memory: false,
    };
    graph.for_each_root(&mut |_, _, node| search.meet(node))?;
    graph.for_each_object(|object| {
        _ = Node::of(object).filter(|node| node.ignore_reason().is_some()).map(|node| search.meet(node))
    });
    let (mut reachable, mut leaks) = (Totals::new(), Totals::new());
    search.finish(|node| {
        if list_reachable && let Some(block) = node.block {
            reachable.add(block.note.stack, 0, block.size());
        }
    });

    // A first round picks leaders: lost blocks that no earlier leader leads to.
    let (found, mut leaders) = (search.seen.copy()?, Array::new());
    graph.for_each_object(|object| {
        if let Some(node) = unseen_block(&search.seen, object) {
            search.out_of_memory |= leaders.push(object.start).is_err();
            search.meet(node);
            search.finish(|_| {});
        }
    });
    // Taken in reverse, a leader that is still unseen has no later one leading to it either. So it is a
    // direct leak: nothing lost points to it but the members of its own cycle.
    search.seen = found;
    for object in leaders.iter().rev().filter_map(|&start| Object::at(start)) {
        if let Some(leader @ Node { block: Some(Block { note, .. }), .. }) =
            unseen_block(&search.seen, object)
        {
            search.meet(leader);
            search.finish(|node| {
                node.block.inspect(|block| {
                    leaks.add(note.stack, usize::from(node.object.start != object.start), block.size())
                });
            });
        }
    }

    if search.out_of_memory || reachable.out_of_memory || leaks.out_of_memory {
        return Err(NO_MEMORY);
    }
    leaks
        .rows
        .sort_unstable_by_key(|(_, [direct, indirect])| core::cmp::Reverse(direct.bytes + indirect.bytes));
    leaks
        .rows
        .iter()
        .for_each(|&(stack, [direct, indirect])| record.add(Entry::Leak { stack, direct, indirect }));
    reachable.rows.iter().for_each(|&(stack, [amount, _])| record.add(Entry::Reachable { stack, amount }));
    Ok(())
}

#[inline(always)]
fn unseen_block(seen: &Seen, object: Object) -> Option<Node> {
    if seen.contains(object) { None } else { Node::of(object).filter(|node| node.block.is_some()) }
}

/// Adds the damage to red zones and freed blocks, once for each set of stacks. It is not repaired,
/// so it is met again when the block is freed or the process ends.
pub fn find_damage(graph: &Graph, record: &mut Record) {
    let mut met = Array::new();
    graph.for_each_object(|object| {
        let block = slots::is_tracked(object).then(|| Block::of(object)).flatten();
        if let Some(error) = block.as_ref().and_then(guard::inspect)
            && let Err(place) = met.binary_search(&(error.kind, error.stacks))
        {
            if met.push((error.kind, error.stacks)).is_ok() {
                met[place..].rotate_right(1);
            }
            record.add(Entry::Error(error));
        }
    });
}
