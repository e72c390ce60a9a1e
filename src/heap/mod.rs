//! The heap: pages, the spans made of them, and the slots in those.
//!
//! A *span* is a run of pages that holds slots of one *bin* (a kind and a size class), or one large
//! object. Threads *claim* a span's free slots for their caches. Spans that have room wait in a ring for
//! each bin, and an empty span's pages can serve any bin.

pub mod bitmap;
pub mod cards;
mod check;
mod claim;
pub mod class;
pub mod entry;
#[cfg(feature = "libgc")]
pub mod extents;
pub mod granule_bits;
pub mod granules;
pub mod kind;
mod large;
pub mod layout;
pub mod mark_bytes;
mod mark_pool;
mod object;
mod page;
pub mod pages;
mod release;
mod rings;
pub mod second_pass;
pub mod sets;
mod shunned;
pub mod space;
mod span;
pub mod sparse;
mod sweep;
pub mod tracer;
pub mod unaligned;
pub mod usage;
pub mod window;
mod withdraw;

pub use claim::{Claim, RefillRequest};
pub use class::Class;
pub use kind::{Bin, Kind};
pub use large::{Contents, LargeRequest, NeedsZeroing, Row};
pub use object::Object;
pub use pages::{Ceiling, Shortage};
pub use shunned::Shunned;
pub use span::SpanId;
pub use sweep::{Disclaimer, Reuse, SweepScope};

use crate::sys::memory::OutOfMemory;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use kind::{KINDS, Tracing};
use mark_bytes::MarkEpoch;
use mark_pool::MarkPool;
use pages::Pages;
use rings::Rings;
use sets::{Group, Set};
use space::SPACE;
use usage::USAGE;

/// The alignment of every object, and the unit of their sizes.
pub const GRANULE: usize = 16;
pub const PAGE_SHIFT: u32 = 14;
/// The unit of which spans are made, whatever the size of the system's pages.
pub const PAGE: usize = 1 << PAGE_SHIFT;
pub const HUGE_PAGE: usize = 2 << 20;

/// The part of the heap that its lock guards.
pub struct Heap {
    pub pages: Pages,
    /// Which value of a mark byte means "marked" at present.
    pub epoch: MarkEpoch,
    /// While a marker runs beside the program: halts it, for a change that it must not see half done.
    halt_markers: Option<fn()>,
    /// Whether there has ever been an object that a collection could reclaim.
    pub has_collected_objects: bool,
    /// While the verifier is on: where pointers may dangle. Explicit frees are added here.
    pub dangling: Option<granules::Granules>,
    /// The most pages that have been resident since the side tables were last released.
    pages_in_tables: usize,
    marks: MarkPool,
    rings: Rings,
    disclaimers: [Option<Disclaimer>; KINDS],
    /// Takes the address of each object that a sweep frees. It must not use the heap.
    pub on_sweep: Option<fn(usize)>,
    sweep: sweep::Progress,
    /// What the last look at the stacks found.
    pub shunned: Shunned,
}

impl Heap {
    pub const fn new() -> Self {
        Self {
            pages: Pages::new(),
            epoch: MarkEpoch::FIRST,
            halt_markers: None,
            has_collected_objects: false,
            dangling: None,
            pages_in_tables: 0,
            marks: MarkPool::new(),
            rings: Rings::new(),
            disclaimers: [None; KINDS],
            on_sweep: None,
            sweep: sweep::Progress::new(),
            shunned: Shunned::NONE,
        }
    }

    /// Maps the first pages.
    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        self.rings.start()?;
        self.pages.start()
    }

    /// Enters new spans in the sets, given the `first` page of each and all their `pages`.
    #[inline]
    fn file_spans(&mut self, first: Range<usize>, pages: Range<usize>, kind: Kind) {
        let traits = kind.traits();
        self.has_collected_objects |= traits.collected;
        if !traits.collected || matches!(traits.tracing, Tracing::Arbitrary(_)) || self.keeps_referents(kind)
        {
            self.pages.sets.insert(Set::Rooted, first.clone());
        }
        cards::allocated(SPACE.address(first.start));
        self.pages.sets.insert(Set::Young, first);
        if traits.holds_pointers() {
            self.pages.sets.insert(Set::Scanned, pages);
        }
    }

    /// Names the function that halts the markers which run without the lock, while there are any.
    pub fn exclude_markers_with(&mut self, halt: Option<fn()>) {
        self.halt_markers = halt;
    }

    pub fn has_concurrent_markers(&self) -> bool {
        self.halt_markers.is_some()
    }

    /// Halts concurrent markers. One might otherwise mark a slot as it becomes free, or trace a new one by a stale
    /// layout before it is zeroed.
    #[inline(always)]
    fn exclude_markers(&mut self) {
        if let Some(halt) = self.halt_markers.take() {
            halt();
        }
    }

    /// Frees an object that the program has given up.
    #[inline(always)]
    pub fn free(&mut self, object: Object) {
        self.free_run(object, 1);
    }

    /// Frees `count` consecutive slots of one span.
    #[inline(always)]
    pub fn free_run(&mut self, first: Object, count: usize) {
        self.exclude_markers();
        let (span, bytes) = (first.span(), count * first.size());
        let used = span.used().checked_sub(count).expect("a slot is freed twice");
        self.note_freed(first.start..first.start + bytes);
        span.mark_bytes().fill(first.slot..first.slot + count, mark_bytes::FREE);
        USAGE.give(&USAGE.returned, first.kind(), count, bytes);
        if used > 0 && !span.is_dense() {
            span.record().used.store(used as u32, Relaxed);
        } else {
            self.set_used(span, used, Reuse::Worthwhile);
        }
    }

    fn note_freed(&mut self, range: Range<usize>) {
        if let Some(dangling) = &mut self.dangling {
            dangling.insert_range(range);
        }
    }

    /// Records how many slots of a span are in use, and files it accordingly. An empty span ends.
    fn set_used(&mut self, span: SpanId, used: usize, reuse: Reuse) {
        let class = span.bin().class();
        if used == 0 {
            self.rings.remove(span);
            if mark_pool::chunks(class) > 1 {
                self.marks.give(class, span.mark_bytes().each().as_ptr() as usize);
            }
            self.pages.give(span.pages());
            return span.close();
        }
        span.record().used.store(used as u32, Relaxed);
        let room = class.slots() - used;
        if room > class.slots() / 8 || (reuse == Reuse::EverySlot && room > 0) {
            self.rings.insert(span);
        }
    }

    /// The first span that begins at page `from` or later.
    pub fn next_span(&self, mut from: usize) -> Option<SpanId> {
        loop {
            let in_use = |group: &Group| group[Set::Resident] & !group[Set::Free];
            let span = SpanId::containing(self.pages.sets.first(from..SPACE.page_count(), in_use)?)?;
            if span.first_page() >= from {
                return Some(span);
            }
            from = span.pages().end;
        }
    }

    /// The first span from page `from` on that is in [`Set::Rooted`] or [`Set::Young`], which hold first pages.
    pub fn next_span_in(&self, set: Set, from: usize) -> Option<SpanId> {
        SpanId::containing(self.pages.sets.first(from..SPACE.page_count(), |group| group[set])?)
    }

    /// Every span, in the order of their addresses.
    pub fn spans(&self) -> impl Iterator<Item = SpanId> {
        Self::walk_spans(|from| self.next_span(from))
    }

    /// Every span, given a way to call [`Heap::next_span`]. The heap may change between steps.
    pub fn walk_spans(next_span: impl Fn(usize) -> Option<SpanId>) -> impl Iterator<Item = SpanId> {
        let mut from = 0;
        core::iter::from_fn(move || {
            let span = next_span(from)?;
            from = span.pages().end;
            Some(span)
        })
    }

    /// The mark epoch of the latest collection.
    pub fn epoch(&self) -> MarkEpoch {
        self.epoch
    }

    /// The most bytes that objects may take.
    pub fn limit(&self) -> usize {
        self.pages.limit.saturating_mul(PAGE)
    }

    /// Maps pages, without touching them, until the heap has `bytes`. Fails if that is over the limit.
    pub fn map_at_least(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        if bytes / PAGE > self.pages.limit {
            return Err(OutOfMemory);
        }
        match (bytes / PAGE).saturating_sub(SPACE.page_count()) {
            0 => Ok(()),
            missing => self.pages.grow(missing),
        }
    }

    /// Every slot that is not free, in the order of their addresses. That includes the slots in threads' caches.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.spans().flat_map(SpanId::objects)
    }
}
