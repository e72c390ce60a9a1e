//! A hash map in the collected heap.

use super::buffer::{Collected, first_capacity};
use super::derived::Location;
use super::rwlock::{self, RwLock};
use super::trace::{Trace, root};
use super::{Shared, out_of_memory};
use crate::api::{write, wrote};
use core::borrow::Borrow;
use core::hash::{BuildHasher, Hash};
use core::ops::Deref;
use core::ptr::{self, NonNull};
use core::{fmt, mem};
use hashbrown::HashTable;
use std::hash::RandomState;
use std::vec::Vec;

/// A `HashMap` whose keys and values may be part of a cycle. Like an `Arc<RwLock<HashMap<K, V>>>`, it changes through a
/// shared reference, and a clone names the same entries.
///
/// ```
/// # use tidemark::{Shared, SharedMap};
/// let depths = SharedMap::new();
/// depths.insert(String::from("ebb"), Shared::new(2));
/// assert_eq!(depths.get("ebb").as_deref(), Some(&2));
/// assert_eq!(depths.read().values().map(|depth| **depth).sum::<i32>(), 2);
/// ```
#[derive(tidemark_derive::Trace)]
pub struct SharedMap<K: Trace, V: Trace>(Shared<Storage<K, V>>);

/// The entries of a [`SharedMap`]. Changing the map on the same thread meanwhile panics or deadlocks.
pub struct MapGuard<'a, K, V> {
    hasher: &'a RandomState,
    table: rwlock::ReadGuard<'a, Table<K, V>>,
}

struct Storage<K, V> {
    hasher: RandomState,
    table: RwLock<Table<K, V>>,
}

// SAFETY: it enters the heap empty and never leaves, and the map relocates each entry that comes or goes.
unsafe impl<K: Trace, V: Trace> Trace for Storage<K, V> {
    const HAS_DESTRUCTOR: bool = K::HAS_DESTRUCTOR || V::HAS_DESTRUCTOR;
}

/// Unrooted entries. One that leaves is rooted in place, so the bytes that stay behind keep nothing alive.
type Table<K, V> = HashTable<Entry<K, V>, Collected>;

#[derive(tidemark_derive::Trace)]
struct Entry<K, V> {
    /// Kept so that growing calls none of the program's code while entries are on the move.
    hash: u32,
    key: K,
    value: V,
}

/// A key's hash has 32 bits, to keep entries small. The table reads both ends of a word, so it gets them twice.
#[inline]
fn doubled(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[inline]
fn hash_of<Q: ?Sized + Hash>(hasher: &RandomState, key: &Q) -> u64 {
    doubled(hasher.hash_one(key) as u32)
}

impl<K, V> Entry<K, V> {
    #[inline]
    fn table_hash(&self) -> u64 {
        doubled(self.hash)
    }

    #[inline]
    fn is_for<Q: ?Sized + Eq>(&self, hash: u64, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.hash == hash as u32 && self.key.borrow() == key
    }
}

/// Copies a full table to one with room. Left to itself, a table may rehash in place by swapping bytes, and a
/// collection in the middle of that could find half of a pointer in each bucket.
#[inline(never)]
fn make_room<K, V>(table: &mut Table<K, V>) {
    let mut roomy = Table::new_in(Collected);
    let capacity = first_capacity::<Entry<K, V>>().max(2 * table.len());
    if roomy.try_reserve(capacity, Entry::table_hash).is_err() {
        out_of_memory();
    }
    // SAFETY: the old table keeps the entries' targets until it is replaced, and is then left to the collector, so each
    // entry has one owner. The new one has room for them all, so nothing here can panic.
    unsafe {
        for entry in table.iter() {
            let copy = roomy.insert_unique(entry.table_hash(), ptr::read(entry), Entry::table_hash);
            wrote(NonNull::from(copy.into_mut()), 1);
        }
        let mut old = mem::ManuallyDrop::new(ptr::read(table));
        write(NonNull::from(table), roomy);
        // A stale pointer to the old buffer must not keep entries that are removed later.
        for entry in old.iter_mut() {
            ptr::from_mut(entry).write_bytes(0, 1);
        }
    }
}

impl<K: Trace, V: Trace> SharedMap<K, V> {
    /// An empty map, with the standard library's hasher. It may run destructors, as [`Shared::new`] does.
    #[inline]
    pub fn new() -> Self {
        Self(Shared::with_buffer(Storage {
            hasher: RandomState::new(),
            table: RwLock::new(Table::new_in(Collected)),
        }))
    }

    /// Lends the entries.
    #[inline]
    pub fn read(&self) -> MapGuard<'_, K, V> {
        MapGuard { hasher: &self.storage().hasher, table: self.storage().table.read() }
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.read().table.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes every entry.
    pub fn clear(&self) {
        let mut table = self.storage().table.write();
        for entry in table.iter_mut() {
            root(entry);
        }
        // `drain` would take the buffer out of the table, and put it back without the barrier.
        let removed = Vec::from_iter(mem::replace(&mut *table, Table::new_in(Collected)));
        drop(table);
        drop(removed);
    }

    /// Whether two maps are one and the same.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        Shared::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    fn storage(&self) -> &Storage<K, V> {
        Deref::deref(&self.0)
    }
}

impl<K: Trace + Hash + Eq, V: Trace> SharedMap<K, V> {
    /// A clone of the value for `key`.
    #[inline]
    pub fn get<Q: ?Sized + Hash + Eq>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        V: Clone,
    {
        self.read().get(key).cloned()
    }

    /// Whether there is an entry for `key`.
    pub fn contains_key<Q: ?Sized + Hash + Eq>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.read().get(key).is_some()
    }

    /// Stores `value` for `key`, and returns the old value.
    #[inline]
    pub fn insert(&self, key: K, value: V) -> Option<V> {
        let hash = hash_of(&self.storage().hasher, &key);
        let mut table = self.storage().table.write();
        let Some(entry) = table.find_mut(hash, |entry| entry.is_for(hash, &key)) else {
            Self::add(&mut table, Entry { hash: hash as u32, key, value });
            return None;
        };
        root(&mut entry.value);
        let old = mem::replace(&mut entry.value, value);
        // SAFETY: the new value is in a scanned buffer, and is rooted before it leaves the map.
        unsafe { entry.value.relocate(Location::Heap) };
        Some(old)
    }

    /// A clone of the value for `key`, which `make` supplies if there is none. The map is locked meanwhile.
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> V
    where
        V: Clone,
    {
        let hash = hash_of(&self.storage().hasher, &key);
        let mut table = self.storage().table.write();
        match table.find(hash, |entry| entry.is_for(hash, &key)) {
            Some(entry) => entry.value.clone(),
            None => Self::add(&mut table, Entry { hash: hash as u32, key, value: make() }).clone(),
        }
    }

    /// Removes the entry for `key`, and returns its value.
    pub fn remove<Q: ?Sized + Hash + Eq>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let hash = hash_of(&self.storage().hasher, key);
        let mut table = self.storage().table.write();
        let mut found = table.find_entry(hash, |entry| entry.is_for(hash, key)).ok()?;
        root(found.get_mut());
        let (entry, _) = found.remove();
        drop(table);
        Some(entry.value)
    }

    #[inline]
    fn add(table: &mut Table<K, V>, entry: Entry<K, V>) -> &V {
        if table.len() == table.capacity() {
            make_room(table);
        }
        let entry = table.insert_unique(entry.table_hash(), entry, Entry::table_hash).into_mut();
        // SAFETY: the entry is in a scanned buffer, and is rooted before it leaves the map.
        unsafe { entry.relocate(Location::Heap) };
        &entry.value
    }
}

impl<K, V> MapGuard<'_, K, V> {
    /// The value for `key`.
    #[inline]
    pub fn get<Q: ?Sized + Hash + Eq>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let hash = hash_of(self.hasher, key);
        self.table.find(hash, |entry| entry.is_for(hash, key)).map(|entry| &entry.value)
    }

    /// The entries, in no particular order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.table.iter().map(|entry| (&entry.key, &entry.value))
    }

    /// The keys, in no particular order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    /// The values, in no particular order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }
}

impl<K: Trace, V: Trace> Clone for SharedMap<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Trace, V: Trace> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Trace + Hash + Eq, V: Trace> FromIterator<(K, V)> for SharedMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let this = Self::new();
        for (key, value) in entries {
            this.insert(key, value);
        }
        this
    }
}

impl<K: Trace + fmt::Debug, V: Trace + fmt::Debug> fmt::Debug for SharedMap<K, V> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self.read().iter()).finish()
    }
}
