//! The workloads, written once for all libraries. `C` is the context that a library needs in order to allocate.

use std::array;

/// How many graphs are alive at a time. Each round replaces the oldest.
pub const WINDOW: usize = 8;

const TREE_DEPTH: u32 = 15;
const VERTICES: usize = 10_000;
const EDGES_PER_VERTEX: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    /// Immutable binary trees.
    Trees,
    /// Cyclic graphs whose edges are in vectors.
    Vectors,
    /// Cyclic graphs whose edges are in hash maps.
    Maps,
    /// `Vectors`, with a `String` in each vertex, so that each needs a destructor.
    Strings,
}

/// A graph's entry points, and a checksum from walking it.
pub type Built<T> = (Vec<T>, u64);

pub trait Tree<C>: Sized {
    fn new(context: C, children: Option<[Self; 2]>) -> Self;
    fn children(&self) -> Option<&[Self; 2]>;
}

pub trait Vertex<C>: Sized {
    fn new(context: C, id: u64) -> Self;
    fn link(&self, context: C, key: u32, to: &Self);
    /// The sum of the weights of the neighbours' labels.
    fn weigh_neighbours(&self) -> u64;
}

pub trait Label: 'static {
    fn new(id: u64) -> Self;
    fn weight(&self) -> u64;
}

impl Label for u64 {
    fn new(id: u64) -> Self {
        id
    }

    fn weight(&self) -> u64 {
        *self
    }
}

impl Label for String {
    fn new(id: u64) -> Self {
        id.to_string()
    }

    fn weight(&self) -> u64 {
        self.len() as u64
    }
}

pub fn tree<C: Copy, T: Tree<C>>(context: C, _round: usize) -> Built<T> {
    fn grow<C: Copy, T: Tree<C>>(context: C, depth: u32) -> T {
        T::new(context, (depth > 0).then(|| array::from_fn(|_| grow(context, depth - 1))))
    }

    fn count<C, T: Tree<C>>(tree: &T) -> u64 {
        tree.children().map_or(1, |[left, right]| 1 + count(left) + count(right))
    }

    let tree = grow(context, TREE_DEPTH);
    let nodes = count(&tree);
    (vec![tree], nodes)
}

pub fn graph<C: Copy, V: Vertex<C>>(context: C, round: usize) -> Built<V> {
    let mut random = fastrand::Rng::with_seed(round as u64);
    let vertices: Vec<V> = (0..VERTICES as u64).map(|id| V::new(context, id)).collect();
    for vertex in &vertices {
        for key in 0..EDGES_PER_VERTEX {
            vertex.link(context, key, &vertices[random.usize(..VERTICES)]);
        }
    }
    let weight = vertices.iter().map(V::weigh_neighbours).sum();
    (vertices, weight)
}

/// Runs the rounds for a library whose pointers may be kept anywhere. `unlink` is called before a node is let go.
pub fn run<T>(rounds: usize, build: fn((), usize) -> Built<T>, unlink: fn(&T)) -> u64 {
    let mut window: [Vec<T>; WINDOW] = Default::default();
    let mut checksum = 0;
    for round in 0..rounds {
        let (graph, weight) = build((), round);
        checksum += weight;
        for node in &window[round % WINDOW] {
            unlink(node);
        }
        window[round % WINDOW] = graph;
    }
    // The other libraries are not made to collect the last graphs either.
    std::mem::forget(window);
    checksum
}
