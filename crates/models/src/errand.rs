//! Errands: the background thread erases a page's dirty bit without the collector's lock, beside a mutator that
//! writes to the page and then pauses.

#[allow(dead_code)]
#[path = "../../../src/collect/writes/errand.rs"]
mod real;

use crate::lock::Locked;
use crate::mutex::Mutex;
use crate::sys::futex::AtomicU8;
use crate::sys::write_tracker::{IS_WRITTEN, WriteTracker};
use real::{Errand, Request, kernel};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

static LOCK: Mutex<()> = Mutex::new(());
/// Whether a slice or a pause has learnt of the write.
static IS_NOTICED: AtomicU8 = AtomicU8::new(0);

fn take_result() {
    if kernel().take_renewal().is_some_and(|renewal| renewal.written.iter().next().is_some()) {
        IS_NOTICED.store(1, Relaxed);
    }
}

/// Does a slice of cleaning as the background thread does.
fn clean() {
    let guard = LOCK.lock();
    take_result();
    kernel().post(Request::Renew);
    kernel().add(0..1);
    let errand = Errand::claim(&Locked).expect("an errand is posted");
    drop(guard);
    errand.perform();
}

#[test]
fn a_pause_learns_of_a_write_from_the_kernel_or_from_an_errand() {
    crate::check(3, || {
        kernel().close();
        kernel().tracker = Some(WriteTracker);
        let background = loom::thread::spawn(|| {
            clean();
            clean();
        });
        IS_WRITTEN.store(1, SeqCst);

        let guard = LOCK.lock();
        Errand::await_end(&Locked);
        take_result();
        assert!(IS_NOTICED.load(Relaxed) != 0 || IS_WRITTEN.load(SeqCst) != 0);
        drop(guard);
        background.join().unwrap();
    });
}
