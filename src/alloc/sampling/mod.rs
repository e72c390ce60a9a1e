//! Picks allocations for the heap profiler, at no cost to the fast paths.
//!
//! Sample points fall on the allocated bytes as a Poisson process. A refill that would reach a point is *cut*: it
//! takes only the slots before it. The allocation that has the point then finds its list empty, and is sampled in
//! the next refill. The process has no memory, so one countdown serves all threads and sizes, and a cut may be
//! forgotten when its list is flushed. Each slot is decided on once, including the first after a refill.
//!
//! Every large object is sampled.

mod frees;

use crate::heap::space::Page;
use crate::heap::{Bin, Claim, Kind, Object, RefillRequest};
use crate::lock::{LockCell, Locked};
use crate::threads::Thread;
use crate::threads::cache::{Cache, Next, Supply};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};
pub(super) use frees::{recycle, try_recycle};
pub use frees::{unwatch, watch};
use std::sync::OnceLock;

/// The interval at which every allocation is sampled.
pub const EXACT: usize = 1;

/// Hears of sampled objects.
pub trait Profiler: Sync {
    /// The calling thread has allocated an object that has a sample point, or is large.
    fn allocated(&self, object: Object);

    /// An object that may have been sampled has changed its size.
    fn resized(&self, locked: &Locked, object: Object);

    /// An object that may have been sampled is about to be freed.
    fn freed(&self, locked: &Locked, object: Object);
}

struct Sampler {
    random: u64,
    /// The bytes that refills may take before the next sample point.
    countdown: usize,
}

static PROFILER: OnceLock<&dyn Profiler> = OnceLock::new();
static SAMPLER: LockCell<Sampler> = LockCell::new(Sampler { random: 0, countdown: 0 });
/// The mean number of bytes between sample points. It is zero until sampling starts.
static INTERVAL: AtomicUsize = AtomicUsize::new(0);
/// A bit for each kind whose refills are cut.
static KINDS: AtomicU64 = AtomicU64::new(0);

/// Starts sampling every kind, for good.
pub fn start(locked: &Locked, profiler: &'static dyn Profiler, interval: usize, seed: u64) {
    // Without the filter, every free takes the lock.
    let _ = frees::start(locked);
    PROFILER.get_or_init(|| profiler);
    INTERVAL.store(interval, Release);
    let mut sampler = SAMPLER.borrow_mut(locked);
    *sampler = Sampler { random: seed, countdown: 0 };
    sampler.countdown = sampler.gap();
    KINDS.store(u64::MAX, Relaxed);
}

/// Leaves the small objects of a kind to a client that counts them itself, with a [`Countdown`].
pub fn exempt(kind: Kind) {
    KINDS.fetch_and(!(1 << kind.index()), Relaxed);
}

/// The mean number of bytes between sample points, or zero if nothing is sampled.
#[inline]
pub fn interval() -> usize {
    INTERVAL.load(Acquire)
}

#[inline]
pub(super) fn covers(kind: Kind) -> bool {
    KINDS.load(Relaxed) >> kind.index() & 1 == 1
}

/// A thread's own way to the next sample point, for slots that no refill counts. It holds one more than the bytes
/// before that point, or zero if none has been drawn.
#[derive(Clone, Copy)]
pub struct Countdown<'a>(&'a AtomicUsize);

impl<'a> Countdown<'a> {
    #[inline(always)]
    pub fn of(thread: &'a Thread) -> Self {
        Self(&thread.clients.until_sample)
    }

    /// What to [`set`](Self::set) once `size` bytes have been used, if they are known to have no point.
    #[inline(always)]
    pub fn after(self, size: usize) -> Option<usize> {
        self.0.load(Relaxed).checked_sub(size).filter(|&left| left > 0)
    }

    #[inline(always)]
    pub fn set(self, after: usize) {
        self.0.store(after, Relaxed);
    }

    /// Counts `size` bytes, and returns whether they have a point.
    pub fn meets_point(self, locked: &Locked, size: usize) -> bool {
        let draw = || SAMPLER.borrow_mut(locked).gap() + 1;
        if self.0.load(Relaxed) == 0 {
            self.set(draw());
        }
        let after = self.after(size);
        self.set(after.unwrap_or_else(draw));
        after.is_none()
    }
}

/// The bytes that a sampled small allocation of `size` stands for: its size, over its chance of being sampled.
pub fn weight(size: usize, interval: usize) -> usize {
    if interval == EXACT || size >= 6 * interval {
        return size;
    }
    // With x = size / interval, this is Lambert's continued fraction for x / (1 - e^-x), in 16-bit fixed point.
    let x = (size << 16) / interval;
    let mut denominator = 9 << 16;
    for term in [28, 5, 12, 1] {
        denominator = (term << 16) + x * x / denominator;
    }
    size / 2 + ((interval * denominator) >> 16)
}

impl Sampler {
    /// Counts `passed` slots that lie before the next sample point, and decides on the slot after them.
    fn decide(&mut self, passed: usize, size: usize) -> Next {
        let left = self.countdown.checked_sub((passed + 1) * size);
        self.countdown = left.unwrap_or_else(|| self.gap());
        if left.is_some() { Next::Unsampled } else { Next::Sampled }
    }

    /// A random number of bytes from one sample point to the next.
    fn gap(&mut self) -> usize {
        if interval() == EXACT {
            return 0;
        }
        // This is SplitMix64 (Steele, Lea and Flood, 2014).
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.random;
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        exponential(bits ^ bits >> 31, interval())
    }
}

/// `-mean * ln(uniform / 2^64)`. It uses no floating point, since the program may have asked for traps.
fn exponential(uniform: u64, mean: usize) -> usize {
    const FRACTION_BITS: u32 = 20;
    const LN_2: u128 = 0xb172_17f8;
    let zeros = (uniform | 1).leading_zeros();
    let mut mantissa = (uniform | 1) << zeros >> 32;
    // Each squaring of the mantissa, which is in [1, 2), yields a bit of its logarithm.
    let mut fraction = 0;
    for _ in 0..FRACTION_BITS {
        let square = mantissa * mantissa;
        fraction = 2 * fraction + (square >> 63);
        mantissa = square >> (31 + (square >> 63));
    }
    let minus_log_2 = (u64::from(zeros + 1) << FRACTION_BITS) - fraction;
    ((mean as u128 * u128::from(minus_log_2) * LN_2) >> (FRACTION_BITS + 32)) as usize
}

/// How one refill is limited.
pub(super) struct Cut {
    bin: Bin,
    supply: Supply,
    /// Whether the allocation that needs the refill is sampled.
    is_sampled: bool,
}

impl Cut {
    /// Shortens `request`, if the bin is sampled. A claim that succeeds is followed by [`Cut::commit`].
    #[inline]
    pub fn plan(
        locked: &Locked,
        cache: &Cache,
        bin: Bin,
        supply: Supply,
        request: &mut RefillRequest,
    ) -> Option<Self> {
        if !covers(bin.kind()) {
            return None;
        }
        let size = bin.class().size();
        let mut sampler = SAMPLER.borrow_mut(locked);
        if cache.next(bin, supply) == Next::Undecided {
            cache.set_next(bin, supply, sampler.decide(0, size));
        }
        let is_sampled = cache.next(bin, supply) == Next::Sampled;
        request.cut = Some(1 + sampler.countdown / size);
        request.reserve = 0;
        Some(Self { bin, supply, is_sampled })
    }

    /// Accounts for the cache's pending claim. Returns whether the first of its slots is sampled.
    pub fn commit(self, locked: &Locked, cache: &Cache, claim: &Claim) -> bool {
        for start in claim.span_starts() {
            Object::set_flag_at(start, Page::SAMPLED);
        }
        let next = SAMPLER.borrow_mut(locked).decide(claim.count - 1, self.bin.class().size());
        cache.set_next(self.bin, self.supply, next);
        self.is_sampled
    }
}

#[inline]
pub(super) fn profiler() -> Option<&'static dyn Profiler> {
    PROFILER.get().copied()
}

/// Reports a new object to the profiler.
#[cold]
pub(super) fn report(start: usize) {
    if let (Some(object), Some(profiler)) = (Object::at(start), profiler()) {
        profiler.allocated(object);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_exponential() {
        const MEAN: usize = 1 << 20;
        for uniform in [1 << 20, 1 << 63, 0xc3a5 << 48 | 77, u64::MAX / 1000 * 999] {
            let exact = -(uniform as f64 / u64::MAX as f64).ln() * MEAN as f64;
            assert!((exponential(uniform, MEAN) as f64 - exact).abs() < 3.0, "{uniform:x}");
        }
    }

    #[test]
    fn a_weight_makes_up_for_the_chance_of_being_sampled() {
        for size in [16, 1000, 20_000, 32_767, 150_000, 300_000] {
            let chance = 1.0 - (-(size as f64) / 32_768.0).exp();
            assert!((weight(size, 32_768) as f64 * chance / size as f64 - 1.0).abs() < 0.003, "{size}");
        }
    }
}
