//! The heap's addresses, and the tables beside it that turn an address into an object.
//!
//! Nothing is reserved: the heap starts far from where the kernel puts other mappings, and it and its
//! tables are mapped in steps as it grows. So `ulimit -v` counts only what is in use. Mapped parts stay
//! mapped, which lets any thread look up any address without a lock.

use super::cards::{self, CARD};
use super::class::MOST_SLOTS;
use super::mark_bytes::CHUNK;
pub use super::page::Page;
use super::span::Span;
use super::window::Window;
use super::{GRANULE, HUGE_PAGE, PAGE, PAGE_SHIFT};
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::{paging, print};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// The largest heap.
const MOST_BYTES: usize = 512 << 30;
/// The unit in which tables are mapped, a multiple of any system's page.
const TABLE_STEP: usize = 64 << 10;

/// The bytes of a page's [`super::granule_bits`].
const GRANULE_BITS: usize = PAGE / GRANULE / 8;

/// A table that marking reads at random has huge pages from this size on, or it would miss the TLB.
const HUGE_TABLE: usize = HUGE_PAGE / 2;

/// How much to map for a table of `bytes`. A lookup may read a span's worth of mark bytes past its end.
pub(super) fn table_size(bytes: usize) -> usize {
    let size = (bytes + MOST_SLOTS + 1).next_multiple_of(TABLE_STEP);
    if size > HUGE_TABLE { size.next_multiple_of(HUGE_PAGE) } else { size }
}

/// Maps zeroed memory at exactly these addresses, without huge pages even where they are the default.
pub(super) fn map_small_pages(range: Range<usize>) -> Result<(), OutOfMemory> {
    memory::map_at(range.clone())?;
    paging::refuse_huge_pages(range);
    Ok(())
}

/// What a table at `start`, with `entry` bytes for each page, must gain to cover the `added` pages too.
fn table_part(start: usize, entry: usize, added: Range<usize>) -> Range<usize> {
    let end = |pages: usize| start + if pages == 0 { 0 } else { table_size(pages * entry) };
    end(added.start)..end(added.end)
}

/// Maps all of the parts, or none.
fn map_all(parts: &[Range<usize>]) -> Result<(), OutOfMemory> {
    let failed = parts.iter().position(|part| !part.is_empty() && map_small_pages(part.clone()).is_err());
    let Some(failed) = failed else { return Ok(()) };
    for part in parts[..failed].iter().filter(|part| !part.is_empty()) {
        // SAFETY: the part was mapped just now, and nothing knows of it.
        unsafe { memory::unmap(part.start, part.len()) };
    }
    Err(OutOfMemory)
}

/// Gives the table at `start` huge pages, if what was just `added` to it makes it large enough.
pub(super) fn use_huge_pages(start: usize, added: Range<usize>) {
    if !added.is_empty() && added.end - start > HUGE_TABLE {
        paging::prefer_huge_pages(start..added.end);
        if added.start - start <= HUGE_TABLE {
            paging::rejoin_huge_pages(start..start + HUGE_PAGE);
        }
    }
}

/// Where everything is. Page 0 is never used, so the addresses held here keep no object alive.
#[repr(C, align(64))]
pub struct Space {
    base: AtomicUsize,
    len: AtomicUsize,
    mask: AtomicUsize,
    pages: AtomicUsize,
    marks: AtomicUsize,
    spans: AtomicUsize,
    capacity: AtomicUsize,
    /// The address of the table of [`super::granule_bits`], or zero until it is mapped.
    granule_bits: AtomicUsize,
    executable: AtomicBool,
}

pub static SPACE: Space = Space {
    base: AtomicUsize::new(0),
    len: AtomicUsize::new(0),
    mask: AtomicUsize::new(usize::MAX),
    pages: AtomicUsize::new(0),
    marks: AtomicUsize::new(0),
    spans: AtomicUsize::new(0),
    capacity: AtomicUsize::new(0),
    granule_bits: AtomicUsize::new(0),
    executable: AtomicBool::new(false),
};

/// The address of the page table, copied out for a hot loop.
#[derive(Clone, Copy)]
pub struct PageTable(usize);

impl PageTable {
    /// # Safety
    /// The page must be mapped.
    #[inline(always)]
    pub unsafe fn page(self, index: usize) -> &'static Page {
        // SAFETY: the table covers every mapped page, for good. The hint spares an `Option` of it a test.
        unsafe {
            let page = (self.0 as *const Page).add(index);
            core::hint::assert_unchecked(!page.is_null());
            &*page
        }
    }
}

impl Space {
    #[inline(always)]
    pub fn window(&self) -> Window {
        Window { len: self.len.load(Acquire), base: self.base.load(Relaxed), mask: self.mask.load(Relaxed) }
    }

    /// How far into the heap an address lies, if it does.
    #[inline(always)]
    pub fn offset_of(&self, address: usize) -> Option<usize> {
        let len = self.len.load(Acquire);
        Some(address.wrapping_sub(self.base.load(Relaxed))).filter(|&offset| offset < len)
    }

    #[inline(always)]
    pub fn table(&self) -> PageTable {
        PageTable(self.pages.load(Relaxed))
    }

    /// Makes words count as pointers whatever they hold outside `mask`, which must keep every object's address.
    pub fn narrow_mask(&self, mask: usize) {
        self.mask.fetch_and(mask, Relaxed);
    }

    /// The address in a word that may be tagged.
    #[inline]
    pub fn untag(&self, word: usize) -> usize {
        word & self.mask.load(Relaxed)
    }

    /// Lets code run from the heap, as it is and as it grows. The caller holds the lock.
    pub fn make_executable(&self) {
        self.executable.store(true, Relaxed);
        memory::allow_execution(self.mapped());
    }

    pub fn is_executable(&self) -> bool {
        self.executable.load(Relaxed)
    }

    /// The number of mapped pages.
    #[inline]
    pub fn page_count(&self) -> usize {
        self.len.load(Acquire) >> PAGE_SHIFT
    }

    /// The mapped part of the heap.
    pub fn mapped(&self) -> Range<usize> {
        self.addresses(0..self.page_count())
    }

    /// All that the heap and its tables may ever occupy.
    pub fn extent(&self) -> Range<usize> {
        self.address(0)..self.address(0) + 2 * self.capacity.load(Relaxed)
    }

    #[inline(always)]
    pub fn address(&self, page: usize) -> usize {
        self.base.load(Relaxed) + (page << PAGE_SHIFT)
    }

    pub fn addresses(&self, pages: Range<usize>) -> Range<usize> {
        self.address(pages.start)..self.address(pages.end)
    }

    /// The pages that a range of the heap's addresses touches.
    pub fn pages_of(&self, range: Range<usize>) -> Range<usize> {
        (range.start - self.address(0)) / PAGE..(range.end - self.address(0)).div_ceil(PAGE)
    }

    #[inline]
    pub fn page(&self, index: usize) -> &'static Page {
        assert!(index < self.page_count());
        // SAFETY: the page is mapped.
        unsafe { self.table().page(index) }
    }

    #[inline]
    pub(super) fn span(&self, first: usize) -> &'static Span {
        assert!(first < self.page_count());
        // SAFETY: the table covers every mapped page, for good.
        unsafe { &*(self.spans.load(Relaxed) as *const Span).add(first) }
    }

    /// Chooses the heap's addresses and maps its first pages.
    pub(super) fn place(&self, pages: usize) -> Result<(), OutOfMemory> {
        let top = crate::sys::threads::main_stack_top().next_power_of_two();
        let capacity = MOST_BYTES.min(top / 16);
        // Few other words look like these addresses. Their high bytes are not text, and their low halves
        // are not the small integers that overwrite half of an old pointer.
        let shift =
            (0xa0 << 32 | 0x9000_0000) % capacity + usize::from(crate::sys::random_bits()) * HUGE_PAGE;
        // Each copy of the library in the process takes the first vacant extent of one grid, which lies between
        // the sanitizers' shadow memory and position-independent programs.
        let (lowest, preferred, end) = (top / 32 * 3, top / 32 * 7, top / 8 * 5);
        (preferred..end - capacity)
            .step_by(2 * capacity)
            .chain((lowest..preferred).step_by(2 * capacity))
            .find_map(|start| {
                let base = start + shift;
                self.capacity.store(capacity, Relaxed);
                self.base.store(base, Relaxed);
                self.pages.store(base + capacity + capacity / 16, Relaxed);
                self.spans.store(base + capacity + capacity / 8, Relaxed);
                self.marks.store(base + capacity + capacity / 4, Relaxed);
                cards::place(base, self.cards());
                self.extend(pages).ok()
            })
            .ok_or(OutOfMemory)
    }

    /// Maps the heap and its tables up to `count` pages, a multiple of 64. The new pages are free.
    pub(super) fn extend(&self, count: usize) -> Result<(), OutOfMemory> {
        let old = self.page_count();
        if count > self.capacity.load(Relaxed) / PAGE {
            return Err(OutOfMemory);
        }
        let table = |start: &AtomicUsize, entry: usize| table_part(start.load(Relaxed), entry, old..count);
        let [cards, span_cards] = self.card_tables(if cards::is_on() { old..count } else { 0..0 });
        let heap = self.addresses(old..count);
        let parts = [
            heap.clone(),
            table(&self.pages, size_of::<Page>()),
            table(&self.spans, size_of::<Span>()),
            table(&self.marks, CHUNK),
            cards,
            span_cards,
            self.granule_bits().map_or(0..0, |start| table_part(start, GRANULE_BITS, old..count)),
        ];
        map_all(&parts)?;
        if self.is_executable() {
            memory::allow_execution(heap.clone());
        }
        use_huge_pages(self.pages.load(Relaxed), parts[1].clone());
        for index in old..count {
            // SAFETY: the table now covers this page.
            unsafe { self.table().page(index) }.vacate(index);
        }
        self.len.store(count << PAGE_SHIFT, Release);
        Ok(())
    }

    /// Maps the card tables and turns the write barrier on. The caller holds the lock.
    pub fn add_cards(&self) -> Result<(), OutOfMemory> {
        map_all(&self.card_tables(0..self.page_count()))?;
        cards::cover(self.capacity.load(Relaxed));
        Ok(())
    }

    fn card_tables(&self, added: Range<usize>) -> [Range<usize>; 2] {
        [table_part(self.cards(), PAGE / CARD, added.clone()), table_part(self.span_cards(), 1, added)]
    }

    fn cards(&self) -> usize {
        self.pages.load(Relaxed) - self.capacity.load(Relaxed) / 32
    }

    /// Where the cards that stand for whole spans are.
    pub(super) fn span_cards(&self) -> usize {
        self.pages.load(Relaxed) - self.capacity.load(Relaxed) / 64
    }

    /// Maps the table of [`super::granule_bits`], all clear. The caller holds the lock.
    pub fn add_granule_bits(&self) -> Result<(), OutOfMemory> {
        let start = self.cards() - self.capacity.load(Relaxed) / 64;
        map_all(&[table_part(start, GRANULE_BITS, 0..self.page_count())])?;
        self.granule_bits.store(start, Relaxed);
        Ok(())
    }

    #[inline(always)]
    pub fn granule_bits(&self) -> Option<usize> {
        Some(self.granule_bits.load(Relaxed)).filter(|&start| start != 0)
    }

    /// Maps pages of the heap that have lost their mapping.
    pub(super) fn map_again(&self, pages: Range<usize>) {
        if map_small_pages(self.addresses(pages.clone())).is_err() {
            print::fatal(format_args!("the system has unmapped a part of the heap, and cannot map it again"));
        }
        if self.is_executable() {
            memory::allow_execution(self.addresses(pages));
        }
    }

    /// The addresses of the table of spans.
    pub(super) fn span_table(&self) -> Range<usize> {
        let start = self.spans.load(Relaxed);
        start..start + table_size(self.page_count() * size_of::<Span>())
    }

    /// The system pages that are mapped after the page table's last entry. A huge page makes them resident.
    pub(super) fn beyond_page_table(&self) -> Range<usize> {
        let (start, bytes) = (self.pages.load(Relaxed), self.page_count() * size_of::<Page>());
        start + bytes.next_multiple_of(memory::system_page())..start + table_size(bytes)
    }

    /// Where the mark bytes that are not a page's own begin.
    pub(super) fn mark_pool(&self) -> usize {
        self.marks.load(Relaxed) + self.capacity.load(Relaxed) / 16
    }

    /// Where a page's own mark bytes are.
    pub(super) fn chunk_address(&self, chunk: usize) -> usize {
        self.marks.load(Relaxed) + chunk * CHUNK
    }
}
