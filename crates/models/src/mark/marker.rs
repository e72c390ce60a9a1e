//! A marker that traces a few short lists, one node at a time.

use super::Work;
use super::report::Report;
use crate::Plain;
use crate::array::Array;
use crate::heap::entry::MarkStackEntry;
use crate::sys::memory::OutOfMemory;

/// The first nodes are roots, and node `n` points to node `n + ROOTS`.
pub const ROOTS: usize = 6;
pub const NODES: usize = ROOTS + 2;

/// How often each node has been traced, and the work that tracing one takes.
pub struct Graph {
    pub visits: [Plain<u32>; NODES],
    pub work: Work,
}

thread_local! {
    /// Whether a marker other than the leader has traced a node, in any execution of this test.
    pub static HAS_HELPED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[derive(PartialEq)]
pub enum Permit {
    Described,
    Pure,
    Arbitrary,
}

pub struct Marker {
    pub stack: Array<MarkStackEntry>,
    pub report: Report,
    /// Every marker is given the leader's epoch, so that carries the graph.
    pub epoch: Option<&'static Graph>,
    permit: Permit,
}

impl Marker {
    pub const fn new(permit: Permit) -> Self {
        Self { stack: Array::new(), report: Report::new(), epoch: None, permit }
    }

    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        Ok(())
    }

    pub fn shrink(&mut self) {}

    pub fn shuffle_narrow_frontier(&mut self) {}

    pub fn has_work_to_share(&self) -> bool {
        self.stack.len() > 1
    }

    /// Any frontier that can be parted stands for the cells of a list.
    pub fn run_along_spine(&mut self) -> bool {
        self.has_work_to_share()
    }

    pub fn push(&mut self, entry: MarkStackEntry) {
        self.stack.push(entry).unwrap();
    }

    pub fn push_deferred(&mut self) {
        while let Some(entry) = self.report.deferred.pop() {
            self.push(entry);
        }
    }

    /// Traces one node. Only the leader may trace node 0.
    pub fn run(&mut self, _work: Work) -> bool {
        match self.stack.pop() {
            Some(0) if self.permit != Permit::Arbitrary => self.report.defer(0),
            Some(node) => {
                // Lets new helpers ask for entries, which would otherwise use up the preemptions.
                if node == ROOTS - 2 {
                    loom::thread::yield_now();
                }
                let graph = self.epoch.expect("the epoch is handed on");
                graph.visits[node].0.set(graph.visits[node].0.get() + 1);
                self.report.work += graph.work;
                if self.permit != Permit::Arbitrary {
                    HAS_HELPED.set(true);
                }
                if node + ROOTS < NODES {
                    self.push(node + ROOTS);
                }
            }
            None => {}
        }
        self.stack.is_empty()
    }
}
