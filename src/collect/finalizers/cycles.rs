//! Finding the dead cycles whose finalizers need wait for no other.
//!
//! Those are the strongly connected components of the unmarked objects that no edge enters. They are found by
//! Gabow's path-based algorithm (2000), without recursion. It is far slower than marking, so it runs only once
//! marking has come upon such a cycle.

use crate::array::Array;
use crate::collect::table::Table;
use crate::heap::Object;
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::mark::Lookup;
use crate::sys::memory::OutOfMemory;
use core::ops::Range;

#[derive(Clone, Copy)]
enum Step {
    /// Follow an edge to the object at this address.
    Follow(usize),
    /// All edges of the node with this index have been followed.
    Leave(usize),
}

#[derive(Clone, Copy)]
struct Node {
    object: usize,
    /// The index of its component's first node, once the component is complete.
    component: Option<usize>,
    /// For the first node of a component: whether an edge enters that, and whether it has other nodes.
    is_entered: bool,
    has_company: bool,
}

/// A search of the unmarked objects.
pub(super) struct Components {
    lookup: Lookup,
    /// The nodes in the order of their discovery, and each object's index among them.
    nodes: Array<Node>,
    indices: Table<usize>,
    steps: Array<Step>,
    /// The nodes whose components are not complete, and the first nodes of the components among them.
    open: Array<usize>,
    firsts: Array<usize>,
    has_memory: Result<(), OutOfMemory>,
}

impl Components {
    pub fn new(lookup: Lookup) -> Self {
        Self {
            lookup,
            nodes: Array::new(),
            indices: Table::new(),
            steps: Array::new(),
            open: Array::new(),
            firsts: Array::new(),
            has_memory: Ok(()),
        }
    }

    /// Explores all that an unmarked object leads to.
    pub fn explore(&mut self, object: usize) -> Result<(), OutOfMemory> {
        if self.indices.get(object).is_some() {
            return Ok(());
        }
        self.enter(object, false)?;
        while let Some(step) = self.steps.pop() {
            match step {
                Step::Follow(object) => self.follow(object)?,
                Step::Leave(index) => self.leave(index),
            }
        }
        Ok(())
    }

    /// The explored objects that lie on a cycle which no other explored object leads to.
    pub fn on_free_cycles(&self) -> impl Iterator<Item = usize> {
        let is_free = |first: usize| self.nodes[first].has_company && !self.nodes[first].is_entered;
        self.nodes.iter().filter(move |node| node.component.is_some_and(is_free)).map(|node| node.object)
    }

    fn enter(&mut self, object: usize, is_entered: bool) -> Result<(), OutOfMemory> {
        let index = self.nodes.len();
        self.nodes.push(Node { object, component: None, is_entered, has_company: false })?;
        self.indices.insert(object, index)?;
        self.open.push(index)?;
        self.firsts.push(index)?;
        self.steps.push(Step::Leave(index))?;
        if let Some(object) = Object::at(object) {
            object.trace(&mut Tracer::new(self));
        }
        self.has_memory
    }

    fn follow(&mut self, object: usize) -> Result<(), OutOfMemory> {
        let Some(index) = self.indices.get(object) else { return self.enter(object, true) };
        match self.nodes[index].component {
            Some(first) => self.nodes[first].is_entered = true,
            None => {
                while self.firsts.last().is_some_and(|&first| first > index) {
                    self.firsts.pop();
                }
            }
        }
        Ok(())
    }

    fn leave(&mut self, index: usize) {
        if self.firsts.last() != Some(&index) {
            return;
        }
        self.firsts.pop();
        while let Some(member) = self.open.pop() {
            self.nodes[member].component = Some(index);
            if member == index {
                return;
            }
            self.nodes[index].has_company = true;
        }
    }

    fn add_edge(&mut self, offset: usize) {
        if let Some(found) = self.lookup.dying(SPACE.address(0) + offset)
            && !found.is_leaf()
            && let Some(object) = Object::containing(SPACE.address(0) + offset)
        {
            self.has_memory = self.has_memory.and(self.steps.push(Step::Follow(object.start)));
        }
    }
}

impl Sink for Components {
    unsafe fn offsets(&mut self, offsets: &[usize], _: Reach) {
        for &offset in offsets {
            self.add_edge(offset);
        }
    }

    unsafe fn range(&mut self, range: Range<usize>, _: Reach) {
        // SAFETY: the caller says that the range is readable.
        unsafe { SPACE.window().for_each_aligned(range, |_, offset| self.add_edge(offset)) }
    }
}
