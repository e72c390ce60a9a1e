//! The workloads on Tidemark.

#![forbid(unsafe_code)]

use crate::workloads::{self, Label, Tree, Vertex, Workload, graph, tree};
use tidemark::{Shared, SharedMap, SharedVec, Trace};

#[derive(Trace)]
struct Branch(Option<[Shared<Branch>; 2]>);

#[derive(Trace)]
struct Listed<L: Trace> {
    label: L,
    edges: SharedVec<Shared<Listed<L>>>,
}

#[derive(Trace)]
struct Mapped {
    label: u64,
    edges: SharedMap<u32, Shared<Mapped>>,
}

impl Tree<()> for Shared<Branch> {
    fn new((): (), children: Option<[Self; 2]>) -> Self {
        Shared::new(Branch(children))
    }

    fn children(&self) -> Option<&[Self; 2]> {
        self.0.as_ref()
    }
}

impl<L: Label + Trace> Vertex<()> for Shared<Listed<L>> {
    fn new((): (), id: u64) -> Self {
        Shared::new(Listed { label: L::new(id), edges: Default::default() })
    }

    fn link(&self, (): (), _: u32, to: &Self) {
        self.edges.push(to.clone());
    }

    fn weigh_neighbours(&self) -> u64 {
        self.edges.read().iter().map(|to| to.label.weight()).sum()
    }
}

impl Vertex<()> for Shared<Mapped> {
    fn new((): (), id: u64) -> Self {
        Shared::new(Mapped { label: id, edges: Default::default() })
    }

    fn link(&self, (): (), key: u32, to: &Self) {
        self.edges.insert(key, to.clone());
    }

    fn weigh_neighbours(&self) -> u64 {
        self.edges.read().values().map(|to| to.label).sum()
    }
}

pub fn run(workload: Workload, rounds: usize) -> u64 {
    match workload {
        Workload::Trees => workloads::run::<Shared<Branch>>(rounds, tree, |_| {}),
        Workload::Vectors => workloads::run::<Shared<Listed<u64>>>(rounds, graph, |_| {}),
        Workload::Maps => workloads::run::<Shared<Mapped>>(rounds, graph, |_| {}),
        Workload::Strings => workloads::run::<Shared<Listed<String>>>(rounds, graph, |_| {}),
    }
}

/// Once a process has a second thread, the collections' locks use atomic operations.
pub fn run_on_second_thread(workload: Workload, rounds: usize) -> u64 {
    std::thread::spawn(move || run(workload, rounds)).join().expect("the workload panicked")
}
