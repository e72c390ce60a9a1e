//! The heap's slots as `malloc` uses them, in every mode.

use super::{Mode, offload, tuning};
use crate::heap::kind::{Tracing, Traits};
use crate::heap::space::Page;
use crate::heap::usage::{Counter, USAGE};
use crate::heap::{Bin, Class, GRANULE, Kind, Object};
use crate::sys::{SavedErrno, memory};
use crate::threads::{LargeCache, Mutator, Thread};
use crate::{alloc, lock};
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

/// What becomes of a block. Each use has a kind for small slots, which its callers clear if they need to,
/// and one for large slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// It stays until it is freed. Nothing is cleared.
    Kept,
    /// It is reclaimed when it is lost. A large one is zero.
    Collected,
    /// It has a note. A large one is zero.
    Tracked,
}

/// By how many bytes the large caches of all threads may grow before the unused ones are emptied.
const LARGE_CACHE_GROWTH: usize = 2 << 20;

static KINDS: [[AtomicU8; 2]; 3] = [const { [const { AtomicU8::new(u8::MAX) }; 2] }; 3];
/// XORed with a slot's address, this is the tag in the second word of a freed slot, which reveals a second `free`.
/// It is random so that no data looks like it.
static FREED_TAG: AtomicUsize = AtomicUsize::new(0);
/// Whether the program has ever protected a page of the heap.
static HAS_PROTECTED: AtomicBool = AtomicBool::new(false);

pub fn define_kinds() -> Option<()> {
    let define = |cleared, collected| Kind::define(Traits { tracing: Tracing::Words, cleared, collected });
    let kept = define(false, false)?;
    let collected = [define(false, true)?, define(true, true)?];
    let kinds = [[kept, kept], collected, [define(false, false)?, define(true, false)?]];
    for (place, kind) in KINDS.as_flattened().iter().zip(kinds.as_flattened()) {
        place.store(kind.index() as u8, Relaxed);
    }
    let mut random = 0usize;
    // SAFETY: the word is writable.
    unsafe { libc::syscall(libc::SYS_getrandom, &raw mut random, size_of_val(&random), libc::GRND_NONBLOCK) };
    let random = if random == 0 { crate::sys::now() as usize } else { random };
    FREED_TAG.store(random | 1 << 63, Relaxed);
    Some(())
}

#[inline(always)]
pub fn kind(purpose: Use, large: bool) -> Kind {
    Kind::from_index(KINDS[purpose as usize][usize::from(large)].load(Relaxed).into())
}

/// Whether blocks of a `purpose` have the kind `candidate`.
#[inline(always)]
fn serves(candidate: Kind, purpose: Use) -> bool {
    candidate == kind(purpose, false) || candidate == kind(purpose, true)
}

pub fn is_kept(object: Object) -> bool {
    serves(object.kind(), Use::Kept)
}

#[inline(always)]
pub fn is_tracked(object: Object) -> bool {
    serves(object.kind(), Use::Tracked)
}

pub fn is_collected(kind: Kind) -> bool {
    serves(kind, Use::Collected)
}

/// Whether the heap has objects from the collector's other interfaces.
pub fn shares_heap() -> bool {
    let is_foreign = |kind| !serves(kind, Use::Kept) && !serves(kind, Use::Collected);
    USAGE
        .slots
        .iter()
        .enumerate()
        .any(|(index, slots)| slots.get() > 0 && is_foreign(Kind::from_index(index)))
}

/// A bit for each kind of [`Use::Tracked`].
pub fn tracked_kinds() -> u64 {
    1 << kind(Use::Tracked, false).index() | 1 << kind(Use::Tracked, true).index()
}

/// A slot from the thread's cache.
#[inline(always)]
pub fn take_cached(purpose: Use, class: Class) -> Option<NonNull<u8>> {
    Mutator::current()?.pop(Bin::new(kind(purpose, false), class))
}

/// A slot from the thread's [`LargeCache`] that holds `bytes` without much waste. It has its old contents.
#[inline(always)]
pub fn take_cached_large(purpose: Use, bytes: usize) -> Option<NonNull<u8>> {
    let suits = |block: Object| {
        block.kind() == kind(purpose, true) && (block.size() / 8 * 7..=block.size()).contains(&bytes)
    };
    let thread = Thread::current()?;
    let block = thread.buffers.take(suits)?;
    thread.mutator().count_bypass();
    NonNull::new(block as *mut u8)
}

/// A slot of at least `bytes`. `alignment` is a power of two. On failure `errno` is `ENOMEM`.
#[inline(always)]
pub fn take(purpose: Use, bytes: usize, alignment: usize) -> Option<NonNull<u8>> {
    let cached = Class::aligned(bytes, alignment).and_then(|class| take_cached(purpose, class));
    cached.or_else(|| take_slowly(purpose, bytes, alignment, false))
}

#[inline(never)]
pub fn take_slowly(purpose: Use, bytes: usize, alignment: usize, zeroed: bool) -> Option<NonNull<u8>> {
    let kind = kind(purpose, Class::aligned(bytes, alignment).is_none());
    alloc::allocate_aligned(kind, bytes, alignment, zeroed)
}

/// Drops the cached slots that would serve a request if an overflow has damaged the link to the first.
#[inline(always)]
pub fn distrust_cache(bytes: usize, alignment: usize) {
    if let (Some(mutator), Some(class)) = (Mutator::current(), Class::aligned(bytes, alignment)) {
        mutator.drop_if_damaged(Bin::new(kind(Use::Tracked, false), class));
    }
}

/// Whether a slot was last given up by the program, and not by the collector.
///
/// # Safety
/// The slot must be the caller's.
#[inline(always)]
pub unsafe fn has_freed_tag(slot: usize) -> bool {
    // SAFETY: every slot has two words.
    unsafe { (slot as *const usize).add(1).read() == FREED_TAG.load(Relaxed) ^ slot }
}

/// Takes the freed tag off a slot that is about to be handed out.
///
/// # Safety
/// The slot must be the caller's.
#[inline(always)]
pub unsafe fn clear_freed_tag(slot: NonNull<u8>) {
    // SAFETY: every slot has two words.
    unsafe { slot.cast::<usize>().add(1).write(0) }
}

/// Frees a slot that has no note. It ignores any other address, and a slot that has the freed tag.
///
/// # Safety
/// The program must have given the slot up.
#[inline(always)]
pub unsafe fn give(address: usize) {
    #[inline(never)]
    unsafe fn give_slowly(address: usize) {
        let Some(object) = Object::at(address) else {
            if Mode::current() == Mode::Offload {
                // SAFETY: the program has given the block up.
                unsafe { offload::free(address) };
            }
            return;
        };
        // SAFETY: the program has given the slot up.
        unsafe {
            if let Some(thread) = Thread::current().filter(|_| suits_large_cache(object)) {
                if set_freed_tag(address, !address) && !thread.buffers.try_keep(object) {
                    keep_large_slowly(thread, object);
                }
            } else if object.is_large() || set_freed_tag(address, address) {
                // A large slot that goes straight back to the heap needs no tag.
                release_slowly(address);
            }
        }
    }
    let Some(page) = Object::page_at(address) else { return };
    // SAFETY: the program has given the block up.
    unsafe {
        if alloc::is_cacheable(page, address) { give_small(page, address) } else { give_slowly(address) }
    }
}

/// Frees a slot that has no note, and whose address [`alloc::is_cacheable`] in this page.
///
/// # Safety
/// As for [`give`].
#[inline(always)]
pub unsafe fn give_small(page: &Page, address: usize) {
    // `malloc`'s small kinds are not cleared, so there is no need for the code that would.
    let is_cleared = page.shape.load(Relaxed) & Page::CLEARED != 0;
    // SAFETY: the caller's promise. The slot's state is seldom in the cache, and the tag tells as much.
    unsafe {
        if set_freed_tag(address, address) {
            match Mutator::current() {
                Some(mutator) if !is_cleared && mutator.push(page.bin(), 0, address) => {}
                _ => release_slowly(address),
            }
        }
    }
}

/// Whether a slot may join a thread's [`LargeCache`].
#[inline(always)]
fn suits_large_cache(object: Object) -> bool {
    object.is_large()
        && object.size() <= LargeCache::LARGEST
        && [Use::Kept, Use::Collected].map(|purpose| kind(purpose, true)).contains(&object.kind())
        && !object.has_flag(Page::FINALIZABLE | Page::LINKED)
        && !tuning::releases_at_once(object.size())
        && alloc::sampling::interval() == 0
        && !may_be_protected()
}

/// Makes room for a slot in a thread's [`LargeCache`]. Whenever the caches of all threads have grown by
/// [`LARGE_CACHE_GROWTH`], other threads keep theirs only if they have taken a block from it since the last time.
///
/// # Safety
/// The program must have given the slot up, and it must pass [`suits_large_cache`].
#[inline(never)]
unsafe fn keep_large_slowly(thread: &Thread, object: Object) {
    static GROWTH: Counter = Counter::new();
    let (_errno, locked) = (SavedErrno::save(), lock::lock());
    if GROWTH.get() + object.size() > LARGE_CACHE_GROWTH {
        for &other in locked.threads().threads().iter().filter(|&&other| !core::ptr::eq(other, thread)) {
            other.buffers.flush_if_unused(&mut locked.heap());
        }
        GROWTH.set(0);
    }
    // SAFETY: the caller has checked the slot, and gives it up.
    GROWTH.add(unsafe { thread.buffers.keep(object, &mut locked.heap()) });
    locked.trim();
}

/// Tags a slot as freed, and returns whether it had no tag. The `salt` is a small slot's address. A large slot
/// has another, because the tags of small slots stay behind in pages that become part of large ones.
///
/// # Safety
/// The program must have given the slot up.
#[inline(always)]
unsafe fn set_freed_tag(slot: usize, salt: usize) -> bool {
    let tag = FREED_TAG.load(Relaxed) ^ salt;
    // SAFETY: the caller's promise, and every slot has two words.
    unsafe { (slot as *mut usize).add(1).replace(tag) != tag }
}

/// Frees a slot whose note has made sure that it is in use.
///
/// # Safety
/// The program must have given it up.
#[inline(always)]
pub unsafe fn release(object: Object) {
    // SAFETY: the program has given the block up.
    unsafe {
        let mutator = Mutator::current().filter(|_| !object.is_large());
        if !mutator.is_some_and(|mutator| mutator.push(object.bin(), 0, object.start)) {
            release_slowly(object.start);
        }
    }
}

#[inline(never)]
unsafe fn release_slowly(start: usize) {
    let Some(object) = Object::at(start) else { return };
    let size = object.size();
    unprotect(object);
    // SAFETY: the program has given the slot up.
    if unsafe { alloc::free(start) }.is_ok() {
        tuning::after_free(size);
    }
}

pub fn note_protection(range: Range<usize>, key: i32) {
    if Object::page_at(range.start).is_some() {
        crate::sys::protection_keys::note_use(key);
        if key > 0 {
            offload::suspend();
        }
        HAS_PROTECTED.store(true, Relaxed);
    }
}

/// Whether any slot may have a page that the program has protected.
#[inline(always)]
pub fn may_be_protected() -> bool {
    HAS_PROTECTED.load(Relaxed)
}

/// Makes a slot writable, in case the program is freeing it with a guard page still in it.
#[inline(always)]
pub fn unprotect(object: Object) {
    #[cold]
    fn make_writable(slot: Range<usize>) {
        let (_errno, page) = (SavedErrno::save(), memory::system_page());
        let pages = slot.start.next_multiple_of(page)..slot.end / page * page;
        if !pages.is_empty() {
            memory::make_ordinary(pages);
        }
    }
    if may_be_protected() {
        make_writable(object.range());
    }
}

/// Fills a range with a byte, and returns its start, which lets the caller end in a jump to `memset`.
/// That call would cost more than a short range's few stores.
///
/// # Safety
/// The range must be the caller's.
#[inline(always)]
pub unsafe fn fill(range: Range<usize>, byte: u8) -> *mut u8 {
    let (start, len) = (range.start as *mut u8, range.end - range.start);
    // SAFETY: the caller's promise, and each store lies within the range.
    unsafe {
        let store = |offset: usize| start.add(offset).cast::<[u8; GRANULE]>().write([byte; GRANULE]);
        let store_four = |offset: usize| start.add(offset).cast::<[u8; 64]>().write([byte; 64]);
        match len {
            // Stores that repeat cost less than a branch on sizes that vary.
            16..=64 => {
                for offset in [0, 16, 32, 48] {
                    store(offset.min(len - 16));
                }
            }
            65..=128 => {
                store_four(0);
                store_four(len - 64);
            }
            129..=256 => {
                for offset in [0, 64, len - 128, len - 64] {
                    store_four(offset);
                }
            }
            _ => return libc::memset(start.cast(), byte.into(), len).cast(),
        }
    }
    start
}
