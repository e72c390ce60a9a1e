//! Finds the lost blocks, and tells the direct leaks from those that only they lead to.

use super::guard;
use super::node::Node;
use super::notes::Block;
use super::report::{Entry, NO_MEMORY, Record};
use super::shared_memory::{self, Suspects};
use super::structure::{Leaks, POLL_EVERY};
use super::tally::Tally;
use crate::array::Array;
use crate::heap::Object;
use crate::inspect::{Failure, Graph, GraphNode, Seen};
use crate::malloc::slots;
use crate::sys::address_space::TouchedBy;
use crate::sys::arch;
use crate::unwind::StackId;

/// A depth-first search that can be continued from one start after another.
struct Search {
    seen: Seen,
    worklist: Array<usize>,
    /// The blocks that have been visited, if they are to be listed.
    reachable: Option<Tally<StackId>>,
    visited: usize,
    out_of_memory: bool,
}

impl Search {
    #[inline(always)]
    fn meet(&mut self, node: Node) {
        if self.seen.insert(node.object) {
            arch::prefetch(node.object.start);
            self.out_of_memory |= self.worklist.push(node.object.start).is_err();
        }
    }

    /// Visits the nodes that were met, and all that they lead to.
    fn drain(&mut self, graph: &Graph) -> Result<(), Failure> {
        let scanner = graph.scanner();
        while let Some(start) = self.worklist.pop() {
            let Some(node) = Object::at(start).and_then(Node::of) else { continue };
            if let Some((reachable, block)) = self.reachable.as_mut().zip(node.block) {
                reachable.add(block.note.stack, block.size())?;
            }
            scanner.for_each_edge(node, &mut |_, next| self.meet(next));
            self.visited += 1;
            if self.visited.is_multiple_of(POLL_EVERY) {
                graph.interruption().poll()?;
            }
        }
        if self.out_of_memory { Err(NO_MEMORY) } else { Ok(()) }
    }

    /// Visits all that the roots lead to. Shared memory comes last, and is read only while a block is missing.
    fn visit_reachable(&mut self, graph: &mut Graph) -> Result<Array<usize>, Failure> {
        graph.for_each_private_root(&mut |_, _, node| self.meet(node))?;
        graph.for_each_object(|object| {
            if let Some(node) = Node::of(object).filter(|node| node.ignore_reason().is_some()) {
                self.meet(node);
            }
        });
        self.drain(graph)?;
        let mut lost = Array::new();
        graph.for_each_object(|object| {
            if unseen_block(&self.seen, object.start).is_some() {
                self.out_of_memory |= lost.push(object.start).is_err();
            }
        });

        let suspects =
            |lost: &[usize]| Suspects::among(lost.iter().filter_map(|&start| Block::of(Object::at(start)?)));
        self.search_shared(graph, TouchedBy::ThisProcess, &mut lost)?;
        if let Some(before) = suspects(&lost).filter(|suspects| !suspects.are_known_lost()) {
            self.search_shared(graph, TouchedBy::AnyProcess, &mut lost)?;
            if suspects(&lost) == Some(before) {
                before.note_lost();
            }
        }
        Ok(lost)
    }

    fn search_shared(
        &mut self,
        graph: &mut Graph,
        pages: TouchedBy,
        lost: &mut Array<usize>,
    ) -> Result<(), Failure> {
        if !lost.is_empty() {
            graph.for_each_shared_root(pages, shared_memory::largest_region(pages), &mut |_, _, node| {
                self.meet(node)
            })?;
        }
        self.drain(graph)?;
        lost.retain(|&mut start| unseen_block(&self.seen, start).is_some());
        Ok(())
    }
}

/// Adds the leaks to a record, and if asked the reachable blocks too.
pub fn find(graph: &mut Graph, list_reachable: bool, record: &mut Record) -> Result<(), Failure> {
    let mut search = Search {
        seen: graph.unseen::<Node>()?,
        worklist: Array::new(),
        reachable: list_reachable.then(Tally::new),
        visited: 0,
        out_of_memory: false,
    };
    let lost = search.visit_reachable(graph)?;
    let reachable = search.reachable.take();

    // A first round picks leaders: lost blocks that no earlier leader leads to.
    let (mut seen, mut leaders) = (search.seen.copy()?, Array::new());
    for &start in lost.iter() {
        if let Some(node) = unseen_block(&search.seen, start) {
            leaders.push(start).or(Err(NO_MEMORY))?;
            search.meet(node);
            search.drain(graph)?;
        }
    }
    // Taken in reverse, a leader that is still unseen has no later one leading to it either. So it is a
    // direct leak: nothing lost points to it but the members of its own cycle.
    let mut leaks = Leaks::new();
    for &start in leaders.iter().rev() {
        if let Some(leader) = unseen_block(&seen, start) {
            leaks.add(graph, leader, &mut seen)?;
        }
    }

    leaks.write(record);
    if let Some(mut reachable) = reachable {
        for &(stack, amount) in reachable.totals() {
            record.add(Entry::Reachable { stack, amount });
        }
    }
    Ok(())
}

#[inline(always)]
fn unseen_block(seen: &Seen, start: usize) -> Option<Node> {
    Object::at(start)
        .filter(|&object| !seen.contains(object))
        .and_then(Node::of)
        .filter(|node| node.block.is_some())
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
