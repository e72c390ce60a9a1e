//! The collector's figures.

use crate::libgc::control::GC_parallel;
use crate::libgc::statistics::{
    GC_gc_no, GC_on_heap_resize, Totals, count_allocated, count_freed, free_bytes, heap_size,
    reclaimed_earlier, reclaimed_recently, start_timing, time_paused, unmapped_bytes, used_bytes,
};
use crate::libgc::statistics::{MapFn, MarkTimes, ON_MAP};
use crate::libgc::variables::GC_non_gc_bytes;
use crate::lock;
use crate::sys::WORD;

accessors! {
    GC_set_on_os_get_mem, GC_get_on_os_get_mem => ON_MAP: Option<MapFn>;
    GC_set_on_heap_resize, GC_get_on_heap_resize => GC_on_heap_resize: Option<unsafe extern "C" fn(usize)>;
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
    GC_get_full_gc_total_time = time_paused().as_millis() as usize;
    GC_get_full_gc_total_ns_frac = time_paused().subsec_nanos() as usize % 1_000_000;
    GC_get_stopped_mark_total_time = MarkTimes::get().total.as_millis() as usize;
    GC_get_avg_stopped_mark_time_ns = MarkTimes::get().average().as_nanos() as usize;
}

#[unsafe(no_mangle)]
extern "C" fn GC_start_performance_measurement() {
    start_timing();
}

#[unsafe(no_mangle)]
extern "C" fn GC_incr_bytes_allocd(bytes: usize) {
    count_allocated(bytes);
    lock::lock().add_outside_bytes(bytes);
}

#[unsafe(no_mangle)]
extern "C" fn GC_incr_bytes_freed(bytes: usize) {
    count_freed(bytes);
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
///
/// # Safety
/// `destination` must have `bytes` writable bytes.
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
        reclaimed_recently(),
        reclaimed_earlier(),
        recent.freed,
        heap_size() + unmapped_bytes(),
    ];
    let known = bytes.min(fields.len() * WORD);
    // SAFETY: neither write goes beyond the `bytes` that the destination has.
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
