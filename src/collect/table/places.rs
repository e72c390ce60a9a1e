//! Which of a table's places are occupied, and which of those are unsettled. A *word* is 64 consecutive places.

use crate::array::Array;
use crate::sys::memory::OutOfMemory;

#[derive(Clone, Copy)]
struct Word {
    occupied: u64,
    unsettled: u64,
    /// Its index in [`Places::vacancies`], unless it is full.
    listed_at: u32,
}

pub struct Places {
    words: Array<Word>,
    /// The words that have a vacant place. It has room for all of them.
    vacancies: Array<u32>,
    /// A bit for each word that may have an unsettled place, so that a review passes over 4,096 settled ones at a step.
    summary: Array<u64>,
    /// In the words from this one on every occupied place is unsettled, whatever their bits say.
    unsettled_from: usize,
}

impl Places {
    pub const fn new() -> Self {
        Self { words: Array::new(), vacancies: Array::new(), summary: Array::new(), unsettled_from: 0 }
    }

    pub fn words(&self) -> usize {
        self.words.len()
    }

    pub fn occupied(&self, word: usize) -> u64 {
        self.words[word].occupied
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.vacancies.is_empty()
    }

    /// Adds a word of vacant places.
    pub fn push_word(&mut self) -> Result<(), OutOfMemory> {
        let word = self.words.len();
        self.summary.extend_to(word / 64 + 1, 0)?;
        self.vacancies.reserve(word + 1 - self.vacancies.len())?;
        self.words.push(Word { occupied: 0, unsettled: 0, listed_at: 0 })?;
        self.list(word);
        Ok(())
    }

    /// Drops the last word, and returns which of its places were occupied.
    pub fn pop_word(&mut self) -> u64 {
        let word = self.words.len() - 1;
        let Word { occupied, listed_at, .. } = self.words[word];
        if occupied != u64::MAX {
            let moved = self.vacancies.pop().expect("a word with room is listed");
            if moved as usize != word {
                self.vacancies[listed_at as usize] = moved;
                self.words[moved as usize].listed_at = listed_at;
            }
        }
        self.settle(word, u64::MAX);
        self.words.truncate(word);
        self.unsettled_from = self.unsettled_from.min(word);
        occupied
    }

    /// Gives back the memory of the words that were dropped.
    pub fn release(&mut self) {
        self.words.shrink_to(0);
        self.vacancies.shrink_to(self.words.len());
    }

    #[inline]
    fn list(&mut self, word: usize) {
        self.words[word].listed_at = self.vacancies.len() as u32;
        self.vacancies.push(word as u32).expect("there is room for every word");
    }

    /// Occupies a vacant place, unsettled, and returns it. There must be one.
    #[inline(always)]
    pub fn occupy(&mut self) -> usize {
        let word = self.vacancies[self.vacancies.len() - 1] as usize;
        let bits = &mut self.words[word];
        let vacant = !bits.occupied & (bits.occupied + 1);
        bits.occupied |= vacant;
        if bits.occupied == u64::MAX {
            self.vacancies.pop();
        }
        self.unsettle_in(word, vacant);
        64 * word + vacant.trailing_zeros() as usize
    }

    /// Frees the places that are `bits` of a word.
    #[inline(always)]
    pub fn vacate(&mut self, word: usize, bits: u64) {
        let Word { occupied, unsettled, .. } = &mut self.words[word];
        let was_full = *occupied == u64::MAX;
        *occupied &= !bits;
        *unsettled &= !bits;
        if was_full {
            self.list(word);
        }
    }

    /// Settles the places that are `bits` of a word.
    #[inline(always)]
    pub fn settle(&mut self, word: usize, bits: u64) {
        self.words[word].unsettled &= !bits;
        if self.words[word].unsettled == 0 {
            self.summary[word / 64] &= !(1 << (word % 64));
        }
    }

    /// Unsettles the places that are `bits` of a word.
    #[inline(always)]
    pub fn unsettle_in(&mut self, word: usize, bits: u64) {
        let before = self.words[word].unsettled;
        self.words[word].unsettled = before | bits;
        if before == 0 {
            self.summary[word / 64] |= 1 << (word % 64);
        }
    }

    /// Unsettles every place.
    pub fn unsettle_all(&mut self) {
        self.unsettled_from = 0;
    }

    /// Takes one step of a search for unsettled places, which has come to the word at `cursor`.
    /// Returns the word that it has passed last, and the unsettled places there, of which there may be none.
    #[inline]
    pub fn step(&mut self, cursor: &mut usize) -> (usize, u64) {
        let word = if *cursor >= self.unsettled_from {
            let word = self.unsettled_from;
            self.unsettled_from += 1;
            self.unsettle_in(word, self.occupied(word));
            word
        } else {
            let ahead = self.summary[*cursor / 64] >> (*cursor % 64);
            let found = if ahead == 0 { *cursor | 63 } else { *cursor + ahead.trailing_zeros() as usize };
            found.min(self.unsettled_from - 1)
        };
        *cursor = word + 1;
        (word, self.words[word].unsettled)
    }
}
