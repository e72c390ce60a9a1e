//! Slot mark bytes: one byte for each slot, beside the heap.
//!
//! A slot is free, new (allocated since the last collection), or has one of two mark epochs. A full
//! collection switches to the other mark epoch, which unmarks everything at no cost. A minor collection keeps
//! the mark epoch, so only new objects count as unmarked. Sweeping frees whatever lacks the mark epoch.

use super::class::MOST_SLOTS;
use super::sets::set_bits;
use crate::sys::arch;

pub const FREE: u8 = 0;
pub const NEW: u8 = 1;
const EPOCHS: u8 = 2 | 4;

/// Mark bytes are handled this many at a time, and every span's are padded to a multiple with `FREE`.
pub const CHUNK: usize = 16;

/// The mark byte that means "marked".
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MarkEpoch(u8);

impl MarkEpoch {
    pub const FIRST: Self = Self(2);

    pub fn other(self) -> Self {
        Self(self.0 ^ EPOCHS)
    }

    #[inline(always)]
    pub fn marked(self) -> u8 {
        self.0
    }

    /// The bits of which an allocated, unmarked slot has one.
    #[inline(always)]
    pub fn unmarked(self) -> u8 {
        NEW | self.other().0
    }
}

/// The bits of all the mark bytes together.
#[inline]
fn union(marks: &[[u8; CHUNK]]) -> u8 {
    let word = marks.as_flattened().as_chunks().0.iter().fold(0, |all, &word| all | u64::from_ne_bytes(word));
    [32, 16, 8].into_iter().fold(word, |word, bits| word | word >> bits) as u8
}

/// Frees the slots that lack the mark epoch, of the `used` ones. Counts those that have it, and the new ones among the freed.
#[inline]
pub fn sweep(marks: &mut [[u8; CHUNK]], used: usize, epoch: MarkEpoch) -> [usize; 2] {
    // Most spans die young as a whole, or live on as a whole.
    match union(marks) {
        NEW => {
            marks.as_flattened_mut().fill(FREE);
            return [0, used];
        }
        all if all == epoch.0 => return [used, 0],
        _ => {}
    }
    let (mut kept, mut new) = ([0u8; CHUNK], [0u8; CHUNK]);
    for chunk in marks {
        for (lane, mark_byte) in chunk.iter_mut().enumerate() {
            new[lane] += *mark_byte & NEW;
            *mark_byte &= epoch.0;
            kept[lane] += u8::from(*mark_byte != FREE);
        }
    }
    [kept, new].map(|counts| counts.iter().map(|&count| usize::from(count)).sum())
}

/// A set of one span's slots.
#[derive(Clone, Copy)]
pub struct Slots([u16; MOST_SLOTS / CHUNK]);

impl Slots {
    /// Makes up to `most` of the first `count` slots new, where they are free. Becomes the set of those,
    /// and returns their number.
    pub fn claim(&mut self, marks: &mut [[u8; CHUNK]], count: usize, most: usize) -> usize {
        let mut claimed = 0;
        self.0 = [0; _];
        for (index, chunk) in marks[..count.div_ceil(CHUNK)].iter_mut().enumerate() {
            let (mut free, left) = (arch::zero_bytes(chunk), count - index * CHUNK);
            if left >= CHUNK && most >= count {
                *chunk = chunk.map(|mark_byte| mark_byte.max(NEW));
            } else {
                let slots = set_bits(free.into()).take_while(|&slot| slot < left).take(most - claimed);
                free = slots.inspect(|&slot| chunk[slot] = NEW).fold(0, |bits, slot| bits | 1 << slot);
                claimed += free.count_ones() as usize;
            }
            self.0[index] = free;
        }
        self.words().map(|word| word.count_ones() as usize).sum()
    }

    #[inline(always)]
    fn words(&self) -> impl Iterator<Item = u64> {
        self.0
            .as_chunks::<4>()
            .0
            .iter()
            .map(|parts| parts.iter().rfold(0, |word, &part| word << 16 | u64::from(part)))
    }

    /// Visits the slots in ascending order.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (index, word) in self.words().enumerate() {
            set_bits(word).for_each(|bit| visit(index * 64 + bit));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn claiming_takes_the_first_free_slots_and_no_others() {
        let pattern = |slot: usize| [FREE, 2, FREE, FREE, NEW, 4, FREE][slot * slot % 7];
        for (count, most) in [(1, 9), (17, 1), (17, 99), (341, 100), (1024, 1024)] {
            let mut marks = [[FREE; CHUNK]; MOST_SLOTS / CHUNK];
            (0..count).for_each(|slot| marks.as_flattened_mut()[slot] = pattern(slot));
            let expected: Vec<_> = (0..count).filter(|&slot| pattern(slot) == FREE).take(most).collect();
            let mut slots = Slots([!0; _]);
            let claimed = slots.claim(&mut marks, count, most);
            let mut found = Vec::new();
            slots.for_each(|slot| found.push(slot));
            assert_eq!((&found, claimed), (&expected, expected.len()));
            for (slot, &mark_byte) in marks.as_flattened().iter().enumerate() {
                let before = if slot < count { pattern(slot) } else { FREE };
                assert_eq!(mark_byte, if expected.contains(&slot) { NEW } else { before });
            }
        }
    }
}
