//! The heap: pages, the spans made of them, and the slots in those.
//!
//! A *span* is a run of pages that holds slots of one *bin* (a kind and a size class), or one large
//! object. Threads *claim* a span's free slots for their caches. Spans that have room wait in a ring for
//! each bin, and an empty span's pages can serve any bin.

mod claim;
pub mod class;
pub mod entry;
pub mod granules;
pub mod kind;
mod large;
pub mod layout;
pub mod mark_bytes;
mod mark_pool;
mod object;
pub mod pages;
mod release;
pub mod sets;
pub mod space;
mod sweep;
pub mod tracer;
pub mod unaligned;
pub mod usage;
pub mod window;
mod withdraw;

pub use claim::{Claim, RefillRequest};
pub use class::Class;
pub use kind::{Bin, Kind};
pub use large::Contents;
pub use object::Object;
pub use pages::{Ceiling, Shortage};
pub use sweep::{Disclaimer, Reuse, SweepScope};

use crate::array::Array;
use crate::sys::memory::OutOfMemory;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use kind::{BINS, KINDS, Tracing};
use mark_bytes::{CHUNK, MarkEpoch};
use mark_pool::MarkPool;
use pages::Pages;
use sets::Set;
use space::SPACE;
use usage::USAGE;

/// The alignment of every object, and the unit of their sizes.
pub const GRANULE: usize = 16;
pub const PAGE_SHIFT: u32 = 14;
pub const PAGE: usize = 1 << PAGE_SHIFT;
pub const HUGE_PAGE: usize = 2 << 20;

/// The part of the heap that its lock guards.
pub struct Heap {
    pub pages: Pages,
    /// The mark byte of marked objects.
    pub epoch: MarkEpoch,
    /// Whether there has ever been an object that a function of the program's traces.
    pub has_tracing_functions: bool,
    /// Whether there has ever been an object that a collection could reclaim.
    pub has_collected_objects: bool,
    /// While the verifier is on: where pointers may dangle. Explicit frees are added here.
    pub dangling: Option<granules::Granules>,
    /// The most pages that have been resident since the side tables were last released.
    pages_in_tables: usize,
    marks: MarkPool,
    /// For each bin, the first page of the first span in its ring, or zero.
    rings: Array<u32>,
    disclaimers: [Option<Disclaimer>; KINDS],
    sweep: sweep::Progress,
}

impl Heap {
    pub const fn new() -> Self {
        Self {
            pages: Pages::new(),
            epoch: MarkEpoch::FIRST,
            has_tracing_functions: false,
            has_collected_objects: false,
            dangling: None,
            pages_in_tables: 0,
            marks: MarkPool::new(),
            rings: Array::new(),
            disclaimers: [None; KINDS],
            sweep: sweep::Progress::new(),
        }
    }

    /// Maps the first pages.
    pub fn start(&mut self) -> Result<(), OutOfMemory> {
        self.rings.reserve(BINS)?;
        self.pages.start()?;
        let end = self.rings.end().wrapping_add(BINS);
        // SAFETY: the room is reserved, and a new mapping is zeroed.
        unsafe { self.rings.set_end(end) };
        Ok(())
    }

    /// Describes a new span, of which `used` slots are taken.
    #[inline(always)]
    fn open_span(pages: Range<usize>, bin: Bin, marks: usize, bytes: usize, used: usize) {
        let (first, span) = (pages.start, SPACE.span(pages.start));
        span.bytes.store(bytes, Relaxed);
        span.pages.store(pages.len() as u32, Relaxed);
        span.used.store(used as u32, Relaxed);
        pages.for_each(|index| SPACE.page(index).describe(first, marks, bin));
    }

    /// Enters new spans in the sets: their `first` pages, and all their `pages`.
    #[inline]
    fn file_spans(&mut self, first: Range<usize>, pages: Range<usize>, kind: Kind) {
        let traits = kind.traits();
        self.has_collected_objects |= traits.collected;
        self.has_tracing_functions |= matches!(traits.tracing, Tracing::Pure(_) | Tracing::Arbitrary(_));
        if !traits.collected || matches!(traits.tracing, Tracing::Arbitrary(_)) || self.keeps_referents(kind)
        {
            self.pages.sets.insert(Set::Rooted, first);
        }
        if traits.holds_pointers() {
            self.pages.sets.insert(Set::Scanned, pages);
        }
    }

    /// The pages of the span that begins at `first`.
    pub fn pages_of(first: usize) -> Range<usize> {
        first..first + SPACE.span(first).pages.load(Relaxed) as usize
    }

    /// Whether a span is so full that nothing will be allocated from it for now.
    pub fn is_dense(first: usize) -> bool {
        SPACE.span(first).next.load(Relaxed) == 0
    }

    /// The mark bytes of the span that begins at `first`.
    pub fn mark_bytes_of(&mut self, first: usize) -> &mut [[u8; CHUNK]] {
        let page = SPACE.page(first);
        let start = page.marks.load(Relaxed);
        // SAFETY: the span owns that many chunks, and they are written only under the lock.
        unsafe { core::slice::from_raw_parts_mut(start as *mut _, mark_pool::chunks(page.bin().class())) }
    }

    /// Frees an object that the program has given up.
    #[inline(always)]
    pub fn free(&mut self, object: Object) {
        self.free_run(object, 1);
    }

    /// Frees `count` consecutive slots of one span.
    #[inline(always)]
    pub fn free_run(&mut self, first: Object, count: usize) {
        let (bytes, page) = (count * first.size(), SPACE.page(first.first_page()));
        self.note_freed(first.start..first.start + bytes);
        match count {
            1 => page.mark_byte(first.slot).store(mark_bytes::FREE, Relaxed),
            _ => self.mark_bytes_of(first.first_page()).as_flattened_mut()[first.slot..][..count]
                .fill(mark_bytes::FREE),
        }
        USAGE.give(&USAGE.returned, first.kind(), count, bytes);
        let span = first.span();
        match span.used.load(Relaxed) - count as u32 {
            used @ 1.. if span.next.load(Relaxed) != 0 => span.used.store(used, Relaxed),
            used => self.set_used(first.first_page(), used as usize, Reuse::Worthwhile),
        }
    }

    fn note_freed(&mut self, range: Range<usize>) {
        if let Some(dangling) = &mut self.dangling {
            dangling.insert_range(range);
        }
    }

    /// Records how many slots of a span are in use, and files it accordingly.
    fn set_used(&mut self, first: usize, used: usize, reuse: Reuse) {
        let (page, span) = (SPACE.page(first), SPACE.span(first));
        let class = page.bin().class();
        span.used.store(used as u32, Relaxed);
        let room = class.slots() - used;
        if used == 0 {
            self.set_in_ring(first, false);
            if mark_pool::chunks(class) > 1 {
                self.marks.give(class, page.marks.load(Relaxed));
            }
            self.pages.give(Self::pages_of(first));
            span.clear();
        } else if room > class.slots() / 8 || (reuse == Reuse::EverySlot && room > 0) {
            self.set_in_ring(first, true);
        }
    }

    /// Adds a span at the back of its bin's ring, or removes it.
    fn set_in_ring(&mut self, first: usize, wanted: bool) {
        let (span, id) = (SPACE.span(first), first as u32);
        let (next, previous) = (span.next.load(Relaxed), span.previous.load(Relaxed));
        let front = &mut self.rings[SPACE.page(first).bin().index()];
        let join = |before: u32, after: u32| {
            SPACE.span(before as usize).next.store(after, Relaxed);
            SPACE.span(after as usize).previous.store(before, Relaxed);
        };
        match (next != 0, wanted) {
            (false, true) if *front == 0 => {
                join(id, id);
                *front = id;
            }
            (false, true) => {
                join(SPACE.span(*front as usize).previous.load(Relaxed), id);
                join(id, *front);
            }
            (true, false) => {
                join(previous, next);
                span.next.store(0, Relaxed);
                if *front == id {
                    *front = if next == id { 0 } else { next };
                }
            }
            _ => {}
        }
    }

    /// The first page of the first span from page `from` on, which is 1 or the end of a span.
    fn next_span(&self, from: usize) -> Option<usize> {
        self.pages.sets.first(from..SPACE.page_count(), |group| !(group[Set::Free] | group[Set::Withdrawn]))
    }

    /// Visits the first page of every span.
    pub fn for_each_span(&self, visit: impl FnMut(usize)) {
        core::iter::successors(self.next_span(1), |&first| self.next_span(Self::pages_of(first).end))
            .for_each(visit);
    }
}
