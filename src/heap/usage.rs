//! Running totals, which change under the heap's lock and can be read without it.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// A number with one writer at a time.
pub struct Counter(AtomicUsize);

impl Counter {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    #[inline(always)]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    #[inline(always)]
    pub fn add(&self, amount: usize) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline(always)]
    pub fn subtract(&self, amount: usize) {
        self.set(self.get().wrapping_sub(amount));
    }
}

/// A slot counts as taken from the moment it enters a thread's cache until it returns to its span.
pub struct Usage {
    /// Pages that belong to spans.
    pub span_pages: Counter,
    /// Pages that take memory, free or not, and the most there have been.
    pub resident_pages: Counter,
    pub peak_pages: Counter,
    /// Bytes ever taken, ever given back by the program, and ever reclaimed by a sweep.
    pub taken: Counter,
    pub returned: Counter,
    pub reclaimed: Counter,
    /// Bytes now in use in objects that may hold pointers.
    pub scanned: Counter,
    /// Slots now in use, by kind.
    pub slots: [Counter; super::kind::KINDS],
}

pub static USAGE: Usage = Usage {
    span_pages: Counter::new(),
    resident_pages: Counter::new(),
    peak_pages: Counter::new(),
    taken: Counter::new(),
    returned: Counter::new(),
    reclaimed: Counter::new(),
    scanned: Counter::new(),
    slots: [const { Counter::new() }; _],
};

impl Usage {
    /// Bytes in slots that are not free.
    pub fn bytes(&self) -> usize {
        self.taken.get().saturating_sub(self.returned.get() + self.reclaimed.get())
    }

    /// Bytes that the program has ever taken or given back.
    pub fn traffic(&self) -> usize {
        self.taken.get() + self.returned.get()
    }

    pub(super) fn take(&self, kind: super::Kind, slots: usize, bytes: usize) {
        self.taken.add(bytes);
        self.slots[kind.index()].add(slots);
        if kind.traits().holds_pointers() {
            self.scanned.add(bytes);
        }
    }

    /// Counts slots as no longer in use, under `cause`.
    pub(super) fn give(&self, cause: &Counter, kind: super::Kind, slots: usize, bytes: usize) {
        cause.add(bytes);
        self.slots[kind.index()].subtract(slots);
        if kind.traits().holds_pointers() {
            self.scanned.subtract(bytes);
        }
    }
}
