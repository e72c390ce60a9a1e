//! Atomics and futexes on loom's.
//!
//! The collector makes its atomics in constants, and loom's must be made within an execution. So each
//! execution starts with a supply of zeroed words. An atomic takes one at its first use, and keeps in it the
//! difference from its first value.

use loom::sync::atomic::{AtomicUsize as Word, fence};
use loom::thread::{self, Thread};
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

/// All of loom's threads run on one real thread, and so share this.
#[derive(Default)]
struct Execution {
    words: Vec<Rc<Word>>,
    /// The address of the atomic that each word was given to.
    owners: Vec<usize>,
    sleepers: Vec<(usize, Thread, Rc<Cell<bool>>)>,
}

thread_local!(static EXECUTION: RefCell<Execution> = RefCell::default());

pub fn begin_execution() {
    let words = (0..24).map(|_| Rc::new(Word::new(0))).collect();
    EXECUTION.set(Execution { words, ..Execution::default() });
}

/// A value that fits a word.
pub trait Bits: Copy {
    fn bits(self) -> usize;
    fn from_bits(bits: usize) -> Self;
}

impl Bits for usize {
    fn bits(self) -> usize {
        self
    }

    fn from_bits(bits: usize) -> Self {
        bits
    }
}

impl Bits for u32 {
    fn bits(self) -> usize {
        self as usize
    }

    fn from_bits(bits: usize) -> Self {
        bits as Self
    }
}

impl Bits for u8 {
    fn bits(self) -> usize {
        self.into()
    }

    fn from_bits(bits: usize) -> Self {
        bits as Self
    }
}

impl Bits for bool {
    fn bits(self) -> usize {
        self.into()
    }

    fn from_bits(bits: usize) -> Self {
        bits != 0
    }
}

impl<T> Bits for *mut T {
    fn bits(self) -> usize {
        self as usize
    }

    fn from_bits(bits: usize) -> Self {
        bits as Self
    }
}

pub struct Atomic<T> {
    first: T,
    /// Loom's own words hold the changes.
    changes: PhantomData<Cell<T>>,
}

pub type AtomicBool = Atomic<bool>;
pub type AtomicU32 = Atomic<u32>;
pub type AtomicUsize = Atomic<usize>;
pub type AtomicPtr<T> = Atomic<*mut T>;

/// A byte that one thread stores to while another swaps it. Loom leaves such a pair unordered, and lets a later
/// load see a swap that the store has overwritten, which no memory model allows. So a store is made as a swap.
pub struct AtomicU8(Atomic<u8>);

impl AtomicU8 {
    pub const fn new(first: u8) -> Self {
        Self(Atomic::new(first))
    }

    pub fn load(&self, order: Ordering) -> u8 {
        self.0.load(order)
    }

    pub fn store(&self, value: u8, order: Ordering) {
        self.0.swap(value, order);
    }

    pub fn swap(&self, value: u8, order: Ordering) -> u8 {
        self.0.swap(value, order)
    }
}

// SAFETY: `first` is never written, and is only a number.
unsafe impl<T> Sync for Atomic<T> {}
// SAFETY: as above.
unsafe impl<T> Send for Atomic<T> {}

impl<T: Bits> Atomic<T> {
    pub const fn new(first: T) -> Self {
        Self { first, changes: PhantomData }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// Loom knows sequential consistency only from fences, so such an access gets one on each side.
    fn access<R>(&self, order: Ordering, access: impl FnOnce(&Word) -> R) -> R {
        let word = EXECUTION.with_borrow_mut(|Execution { words, owners, .. }| {
            let index = owners.iter().position(|&owner| owner == self.address()).unwrap_or_else(|| {
                owners.push(self.address());
                owners.len() - 1
            });
            words[index].clone()
        });
        let order_totally = || (order == SeqCst).then(|| fence(SeqCst));
        order_totally();
        let result = access(&word);
        order_totally();
        result
    }

    fn encode(&self, value: T) -> usize {
        value.bits().wrapping_sub(self.first.bits())
    }

    fn decode(&self, difference: usize) -> T {
        T::from_bits(difference.wrapping_add(self.first.bits()))
    }

    pub fn load(&self, order: Ordering) -> T {
        self.decode(self.access(order, |word| word.load(order)))
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.access(order, |word| word.store(self.encode(value), order));
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        self.decode(self.access(order, |word| word.swap(self.encode(value), order)))
    }

    pub fn fetch_add(&self, amount: T, order: Ordering) -> T {
        self.decode(self.access(order, |word| word.fetch_add(amount.bits(), order)))
    }

    pub fn fetch_sub(&self, amount: T, order: Ordering) -> T {
        self.decode(self.access(order, |word| word.fetch_sub(amount.bits(), order)))
    }

    pub fn fetch_and(&self, mask: T, order: Ordering) -> T {
        assert_eq!(self.first.bits(), 0, "a mask does not apply to a difference");
        self.decode(self.access(order, |word| word.fetch_and(mask.bits(), order)))
    }

    pub fn compare_exchange(&self, old: T, new: T, order: Ordering, failure: Ordering) -> Result<T, T> {
        let result = self
            .access(order, |word| word.compare_exchange(self.encode(old), self.encode(new), order, failure));
        result.map(|old| self.decode(old)).map_err(|old| self.decode(old))
    }

    pub fn fetch_update(
        &self,
        order: Ordering,
        failure: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let change = |old| change(self.decode(old)).map(|new| self.encode(new));
        let result = self.access(order, |word| word.fetch_update(order, failure, change));
        result.map(|old| self.decode(old)).map_err(|old| self.decode(old))
    }
}

/// The kernel sees a futex's latest value, as an addition does. No wait ever times out here, so a lost
/// wake-up shows as a deadlock.
pub fn wait(word: &AtomicU32, value: u32, _limit: Option<std::time::Duration>) {
    if word.fetch_add(0, Relaxed) == value {
        let woken = Rc::new(Cell::new(false));
        let sleeper = (word.address(), thread::current(), woken.clone());
        EXECUTION.with_borrow_mut(|execution| execution.sleepers.push(sleeper));
        while !woken.get() {
            thread::park();
        }
    }
}

pub fn wake(word: &AtomicU32, count: i32) {
    word.fetch_add(0, Relaxed);
    let sleepers: Vec<_> = EXECUTION.with_borrow_mut(|execution| {
        execution
            .sleepers
            .extract_if(.., |sleeper| sleeper.0 == word.address())
            .take(count as usize)
            .collect()
    });
    for (_, thread, woken) in sleepers {
        woken.set(true);
        thread.unpark();
    }
}

/// One try stands for any number.
pub fn spin_until(mut done: impl FnMut() -> bool) -> bool {
    done()
}
