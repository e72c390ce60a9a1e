//! Adds up blocks by a key, in memory that is proportional to the number of different keys.

use super::report::{Amount, NO_MEMORY};
use crate::array::Array;
use crate::inspect::Failure;

pub struct Tally<K: Copy> {
    rows: Array<(K, Amount)>,
    /// How many rows there were when equal keys were last merged.
    merged: usize,
}

impl<K: Copy + Ord> Tally<K> {
    pub const fn new() -> Self {
        Self { rows: Array::new(), merged: 0 }
    }

    /// Counts one block.
    pub fn add(&mut self, key: K, bytes: usize) -> Result<(), Failure> {
        const UNMERGED_ROWS: usize = 256;
        let amount = Amount { blocks: 1, bytes };
        if let Some((_, total)) = self.rows.last_mut().filter(|(last, _)| *last == key) {
            *total += amount;
            return Ok(());
        }
        if self.rows.len() >= 2 * self.merged + UNMERGED_ROWS {
            self.totals();
        }
        self.rows.push((key, amount)).or(Err(NO_MEMORY))
    }

    /// One row for each key, in their order.
    pub fn totals(&mut self) -> &[(K, Amount)] {
        self.rows.sort_unstable_by_key(|&(key, _)| key);
        self.merged = 0;
        for index in 0..self.rows.len() {
            let (key, amount) = self.rows[index];
            if self.merged > 0 && self.rows[self.merged - 1].0 == key {
                self.rows[self.merged - 1].1 += amount;
            } else {
                self.rows[self.merged] = (key, amount);
                self.merged += 1;
            }
        }
        self.rows.truncate(self.merged);
        &self.rows
    }
}
