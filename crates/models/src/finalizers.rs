//! The inboxes and the tray, through which threads register and take finalizers without the collector's lock.

#[allow(dead_code)]
#[path = "../../../src/collect/finalizers/inbox.rs"]
mod inbox;
#[allow(dead_code)]
#[path = "../../../src/collect/finalizers/record.rs"]
mod record;
#[allow(dead_code)]
#[path = "../../../src/collect/finalizers/tray.rs"]
mod tray;

use crate::mutex::Mutex;
use crate::sys::futex::AtomicUsize;
use inbox::Inbox;
use record::{Record, Words};
use std::sync::atomic::Ordering::Relaxed;
use tray::Tray;

const fn records<const N: usize>() -> [Record; N] {
    [const { Record([const { AtomicUsize::new(0) }; _]) }; _]
}

static LOCK: Mutex<()> = Mutex::new(());
static INBOX: Inbox<2> = Inbox { state: AtomicUsize::new(0), records: records() };
/// The finalizer that the table has for the one object, or zero.
static TABLE: AtomicUsize = AtomicUsize::new(0);

fn empty_inbox() {
    INBOX.close(|words| {
        assert_eq!(TABLE.load(Relaxed), 0, "a posted finalizer is its object's first");
        TABLE.store(words[1], Relaxed);
    });
}

/// Sets the object's finalizer as the collector does, and returns the old one.
fn set(finalizer: usize) -> usize {
    if INBOX.post([1, finalizer, 0, 0], |_| TABLE.load(Relaxed) == 0) {
        return 0;
    }
    let _guard = LOCK.lock();
    empty_inbox();
    let old = TABLE.load(Relaxed);
    TABLE.store(finalizer, Relaxed);
    INBOX.open();
    old
}

#[test]
fn each_of_two_racing_finalizers_is_replaced_or_kept() {
    crate::check(3, || {
        INBOX.open();
        let other = loom::thread::spawn(|| set(1));
        let pause = loom::thread::spawn(|| {
            let _guard = LOCK.lock();
            empty_inbox();
            INBOX.open();
        });
        let mut seen = [set(2), other.join().unwrap(), 0];
        pause.join().unwrap();
        empty_inbox();
        seen[2] = TABLE.load(Relaxed);
        seen.sort_unstable();
        assert_eq!(seen, [0, 1, 2]);
    });
}

static TRAY: Tray<1> = Tray { first: AtomicUsize::new(0), end: AtomicUsize::new(0), records: records() };

#[test]
fn each_finalizer_leaves_the_tray_whole_and_once() {
    crate::check(2, || {
        let mut due = (1..=2).map(|object| [object, object, 0, 0]);
        TRAY.fill(|| due.next());
        let takers = [(); 2].map(|()| loom::thread::spawn(|| TRAY.take()));
        TRAY.fill(|| due.next());
        let mut seen: Vec<Words> = takers.into_iter().filter_map(|taker| taker.join().unwrap()).collect();
        seen.extend(TRAY.waiting().map(Record::load).chain(due));
        seen.sort_unstable();
        assert_eq!(seen, [[1, 1, 0, 0], [2, 2, 0, 0]]);
    });
}
