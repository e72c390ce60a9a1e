//! The pool, marking a few short lists.

#[path = "../../../../src/mark/pool.rs"]
mod pool;

use crate::Plain;

/// The first nodes are roots, and node `n` points to node `n + ROOTS`.
const ROOTS: usize = 6;
const NODES: usize = ROOTS + 2;

mod marker {
    use super::{NODES, Plain, ROOTS};
    use crate::heap::entry::MarkStackEntry;
    use crate::sys::array::Array;

    /// The pool copies the mark epoch to each helper, so it carries the count of each node's visits.
    pub struct Marker {
        pub stack: Array<MarkStackEntry>,
        pub deferred: Array<MarkStackEntry>,
        pub is_helper: bool,
        pub epoch: Option<&'static [Plain<u32>; NODES]>,
        pub overflowed: bool,
        pub work: usize,
    }

    /// The work of one node, which is enough to justify any helper.
    pub const WORK: usize = 1 << 30;

    impl Marker {
        pub const fn new() -> Self {
            Self {
                stack: Array::new(),
                deferred: Array::new(),
                is_helper: false,
                epoch: None,
                overflowed: false,
                work: 0,
            }
        }

        pub fn start(&mut self) -> Result<(), ()> {
            Ok(())
        }

        pub fn shrink(&mut self) {}

        pub fn push(&mut self, entry: MarkStackEntry) {
            self.stack.push(entry);
        }

        /// Traces one node. Only the leader may trace node 0.
        pub fn run(&mut self, _work: usize) -> bool {
            match self.stack.pop() {
                Some(0) if self.is_helper => self.deferred.push(0),
                Some(node) => {
                    let visits = &self.epoch.expect("the pool hands the epoch on")[node].0;
                    visits.set(visits.get() + 1);
                    self.work += WORK;
                    self.stack.extend(Some(node + ROOTS).filter(|&child| child < NODES));
                }
                None => {}
            }
            self.stack.is_empty()
        }
    }
}

fn marks_each_node_once(markers: usize) {
    let visits = &*Box::leak(Box::new(std::array::from_fn(|_| Plain::new(0))));
    let (mut pool, mut leader) = (Box::new(pool::MarkerPool::new()), marker::Marker::new());
    (pool.limit, leader.epoch) = (markers, Some(visits));
    leader.stack.extend(0..ROOTS);
    while !leader.stack.is_empty() {
        pool.drain(&mut leader);
    }
    assert!(visits.iter().all(|visits| visits.0.get() == 1));
    assert_eq!(leader.work, NODES * marker::WORK);
    pool.dismiss();
}

#[test]
fn two_markers_mark_everything_and_end() {
    crate::check(2, || marks_each_node_once(2));
}

#[test]
fn three_markers_mark_everything_and_end() {
    crate::check(1, || marks_each_node_once(3));
}
