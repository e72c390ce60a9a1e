//! The collector's figures in libgc's terms.

use super::variables::variables;
use crate::collect::stats::HISTORY;
use crate::heap::PAGE;
use crate::heap::space::SPACE;
use crate::heap::usage::USAGE;
use crate::lock;
use crate::lock::{LockCell, Locked};
use crate::sys;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

pub type MapFn = unsafe extern "C" fn(start: usize, bytes: usize);

variables! {
    /// It starts at 1, for the collection of the empty heap that libgc does first.
    #[unsafe(no_mangle)] pub GC_gc_no: usize = 1;
    #[unsafe(no_mangle)]
    pub GC_on_heap_resize: Option<unsafe extern "C" fn(usize)> = None;
    ANNOUNCED_SIZE: usize = 0;
    /// What the heap may grow to before it collects. Programs count that as heap, touched or not.
    PROMISED_SIZE: usize = 0;
    /// Totals at the end of the last collection, and one at the end of the collection before.
    ALLOCATED_BEFORE: usize = 0;
    FREED_BEFORE: usize = 0;
    RECLAIMED: usize = 0;
    RECLAIMED_BEFORE: usize = 0;
    /// Whether the program measures pauses, and the nanoseconds that they had taken before it began.
    IS_TIMING: bool = false;
    PAUSED_BEFORE: usize = 0;
    pub ON_MAP: Option<MapFn> = None;
    /// The bytes of the heap that were mapped at the last look.
    MAPPED_BEFORE: usize = 0;
}

/// Bytes that the program reports having allocated and freed without the collector.
static OTHER_ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static OTHER_FREED: AtomicUsize = AtomicUsize::new(0);

pub fn note_promised_size(locked: &Locked) {
    PROMISED_SIZE.set(locked.least_heap().min(locked.heap().limit()));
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

pub fn unmapped_bytes() -> usize {
    (USAGE.peak_pages.get().saturating_sub(1) * PAGE).saturating_sub(heap_size())
}

/// Bytes that the program has allocated and freed. Adding them up means going through every thread's cache.
#[derive(Clone, Copy)]
pub struct Totals {
    pub allocated: usize,
    pub freed: usize,
}

impl Totals {
    pub fn ever() -> Self {
        let locked = lock::lock();
        let stats = locked.threads().cache_stats();
        Self {
            allocated: stats.allocated_bytes().wrapping_add(OTHER_ALLOCATED.load(Relaxed)),
            freed: (USAGE.returned.get() + stats.freed_bytes)
                .saturating_sub(stats.unused_bytes)
                .wrapping_add(OTHER_FREED.load(Relaxed)),
        }
    }

    pub fn since_collection(self) -> Self {
        Self {
            allocated: self.allocated.saturating_sub(ALLOCATED_BEFORE.get()),
            freed: self.freed.saturating_sub(FREED_BEFORE.get()),
        }
    }
}

/// The bytes that the last collection has reclaimed.
pub fn reclaimed_recently() -> usize {
    USAGE.reclaimed.get() - reclaimed_earlier()
}

/// The bytes that all collections before the last have reclaimed.
pub fn reclaimed_earlier() -> usize {
    RECLAIMED_BEFORE.get()
}

/// Restarts the figures that count from the last collection.
pub fn end_period() {
    let totals = Totals::ever();
    ALLOCATED_BEFORE.set(totals.allocated);
    FREED_BEFORE.set(totals.freed);
    RECLAIMED_BEFORE.set(RECLAIMED.get());
    RECLAIMED.set(USAGE.reclaimed.get());
}

/// Tells the program of the heap's new size and its newly mapped pages, if there is news.
#[inline]
pub fn announce_resize() {
    if SPACE.mapped().len() != MAPPED_BEFORE.get() {
        announce_mapping();
    }
    if let Some(callback) = GC_on_heap_resize.get().filter(|_| heap_size() != ANNOUNCED_SIZE.get()) {
        let _locked = lock::lock();
        ANNOUNCED_SIZE.set(heap_size());
        // SAFETY: the program gave the function to be called under the lock.
        unsafe { callback(ANNOUNCED_SIZE.get()) };
    }
}

/// Starts the count of [`time_paused`], unless it is running.
pub fn start_timing() {
    let _locked = lock::lock();
    if !IS_TIMING.get() {
        PAUSED_BEFORE.set(HISTORY.total_pause.get());
        IS_TIMING.set(true);
    }
}

/// The time that collections have taken since [`start_timing`].
pub fn time_paused() -> Duration {
    if !IS_TIMING.get() {
        return Duration::ZERO;
    }
    Duration::from_nanos(HISTORY.total_pause.get().saturating_sub(PAUSED_BEFORE.get()) as u64)
}

/// The timed pauses of marking.
#[derive(Clone, Copy)]
pub struct MarkTimes {
    pub total: Duration,
    count: u32,
    /// When the pause that is under way began, in nanoseconds.
    began: Option<u64>,
}

static MARK_TIMES: LockCell<MarkTimes> =
    LockCell::new(MarkTimes { total: Duration::ZERO, count: 0, began: None });

impl MarkTimes {
    pub fn get() -> Self {
        *MARK_TIMES.lock()
    }

    pub fn average(self) -> Duration {
        self.total.checked_div(self.count).unwrap_or_default()
    }

    /// Notes that marking begins with the world stopped.
    pub fn begin(locked: &Locked) {
        if IS_TIMING.get() {
            MARK_TIMES.borrow_mut(locked).began = Some(sys::now());
        }
    }

    /// Notes that marking ends or is interrupted.
    pub fn end(locked: &Locked) {
        let mut times = MARK_TIMES.borrow_mut(locked);
        if let Some(began) = times.began.take() {
            times.total += Duration::from_nanos(sys::now().saturating_sub(began));
            times.count = times.count.saturating_add(1);
        }
    }
}

/// Adds to the total of allocated bytes, for memory that the heap does not count.
pub fn count_allocated(bytes: usize) {
    OTHER_ALLOCATED.fetch_add(bytes, Relaxed);
}

/// Adds to the total of freed bytes, for memory that the heap does not count.
pub fn count_freed(bytes: usize) {
    OTHER_FREED.fetch_add(bytes, Relaxed);
}

#[cold]
fn announce_mapping() {
    let _locked = lock::lock();
    let (mapped, known) = (SPACE.mapped(), MAPPED_BEFORE.get());
    MAPPED_BEFORE.set(mapped.len());
    if mapped.len() > known
        && let Some(callback) = ON_MAP.get()
    {
        // SAFETY: the program gave the function to be called under the lock.
        unsafe { callback(mapped.start + known, mapped.len() - known) };
    }
}
