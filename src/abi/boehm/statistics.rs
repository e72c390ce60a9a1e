//! The collector's figures in libgc's terms.

use super::control::GC_parallel;
use super::variables::{GC_non_gc_bytes, variables};
use crate::collect::stats::HISTORY;
use crate::heap::PAGE;
use crate::heap::usage::USAGE;
use crate::lock;
use crate::lock::Locked;
use crate::sys::WORD;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

variables! {
    /// It starts at 1, for the collection of the empty heap that libgc does first.
    #[unsafe(no_mangle)] pub GC_gc_no: usize = 1;
    #[unsafe(no_mangle)]
    GC_on_heap_resize: Option<unsafe extern "C" fn(usize)> = None, GC_set_on_heap_resize, GC_get_on_heap_resize;
    ANNOUNCED_SIZE: usize = 0;
    /// What the heap may grow to before it collects. Programs count that as heap, touched or not.
    PROMISED_SIZE: usize = 0;
    /// Totals at the end of the last collection, and one at the end of the collection before.
    ALLOCATED_BEFORE: usize = 0;
    FREED_BEFORE: usize = 0;
    RECLAIMED: usize = 0;
    RECLAIMED_BEFORE: usize = 0;
    TIMED_FROM: Option<core::num::NonZeroUsize> = None;
}

/// Bytes that the program reports having allocated and freed without the collector.
static OTHER_ALLOCATED: AtomicUsize = AtomicUsize::new(0);
pub static OTHER_FREED: AtomicUsize = AtomicUsize::new(0);

pub fn note_promised_size(locked: &Locked) {
    PROMISED_SIZE.set(locked.least_heap().min(locked.heap().pages.limit.saturating_mul(PAGE)));
}

pub fn heap_size() -> usize {
    // The first page only keeps null apart from objects.
    PROMISED_SIZE.get().max(USAGE.resident_pages.get().saturating_sub(1) * PAGE)
}

pub fn used_bytes() -> usize {
    USAGE.span_pages.get() * PAGE
}

pub fn free_bytes() -> usize {
    heap_size().saturating_sub(used_bytes())
}

fn unmapped_bytes() -> usize {
    (USAGE.peak_pages.get().saturating_sub(1) * PAGE).saturating_sub(heap_size())
}

/// Bytes that the program has allocated and freed. Adding them up means going through every thread's cache.
#[derive(Clone, Copy)]
struct Totals {
    allocated: usize,
    freed: usize,
}

impl Totals {
    fn ever() -> Self {
        let locked = lock::lock();
        let stats = locked.threads().cache_stats();
        Self {
            allocated: stats.allocated_bytes().wrapping_add(OTHER_ALLOCATED.load(Relaxed)),
            freed: (USAGE.returned.get() + stats.freed_bytes)
                .saturating_sub(stats.unused_bytes)
                .wrapping_add(OTHER_FREED.load(Relaxed)),
        }
    }

    fn since_collection(self) -> Self {
        Self {
            allocated: self.allocated.saturating_sub(ALLOCATED_BEFORE.get()),
            freed: self.freed.saturating_sub(FREED_BEFORE.get()),
        }
    }
}

/// Restarts the figures that count from the last collection.
pub fn end_period() {
    let totals = Totals::ever();
    ALLOCATED_BEFORE.set(totals.allocated);
    FREED_BEFORE.set(totals.freed);
    RECLAIMED_BEFORE.set(RECLAIMED.get());
    RECLAIMED.set(USAGE.reclaimed.get());
}

#[inline]
pub fn announce_resize() {
    if let Some(callback) = GC_on_heap_resize.get().filter(|_| heap_size() != ANNOUNCED_SIZE.get()) {
        let _locked = lock::lock();
        ANNOUNCED_SIZE.set(heap_size());
        // SAFETY: the program gave the function to be called under the lock.
        unsafe { callback(ANNOUNCED_SIZE.get()) };
    }
}

macro_rules! figures {
    ($($name:ident = $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            $value
        }
    )*};
}

figures! {
    GC_get_gc_no = GC_gc_no.get();
    GC_get_heap_size = heap_size();
    GC_get_free_bytes = free_bytes();
    GC_get_unmapped_bytes = unmapped_bytes();
    GC_get_memory_use = used_bytes();
    GC_get_obtained_from_os_bytes = heap_size() + unmapped_bytes();
    GC_get_total_bytes = Totals::ever().allocated;
    GC_get_bytes_since_gc = Totals::ever().since_collection().allocated;
    GC_get_expl_freed_bytes_since_gc = Totals::ever().since_collection().freed;
    GC_get_full_gc_total_time = TIMED_FROM.get().map_or(0, |from| (HISTORY.total_pause.get() + 1 - from.get()) / 1_000_000);
}

#[unsafe(no_mangle)]
extern "C" fn GC_start_performance_measurement() {
    TIMED_FROM.set(TIMED_FROM.get().or(core::num::NonZeroUsize::new(HISTORY.total_pause.get() + 1)));
}

#[unsafe(no_mangle)]
extern "C" fn GC_incr_bytes_allocd(bytes: usize) {
    OTHER_ALLOCATED.fetch_add(bytes, Relaxed);
    lock::lock().add_outside_bytes(bytes);
}

#[unsafe(no_mangle)]
extern "C" fn GC_incr_bytes_freed(bytes: usize) {
    OTHER_FREED.fetch_add(bytes, Relaxed);
    lock::lock().remove_outside_bytes(bytes);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_heap_usage_safe(
    heap: *mut usize,
    free: *mut usize,
    unmapped: *mut usize,
    since_collection: *mut usize,
    total: *mut usize,
) {
    let _locked = lock::lock();
    let totals = Totals::ever();
    let values =
        [heap_size(), free_bytes(), unmapped_bytes(), totals.since_collection().allocated, totals.allocated];
    for (destination, value) in [heap, free, unmapped, since_collection, total].into_iter().zip(values) {
        if !destination.is_null() {
            // SAFETY: the caller passes null or writable words.
            unsafe { destination.write(value) };
        }
    }
}

/// Fills a `struct GC_prof_stats_s` of the caller's size. Returns the size of the known fields in it.
unsafe fn fill_profile(destination: *mut u8, bytes: usize) -> usize {
    let _locked = lock::lock();
    let totals = Totals::ever();
    let recent = totals.since_collection();
    let fields: [usize; 12] = [
        heap_size() + unmapped_bytes(),
        free_bytes() + unmapped_bytes(),
        unmapped_bytes(),
        recent.allocated,
        totals.allocated - recent.allocated,
        GC_non_gc_bytes.get(),
        GC_gc_no.get(),
        GC_parallel.get() as usize,
        USAGE.reclaimed.get() - RECLAIMED_BEFORE.get(),
        RECLAIMED_BEFORE.get(),
        recent.freed,
        heap_size() + unmapped_bytes(),
    ];
    let known = bytes.min(fields.len() * WORD);
    // SAFETY: the caller promises `bytes` writable bytes.
    unsafe {
        destination.write_bytes(u8::MAX, bytes);
        destination.copy_from_nonoverlapping(fields.as_ptr().cast(), known);
    }
    known
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_prof_stats(destination: *mut u8, bytes: usize) -> usize {
    // SAFETY: the caller passes a structure of that size.
    unsafe { fill_profile(destination, bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_prof_stats_unsafe(destination: *mut u8, bytes: usize) -> usize {
    // SAFETY: the caller passes a structure of that size.
    unsafe { fill_profile(destination, bytes) }
}
