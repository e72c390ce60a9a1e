//! The mutex.

#[allow(dead_code)]
#[path = "../../../src/mutex.rs"]
mod real;

pub use real::{Guard, Mutex};

#[test]
fn the_lock_excludes_orders_and_wakes_every_waiter() {
    crate::check(2, || {
        let lock = std::sync::Arc::new(Mutex::new(crate::Plain::new(0)));
        let add = |lock: &Mutex<crate::Plain<u32>>| {
            let count = lock.lock();
            count.0.set(count.0.get() + 1);
        };
        let threads = [lock.clone(), lock.clone()].map(|lock| loom::thread::spawn(move || add(&lock)));
        add(&lock);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(lock.lock().0.get(), 3);
    });
}

/// Loom ends no wait by its limit, so a waiter that is never told of the holder's wish shows as a deadlock.
#[test]
fn a_waiter_sees_what_the_holder_wrote_before_rousing() {
    use crate::sys::futex::{self, AtomicBool, AtomicU32};
    use std::sync::atomic::Ordering::{Acquire, Release};
    static MUTEX: Mutex<()> = Mutex::new(());
    static OFFERED: AtomicBool = AtomicBool::new(false);
    static ASKED: AtomicU32 = AtomicU32::new(0);
    fn before_sleep() -> Option<std::time::Duration> {
        if OFFERED.load(Acquire) {
            ASKED.fetch_add(1, Release);
            futex::wake(&ASKED, 1);
        }
        None
    }
    crate::check(2, || {
        let guard = MUTEX.lock();
        let waiters = [(); 2].map(|()| loom::thread::spawn(|| drop(MUTEX.lock_with(before_sleep))));
        OFFERED.store(true, Release);
        MUTEX.rouse_waiters();
        while ASKED.load(Acquire) == 0 {
            futex::wait(&ASKED, 0, None);
        }
        drop(guard);
        for waiter in waiters {
            waiter.join().unwrap();
        }
    });
}
