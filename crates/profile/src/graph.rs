//! A directed graph in compressed sparse rows, and the index that turns addresses into its nodes.

use foldhash::HashMap;

use crate::arrays;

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
        let mut starts = arrays::with_capacity(nodes + 1);
        starts.push(0);
        Self { starts, targets: arrays::with_capacity(edges) }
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
        let mut starts = arrays::filled(0, len + 1);
        for (_, to) in edges() {
            starts[to as usize] += 1;
        }
        let mut total = 0;
        for end in &mut starts {
            total += *end;
            *end = total;
        }
        let mut targets = arrays::filled(0, total as usize);
        for (from, to) in edges() {
            starts[to as usize] -= 1;
            targets[starts[to as usize] as usize] = from;
        }
        Self { starts, targets }
    }
}

/// The granules of one stretch of the heap at which objects begin.
#[derive(Clone, Default)]
struct Chunk {
    bits: [u64; Chunk::WORDS],
    /// How many objects come before each word's.
    ranks: [u32; Chunk::WORDS],
}

impl Chunk {
    const WORDS: usize = 16;
    const GRANULES: u64 = 64 * Self::WORDS as u64;

    /// Where an address is among all the chunks' bits, if its chunk is at `place`.
    fn position(place: u32, address: u64) -> u64 {
        u64::from(place) * Self::GRANULES + address % Self::GRANULES
    }

    /// The chunk, the word and the bit at a position.
    fn place(position: u64) -> (usize, usize, u64) {
        let word = (position / 64) as usize;
        (word / Self::WORDS, word % Self::WORDS, 1 << (position % 64))
    }
}

/// From an object's address to its node, by its rank in a set with a bit for each granule.
///
/// Each use misses the cache several times. In a loop that does nothing else, those misses overlap.
pub(crate) struct Index {
    places: HashMap<u64, u32>,
    chunks: Vec<Chunk>,
    nodes: Vec<Node>,
}

impl Index {
    /// Numbers the addresses in their order. `None` if one occurs twice.
    pub fn of(mut addresses: Vec<u64>) -> Option<Self> {
        let mut places = HashMap::default();
        for address in &mut addresses {
            let next = places.len() as u32;
            let place = *places.entry(*address / Chunk::GRANULES).or_insert(next);
            *address = Chunk::position(place, *address);
        }
        let mut chunks = arrays::filled(Chunk::default(), places.len());
        for &position in &addresses {
            let (chunk, word, bit) = Chunk::place(position);
            chunks[chunk].bits[word] |= bit;
        }
        let mut total = 0;
        for chunk in &mut chunks {
            for (rank, bits) in chunk.ranks.iter_mut().zip(chunk.bits) {
                *rank = total;
                total += bits.count_ones();
            }
        }
        let mut index = Self { places, chunks, nodes: arrays::filled(NONE, addresses.len()) };
        for (node, &position) in (0..).zip(&addresses) {
            let rank = index.rank(position)?;
            index.nodes[rank] = node;
        }
        (total as usize == addresses.len()).then_some(index)
    }

    #[inline]
    fn position(&self, address: u64) -> Option<u64> {
        Some(Chunk::position(*self.places.get(&(address / Chunk::GRANULES))?, address))
    }

    #[inline]
    fn rank(&self, position: u64) -> Option<usize> {
        let (chunk, word, bit) = Chunk::place(position);
        let chunk = &self.chunks[chunk];
        let bits = chunk.bits[word];
        (bits & bit != 0).then(|| (chunk.ranks[word] + (bits & (bit - 1)).count_ones()) as usize)
    }

    pub fn node(&self, address: u64) -> Option<Node> {
        Some(self.nodes[self.rank(self.position(address)?)?])
    }

    /// The node at each address, or [`NONE`].
    pub fn nodes(&self, addresses: &[u64]) -> Vec<Node> {
        let positions: Vec<_> = addresses.iter().map(|&address| self.position(address)).collect();
        let ranks: Vec<_> = positions.into_iter().map(|position| self.rank(position?)).collect();
        ranks.into_iter().map(|rank| rank.map_or(NONE, |rank| self.nodes[rank])).collect()
    }
}
