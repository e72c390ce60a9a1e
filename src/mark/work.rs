//! The unit in which marking is measured and rationed.

use core::ops::{Add, AddAssign, Div, Mul, Sub};

/// An amount of marking, roughly proportional to its time. The unit is the scanning of one byte, which
/// takes about 0.03 ns on a recent processor.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Work(usize);

impl Work {
    pub const ZERO: Self = Self(0);
    /// Finding the object that a candidate points into, and testing its mark byte.
    pub const LOOKUP: Self = Self(32);
    /// Taking an object from the frontier and loading it, when the load is prefetched or hits the cache.
    pub const FETCH: Self = Self(96);
    /// A load that misses the cache, and that nothing overlaps.
    pub const MISS: Self = Self(2560);

    /// The work of scanning so many bytes.
    #[inline(always)]
    pub const fn from_bytes(bytes: usize) -> Self {
        Self(bytes)
    }

    /// How many bytes could be scanned with this much work.
    #[inline(always)]
    pub const fn as_bytes(self) -> usize {
        self.0
    }

    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Work {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Work {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Work {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<usize> for Work {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: usize) -> Self {
        Self(self.0 * factor)
    }
}

impl Div<usize> for Work {
    type Output = Self;

    #[inline(always)]
    fn div(self, divisor: usize) -> Self {
        Self(self.0 / divisor)
    }
}

/// How much marking a call may do.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Budget {
    /// All that there is.
    Unlimited,
    /// About this much.
    Work(Work),
}
