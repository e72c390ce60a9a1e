//! Where in a page a cache should begin.
//!
//! A processor holds a load back behind an earlier store if the low twelve bits of their addresses agree. Every
//! allocation stores to a list and loads a few fixed words, and where those collide a program takes up to 40% longer.

use crate::heap::class::{CLASS_STRIDE, CLASSES};
use crate::sys::arch;

/// The distance between the lists of one class. Statics that allocation reads are aligned to it.
pub const PERIOD: usize = CLASSES * CLASS_STRIDE;
const LINE: usize = 64;

/// An offset below [`PERIOD`] at which the lists of the smallest classes collide with nothing.
pub fn offset() -> usize {
    // Those statics, and a program's first entries for library functions, lie just past a multiple of the period.
    best_offset(&[0, 2 * LINE, arch::thread_word_address() as usize, arch::thread_word_entry()])
}

fn best_offset(words: &[usize]) -> usize {
    let first_collision = |offset: &usize| words.iter().map(|word| word.wrapping_sub(*offset) % PERIOD).min();
    (0..PERIOD).step_by(LINE).max_by_key(first_collision).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_classes_up_to_256_bytes_collide_with_nothing() {
        for (a, b) in (0..PERIOD).step_by(24).flat_map(|a| (0..PERIOD).step_by(40).map(move |b| (a, b))) {
            let words = [0, 2 * LINE, a + 3 * PERIOD, b];
            let lists = best_offset(&words)..best_offset(&words) + 17 * CLASS_STRIDE;
            assert!(
                !lists.clone().any(|at| words.iter().any(|word| word % PERIOD == at % PERIOD)),
                "{lists:?}"
            );
        }
    }
}
