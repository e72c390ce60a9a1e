//! Keeping threads that all register or run finalizers off the collector's lock.
//!
//! One thread is fastest under the lock, which is biased towards it. Once threads are seen to take turns there, new
//! finalizers go to [`Inbox`]es and due ones come from [`Tray`]s.
//!
//! An object's address chooses its inbox, so changes to one object's finalizer keep their order whichever threads
//! make them. Only an object that has no finalizer can be posted, so the caller knows that it replaced none.

use super::inbox::Inbox;
use super::record::{Record, Words};
use super::tray::Tray;
use super::{Due, Finalizer};
use crate::collect::outside::is_look_due;
use crate::collect::pacing::constants::FINALIZERS_PER_TICK;
use crate::heap::space::Page;
use crate::heap::{GRANULE, Object, PAGE, granule_bits};
use crate::sys::{arch, memory};
use crate::threads::Thread;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

const INBOXES: usize = 128;
const INBOX_CAPACITY: usize = 64;
const TRAYS: usize = 16;
const TRAY_CAPACITY: usize = 64;
/// With 32 bits for each record, a full tray's filter passes one in 32 of the objects that are not in it.
const FILTER_WORDS: usize = TRAY_CAPACITY / 2;
/// The most finalizers that can wait in the inboxes.
pub const MOST_POSTED: usize = INBOXES * INBOX_CAPACITY;

pub type SharedInbox = Inbox<INBOX_CAPACITY>;

/// All zeros is valid. It has a mapping of its own, since its stale records must not be roots.
pub struct Buffers {
    pub inboxes: [SharedInbox; INBOXES],
    pub trays: [Tray<TRAY_CAPACITY>; TRAYS],
    /// A Bloom filter of each tray's objects, which the lock guards. The words that one search reads lie together.
    filters: [[AtomicU64; TRAYS]; FILTER_WORDS],
}

static BUFFERS: AtomicPtr<Buffers> = AtomicPtr::new(core::ptr::null_mut());

impl Buffers {
    /// The buffers, if threads have ever needed them.
    #[inline(always)]
    pub fn get() -> Option<&'static Self> {
        // SAFETY: the pointer is null or leads to a mapping that is never removed.
        unsafe { BUFFERS.load(Acquire).as_ref() }
    }

    /// The buffers, unless there is no memory for them. The caller holds the lock.
    pub fn get_or_map() -> Option<&'static Self> {
        if Self::get().is_none() {
            BUFFERS.store(memory::map(size_of::<Self>()).ok()?.as_ptr().cast(), Release);
        }
        Self::get()
    }

    /// Threads allocate from pages of their own, so they seldom meet at an inbox.
    #[inline]
    pub fn inbox_of(&self, object: usize) -> &SharedInbox {
        &self.inboxes[spread(object / PAGE, INBOXES)]
    }

    /// The tray that the calling thread takes from without the lock.
    #[inline]
    pub fn own_tray(&self) -> &Tray<TRAY_CAPACITY> {
        &self.trays[own_tray_index()]
    }

    /// Adds records from `next` to the calling thread's tray. The caller holds the lock.
    pub fn fill_own_tray(&self, next: impl FnMut() -> Option<Words>) {
        let index = own_tray_index();
        self.trays[index].fill(next);
        let mut filter = [0; FILTER_WORDS];
        for record in self.trays[index].waiting() {
            let (word, bit) = filter_place(record.object());
            filter[word] |= bit;
        }
        for (words, bits) in self.filters.iter().zip(filter) {
            words[index].store(bits, Relaxed);
        }
    }

    /// An object's record, if that waits in a tray. The caller holds the lock.
    pub fn find_in_trays(&self, object: usize) -> Option<&Record> {
        let (word, bit) = filter_place(object);
        for (tray, bits) in self.trays.iter().zip(&self.filters[word]) {
            if bits.load(Relaxed) & bit != 0
                && let Some(record) = tray.waiting().find(|record| record.object() == object)
            {
                return Some(record);
            }
        }
        None
    }
}

#[inline(always)]
fn own_tray_index() -> usize {
    spread(arch::thread_pointer() / PAGE, TRAYS)
}

/// The index of an object's word in a tray's filter, and its bit there.
#[inline(always)]
fn filter_place(object: usize) -> (usize, u64) {
    let index = spread(object / GRANULE, 64 * FILTER_WORDS);
    (index / 64, 1 << (index % 64))
}

/// Hashes a key to an index below `count`, a power of two.
#[inline(always)]
fn spread(key: usize, count: usize) -> usize {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - count.ilog2())
}

/// Notices that threads take turns at something.
pub struct Turns {
    last_thread: usize,
    changes: usize,
}

impl Turns {
    pub const NONE: Self = Self { last_thread: 0, changes: 0 };
    const CONTENDED: usize = 16;

    /// Counts the caller's turn.
    #[inline(always)]
    pub fn take(&mut self) {
        let thread = arch::thread_pointer();
        self.changes += usize::from(thread != self.last_thread);
        self.last_thread = thread;
    }

    /// A runtime's finalizer thread takes a turn or two after each collection, which is no contention.
    #[inline(always)]
    pub fn is_contended(&self) -> bool {
        self.changes >= Self::CONTENDED
    }

    /// Lets earlier turns count for less. Contention that has ended is forgotten in three calls.
    pub fn fade(&mut self) {
        self.changes = self.changes.min(4 * Self::CONTENDED) / 2;
    }
}

impl Due {
    #[inline]
    pub(super) fn take(tray: &Tray<TRAY_CAPACITY>) -> Option<Self> {
        // SAFETY: a tray gives out the words of one finalizer.
        tray.take().map(|words| unsafe { Self::from_words(words) })
    }

    pub(super) fn to_words(self) -> Words {
        // SAFETY: the sizes agree, so there is no padding.
        unsafe { core::mem::transmute(self) }
    }

    /// # Safety
    /// The words must have come from one call of [`Due::to_words`].
    pub(super) unsafe fn from_words(words: Words) -> Self {
        // SAFETY: the caller vouches that they are the bytes of such a value.
        unsafe { core::mem::transmute(words) }
    }
}

/// Gives a finalizer to an object that has none, without the lock. False means that nothing was done.
///
/// # Safety
/// It must be sound to call the function, on any thread, with the object and the data.
#[inline(always)]
pub unsafe fn post(object: Object, finalizer: Finalizer) -> bool {
    let Some(buffers) = Buffers::get() else { return false };
    // The page spreads the ticks, or threads that begin together would all be far from their first.
    let is_tick = |count: usize| (count + object.start / PAGE).is_multiple_of(FINALIZERS_PER_TICK);
    let needs_pacer = |count| is_tick(count) && is_look_due();
    let is_allowed = |count| !granule_bits::contains(object.start) && !needs_pacer(count);
    Thread::current().is_some()
        && object.has_flag(Page::FINALIZABLE)
        && buffers.inbox_of(object.start).post(Due { object: object.start, finalizer }.to_words(), is_allowed)
}

/// Takes a due finalizer from the thread's tray, without the lock. The caller's stack then keeps its object.
#[inline(always)]
pub fn take_from_tray() -> Option<Due> {
    Due::take(Buffers::get().filter(|_| Thread::current().is_some())?.own_tray())
}
