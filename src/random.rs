//! Pseudo-random numbers.

/// A linear congruential generator. Its seed is fixed, so that runs of a program are alike.
pub struct Random(u64);

impl Random {
    pub const fn new() -> Self {
        Self(1)
    }

    /// A number below `bound`, which is below 2^32.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((self.0 >> 32) as usize * bound) >> 32
    }
}
