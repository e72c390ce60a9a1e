//! Blocks as nodes of the object graph, with the exact sizes that their notes give.

use super::notes::Block;
use crate::heap::Object;
use crate::inspect::{GraphNode, Label};
use crate::malloc::slots;
use core::ops::Range;

/// An object that the program has not freed.
#[derive(Clone, Copy)]
pub struct Node {
    pub object: Object,
    /// `None` if it has no note.
    pub block: Option<Block>,
}

impl GraphNode for Node {
    #[inline(always)]
    fn of(object: Object) -> Option<Self> {
        let block = Block::of(object).filter(|block| block.note.is_live());
        (block.is_some() || !slots::is_tracked(object)).then_some(Self { object, block })
    }

    #[inline(always)]
    fn object(&self) -> Object {
        self.object
    }

    #[inline(always)]
    fn range(&self) -> Range<usize> {
        self.block.map_or_else(|| self.object.range(), |block| block.range())
    }

    fn knows_if_live(slot: Object) -> bool {
        slots::is_tracked(slot)
    }
}

impl Node {
    /// Why it counts as reachable whatever points to it, if it does.
    pub fn ignore_reason(&self) -> Option<Label> {
        if self.block.is_some_and(|block| block.note.is_ignored()) {
            return Some(Label::Ignored);
        }
        let is_uncollectable = !self.object.kind().traits().collected && !slots::is_tracked(self.object);
        is_uncollectable.then_some(Label::Uncollectable)
    }
}
