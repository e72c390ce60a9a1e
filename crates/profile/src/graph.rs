//! A directed graph in compressed sparse rows, and the index that turns addresses into its nodes.

use foldhash::HashMap;

pub(crate) type Node = u32;
/// No node.
pub(crate) const NONE: Node = Node::MAX;

/// Nodes are numbered in the order in which they are added.
pub(crate) struct Graph {
    /// Where each node's edges begin in `targets`, and last where they all end.
    starts: Vec<u32>,
    targets: Vec<Node>,
}

impl Graph {
    pub fn with_capacity(nodes: usize, edges: usize) -> Self {
        let mut starts = Vec::with_capacity(nodes + 1);
        starts.push(0);
        Self { starts, targets: Vec::with_capacity(edges) }
    }

    pub fn add(&mut self, successors: impl IntoIterator<Item = Node>) -> Node {
        self.targets.extend(successors);
        self.starts.push(self.targets.len() as u32);
        self.len() as Node - 1
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn successors(&self, node: Node) -> &[Node] {
        &self.targets[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// Removes the edges that `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(Node, Node) -> bool) {
        let mut kept = 0;
        let mut start = 0;
        for node in 0..self.len() {
            let end = self.starts[node + 1] as usize;
            for edge in start..end {
                let target = self.targets[edge];
                self.targets[kept] = target;
                kept += usize::from(keep(node as Node, target));
            }
            self.starts[node + 1] = kept as u32;
            start = end;
        }
        self.targets.truncate(kept);
    }

    /// The graph with every edge reversed and every node renamed. Nodes that are renamed [`NONE`] are left out.
    pub fn reversed(self, names: &[Node], len: usize) -> Self {
        let edges = || {
            let named = (0..).zip(names).filter(|&(_, &name)| name != NONE);
            named.flat_map(|(node, &name)| {
                self.successors(node).iter().map(move |&to| (name, names[to as usize]))
            })
        };
        let mut starts = vec![0; len + 1];
        for (_, to) in edges() {
            starts[to as usize] += 1;
        }
        let mut total = 0;
        for end in &mut starts {
            total += *end;
            *end = total;
        }
        let mut targets = vec![0; total as usize];
        for (from, to) in edges() {
            starts[to as usize] -= 1;
            targets[starts[to as usize] as usize] = from;
        }
        Self { starts, targets }
    }
}

/// The granules of one stretch of the heap at which objects begin.
#[derive(Default)]
struct Chunk {
    bits: [u64; Chunk::WORDS],
    /// How many objects come before each word's.
    ranks: [u32; Chunk::WORDS],
}

impl Chunk {
    const WORDS: usize = 16;

    /// The chunk, the word and the bit for an address.
    fn place(address: u64) -> (u64, usize, u64) {
        let word = address / 64;
        (word / Self::WORDS as u64, word as usize % Self::WORDS, 1 << (address % 64))
    }
}

/// A set of addresses, with a bit for each granule.
#[derive(Default)]
pub(crate) struct Addresses {
    chunks: Vec<Chunk>,
    places: HashMap<u64, u32>,
}

impl Addresses {
    /// Returns whether the address is new.
    pub fn insert(&mut self, address: u64) -> bool {
        let (chunk, word, bit) = Chunk::place(address);
        let place = *self.places.entry(chunk).or_insert_with(|| {
            self.chunks.push(Chunk::default());
            self.chunks.len() as u32 - 1
        });
        let bits = &mut self.chunks[place as usize].bits[word];
        let is_new = *bits & bit == 0;
        *bits |= bit;
        is_new
    }

    /// Numbers the addresses as `order` lists them, which must be each of them once.
    pub fn number(mut self, order: &[u64]) -> Index {
        let mut total = 0;
        for chunk in &mut self.chunks {
            for (rank, bits) in chunk.ranks.iter_mut().zip(chunk.bits) {
                *rank = total;
                total += bits.count_ones();
            }
        }
        let mut nodes = vec![NONE; order.len()];
        for (node, &address) in (0..).zip(order) {
            nodes[self.rank(address).expect("the address was inserted")] = node;
        }
        Index { addresses: self, nodes }
    }

    fn rank(&self, address: u64) -> Option<usize> {
        let (chunk, word, bit) = Chunk::place(address);
        let chunk = &self.chunks[*self.places.get(&chunk)? as usize];
        let bits = chunk.bits[word];
        (bits & bit != 0).then(|| (chunk.ranks[word] + (bits & (bit - 1)).count_ones()) as usize)
    }
}

/// From an object's address to its node.
pub(crate) struct Index {
    addresses: Addresses,
    nodes: Vec<Node>,
}

impl Index {
    pub fn node(&self, address: u64) -> Option<Node> {
        self.addresses.rank(address).map(|rank| self.nodes[rank])
    }
}
