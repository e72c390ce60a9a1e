//! The heap's invariants, which the verifier has checked in every collection.

use super::kind::KINDS;
use super::mark_bytes::FREE;
use super::sets::Set;
use super::usage::USAGE;
use super::{Class, Heap, PAGE, SpanId};
use core::sync::atomic::Ordering::Relaxed;

impl Heap {
    /// Panics unless the pages, the spans, their mark bytes, the rings and the totals agree with each other.
    pub fn check(&self) {
        self.pages.check();
        let (mut slots, mut bytes, mut scanned_bytes, mut in_rings) = ([0; KINDS], 0, 0, 0);
        for span in self.spans() {
            self.check_span(span);
            let kind = span.bin().kind();
            slots[kind.index()] += span.used();
            bytes += span.used() * span.slot_size();
            if kind.traits().holds_pointers() {
                scanned_bytes += span.used() * span.slot_size();
            }
            in_rings += usize::from(!span.is_dense());
        }
        self.rings.check(in_rings);
        assert_eq!(slots, USAGE.slots.each_ref().map(|count| count.get()), "slots in use, by kind");
        assert_eq!(bytes, USAGE.bytes(), "bytes in use");
        assert_eq!(scanned_bytes, USAGE.scanned.get(), "bytes that may hold pointers");
    }

    fn check_span(&self, span: SpanId) {
        let (class, traits) = (span.bin().class(), span.bin().kind().traits());
        let length = if class == Class::LARGE { span.slot_size().div_ceil(PAGE) } else { class.pages() };
        assert_eq!(span.pages().len(), length, "the pages of {span:?}");
        for page in span.pages() {
            assert_eq!(SpanId::containing(page), Some(span), "the span of page {page}");
            let is_scanned = self.pages.sets.contains(Set::Scanned, page);
            assert_eq!(is_scanned, traits.holds_pointers(), "whether page {page} is scanned");
        }
        let is_rooted = self.pages.sets.contains(Set::Rooted, span.first_page());
        assert!(traits.collected || is_rooted, "the uncollectable objects of {span:?} are no roots");

        let marks = span.mark_bytes();
        assert!(span.used() > 0, "{span:?} is empty");
        assert_eq!(marks.each().len() - marks.count(FREE), span.used(), "slots in use in {span:?}");
        let padding = &marks.each()[class.slots()..];
        assert!(padding.iter().all(|byte| byte.load(Relaxed) == FREE), "the padding of {span:?}");
    }
}
