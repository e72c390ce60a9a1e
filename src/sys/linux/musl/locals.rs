//! The values of pthread keys. Only a thread itself can ask musl for them, so it copies them to a thread-local
//! whenever it is about to stand still.

use core::cell::Cell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

/// `PTHREAD_KEYS_MAX`. Keys are the numbers below it.
const KEYS: usize = 128;

/// Its alignment passes to every thread pointer, which is what lets [`super::search`] find descriptors.
#[repr(align(4096))]
struct Values([Cell<usize>; KEYS]);

/// Every thread pointer is a multiple of this, which is the smallest size of a page.
pub const ALIGNMENT: usize = align_of::<Values>();

std::thread_local! {
    /// musl finds a thread-local without a lock or an allocation, even in a signal handler.
    static VALUES: Values = const { Values([const { Cell::new(0) }; KEYS]) };
}

static IS_STARTED: AtomicBool = AtomicBool::new(false);

/// Makes sure that every thread has a table of values. The main thread gets its own with the first key or thread.
pub(super) fn start() {
    let mut key = 0;
    // SAFETY: `key` is writable, and is deleted only if it was made.
    unsafe {
        if libc::pthread_key_create(&mut key, None) == 0 {
            libc::pthread_key_delete(key);
        }
    }
    IS_STARTED.store(true, Release);
}

/// Puts the values of the calling thread's keys where a scan of its thread-locals finds them.
pub fn expose_keys() {
    if !IS_STARTED.load(Acquire) {
        return;
    }
    VALUES.with(|values| {
        for (key, value) in (0..).zip(&values.0) {
            // SAFETY: musl reads this entry of the thread's table, which is null if the key is not in use.
            value.set(unsafe { libc::pthread_getspecific(key) } as usize);
        }
        core::hint::black_box(values);
    });
}
