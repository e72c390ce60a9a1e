//! The workloads on dumpster's single-threaded collector, the faster of its two.

use crate::workloads::{self, Label, Tree, Vertex, Workload, graph, tree};
use dumpster::Trace;
use dumpster::unsync::Gc;
use std::cell::RefCell;
use std::collections::HashMap;

#[derive(Trace)]
struct Branch(Option<[Gc<Branch>; 2]>);

#[derive(Trace)]
struct Listed<L: Trace + 'static> {
    label: L,
    edges: RefCell<Vec<Gc<Listed<L>>>>,
}

#[derive(Trace)]
struct Mapped {
    label: u64,
    edges: RefCell<HashMap<u32, Gc<Mapped>>>,
}

impl Tree<()> for Gc<Branch> {
    fn new((): (), children: Option<[Self; 2]>) -> Self {
        Gc::new(Branch(children))
    }

    fn children(&self) -> Option<&[Self; 2]> {
        self.0.as_ref()
    }
}

impl<L: Label + Trace> Vertex<()> for Gc<Listed<L>> {
    fn new((): (), id: u64) -> Self {
        Gc::new(Listed { label: L::new(id), edges: Default::default() })
    }

    fn link(&self, (): (), _: u32, to: &Self) {
        self.edges.borrow_mut().push(to.clone());
    }

    fn weigh_neighbours(&self) -> u64 {
        self.edges.borrow().iter().map(|to| to.label.weight()).sum()
    }
}

impl Vertex<()> for Gc<Mapped> {
    fn new((): (), id: u64) -> Self {
        Gc::new(Mapped { label: id, edges: Default::default() })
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
        Workload::Trees => workloads::run::<Gc<Branch>>(rounds, tree, |_| {}),
        Workload::Vectors => workloads::run::<Gc<Listed<u64>>>(rounds, graph, |_| {}),
        Workload::Maps => workloads::run::<Gc<Mapped>>(rounds, graph, |_| {}),
        Workload::Strings => workloads::run::<Gc<Listed<String>>>(rounds, graph, |_| {}),
    }
}
