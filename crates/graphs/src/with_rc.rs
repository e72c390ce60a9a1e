//! The workloads on `Rc`, whose cycles the program must break itself.

use crate::workloads::{self, Label, Tree, Vertex, Workload, graph, tree};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

struct Branch(Option<[Rc<Branch>; 2]>);

struct Listed<L> {
    label: L,
    edges: RefCell<Vec<Rc<Listed<L>>>>,
}

struct Mapped {
    label: u64,
    edges: RefCell<HashMap<u32, Rc<Mapped>>>,
}

impl Tree<()> for Rc<Branch> {
    fn new((): (), children: Option<[Self; 2]>) -> Self {
        Rc::new(Branch(children))
    }

    fn children(&self) -> Option<&[Self; 2]> {
        self.0.as_ref()
    }
}

impl<L: Label> Vertex<()> for Rc<Listed<L>> {
    fn new((): (), id: u64) -> Self {
        Rc::new(Listed { label: L::new(id), edges: Default::default() })
    }

    fn link(&self, (): (), _: u32, to: &Self) {
        self.edges.borrow_mut().push(to.clone());
    }

    fn weigh_neighbours(&self) -> u64 {
        self.edges.borrow().iter().map(|to| to.label.weight()).sum()
    }
}

impl Vertex<()> for Rc<Mapped> {
    fn new((): (), id: u64) -> Self {
        Rc::new(Mapped { label: id, edges: Default::default() })
    }

    fn link(&self, (): (), key: u32, to: &Self) {
        self.edges.borrow_mut().insert(key, to.clone());
    }

    fn weigh_neighbours(&self) -> u64 {
        self.edges.borrow().values().map(|to| to.label).sum()
    }
}

pub fn run(workload: Workload, rounds: usize) -> u64 {
    match workload {
        Workload::Trees => workloads::run::<Rc<Branch>>(rounds, tree, |_| {}),
        Workload::Vectors => workloads::run::<Rc<Listed<u64>>>(rounds, graph, |node| drop(node.edges.take())),
        Workload::Maps => workloads::run::<Rc<Mapped>>(rounds, graph, |node| drop(node.edges.take())),
        Workload::Strings => {
            workloads::run::<Rc<Listed<String>>>(rounds, graph, |node| drop(node.edges.take()))
        }
    }
}
