//! The write barrier, for programs that promise to use one, and the card tables that it writes.
//!
//! A mutator stores a pointer, dirties the card of that address, and only then lets go of the pointer. If it is
//! stopped in between, its registers keep the target. Until the barrier is turned on, no address has a card.
//!
//! A second table has a card for each page, and stands for the whole span that begins there. Only pauses clean
//! it, so it can also vouch for stores that are yet to come.

mod card;

use super::space::SPACE;
use super::window::read_racy;
use super::{Object, PAGE, SpanId};
use crate::sys::WORD;
use card::Card;
use core::hint::black_box;
use core::mem::{MaybeUninit, offset_of};
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};

/// The bytes of the heap that one card stands for.
pub const CARD: usize = 512;

/// What programs compile in, through `tidemark_inline.h` or a JIT. Another layout needs another symbol.
#[repr(C)]
struct Layout {
    /// The heap's first address. Page 0 is never used, so this keeps no object.
    base: AtomicUsize,
    /// How many bytes from there on have cards: none, or all that the heap can ever have.
    size: AtomicUsize,
    table: AtomicUsize,
}

const _: () = assert!(offset_of!(Layout, size) == 8 && offset_of!(Layout, table) == 16 && CARD == 1 << 9);

#[unsafe(export_name = "gc_cards_1")]
static CARDS: Layout =
    Layout { base: AtomicUsize::new(0), size: AtomicUsize::new(0), table: AtomicUsize::new(0) };

static FORGIVES_INITIALISATION: AtomicBool = AtomicBool::new(false);

/// Records where the heap and its cards lie. That comes long before [`cover`], so that the barrier needs no fence.
pub(super) fn place(base: usize, table: usize) {
    CARDS.base.store(base, Relaxed);
    CARDS.table.store(table, Relaxed);
}

/// Turns the barrier on for a heap that can grow to `capacity` bytes, once its tables are mapped.
pub(super) fn cover(capacity: usize) {
    CARDS.size.store(capacity, Release);
}

#[inline(always)]
pub fn is_on() -> bool {
    CARDS.size.load(Relaxed) != 0
}

/// Lets stores into a new object do without the barrier, until the next pause, if the barrier is on.
pub fn forgive_initialisation() {
    FORGIVES_INITIALISATION.store(is_on(), Relaxed);
}

#[inline(always)]
pub fn forgives_initialisation() -> bool {
    FORGIVES_INITIALISATION.load(Relaxed)
}

/// # Safety
/// The table must be mapped as far as this index.
#[inline(always)]
unsafe fn card(table: usize, index: usize) -> &'static Card {
    // SAFETY: the caller vouches for the byte, and tables stay mapped for good.
    unsafe { &*(table as *const Card).add(index) }
}

/// Records that the program has written `bytes` at `address`, which need not be in the heap. Something else must
/// keep the pointers among them until this returns.
///
/// # Safety
/// The bytes must be mapped.
#[inline(always)]
pub unsafe fn wrote(address: usize, bytes: usize) {
    // SAFETY: the caller vouches for the bytes.
    unsafe { wrote_keeping(address, bytes, ()) }
}

/// Does what [`wrote`] does, and holds `kept` where a collection finds it until the cards are dirty.
///
/// # Safety
/// The bytes must be mapped.
#[inline(always)]
pub unsafe fn wrote_keeping<T>(address: usize, bytes: usize, kept: T) {
    compiler_fence(SeqCst);
    let offset = address.wrapping_sub(CARDS.base.load(Relaxed));
    if offset < CARDS.size.load(Relaxed) && bytes > 0 {
        let (table, last) = (CARDS.table.load(Relaxed), (offset + bytes - 1) / CARD);
        let mut index = offset / CARD;
        loop {
            // SAFETY: the table is mapped in step with the heap.
            unsafe { card(table, index) }.dirty();
            if index == last {
                break;
            }
            index += 1;
        }
        black_box(kept);
    }
    compiler_fence(SeqCst);
}

/// Records that the program has stored `value` at `field`, and keeps the value meanwhile.
///
/// # Safety
/// The field must be mapped.
#[inline(always)]
pub unsafe fn wrote_word(field: usize, value: usize) {
    // SAFETY: the caller vouches for the field, and an aligned word has one card.
    unsafe { wrote_keeping(field, 1, value) }
}

/// Stores a word, through the barrier.
///
/// # Safety
/// The field must be writable and aligned.
#[inline(always)]
pub unsafe fn store(field: *mut usize, value: usize) {
    // SAFETY: the caller vouches for the field.
    unsafe {
        field.write_volatile(value);
        wrote_word(field as usize, value);
    }
}

/// Does what `memmove` does, through the barrier. Each card's worth passes through the stack, which keeps its
/// pointers until the card is dirty, even those that the move has overwritten at their source.
///
/// # Safety
/// `from` must be readable, and `to` writable, for `bytes`.
pub unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    let range = to as usize..to as usize + bytes;
    if !is_on() || SPACE.offset_of(range.start).is_none() {
        // SAFETY: the caller vouches for both ranges.
        return unsafe { to.copy_from(from, bytes) };
    }
    let mut buffer = MaybeUninit::<[usize; CARD / WORD]>::uninit();
    let buffer = black_box(buffer.as_mut_ptr().cast::<u8>());
    let cards = range.start / CARD..range.end.div_ceil(CARD);
    for step in 0..cards.len() {
        let index = if to.cast_const() < from { cards.start + step } else { cards.end - 1 - step };
        let part = range.start.max(index * CARD)..range.end.min((index + 1) * CARD);
        // SAFETY: the part lies in the caller's range, and in one card, which is as long as the buffer.
        unsafe {
            let held = buffer.add(part.start % CARD);
            held.copy_from_nonoverlapping(from.add(part.start - range.start), part.len());
            to.add(part.start - range.start).copy_from_nonoverlapping(black_box(held), part.len());
            wrote(part.start, part.len());
        }
        black_box(buffer);
    }
}

/// Records that the program has written anywhere in the object that contains `address`, if there is one.
#[inline]
pub fn wrote_object(address: usize) {
    compiler_fence(SeqCst);
    if is_on()
        && let Some(object) = Object::containing(address)
    {
        if object.is_large() {
            dirty_span(object.span());
        } else {
            // SAFETY: an object is mapped.
            unsafe { wrote(object.start, object.size()) };
        }
    }
}

/// Stores a word, after which the whole of the object that contains it counts as written.
///
/// # Safety
/// The field must be writable and aligned.
#[inline]
pub unsafe fn store_in_object(field: *mut usize, value: usize) {
    // SAFETY: the caller vouches for the field.
    unsafe { field.write_volatile(value) };
    wrote_object(field as usize);
    black_box(value);
}

/// Has the next pause trace the span's marked objects again, if the barrier is on.
pub fn dirty_span(span: SpanId) {
    if is_on() {
        // SAFETY: the table covers every mapped page.
        unsafe { card(SPACE.span_cards(), span.first_page()) }.dirty();
    }
}

/// Notes that the program is getting new objects from the span that contains `address`.
#[inline(always)]
pub fn allocated(address: usize) {
    if forgives_initialisation()
        && let Some(object) = Object::slot_containing(address)
    {
        dirty_span(object.span());
    }
}

/// Cleans the cards of some mapped pages, and visits each run of addresses that was dirty.
pub fn clean(pages: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    assert!(is_on() && pages.end <= SPACE.page_count());
    let (base, cards) = (SPACE.address(0), pages.start * (PAGE / CARD)..pages.end * (PAGE / CARD));
    // SAFETY: the table covers every mapped page.
    unsafe {
        clean_runs(CARDS.table.load(Relaxed), cards, |run| {
            visit(base + run.start * CARD..base + run.end * CARD)
        })
    };
}

/// Cleans the cards of whole spans, and visits the spans that were dirty. The world must be stopped.
pub fn clean_spans(mut visit: impl FnMut(SpanId)) {
    assert!(is_on());
    let visit_run = |pages: Range<usize>| {
        for span in pages.filter_map(SpanId::containing) {
            visit(span);
        }
    };
    // SAFETY: the table covers every mapped page.
    unsafe { clean_runs(SPACE.span_cards(), 0..SPACE.page_count(), visit_run) };
}

/// # Safety
/// The table must be mapped for `cards`, whose bounds are multiples of a word.
unsafe fn clean_runs(table: usize, cards: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    let mut run = 0..0;
    for first in cards.step_by(WORD) {
        // SAFETY: the word lies among the caller's cards.
        if unsafe { read_racy::<usize>(table + first) } == 0 {
            continue;
        }
        // SAFETY: these are the cards of that word.
        for index in (first..first + WORD).filter(|&index| unsafe { card(table, index) }.clean()) {
            if index != run.end {
                if !run.is_empty() {
                    visit(run.clone());
                }
                run.start = index;
            }
            run.end = index + 1;
        }
    }
    if !run.is_empty() {
        visit(run);
    }
}
