//! Finding the pointers in an object or a root.

use super::GraphNode;
use crate::heap::kind::Tracing;
use crate::heap::second_pass::Encoding;
use crate::heap::space::SPACE;
use crate::heap::sparse;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::unaligned::{MisalignedFilter, OVERLAP};
use crate::heap::window::Window;
use crate::mark::interior;
use crate::sys::WORD;
use crate::sys::memory::peek;
use core::ops::Range;

/// The rules for what counts as a pointer. It is valid while the world stays stopped.
#[derive(Clone, Copy)]
pub struct Scanner {
    window: Window,
    /// Set if pointers may be unaligned, as in the packed structures of a program that expects `malloc`.
    misaligned: Option<MisalignedFilter>,
}

impl Scanner {
    pub(super) fn new(finds_unaligned: bool) -> Self {
        let window = SPACE.window();
        Self { window, misaligned: finds_unaligned.then(|| MisalignedFilter::new(window)) }
    }

    /// Visits the address, if known, and the target of each pointer in a node.
    #[inline(always)]
    pub fn for_each_edge<N: GraphNode>(self, node: N, visit: &mut impl FnMut(Option<usize>, N)) {
        match node.object().kind().traits().tracing {
            Tracing::None => {}
            // SAFETY: the heap is readable while the world is stopped, and each part lies in the node.
            Tracing::Words if unsafe { sparse::is_sparse(&node.range()) } => unsafe {
                sparse::for_each_touched(node.range(), &mut |part| {
                    let start = (part.start - OVERLAP).max(node.range().start);
                    self.for_each_pointer(start..part.end, Reach::AsInHeap, visit);
                });
            },
            // A tracer would report the words of a short object without their addresses.
            // SAFETY: the heap is readable while the world is stopped.
            Tracing::Words => unsafe { self.for_each_pointer(node.range(), Reach::AsInHeap, visit) },
            _ => node.object().trace(&mut Tracer::new(&mut Edges { scanner: self, visit })),
        }
    }

    /// # Safety
    /// The range must be readable.
    #[inline(always)]
    pub(super) unsafe fn for_each_pointer<N: GraphNode>(
        self,
        range: Range<usize>,
        reach: Reach,
        visit: &mut (impl FnMut(Option<usize>, N) + ?Sized),
    ) {
        for at in (range.start.next_multiple_of(WORD)..range.end & !(WORD - 1)).step_by(WORD) {
            // SAFETY: the word is aligned, and lies in the readable range.
            if let Some(node) = self.target(self.window.offset(unsafe { peek(at) }), reach) {
                visit(Some(at), node);
            }
        }
        let mut visit_offset = |at, offset| {
            if let Some(node) = self.target(offset, reach) {
                visit(Some(at), node);
            }
        };
        if let Some(filter) = self.misaligned {
            // SAFETY: the caller vouches for the range.
            unsafe { filter.for_each(range.clone(), &mut visit_offset) };
        }
        if let Some(encoding) = Encoding::in_force() {
            // SAFETY: the caller vouches for the range.
            unsafe { encoding.for_each(self.window, range, visit_offset) };
        }
    }

    /// The node that a pointer to this offset into the heap keeps alive.
    #[inline(always)]
    fn target<N: GraphNode>(self, offset: usize, reach: Reach) -> Option<N> {
        if offset >= self.window.len {
            return None;
        }
        let address = self.window.base + offset;
        let node = N::at(address)?;
        let is_restricted = reach == Reach::AsInHeap && interior::is_restricted();
        (!is_restricted || interior::is_allowed(address - node.object().start)).then_some(node)
    }
}

/// Turns what a tracing function reports into edges.
pub(super) struct Edges<'a, N> {
    pub scanner: Scanner,
    pub visit: &'a mut dyn FnMut(Option<usize>, N),
}

impl<N: GraphNode> Sink for Edges<'_, N> {
    unsafe fn offsets(&mut self, offsets: &[usize], reach: Reach) {
        for &offset in offsets {
            if let Some(node) = self.scanner.target(offset, reach) {
                (self.visit)(None, node);
            }
        }
    }

    unsafe fn range(&mut self, range: Range<usize>, reach: Reach) {
        // SAFETY: a sink is given only readable ranges.
        unsafe { self.scanner.for_each_pointer(range, reach, self.visit) }
    }
}
