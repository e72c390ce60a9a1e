//! Finds the nodes at those addresses that a cross edge, a root or a sample names.
//!
//! A set has a bit for each granule, and an address's rank in it selects a node. Each use misses the cache. In a
//! loop that does nothing else those misses overlap, so every operation takes many addresses at once.

use foldhash::HashMap;

use crate::arrays;
use crate::graph::{NONE, Node};

/// The set has bits only for the stretches of this many granules that hold an address.
const CHUNK: u64 = 4096;
const BITS: u64 = u32::BITS as u64;

#[derive(Clone, Copy, Default)]
struct Word {
    bits: u32,
    /// How many bits are set in the words before it.
    rank: u32,
}

pub(crate) struct Index {
    /// For each chunk, the position of its first bit.
    chunks: HashMap<u64, u64>,
    words: Vec<Word>,
    nodes: Vec<Node>,
}

impl Index {
    /// An index of the addresses in `lists`, as yet without nodes. It replaces each address with a key for [`Index::nodes`].
    pub fn of(lists: &mut [&mut Vec<u64>]) -> Self {
        let mut chunks = HashMap::default();
        for address in lists.iter_mut().flat_map(|list| list.iter_mut()) {
            let next = chunks.len() as u64 * CHUNK;
            *address = *chunks.entry(*address / CHUNK).or_insert(next) + *address % CHUNK;
        }
        let mut words = arrays::filled(Word::default(), chunks.len() * (CHUNK / BITS) as usize);
        for list in lists.iter() {
            for &position in list.iter() {
                words[(position / BITS) as usize].bits |= 1 << (position % BITS);
            }
        }
        let mut total = 0;
        for word in &mut words {
            word.rank = total;
            total += word.bits.count_ones();
        }
        Self { chunks, words, nodes: arrays::filled(NONE, total as usize) }
    }

    fn prefetch(&self, position: u64) {
        arrays::prefetch(&self.words, (position / BITS) as usize);
    }

    #[inline]
    fn rank(&self, position: u64) -> Option<usize> {
        let (word, bit) = (self.words[(position / BITS) as usize], 1 << (position % BITS));
        (word.bits & bit != 0).then(|| (word.rank + (word.bits & (bit - 1)).count_ones()) as usize)
    }

    /// Notes the addresses of the nodes from `first` on.
    pub fn add(&mut self, first: Node, addresses: &[u64]) {
        let mut positions = Vec::with_capacity(addresses.len());
        for (node, address) in (first..).zip(addresses) {
            if let Some(chunk) = self.chunks.get(&(address / CHUNK)) {
                let position = chunk + address % CHUNK;
                self.prefetch(position);
                positions.push((node, position));
            }
        }
        let ranks: Vec<_> =
            positions.into_iter().filter_map(|(node, at)| Some((node, self.rank(at)?))).collect();
        for (node, rank) in ranks {
            self.nodes[rank] = node;
        }
    }

    /// The node for each key, or [`NONE`] if no object has that address.
    pub fn nodes(&self, keys: Vec<u64>) -> Vec<Node> {
        const LOOKAHEAD: usize = 64;
        let mut nodes = arrays::with_capacity(keys.len());
        for (index, &key) in keys.iter().enumerate() {
            self.prefetch(keys.get(index + LOOKAHEAD).copied().unwrap_or(key));
            nodes.push(self.rank(key).expect("every key is in the set") as u32);
        }
        for rank in &mut nodes {
            *rank = self.nodes[*rank as usize];
        }
        nodes
    }
}
