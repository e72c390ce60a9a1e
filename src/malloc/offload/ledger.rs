//! The record of the extents that have left the heap, and of the blocks in them.

use crate::array::Array;
use crate::heap::space::SPACE;
use crate::heap::{GRANULE, PAGE};
use crate::sys::memory::OutOfMemory;
use core::ops::Range;

/// Where an extent's contents are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    File,
    /// No directory had room.
    Memory,
}

/// What is known of the pointers into an extent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reachability {
    /// The last collection saw none.
    Unreached,
    /// The last collection saw one.
    Reached,
    /// There is one in another extent, where no collection looks. The extent is never dropped.
    Pinned,
}

/// The blocks of an extent that have not been freed. Freeing one touches no memory on disk.
#[derive(Clone, Copy, Default)]
pub struct Unfreed {
    pub bytes: usize,
    /// The sum of their addresses' hashes. Unlike a count, it does not reach zero early through a double free.
    checksum: usize,
}

impl Unfreed {
    fn hash(address: usize) -> usize {
        let product = address as u128 * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as usize ^ product as usize
    }

    pub fn add(&mut self, block: Range<usize>) {
        self.bytes += block.len();
        self.checksum = self.checksum.wrapping_add(Self::hash(block.start));
    }

    pub fn remove(&mut self, block: Range<usize>) {
        self.bytes = self.bytes.saturating_sub(block.len());
        self.checksum = self.checksum.wrapping_sub(Self::hash(block.start));
    }

    pub fn is_empty(self) -> bool {
        self.bytes == 0 && self.checksum == 0
    }
}

/// Adjacent spans that left the heap together.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: usize,
    pub end: usize,
    pub place: Place,
    pub reachability: Reachability,
    /// The number of the batch that was the latest when the extent last showed a sign of use.
    pub last_used: usize,
    pub unfreed: Unfreed,
    /// How many bytes of its file were back in memory when that was last looked at.
    pub touched: usize,
}

impl Extent {
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    /// Whether nothing is known to point to it or to use it. Only such extents count against the budget.
    pub fn is_idle(&self) -> bool {
        self.reachability == Reachability::Unreached && self.touched == 0
    }
}

/// The span that a page belonged to.
#[derive(Clone, Copy)]
struct Origin {
    first_page: u32,
    /// The size of its slots, or zero if the page holds no block that has left the heap.
    granules: u32,
}

impl Origin {
    const NONE: Self = Self { first_page: 0, granules: 0 };
}

/// The largest slot whose size the ledger can hold.
pub const LARGEST_SLOT: usize = u32::MAX as usize * GRANULE;

pub struct Ledger {
    /// In order of address, except between [`Ledger::reserve`] and [`Ledger::sort`]. Dropped ones are not listed.
    pub extents: Array<Extent>,
    /// One for each page of the heap, up to the last that has left it.
    origins: Array<Origin>,
}

impl Ledger {
    pub const fn new() -> Self {
        Self { extents: Array::new(), origins: Array::new() }
    }

    /// Makes room for one more extent, which ends at `end`.
    pub fn reserve(&mut self, end: usize) -> Result<(), OutOfMemory> {
        self.origins.extend_to(SPACE.pages_of(end - 1..end).end, Origin::NONE)?;
        self.extents.reserve(1)
    }

    pub fn sort(&mut self) {
        self.extents.sort_unstable_by_key(|extent| extent.start);
    }

    /// Records that `span` holds slots of `slot_size` bytes. A size of zero forgets its blocks.
    pub fn describe(&mut self, span: Range<usize>, slot_size: usize) {
        let pages = SPACE.pages_of(span);
        let origin = Origin { first_page: pages.start as u32, granules: (slot_size / GRANULE) as u32 };
        self.origins[pages].fill(origin);
    }

    /// The slot that contained `address` when it left the heap, even if it has been dropped since.
    pub fn slot_containing(&self, address: usize) -> Option<Range<usize>> {
        let origin = self.origins.get(SPACE.offset_of(address)? / PAGE)?;
        let size = origin.granules as usize * GRANULE;
        let start = address - (address - SPACE.address(origin.first_page as usize)).checked_rem(size)?;
        Some(start..start + size)
    }

    /// The extents that have any of the addresses in `range`.
    pub fn overlapping(&mut self, range: Range<usize>) -> &mut [Extent] {
        let first = self.extents.partition_point(|extent| extent.end <= range.start);
        let end = self.extents.partition_point(|extent| extent.start < range.end);
        &mut self.extents[first..end]
    }
}
