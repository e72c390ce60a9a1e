//! "Why is this alive?": the shortest chain of pointers from a root to a block.
//!
//! Whoever asks has a pointer to the block, so its own stack would always be the answer. The roots are
//! therefore tried in three rounds: all others, blocks that are never collected, and the asker's stack.

use super::node::Node;
use super::report::{Entry, Label, NO_MEMORY, Outcome, Reason};
use crate::array::Array;
use crate::heap::Object;
use crate::inspect::CallerFrame;
use crate::inspect::{self, Failure, Graph, GraphNode, Scanner, Seen};
use crate::roots::Source;
use crate::sys;
use crate::unwind::StackId;

/// A block of a chain.
#[derive(Clone, Copy)]
pub struct Link {
    /// The address of the pointer to it, if that is known.
    pub pointer_at: Option<usize>,
    pub start: usize,
    pub size: usize,
    pub stack: Option<StackId>,
    /// For the first of a chain, what that pointer is in.
    pub root: Option<Label>,
}

#[derive(Clone, Copy)]
struct Visit {
    object: usize,
    pointer_at: usize,
    /// The index of the visit before it, or for a root's target the index of its label.
    from: usize,
    is_first: bool,
}

/// A breadth-first search that remembers how it came to each object.
struct Search {
    seen: Seen,
    scanner: Scanner,
    visits: Array<Visit>,
    labels: Array<Label>,
    next: usize,
    out_of_memory: bool,
}

impl Search {
    fn meet(&mut self, node: Node, pointer_at: Option<usize>, from: usize, is_first: bool) -> bool {
        let visit = Visit { object: node.object.start, pointer_at: pointer_at.unwrap_or(0), from, is_first };
        let new = self.seen.insert(node.object);
        self.out_of_memory |= new && self.visits.push(visit).is_err();
        new
    }

    fn start_at(&mut self, label: Label, pointer_at: Option<usize>, node: Node) {
        if self.meet(node, pointer_at, self.labels.len(), true) {
            self.out_of_memory |= self.labels.push(label).is_err();
        }
    }

    /// Goes on until it comes to `goal`, and returns the index of that visit.
    fn reach(&mut self, goal: Object) -> Option<usize> {
        loop {
            let (index, visit) = (self.next, *self.visits.get(self.next)?);
            if visit.object == goal.start {
                return Some(index);
            }
            self.next += 1;
            if let Some(node) = Object::at(visit.object).and_then(Node::of) {
                self.scanner.for_each_edge(node, &mut |at, next| _ = self.meet(next, at, index, false));
            }
        }
    }

    fn chain_to(&self, last: Option<usize>) -> Option<Array<Link>> {
        let mut chain = Array::new();
        let earlier = |visit: &Visit| (!visit.is_first).then(|| self.visits[visit.from]);
        for visit in core::iter::successors(last.map(|index| self.visits[index]), earlier) {
            let node = Node::of(Object::at(visit.object)?)?;
            let link = Link {
                pointer_at: Some(visit.pointer_at).filter(|&at| at != 0),
                start: node.range().start,
                size: node.range().len(),
                stack: node.block.map(|block| block.note.stack),
                root: visit.is_first.then(|| self.labels.get(visit.from).copied()).flatten(),
            };
            chain.push(link).ok()?;
        }
        chain.reverse();
        (!self.out_of_memory).then_some(chain)
    }
}

/// The chain from a root to the block that contains `address`. It is empty if nothing leads there.
pub fn chain(address: usize, caller_frame: Option<&CallerFrame>) -> Result<Array<Link>, Failure> {
    inspect::with_graph(caller_frame, |graph| search(graph, address))
}

fn search(graph: &mut Graph, address: usize) -> Result<Array<Link>, Failure> {
    let seen = graph.unseen::<Node>()?;
    let goal = Node::at(address).map(|node| node.object).filter(|&object| !seen.contains(object));
    let goal = goal.ok_or("the address is not in a block that is in use")?;
    let mut search = Search {
        seen,
        scanner: graph.scanner(),
        visits: Array::new(),
        labels: Array::new(),
        next: 0,
        out_of_memory: false,
    };
    let me = sys::thread_id();
    let is_askers =
        |label: Label| matches!(label, Label::Range(Source::Stack(id) | Source::Registers(id)) if id == me);
    let mut last = None;
    for round in 0..3 {
        if round == 1 {
            graph.for_each_object(|object| {
                // That the goal is never collected says nothing of who holds it.
                if object.start != goal.start
                    && let Some(node) = Node::of(object)
                    && let Some(label) = node.ignore_reason()
                {
                    search.start_at(label, None, node);
                }
            });
        } else {
            graph.for_each_root(&mut |label, at, node| {
                if is_askers(label) == (round == 2) {
                    search.start_at(label, at, node);
                }
            })?;
        }
        last = search.reach(goal);
        if last.is_some() {
            break;
        }
    }
    search.chain_to(last).ok_or(NO_MEMORY)
}

/// Sends a chain to the reporter, to be printed with names. Returns whether that was done.
pub fn print(chain: &Result<Array<Link>, Failure>) -> bool {
    super::triggers::prepare_to_report();
    let mut record = super::triggers::new_record(Reason::Why);
    if let Err(why) = chain {
        record.fail(why);
    }
    let links = chain.as_deref().unwrap_or_default();
    for (index, link) in links.iter().enumerate() {
        if let Some(label) = link.root {
            record.add(Entry::Root { label, address: link.pointer_at.unwrap_or(link.start) });
        }
        let next_at = links.get(index + 1).and_then(|next| next.pointer_at?.checked_sub(link.start));
        record.add(Entry::Link { address: link.start, size: link.size, offset: next_at, stack: link.stack });
    }
    record.deliver().outcome != Outcome::Failed
}
