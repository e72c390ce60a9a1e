//! Mark bytes: one for each slot, beside the heap.
//!
//! A slot is free, new (allocated since the last collection), or marked in one of two epochs. A full
//! collection switches to the other epoch, which unmarks everything at no cost. A minor collection keeps
//! the epoch, so old objects stay marked (*sticky marks*). Sweeping frees whatever is not marked.
//!
//! Any thread may read a mark byte at any time, and a marker on another thread may mark a slot that is not free.
//! So only a sweep, which no marker runs beside, may store an unmarked value to a byte that it has not claimed or freed.

use super::class::MOST_SLOTS;
use super::sets::set_bits;
use super::window::read_sixteen;
use crate::sys::arch;
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

pub const FREE: u8 = 0;
pub const NEW: u8 = 1;
const EPOCHS: u8 = 2 | 4;

/// Mark bytes are handled this many at a time, and every span's are padded to a multiple with `FREE`.
pub const CHUNK: usize = 16;
/// The slots in one word of a set of [`Slots`].
const BLOCK: usize = u64::BITS as usize;

/// Which value of a mark byte means "marked".
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MarkEpoch(u8);

impl MarkEpoch {
    pub const FIRST: Self = Self(2);

    /// The epoch of the next full collection.
    pub fn other(self) -> Self {
        Self(self.0 ^ EPOCHS)
    }

    /// The mark byte of a marked slot.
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

/// Mark bytes that one instruction can load or store.
#[repr(C, align(16))]
pub struct Chunk([AtomicU8; CHUNK]);

impl Chunk {
    #[inline(always)]
    fn bytes(&self) -> [u8; CHUNK] {
        // SAFETY: the chunk has sixteen bytes.
        unsafe { read_sixteen(self.0.as_ptr() as usize) }
    }

    #[inline(always)]
    fn words(&self) -> [u64; 2] {
        // SAFETY: any bits are valid in either type.
        unsafe { core::mem::transmute(self.bytes()) }
    }

    /// Stands for sixteen relaxed stores, which Rust has no way to combine.
    #[inline(always)]
    fn store(&self, bytes: [u8; CHUNK]) {
        // SAFETY: the chunk is aligned and mutable through `&self`, and no processor tears a byte.
        unsafe {
            let vector = core::mem::transmute::<[u8; CHUNK], arch::Vector>(bytes);
            self.0.as_ptr().cast::<arch::Vector>().cast_mut().write_volatile(vector);
        }
    }

    #[inline(always)]
    fn fill(&self, value: u8) {
        self.store([value; _]);
    }
}

fn sum_bytes(bytes: [u8; CHUNK]) -> usize {
    bytes.iter().map(|&byte| usize::from(byte)).sum()
}

/// What a sweep found in a span.
#[derive(PartialEq, Eq, Debug)]
pub struct Swept {
    /// The slots that were marked.
    pub kept: usize,
    /// The slots that were freed without ever having survived a collection.
    pub died_young: usize,
}

/// The mark bytes of one span.
#[derive(Clone, Copy)]
pub struct MarkBytes<'a>(pub(super) &'a [Chunk]);

impl<'a> MarkBytes<'a> {
    /// The byte of each slot, and then the padding.
    #[inline(always)]
    pub fn each(self) -> &'a [AtomicU8] {
        // SAFETY: a chunk is an array of that many bytes, and nothing else.
        unsafe { core::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() * CHUNK) }
    }

    /// Starts loading them into the processor's cache.
    #[inline(always)]
    pub fn prefetch(self) {
        arch::prefetch_range(self.0.as_ptr() as usize, size_of_val(self.0));
    }

    /// Gives some slots a value, and stores to no others.
    #[inline(always)]
    pub fn fill(self, slots: Range<usize>, value: u8) {
        let whole = slots.start.next_multiple_of(CHUNK).min(slots.end);
        let rest = whole.max(slots.end / CHUNK * CHUNK);
        for chunk in &self.0[whole / CHUNK..rest / CHUNK] {
            chunk.fill(value);
        }
        for edge in [slots.start..whole, rest..slots.end] {
            for byte in &self.each()[edge] {
                byte.store(value, Relaxed);
            }
        }
    }

    /// How many of the bytes have this value.
    pub fn count(self, value: u8) -> usize {
        let matches = |chunk: &Chunk| arch::zero_bytes(&chunk.bytes().map(|byte| byte ^ value));
        self.0.iter().map(|chunk| matches(chunk).count_ones() as usize).sum()
    }

    /// Marks every slot that is not free. A marker can only store the same values.
    pub fn mark_all(self, epoch: MarkEpoch) {
        for chunk in self.0 {
            chunk.store(chunk.bytes().map(|byte| if byte == FREE { FREE } else { epoch.0 }));
        }
    }

    /// The bits of all the bytes together.
    #[inline]
    fn union(self) -> u8 {
        let mut all = [0; 2];
        for words in self.0.iter().map(Chunk::words) {
            all = [all[0] | words[0], all[1] | words[1]];
        }
        let mut word = all[0] | all[1];
        for bits in [32, 16, 8] {
            word |= word >> bits;
        }
        word as u8
    }

    /// Frees the slots that are not marked, of the `used` ones. No marker may be running.
    #[inline]
    pub fn sweep(self, used: usize, epoch: MarkEpoch) -> Swept {
        // Most spans die as a whole, all young or all old, or live on as a whole.
        let all = self.union();
        if all == epoch.0 {
            return Swept { kept: used, died_young: 0 };
        }
        if all == NEW || all == epoch.other().0 {
            for chunk in self.0 {
                chunk.fill(FREE);
            }
            return Swept { kept: 0, died_young: if all == NEW { used } else { 0 } };
        }
        // Each byte of these counts one lane, which has at most 64 slots.
        let (mut kept, mut new) = ([0u8; CHUNK], [0u8; CHUNK]);
        for chunk in self.0 {
            let mut bytes = chunk.bytes();
            for lane in 0..CHUNK {
                new[lane] = new[lane].wrapping_add(bytes[lane] & NEW);
                kept[lane] = kept[lane].wrapping_add(u8::from(bytes[lane] == epoch.0));
                bytes[lane] &= epoch.0;
            }
            chunk.store(bytes);
        }
        Swept { kept: sum_bytes(kept), died_young: sum_bytes(new) }
    }

    /// Makes up to `most` of the first `count` slots new, where they are free, and stores to no others.
    /// `claimed` becomes the set of those slots. Returns their number.
    #[inline(always)]
    pub fn claim(self, count: usize, most: usize, claimed: &mut Slots) -> usize {
        let mut total = 0;
        claimed.0 = [0; _];
        for (index, chunks) in self.0[..count.div_ceil(CHUNK)].chunks(BLOCK / CHUNK).enumerate() {
            let mut free = u64::MAX >> BLOCK.saturating_sub(count - index * BLOCK);
            free &= chunks
                .iter()
                .rfold(0, |word, chunk| word << CHUNK | u64::from(arch::zero_bytes(&chunk.bytes())));
            if most < count && most - total < BLOCK {
                free = set_bits(free).take(most - total).fold(0, |word, bit| word | 1 << bit);
            }
            if free == u64::MAX {
                for chunk in chunks {
                    chunk.fill(NEW);
                }
                total += BLOCK;
            } else {
                for slot in set_bits(free) {
                    // SAFETY: each bit stands for a byte of these chunks.
                    unsafe { MarkBytes(chunks).each().get_unchecked(slot) }.store(NEW, Relaxed);
                    total += 1;
                }
            }
            claimed.0[index] = free;
            if total == most {
                break;
            }
        }
        total
    }
}

/// A set of one span's slots.
#[derive(Clone, Copy)]
pub struct Slots([u64; MOST_SLOTS / BLOCK]);

impl Slots {
    /// Visits the slots in ascending order.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (index, &word) in self.0.iter().enumerate() {
            for bit in set_bits(word) {
                visit(index * BLOCK + bit);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    fn chunks_of(count: usize, pattern: impl Fn(usize) -> u8) -> Vec<Chunk> {
        let byte = |slot| AtomicU8::new(if slot < count { pattern(slot) } else { FREE });
        (0..count.div_ceil(CHUNK))
            .map(|chunk| Chunk(core::array::from_fn(|lane| byte(chunk * CHUNK + lane))))
            .collect()
    }

    fn values(marks: MarkBytes) -> Vec<u8> {
        marks.each().iter().map(|byte| byte.load(Relaxed)).collect()
    }

    fn mixed(slot: usize) -> u8 {
        if slot / 64 % 4 == 2 { FREE } else { [FREE, 2, FREE, 4, NEW][slot * slot / 3 % 5] }
    }

    #[test]
    fn claiming_takes_the_first_free_slots_and_no_others() {
        for (count, most) in [(1, 9), (17, 1), (17, 99), (341, 100), (341, 341), (1024, 1024)] {
            let chunks = chunks_of(count, mixed);
            let (marks, mut slots) = (MarkBytes(&chunks), Slots([!0; _]));
            let mut after = values(marks);
            let expected: Vec<_> = (0..count).filter(|&slot| mixed(slot) == FREE).take(most).collect();
            assert_eq!(marks.claim(count, most, &mut slots), expected.len());
            let mut found = Vec::new();
            slots.for_each(|slot| found.push(slot));
            assert_eq!(found, expected);
            for slot in expected {
                after[slot] = NEW;
            }
            assert_eq!(values(marks), after);
        }
    }

    #[test]
    fn sweeping_keeps_exactly_the_marked_slots() {
        let patterns: [fn(usize) -> u8; 5] =
            [mixed, |_| NEW, |_| 2, |_| 4, |slot| if slot == 0 { NEW } else { 4 }];
        for epoch in [MarkEpoch::FIRST, MarkEpoch::FIRST.other()] {
            for (pattern, count) in
                patterns.iter().flat_map(|pattern| [1, 17, 1024].map(|count| (pattern, count)))
            {
                let chunks = chunks_of(count, pattern);
                let marks = MarkBytes(&chunks);
                let before = values(marks);
                let number = |value: u8| before.iter().filter(|&&byte| byte == value).count();
                assert_eq!(marks.count(NEW), number(NEW));
                let swept = marks.sweep(before.len() - number(FREE), epoch);
                assert_eq!(swept, Swept { kept: number(epoch.marked()), died_young: number(NEW) });
                let survivor = |&byte: &u8| if byte == epoch.marked() { byte } else { FREE };
                assert_eq!(values(marks), before.iter().map(survivor).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn claims_and_frees_never_erase_the_marks_of_another_thread() {
        let chunks = chunks_of(64, |slot| if slot == 9 { NEW } else { FREE });
        let marks = MarkBytes(&chunks);
        std::thread::scope(|scope| {
            let marker = scope.spawn(|| {
                for value in [2, 4, NEW].into_iter().cycle().take(3_000_000) {
                    let before = marks.each()[9].swap(value, Relaxed);
                    assert_eq!(
                        before,
                        if value == 2 {
                            NEW
                        } else if value == 4 {
                            2
                        } else {
                            4
                        }
                    );
                }
            });
            while !marker.is_finished() {
                assert_eq!(marks.claim(64, 64, &mut Slots([0; _])), 63);
                marks.fill(0..9, FREE);
                marks.fill(10..64, FREE);
            }
        });
    }
}
