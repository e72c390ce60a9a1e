//! Free slots that words in stacks point to, such as a pointer just past the end of a neighbour.
//!
//! The object that got such a slot would live as long as the word does, and with it all of a queue or a lazy stream.
//! So the slot's span is not allocated from until the next collection. Free pages have the blacklist for this.

use super::sets::Set;
use super::space::SPACE;
use super::{Heap, Object, PAGE_SHIFT, SpanId};
use crate::sys::memory;
use core::ops::Range;

/// The most pages that one collection shuns, which bounds the memory that lies unused.
const MOST_PAGES: usize = 32;
/// How much of a stack is searched. Its outermost frames last longest.
const OUTERMOST_BYTES: usize = 32 << 10;

/// The pages of the free slots that the stacks point to.
#[derive(Clone, Copy)]
pub struct Shunned {
    pages: [usize; MOST_PAGES],
    count: usize,
}

impl Shunned {
    pub const NONE: Self = Self { pages: [0; _], count: 0 };

    /// Adds the pages whose free slots the outermost words of a stack point to.
    ///
    /// # Safety
    /// The stack must be readable, and the world stopped.
    pub unsafe fn search(&mut self, stack: Range<usize>) {
        let outermost = stack.start.max(stack.end.saturating_sub(OUTERMOST_BYTES))..stack.end;
        // SAFETY: those words are part of the readable stack.
        for address in unsafe { memory::words(outermost) }.map(|word| SPACE.untag(word)) {
            if let Some(offset) = SPACE.offset_of(address)
                && let Some(slot) = Object::slot_containing(address)
                && slot.is_free()
                && slot.kind().traits().collected
                && self.count < MOST_PAGES
                && !self.pages[..self.count].contains(&(offset >> PAGE_SHIFT))
            {
                self.pages[self.count] = offset >> PAGE_SHIFT;
                self.count += 1;
            }
        }
    }
}

impl Heap {
    /// Keeps objects that hold pointers off the shunned pages. A sweep must have just started.
    pub fn shun(&mut self) {
        let shunned = self.shunned;
        for &page in &shunned.pages[..shunned.count] {
            // The world is stopped, so a sweep that calls the program must wait.
            if let Some(span) = SpanId::containing(page)
                && self.pages.sets.contains(Set::Unswept, span.first_page())
                && !self.has_disclaimer(span.bin().kind())
                && self.on_sweep.is_none()
            {
                self.sweep_span(span);
            }
            match SpanId::containing(page) {
                Some(span) if span.bin().kind().traits().holds_pointers() => self.rings.remove(span),
                Some(_) => {}
                None => self.pages.blacklist(page),
            }
        }
    }
}
