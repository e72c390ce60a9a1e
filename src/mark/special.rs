//! Tracing the entries that are not plain: large objects, objects with bitmaps or tracing functions, and roots.

use super::Work;
use super::batch::BATCH;
use super::lookup::Lookup;
use super::marker::{Marker, Permit};
use crate::heap::entry::{MarkStackEntry, Target};
use crate::heap::kind::Tracing;
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::unaligned::with_overlap;
use crate::heap::{Kind, Object, bitmap, second_pass, sparse};
use core::ops::Range;
use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

/// The work of calling a tracing function, beyond that of fetching and scanning its object.
#[inline(always)]
pub fn call_work(bytes: usize) -> Work {
    Work::FETCH + Work::from_bytes(2 * bytes)
}

impl Marker {
    /// Traces the special entries of a batch.
    #[inline(never)]
    pub(super) fn trace_special(&mut self, entries: &[MarkStackEntry]) {
        let lookup = Lookup::new(self.epoch);
        let mut kinds = [None; BATCH];
        for (kind, &entry) in kinds.iter_mut().zip(entries) {
            match entry.target() {
                Target::Traced => *kind = self.admit(lookup, entry),
                Target::Words | Target::Bitmap => {}
                _ => self.trace_part(entry),
            }
        }
        let base = SPACE.address(0);
        let mut tracer = Tracer::new(self);
        for (kind, entry) in kinds.into_iter().zip(entries) {
            let slot = base + entry.offset()..base + entry.offset() + entry.bytes();
            // Without a second pass, the caller has dealt with bitmaps.
            if entry.has_bitmap() && second_pass::is_on() {
                // SAFETY: the heap is readable. If the slot has been freed since, any word will do as a bitmap.
                unsafe { bitmap::trace_slot(slot, &mut tracer) };
            } else if let Some(kind) = kind {
                // SAFETY: `admit` has checked the object and the permit.
                unsafe { tracer.visit_object(kind, slot.clone(), slot) };
            }
        }
    }

    /// The kind of a [`Target::Traced`] entry's object, if the caller is to trace it now.
    #[inline(always)]
    fn admit(&mut self, lookup: Lookup, entry: MarkStackEntry) -> Option<Kind> {
        if !lookup.is_current(entry) {
            return None;
        }
        // SAFETY: the entry's object is in the heap.
        let kind = unsafe { lookup.kind_at(entry.offset()) };
        self.may_call(kind, entry, entry.bytes()).then_some(kind)
    }

    /// Whether this marker may call the kind's function. Counts the work if so, and defers the entry if not.
    #[inline(always)]
    fn may_call(&mut self, kind: Kind, entry: MarkStackEntry, bytes: usize) -> bool {
        if !self.permit.covers(kind) {
            self.report.defer(entry);
            return false;
        }
        self.report.work += call_work(bytes);
        true
    }

    /// Traces a large object, or a piece of the heap or of a root.
    #[inline(never)]
    pub(super) fn trace_part(&mut self, entry: MarkStackEntry) {
        let in_heap = SPACE.address(0) + entry.offset();
        let (start, reach) = match entry.target() {
            Target::Root(reach) => (entry.offset(), reach),
            Target::Words => (in_heap, Reach::AsInHeap),
            _ => return self.trace_large(entry, in_heap..in_heap + entry.bytes()),
        };
        // SAFETY: a root's piece stays readable while it is queued, and lies at least the overlap within its
        // root. An object's piece and its overlap lie in its span.
        unsafe { self.range(with_overlap(start)..start + entry.bytes(), reach) }
    }

    /// Pushes the pieces of a large object in which any word may be a pointer.
    fn push_words(&mut self, entry: MarkStackEntry, slot: Range<usize>) {
        let offsets = |part: Range<usize>| part.start - SPACE.address(0)..part.end - SPACE.address(0);
        // SAFETY: the slot holds an object, and only the least permit is given while mutators run.
        if self.permit == Permit::Described || !unsafe { sparse::is_sparse(&slot) } {
            self.push_pieces(Target::Words, offsets(slot));
        } else if self.permit == Permit::Arbitrary {
            sparse::for_each_touched(slot, &mut |part| self.push_pieces(Target::Words, offsets(part)));
        } else {
            self.report.defer(entry);
        }
    }

    fn trace_large(&mut self, entry: MarkStackEntry, piece: Range<usize>) {
        // The program may have freed the object since it was pushed, between two slices of marking.
        let Some(object) = Object::containing(piece.start) else { return };
        // Beside a background marker, a span may be opening here. Start and size must not come from two spans.
        fence(Acquire);
        if !object.is_large() || object.start != object.span().start() || !object.is_marked(self.epoch) {
            return;
        }
        let slot = object.range();
        let offsets = slot.start - SPACE.address(0)..slot.end - SPACE.address(0);
        let part = match (entry.target(), object.kind().traits().tracing) {
            (Target::Large, Tracing::Words) => return self.push_words(entry, slot),
            (Target::Large, Tracing::Described(_)) => return self.push_pieces(Target::Piece, offsets),
            (Target::Large, Tracing::Bitmap) => slot.start..slot.start + bitmap::COVERED,
            (Target::Large, Tracing::Pure(_) | Tracing::Arbitrary(_)) => slot.clone(),
            (Target::Piece, Tracing::Described(_)) => piece.start..piece.end.min(slot.end),
            _ => return,
        };
        if self.may_call(object.kind(), entry, part.len()) {
            // SAFETY: the slot holds a marked object of the kind, whose function this marker may call.
            unsafe { Tracer::new(self).visit_object(object.kind(), slot, part) };
        }
    }
}
