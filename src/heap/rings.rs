//! For each bin, the spans that have room, in a circular doubly linked list.

use super::kind::BINS;
use super::{Bin, SpanId};
use crate::array::Array;
use crate::sys::memory::OutOfMemory;

/// The first span of each bin's ring.
pub struct Rings(Array<Option<SpanId>>);

fn join(before: SpanId, after: SpanId) {
    before.record().next.set(Some(after));
    after.record().previous.set(Some(before));
}

impl Rings {
    pub const fn new() -> Self {
        Self(Array::new())
    }

    /// Gives every bin an empty ring.
    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        self.0.reserve(BINS)?;
        let end = self.0.end().wrapping_add(BINS);
        // SAFETY: the room is reserved and zeroed, and zero is `None`. Writing that would make it resident.
        unsafe { self.0.set_end(end) };
        Ok(())
    }

    #[inline]
    pub fn front(&self, bin: Bin) -> Option<SpanId> {
        self.0[bin.index()]
    }

    /// Adds a span at the back of its bin's ring, unless it is there already.
    #[inline]
    pub fn insert(&mut self, span: SpanId) {
        if span.record().next.get().is_none() {
            let front = *self.0[span.bin().index()].get_or_insert(span);
            join(front.record().previous.get().unwrap_or(span), span);
            join(span, front);
        }
    }

    /// Takes a span out of its bin's ring, if it is there.
    #[inline]
    pub fn remove(&mut self, span: SpanId) {
        let record = span.record();
        let (Some(previous), Some(next)) = (record.previous.get(), record.next.get()) else { return };
        join(previous, next);
        record.next.set(None);
        record.previous.set(None);
        let front = &mut self.0[span.bin().index()];
        if *front == Some(span) {
            *front = (next != span).then_some(next);
        }
    }

    /// Panics unless the rings are well linked, and hold `expected` spans, each of its ring's bin and with room.
    pub fn check(&self, expected: usize) {
        let mut count = 0;
        for (index, &front) in self.0.iter().enumerate() {
            let mut rest = front;
            while let Some(span) = rest {
                assert_eq!(span.bin().index(), index, "{span:?} is in the ring of another bin");
                assert!(span.used() < span.bin().class().slots(), "{span:?} is in a ring but full");
                let next = span.record().next.get().expect("a ring has no end");
                assert_eq!(next.record().previous.get(), Some(span), "the links of {span:?}");
                count += 1;
                rest = Some(next).filter(|_| Some(next) != front);
            }
        }
        assert_eq!(count, expected, "spans in rings");
    }
}
