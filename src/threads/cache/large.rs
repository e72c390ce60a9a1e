//! Reserves of large objects, so that a thread which keeps allocating them seldom takes the lock.
//!
//! A reserve is a row of equal objects that the heap has handed out already. There is one for each of the common kinds
//! and each length of up to [`LONGEST`] pages. It changes hands in one atomic operation, so the lock's holder can take
//! it back at any time.

use super::{Cache, Mutator};
use crate::heap::sets::set_bits;
use crate::heap::{Heap, Kind, Object, PAGE, Row};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

/// The most pages of a reserved object. Longer ones take the lock less than four times for each megabyte.
const LONGEST: usize = 16;
/// A reserve is at most this share of the objects of its length that the thread has taken of late.
const RECENT_PER_RESERVED: usize = 2;
/// Reserved objects exceed the request by this many times its difference from the last, within the same pages.
const ROOM_PER_CHANGE: usize = 8;

/// The low bits of a reserve's word, beside the first object's address: the number of objects, and whether they are zero.
const COUNT: usize = 0xff;
const IS_ZERO: usize = 1 << 8;

/// The kinds that have reserves.
const KINDS: [Kind; 4] = [Kind::LIBGC_POINTER_FREE, Kind::LIBGC_SCANNED, Kind::POINTER_FREE, Kind::SCANNED];

/// All zeros is empty.
pub(super) struct LargeReserves {
    /// A bit for each reserve that has been asked for. It changes under the lock.
    used: AtomicU64,
    reserves: [Reserve; KINDS.len() * LONGEST],
}

const _: () = assert!(KINDS.len() * LONGEST <= 64);

struct Reserve {
    /// Zero if it is empty. Only the owner stores anything else.
    word: AtomicUsize,
    /// How many such objects the owner has taken of late, and the size that it last asked the heap for.
    /// The lock guards both.
    recent: AtomicU8,
    last_bytes: AtomicUsize,
}

/// The objects that a reserve's word stands for.
fn objects(word: usize) -> impl Iterator<Item = Object> {
    let stride = Object::at(word & !(PAGE - 1)).map_or(0, |first| first.size().next_multiple_of(PAGE));
    (0..word & COUNT).filter_map(move |index| Object::at((word & !(PAGE - 1)) + index * stride))
}

/// The index of the reserve for such objects, if they have one.
#[inline]
fn index_of(kind: Kind, bytes: usize) -> Option<usize> {
    let (kind, length) = (KINDS.iter().position(|&reserved| reserved == kind)?, bytes.div_ceil(PAGE));
    (1..=LONGEST).contains(&length).then(|| kind * LONGEST + length - 1)
}

impl LargeReserves {
    fn used(&self) -> impl Iterator<Item = &Reserve> {
        set_bits(self.used.load(Relaxed)).map(|index| &self.reserves[index])
    }

    /// Every reserved object. While the owner runs, some may have left.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.used().flat_map(|reserve| objects(reserve.word.load(Relaxed)))
    }

    /// The pages of all reserved objects.
    fn pages(&self) -> usize {
        let pages_of =
            |index: usize| (self.reserves[index].word.load(Relaxed) & COUNT) * (index % LONGEST + 1);
        set_bits(self.used.load(Relaxed)).map(pages_of).sum()
    }
}

impl Cache {
    /// Gives every reserve of large objects back.
    pub(super) fn return_large_reserves(&self, heap: &mut Heap) {
        for reserve in self.large.used() {
            self.return_large_reserve(reserve, heap);
            reserve.recent.store(reserve.recent.load(Relaxed) / 4 * 3, Relaxed);
        }
    }

    fn return_large_reserve(&self, reserve: &Reserve, heap: &mut Heap) {
        for object in objects(reserve.word.swap(0, Relaxed)) {
            self.unused.add(object.size());
            heap.free(object);
        }
    }
}

impl Mutator {
    /// Takes a reserved object of at least `bytes`, without the lock. Returns it, and whether it is zero.
    #[inline]
    pub fn take_large(self, kind: Kind, bytes: usize) -> Option<(Object, bool)> {
        let reserve = &self.cache.large.reserves[index_of(kind, bytes)?];
        let word = reserve.word.load(Acquire);
        // From the exchange on, only this copy of the address keeps the object.
        let start = core::hint::black_box(word & !(PAGE - 1));
        // The lock's holder may be freeing the object, but then the exchange fails.
        let fits = Object::at(start).is_some_and(|object| object.size() >= bytes);
        if !fits || !self.is_busy() {
            return None;
        }
        let rest = if word & COUNT > 1 { word + bytes.next_multiple_of(PAGE) - 1 } else { 0 };
        reserve.word.compare_exchange(word, rest, Relaxed, Relaxed).ok()?;
        Some((Object::at(start)?, word & IS_ZERO != 0))
    }

    /// Decides how to serve a request for a large object, with at most `most_pages` in all the reserves. Returns
    /// the size to allocate, and how many more such objects to reserve. Any old reserve of that length goes back.
    pub fn plan_large(self, heap: &mut Heap, kind: Kind, bytes: usize, most_pages: usize) -> (usize, usize) {
        /// As many as a reserve of small spans has.
        const MOST_RESERVED: usize = 15;
        let Some(index) = index_of(kind, bytes).filter(|_| most_pages > 0) else { return (bytes, 0) };
        let (large, reserve) = (&self.cache.large, &self.cache.large.reserves[index]);
        large.used.store(large.used.load(Relaxed) | 1 << index, Relaxed);
        self.note_claim();
        self.cache.return_large_reserve(reserve, heap);
        let recent = reserve.recent.load(Relaxed);
        let more = (usize::from(recent) / RECENT_PER_RESERVED)
            .min(most_pages.saturating_sub(large.pages()) / bytes.div_ceil(PAGE))
            .min(MOST_RESERVED);
        reserve.recent.store(recent.saturating_add(1 + more as u8), Relaxed);
        // The objects should suit the next requests too, but all their bytes are cleared, scanned and counted.
        let change = reserve.last_bytes.swap(bytes, Relaxed).abs_diff(bytes);
        let roomy = (bytes + ROOM_PER_CHANGE * change).min(bytes.next_multiple_of(PAGE));
        (if more == 0 { bytes } else { roomy }, more)
    }

    /// Keeps the objects that [`Mutator::plan_large`] asked for, within the same hold of the lock.
    pub fn reserve_large(self, kind: Kind, bytes: usize, row: Row) {
        if row.count > 0
            && let Some(index) = index_of(kind, bytes)
        {
            let word = row.start | row.count | if row.is_zero { IS_ZERO } else { 0 };
            self.cache.large.reserves[index].word.store(word, Release);
        }
    }
}
