//! Room for the mark bytes of spans that have too many slots for their first page's own chunk.
//!
//! Each span gets just as many bytes as it has slots, so the mark bytes of a large heap still fit a cache.
//! An array that no span uses is all zeros, and its memory can be released.

use super::class::{CLASSES, Class};
use super::mark_bytes::CHUNK;
use super::space::{self, SPACE};
use crate::array::Array;
use crate::sys::memory::OutOfMemory;
use core::ops::Range;

/// How many chunks a span's mark bytes take. An address in the waste at its end names one slot more.
pub fn chunks(class: Class) -> usize {
    let waste = class != Class::LARGE && class.slots() * class.size() < class.pages() * super::PAGE;
    (class.slots() + usize::from(waste)).div_ceil(CHUNK)
}

/// A node in a list of spare arrays.
#[derive(Clone, Copy)]
struct Node {
    /// The array's place in the pool, in chunks.
    chunk: u32,
    next: Option<u32>,
}

/// The arrays of mark bytes, each of which keeps its length for good.
pub struct MarkPool {
    /// Bytes handed out so far, and bytes mapped.
    used: usize,
    mapped: usize,
    /// One node for each array, so that giving one back needs no memory.
    nodes: Array<Node>,
    /// For each class, the list of arrays that no span uses.
    spare: [Option<u32>; CLASSES],
    /// The list of the nodes that stand for no spare array at present.
    vacant: Option<u32>,
}

/// Moves the first node of one list to the front of another, and returns it.
fn relink<'a>(nodes: &'a mut [Node], from: &mut Option<u32>, to: &mut Option<u32>) -> Option<&'a mut Node> {
    let index = (*from)?;
    let node = &mut nodes[index as usize];
    *from = core::mem::replace(&mut node.next, to.replace(index));
    Some(node)
}

impl MarkPool {
    pub const fn new() -> Self {
        Self { used: 0, mapped: 0, nodes: Array::new(), spare: [None; CLASSES], vacant: None }
    }

    /// Returns the address of an array of free mark bytes.
    pub fn take(&mut self, class: Class) -> Result<usize, OutOfMemory> {
        let (start, bytes) = (SPACE.mark_pool(), chunks(class) * CHUNK);
        if let Some(node) = relink(&mut self.nodes, &mut self.spare[class.index()], &mut self.vacant) {
            return Ok(start + node.chunk as usize * CHUNK);
        }
        let size = space::table_size(self.used + bytes);
        if size > self.mapped {
            u32::try_from(size / CHUNK).map_err(|_| OutOfMemory)?;
            space::map_small_pages(start + self.mapped..start + size)?;
            space::use_huge_pages(start, start + self.mapped..start + size);
            self.mapped = size;
        }
        self.nodes.push(Node { chunk: 0, next: self.vacant })?;
        self.vacant = Some(self.nodes.len() as u32 - 1);
        self.used += bytes;
        Ok(start + self.used - bytes)
    }

    /// Takes back an array whose mark bytes are all free.
    pub fn give(&mut self, class: Class, address: usize) {
        let node = relink(&mut self.nodes, &mut self.vacant, &mut self.spare[class.index()]);
        node.expect("each array in use has a vacant node").chunk =
            ((address - SPACE.mark_pool()) / CHUNK) as u32;
    }

    /// The addresses of the pool.
    pub fn mapped(&self) -> Range<usize> {
        SPACE.mark_pool()..SPACE.mark_pool() + self.mapped
    }
}
