//! Finding the pointers in an object or a root.

use super::GraphNode;
use crate::heap::kind::Tracing;
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::window::Window;
use crate::mark::interior;
use crate::sys::WORD;
use crate::sys::memory::peek;
use core::ops::Range;

/// A word with a one in each byte.
const ONES: usize = usize::MAX / 0xff;

/// The rules for what counts as a pointer. It is valid while the world stays stopped.
#[derive(Clone, Copy)]
pub struct Scanner {
    window: Window,
    /// Set if pointers may be unaligned, as in the packed structures of a program that expects `malloc`.
    signature: Option<Signature>,
}

/// A byte that every address in the heap has. Only a word that contains it can be part of an unaligned pointer.
#[derive(Clone, Copy)]
struct Signature {
    /// Which byte of an address it is, counted from the least significant.
    position: usize,
    /// Its value in each byte of a word.
    pattern: usize,
}

impl Signature {
    /// The highest byte that is not zero, or if the heap's ends differ in that, the zero above it.
    fn of(window: Window) -> Self {
        let last = window.base + window.len.saturating_sub(1);
        let highest = (last | 1).ilog2() as usize / 8;
        let position = if (window.base ^ last) >> (8 * highest) == 0 { highest } else { highest + 1 };
        Self { position, pattern: (last >> (8 * position) & 0xff) * ONES }
    }

    /// The top bit of each byte of `word` that matches, but for the byte in which an aligned pointer has it.
    #[inline(always)]
    fn matches(self, word: usize) -> usize {
        const LOW_BITS: usize = ONES * 0x7f;
        let difference = word ^ self.pattern | 1 << (8 * self.position);
        !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS)
    }
}

impl Scanner {
    pub(super) fn new(finds_unaligned: bool) -> Self {
        let window = SPACE.window();
        Self { window, signature: finds_unaligned.then(|| Signature::of(window)) }
    }

    /// Visits the address, if known, and the target of each pointer in a node.
    #[inline(always)]
    pub fn for_each_edge<N: GraphNode>(self, node: N, visit: &mut impl FnMut(Option<usize>, N)) {
        match node.object().kind().traits().tracing {
            Tracing::None => {}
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
        // An unaligned pointer may have its signature in a last word that lies only partly in the range.
        for at in (range.start.next_multiple_of(WORD)..range.end).step_by(WORD) {
            // SAFETY: the word is aligned and begins in the range, so it lies in one readable page.
            let word = unsafe { peek(at) };
            if let Some(node) = self.target(self.window.offset(word), reach)
                && at + WORD <= range.end
            {
                visit(Some(at), node);
            }
            let Some(signature) = self.signature else { continue };
            let mut matches = signature.matches(word);
            while matches != 0 {
                let start = at + matches.trailing_zeros() as usize / 8 - signature.position;
                matches &= matches - 1;
                if start < range.start || start + WORD > range.end {
                    continue;
                }
                // SAFETY: these bytes lie in the range. Tags are not allowed for, as too much would match.
                let word = usize::from_le_bytes(unsafe { peek(start) });
                if let Some(node) = self.target(word.wrapping_sub(self.window.base), reach) {
                    visit(Some(start), node);
                }
            }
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
