//! What `mallopt` and glibc's variables ask for, in terms of this heap.

use crate::heap::PAGE;
use crate::heap::class::LARGEST_SMALL;
use crate::heap::usage::USAGE;
use crate::threads::LargeCache;
use crate::{lock, settings};
use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// A smaller trim threshold counts as this, since a span's pages would otherwise be released at each free.
const LEAST_TRIM_THRESHOLD: usize = 1 << 20;

/// As in glibc, the adaptive threshold rises no higher, so that a larger block is always released.
const MOST_ADAPTIVE_THRESHOLD: usize = 32 << 20;

/// A parameter of `mallopt`.
#[derive(Clone, Copy)]
pub enum Parameter {
    /// The free bytes that stay resident. Any more are released.
    TrimThreshold,
    /// The free bytes that stay resident when others are released.
    TopPad,
    /// The size from which a block's memory is released as it is freed.
    MmapThreshold,
    /// Zero means that no block gets or loses memory of its own.
    MmapMax,
}

/// Zero until it is set.
static TRIM_THRESHOLD: AtomicUsize = AtomicUsize::new(0);
static TOP_PAD: AtomicUsize = AtomicUsize::new(0);
/// The size from which freed blocks are released. No block has the initial one.
static MMAP_THRESHOLD: AtomicUsize = AtomicUsize::new(usize::MAX);
/// Until a parameter is set, a block over this size is released as it is freed, and the threshold then rises past
/// it. So a size that is used once takes no memory afterwards, and one that is used again takes no more faults.
static ADAPTIVE_THRESHOLD: AtomicUsize = AtomicUsize::new(LargeCache::LARGEST);

pub fn set(parameter: Parameter, value: usize) {
    ADAPTIVE_THRESHOLD.store(usize::MAX, Relaxed);
    let locked = lock::lock();
    let pages = &mut locked.heap().pages;
    match parameter {
        Parameter::TrimThreshold => TRIM_THRESHOLD.store(value.max(LEAST_TRIM_THRESHOLD), Relaxed),
        Parameter::TopPad => TOP_PAD.store(value, Relaxed),
        Parameter::MmapThreshold => MMAP_THRESHOLD.store(value, Relaxed),
        Parameter::MmapMax => pages.may_replace = value > 0,
    }
    pages.least_idle = TRIM_THRESHOLD.load(Relaxed).max(TOP_PAD.load(Relaxed)) / PAGE;
}

/// Applies the variables that glibc documents for these parameters.
pub fn read_environment() {
    const VARIABLES: [(&CStr, Parameter); 4] = [
        (c"MALLOC_TRIM_THRESHOLD_", Parameter::TrimThreshold),
        (c"MALLOC_TOP_PAD_", Parameter::TopPad),
        (c"MALLOC_MMAP_THRESHOLD_", Parameter::MmapThreshold),
        (c"MALLOC_MMAP_MAX_", Parameter::MmapMax),
    ];
    for (name, parameter) in VARIABLES {
        // They are not our variables, so a value that we cannot read gets no message.
        match crate::sys::variable(name) {
            Some(b"-1") => set(parameter, usize::MAX),
            Some(text) => {
                if let Some(value) = settings::count(text) {
                    set(parameter, value);
                }
            }
            None => {}
        }
    }
}

/// Whether the program wants the memory of a block of this size released when it is freed.
#[inline(always)]
pub fn releases_at_once(size: usize) -> bool {
    size > LARGEST_SMALL && size >= MMAP_THRESHOLD.load(Relaxed)
}

/// Releases what the thresholds say to, after `size` bytes of a block have gone back to the heap.
#[inline]
pub fn after_free(size: usize) {
    #[cold]
    fn release(size: usize, is_over_threshold: bool) {
        let _errno = crate::sys::SavedErrno::save();
        let locked = lock::lock();
        let mut heap = locked.heap();
        if is_over_threshold {
            heap.release_down_to(USAGE.span_pages.get() + TOP_PAD.load(Relaxed) / PAGE);
        } else if heap.pages.may_replace {
            heap.release_down_to(USAGE.resident_pages.get().saturating_sub(size.div_ceil(PAGE)));
        }
    }
    let idle = USAGE.resident_pages.get().saturating_sub(USAGE.span_pages.get()) * PAGE;
    let threshold = TRIM_THRESHOLD.load(Relaxed);
    let is_over_threshold = threshold != 0 && idle > threshold.saturating_add(TOP_PAD.load(Relaxed));
    let raised = |threshold| (size > threshold).then_some((size + size / 4).min(MOST_ADAPTIVE_THRESHOLD));
    let is_outsized = ADAPTIVE_THRESHOLD.fetch_update(Relaxed, Relaxed, raised).is_ok();
    if is_over_threshold || is_outsized || releases_at_once(size) {
        release(size, is_over_threshold);
    }
}
