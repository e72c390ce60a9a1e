//! A hash table that any thread reads without a lock, while one at a time adds to it.

use crate::sys::memory::{self, OutOfMemory};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FIRST_BITS: u32 = 10;
/// A table's address is a multiple of the page size, which leaves these bits for its hash's shift.
const SHIFT_MASK: usize = 63;

#[repr(C)]
struct Entry<const N: usize> {
    key: AtomicUsize,
    value: [AtomicUsize; N],
}

/// Maps a word to `N` words. No key is zero, and a value whose last word is zero counts as absent.
pub struct SharedMap<const N: usize> {
    table: AtomicUsize,
    len: AtomicUsize,
}

#[derive(Clone, Copy)]
struct Table<const N: usize>(&'static [Entry<N>]);

impl<const N: usize> Table<N> {
    /// The key's entry and true, or the empty one where it belongs and false.
    #[inline(always)]
    fn probe(self, key: usize, shift: usize) -> (&'static Entry<N>, bool) {
        let mut index = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift;
        loop {
            // SAFETY: the shift and the mask both leave an index below the length.
            let entry = unsafe { self.0.get_unchecked(index) };
            match entry.key.load(Acquire) {
                found if found == key => return (entry, true),
                0 => return (entry, false),
                _ => index = (index + 1) & (self.0.len() - 1),
            }
        }
    }

    /// Returns whether the key is new.
    fn put(self, key: usize, value: [usize; N]) -> bool {
        let (entry, found) = self.probe(key, self.0.len().leading_zeros() as usize + 1);
        for (word, value) in entry.value.iter().zip(value) {
            word.store(value, Release);
        }
        entry.key.store(key, Release);
        !found
    }
}

impl<const N: usize> Entry<N> {
    #[inline(always)]
    fn read(&self) -> Option<[usize; N]> {
        let last = self.value[N - 1].load(Acquire);
        (last != 0)
            .then(|| core::array::from_fn(|i| if i == N - 1 { last } else { self.value[i].load(Relaxed) }))
    }
}

impl<const N: usize> SharedMap<N> {
    pub const fn new() -> Self {
        Self { table: AtomicUsize::new(0), len: AtomicUsize::new(0) }
    }

    #[inline(always)]
    fn table(&self) -> Option<(Table<N>, usize)> {
        let word = self.table.load(Acquire);
        let (start, shift) = (word & !SHIFT_MASK, word & SHIFT_MASK);
        (word != 0).then(|| {
            // SAFETY: `grow` published a table of this length, and none is ever unmapped.
            (Table(unsafe { core::slice::from_raw_parts(start as _, (usize::MAX >> shift) + 1) }), shift)
        })
    }

    #[inline(always)]
    pub fn get(&self, key: usize) -> Option<[usize; N]> {
        let (table, shift) = self.table()?;
        let (entry, found) = table.probe(key, shift);
        if found { entry.read() } else { None }
    }

    /// Adds a key that [`SharedMap::get`] does not find. Callers must take turns.
    pub fn insert(&self, key: usize, value: [usize; N]) -> Result<(), OutOfMemory> {
        let len = self.len.load(Relaxed);
        let table = match self.table() {
            Some((table, _)) if len < table.0.len() / 2 => table,
            old => self.grow(old.map_or(&[], |(table, _)| table.0))?,
        };
        self.len.store(len + usize::from(table.put(key, value)), Relaxed);
        Ok(())
    }

    fn grow(&self, old: &[Entry<N>]) -> Result<Table<N>, OutOfMemory> {
        let capacity = (2 * old.len()).max(1 << FIRST_BITS);
        let start = memory::map(capacity * size_of::<Entry<N>>())?.as_ptr();
        // SAFETY: the mapping is this long, and zeros are empty entries.
        let table = Table(unsafe { core::slice::from_raw_parts(start.cast(), capacity) });
        for entry in old {
            if let Some(value) = entry.read() {
                table.put(entry.key.load(Relaxed), value);
            }
        }
        self.table.store(start as usize | (capacity.leading_zeros() as usize + 1), Release);
        if N == 1 && size_of_val(old) >= memory::system_page() {
            // SAFETY: a late reader of the old table sees zeros, and a value of one word cannot be torn by that.
            unsafe { memory::release(memory::range_of(old)) };
        }
        Ok(table)
    }

    /// Makes some keys absent. Callers must take turns with [`SharedMap::insert`].
    pub fn forget(&self, keys: core::ops::Range<usize>) {
        let entries = self.table().map_or(&[][..], |(table, _)| table.0);
        for entry in entries.iter().filter(|entry| keys.contains(&entry.key.load(Relaxed))) {
            entry.value[N - 1].store(0, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_growth_and_a_forgotten_key_can_return() {
        let map = SharedMap::<2>::new();
        assert_eq!(map.get(16), None);
        for n in 1..20_000 {
            map.insert(16 * n, [n, !n]).unwrap();
        }
        map.forget(160..320);
        map.insert(176, [0, 7]).unwrap();
        for n in 1..21_000 {
            let kept = (!(10..20).contains(&n) && n < 20_000).then_some([n, !n]);
            assert_eq!(map.get(16 * n), if n == 11 { Some([0, 7]) } else { kept });
        }
    }
}
