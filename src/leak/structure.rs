//! The structure of each leak: which stacks allocated its indirect blocks, and which of them form a cycle.

use super::node::Node;
use super::report::{Amount, Entry, NO_MEMORY, Record};
use super::tally::Tally;
use crate::array::Array;
use crate::heap::Object;
use crate::inspect::{Failure, Graph, GraphNode, Seen};
use crate::unwind::{StackId, mix};

/// How many stacks of a cycle are shown in order.
const LONGEST_CYCLE: usize = 32;
/// How many blocks are visited between two looks for a signal.
pub const POLL_EVERY: usize = 1024;

/// Leaks are added up if they agree in this. A rule for a member of one cycle must not suppress another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    stack: StackId,
    /// A hash of the stacks in the cycle, if the direct leak is part of one.
    cycle: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Direct,
    Held { holder: StackId, stack: StackId, in_cycle: bool },
    Step { position: usize, stack: StackId },
}

/// An object of the leak that is being explored.
#[derive(Clone, Copy)]
struct Member {
    start: usize,
    /// The index of the member that first led to it.
    holder: usize,
    /// An object without a note has its holder's stack, and no size.
    stack: StackId,
    bytes: Option<usize>,
    /// Whether it leads back to the direct leak.
    in_cycle: bool,
}

pub struct Leaks {
    parts: Tally<(Shape, Part)>,
    /// The present leak in breadth-first order, the direct block first.
    members: Array<Member>,
    /// Each pointer in the present leak: the start of its target, and the index of the member that has it.
    edges: Array<(usize, usize)>,
    worklist: Array<usize>,
    stacks: Array<StackId>,
    visited: usize,
}

impl Leaks {
    pub const fn new() -> Self {
        Self {
            parts: Tally::new(),
            members: Array::new(),
            edges: Array::new(),
            worklist: Array::new(),
            stacks: Array::new(),
            visited: 0,
        }
    }

    /// Counts `direct` as a direct leak, and all that it leads to and is not in `seen` as its indirect blocks.
    pub fn add(&mut self, graph: &Graph, direct: Node, seen: &mut Seen) -> Result<(), Failure> {
        let closing = self.explore(graph, direct, seen)?;
        let mut shape = Shape { stack: self.members[0].stack, cycle: None };
        if let Some(closing) = closing {
            let members = self.mark_cycle(graph)?;
            self.list_way_round(closing)?;
            shape.cycle = Some(hash(members, &self.stacks));
            for (position, &stack) in self.stacks.iter().enumerate() {
                self.parts.add((shape, Part::Step { position, stack }), 0)?;
            }
        }
        for (index, &Member { holder, stack, bytes, in_cycle, .. }) in self.members.iter().enumerate() {
            let held = Part::Held { holder: self.members[holder].stack, stack, in_cycle };
            if let Some(bytes) = bytes {
                self.parts.add((shape, if index == 0 { Part::Direct } else { held }), bytes)?;
            }
        }
        Ok(())
    }

    /// Lists the members, and returns the nearest other one that points back to the first.
    fn explore(&mut self, graph: &Graph, direct: Node, seen: &mut Seen) -> Result<Option<usize>, Failure> {
        self.members.clear();
        seen.insert(direct.object);
        self.enlist(direct, 0, StackId::UNKNOWN)?;
        let (mut index, mut closing) = (0, None);
        while let Some(&Member { stack, .. }) = self.members.get(index) {
            self.for_each_edge(graph, index, |leaks, next| {
                if seen.insert(next.object) {
                    leaks.enlist(next, index, stack)?;
                } else if next.object.start == direct.object.start && index > 0 {
                    closing.get_or_insert(index);
                }
                Ok(())
            })?;
            index += 1;
        }
        Ok(closing)
    }

    fn enlist(&mut self, node: Node, holder: usize, holders_stack: StackId) -> Result<(), Failure> {
        let stack = node.block.map_or(holders_stack, |block| block.note.stack);
        let bytes = node.block.map(|block| block.size());
        self.members
            .push(Member { start: node.object.start, holder, stack, bytes, in_cycle: false })
            .or(Err(NO_MEMORY))
    }

    fn for_each_edge(
        &mut self,
        graph: &Graph,
        member: usize,
        mut visit: impl FnMut(&mut Self, Node) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.visited += 1;
        if self.visited.is_multiple_of(POLL_EVERY) {
            graph.interruption().poll()?;
        }
        let mut result = Ok(());
        if let Some(node) = Object::at(self.members[member].start).and_then(Node::of) {
            graph
                .scanner()
                .for_each_edge(node, &mut |_, next| result = result.and_then(|()| visit(self, next)));
        }
        result
    }

    /// Marks the direct leak's strongly connected component, by following pointers backwards from it. Returns a
    /// hash of the set of its stacks.
    fn mark_cycle(&mut self, graph: &Graph) -> Result<usize, Failure> {
        self.edges.clear();
        for index in 0..self.members.len() {
            self.for_each_edge(graph, index, |leaks, next| {
                leaks.edges.push((next.object.start, index)).or(Err(NO_MEMORY))
            })?;
        }
        self.edges.sort_unstable();
        self.stacks.clear();
        self.members[0].in_cycle = true;
        self.worklist.push(0).or(Err(NO_MEMORY))?;
        while let Some(index) = self.worklist.pop() {
            let Member { start, stack, .. } = self.members[index];
            self.stacks.push(stack).or(Err(NO_MEMORY))?;
            let first = self.edges.partition_point(|&(target, _)| target < start);
            for &(_, holder) in self.edges[first..].iter().take_while(|&&(target, _)| target == start) {
                if !core::mem::replace(&mut self.members[holder].in_cycle, true) {
                    self.worklist.push(holder).or(Err(NO_MEMORY))?;
                }
            }
        }
        self.stacks.sort_unstable();
        Ok(self.stacks.chunk_by(PartialEq::eq).fold(0, |sum, equal| hash(sum, &equal[..1])))
    }

    /// Fills `stacks` with those on the way from the direct leak to `closing`. Neighbours from one stack count once.
    fn list_way_round(&mut self, closing: usize) -> Result<(), Failure> {
        self.stacks.clear();
        let way_back =
            core::iter::successors(Some(closing), |&index| (index > 0).then(|| self.members[index].holder));
        for stack in way_back.map(|index| self.members[index].stack) {
            if self.stacks.last() != Some(&stack) {
                self.stacks.push(stack).or(Err(NO_MEMORY))?;
            }
        }
        self.stacks.reverse();
        self.stacks.truncate(LONGEST_CYCLE);
        Ok(())
    }

    pub fn write(&mut self, record: &mut Record) {
        for rows in self.parts.totals().chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let ((Shape { stack, .. }, _), direct) = rows[0];
            let mut indirect = Amount::default();
            for &(_, amount) in rows.iter().filter(|((_, part), _)| matches!(part, Part::Held { .. })) {
                indirect += amount;
            }
            for &((_, part), amount) in rows {
                record.add(match part {
                    Part::Direct => Entry::Leak { stack, direct, indirect },
                    Part::Held { holder, stack, in_cycle } => Entry::Held { holder, stack, amount, in_cycle },
                    Part::Step { stack, .. } => Entry::Step(stack),
                });
            }
        }
    }
}

fn hash(seed: usize, stacks: &[StackId]) -> usize {
    stacks.iter().fold(seed, |sum, stack| mix(sum, stack.0 as usize))
}
