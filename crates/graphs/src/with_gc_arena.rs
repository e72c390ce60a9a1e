//! The workloads on gc-arena, which pays its debt of collection after each round.

use crate::workloads::{Label, Tree, Vertex, WINDOW, Workload, graph, tree};
use gc_arena::barrier::unlock;
use gc_arena::{Arena, Collect, Gc, Mutation, RefLock, Rootable};
use std::collections::HashMap;

#[derive(Collect)]
#[collect(no_drop)]
struct Branch<'gc>(Option<[Gc<'gc, Branch<'gc>>; 2]>);

#[derive(Collect)]
#[collect(no_drop, bound = "")]
struct Listed<'gc, L: 'static> {
    #[collect(require_static)]
    label: L,
    edges: RefLock<Vec<Gc<'gc, Listed<'gc, L>>>>,
}

#[derive(Collect)]
#[collect(no_drop)]
struct Mapped<'gc> {
    label: u64,
    edges: RefLock<HashMap<u32, Gc<'gc, Mapped<'gc>>>>,
}

impl<'gc> Tree<&Mutation<'gc>> for Gc<'gc, Branch<'gc>> {
    fn new(context: &Mutation<'gc>, children: Option<[Self; 2]>) -> Self {
        Gc::new(context, Branch(children))
    }

    fn children(&self) -> Option<&[Self; 2]> {
        self.0.as_ref()
    }
}

impl<'gc, L: Label> Vertex<&Mutation<'gc>> for Gc<'gc, Listed<'gc, L>> {
    fn new(context: &Mutation<'gc>, id: u64) -> Self {
        Gc::new(context, Listed { label: L::new(id), edges: RefLock::default() })
    }

    fn link(&self, context: &Mutation<'gc>, _: u32, to: &Self) {
        unlock!(Gc::write(context, *self), Listed, edges).borrow_mut().push(*to);
    }

    fn weigh_neighbours(&self) -> u64 {
        self.edges.borrow().iter().map(|to| to.label.weight()).sum()
    }
}

impl<'gc> Vertex<&Mutation<'gc>> for Gc<'gc, Mapped<'gc>> {
    fn new(context: &Mutation<'gc>, id: u64) -> Self {
        Gc::new(context, Mapped { label: id, edges: RefLock::default() })
    }

    fn link(&self, context: &Mutation<'gc>, key: u32, to: &Self) {
        unlock!(Gc::write(context, *self), Mapped, edges).borrow_mut().insert(key, *to);
    }

    fn weigh_neighbours(&self) -> u64 {
        self.edges.borrow().values().map(|to| to.label).sum()
    }
}

pub fn run(workload: Workload, rounds: usize) -> u64 {
    macro_rules! run {
        ($node:ty, $build:ident) => {{
            let mut arena = Arena::<Rootable!['gc => [Vec<Gc<'gc, $node>>; WINDOW]]>::new(|_| Default::default());
            let mut checksum = 0;
            for round in 0..rounds {
                arena.mutate_root(|context, window| {
                    let (graph, weight) = $build(context, round);
                    window[round % WINDOW] = graph;
                    checksum += weight;
                });
                arena.collect_debt();
            }
            // The other libraries are not made to collect the last graphs either.
            std::mem::forget(arena);
            checksum
        }};
    }

    match workload {
        Workload::Trees => run!(Branch<'gc>, tree),
        Workload::Vectors => run!(Listed<'gc, u64>, graph),
        Workload::Maps => run!(Mapped<'gc>, graph),
        Workload::Strings => run!(Listed<'gc, String>, graph),
    }
}
