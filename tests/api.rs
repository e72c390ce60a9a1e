//! The Rust interface, with the system allocator as the global one: a `Vec` here hides what it holds.
//!
//! A stale word may keep any one object, so the tests of what is freed count many.

use std::cell::Cell;
use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{panic, thread};

use tidemark::{Described, Gc, Kind, OutOfMemory, Root, Weak};

const MANY: usize = 1000;

static DROPS: AtomicUsize = AtomicUsize::new(0);

/// The tests share one heap, and one thread may run the destructors that another waits for.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn collect() {
    tidemark::wipe_stack();
    tidemark::collect();
}

/// Collects, and counts the objects that are left.
fn survivors<T: ?Sized>(watched: &[Weak<T>]) -> usize {
    collect();
    watched.iter().filter(|weak| !weak.is_cleared()).count()
}

fn gc<T: 'static>(value: T) -> Gc<T> {
    // SAFETY: no test uses a pointer that it has hidden, and no destructor follows one.
    unsafe { Gc::new(value) }.unwrap()
}

/// A root whose value only a collection drops.
fn collectors<T: Send + 'static>(value: T) -> Root<T> {
    let root = Root::new(value).unwrap();
    // SAFETY: the pointer is not used.
    unsafe { Root::gc(&root) };
    root
}

/// A new object that only `watched` knows of.
fn watch(watched: &mut Vec<Weak<usize>>) -> Gc<usize> {
    let object = gc(watched.len());
    watched.push(Weak::new(object).unwrap());
    object
}

fn address<T>(object: Gc<T>) -> usize {
    Gc::as_ptr(object).addr().get()
}

/// Runs a closure when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn a_root_keeps_its_object_until_the_last_clone_is_dropped() {
    let _alone = alone();
    let roots: Vec<_> = (0..MANY).map(|n| Root::copy_of(n.to_string().as_str()).unwrap()).collect();
    let watched: Vec<_> = roots.iter().map(|root| Root::downgrade(root).unwrap()).collect();
    let clones = roots.clone();
    drop(roots);
    assert_eq!(survivors(&watched), MANY);
    assert_eq!(&*watched[123].upgrade().unwrap().unwrap(), "123");
    drop(clones);
    assert!(survivors(&watched) < MANY / 10);
    assert!(watched.iter().all(|weak| weak.upgrade().unwrap().is_none() == weak.is_cleared()));
}

#[test]
fn scanned_objects_keep_and_pointer_free_ones_do_not() {
    let _alone = alone();
    let (mut scanned, mut hidden) = (Vec::new(), Vec::new());
    // SAFETY: the slice is kept in a local.
    let pointers = unsafe { Gc::from_fn(MANY, |_| watch(&mut scanned)) }.unwrap();
    let addresses: Vec<_> = (0..MANY).map(|_| address(watch(&mut hidden))).collect();
    let numbers = Root::copy_of(&addresses[..]).unwrap();
    assert_eq!(survivors(&scanned), MANY);
    assert!(survivors(&hidden) < MANY / 10);
    assert_eq!((*pointers[7], &*numbers), (7, &addresses[..]));
}

#[test]
fn only_the_listed_fields_of_a_described_object_keep() {
    struct Entry {
        disguised: usize,
        listed: Gc<usize>,
        _odd_size: usize,
    }
    // SAFETY: `disguised` is never used as a pointer.
    unsafe impl Described for Entry {
        const POINTERS: &[usize] = &[offset_of!(Entry, listed)];
    }

    let _alone = alone();
    let (mut listed, mut disguised) = (Vec::new(), Vec::new());
    let mut entry =
        |_| Entry { disguised: address(watch(&mut disguised)), listed: watch(&mut listed), _odd_size: 0 };
    // SAFETY: both are kept in locals.
    let (row, singles) = unsafe {
        (
            Gc::described_from_fn(MANY, &mut entry).unwrap(),
            Gc::from_fn(MANY, |n| Gc::described(entry(n)).unwrap()).unwrap(),
        )
    };
    assert_eq!(survivors(&listed), 2 * MANY);
    assert!(survivors(&disguised) < MANY / 10);
    assert_eq!((*row[MANY - 1].listed, *singles[0].listed), (MANY - 1, MANY));
    assert_ne!(row[0].disguised, 0);
}

#[test]
fn an_added_range_keeps_until_it_is_removed() {
    let _alone = alone();
    let (mut table, mut watched) = (vec![None; MANY], Vec::new());
    // SAFETY: the table outlives the range.
    unsafe { tidemark::add_roots(table.as_ptr_range()) }.unwrap();
    table.fill_with(|| Some(watch(&mut watched)));
    assert_eq!(survivors(&watched), MANY);
    // SAFETY: the table is not read again.
    unsafe { tidemark::remove_roots(table.as_ptr_range()) };
    assert!(survivors(&watched) < MANY / 10);
}

#[test]
fn any_size_and_alignment_works() {
    #[repr(align(4096))]
    struct Page(u8, #[expect(dead_code)] String);

    let _alone = alone();
    let page = Root::new(Page(9, "has a destructor".into())).unwrap();
    let (nothing, empty) = (Root::new(()).unwrap(), Root::copy_of("").unwrap());
    let weak = Root::downgrade(&nothing).unwrap();
    collect();
    assert_eq!(((&raw const *page).addr() % 4096, page.0, &*empty, weak.is_cleared()), (0, 9, "", false));
    // SAFETY: no pointer is made.
    assert_eq!(unsafe { Gc::from_fn(usize::MAX / 16, |_| 0u64) }.unwrap_err(), OutOfMemory);
}

#[test]
fn cycles_are_dropped_once_and_after_their_weak_references_are_cleared() {
    struct Node(Cell<Option<Gc<Node>>>, Cell<Option<Weak<Node>>>);
    impl Drop for Node {
        fn drop(&mut self) {
            assert!(self.1.take().unwrap().upgrade().unwrap().is_none());
            DROPS.fetch_add(1, Relaxed);
        }
    }

    let _alone = alone();
    for _ in 0..MANY {
        let pair = [(); 2].map(|()| gc(Node(Cell::new(None), Cell::new(None))));
        for (node, other) in [(pair[0], pair[1]), (pair[1], pair[0])] {
            node.0.set(Some(other));
            node.1.set(Some(Weak::new(other).unwrap()));
        }
    }
    collect();
    collect();
    assert!((2 * MANY * 9 / 10..=2 * MANY).contains(&DROPS.load(Relaxed)));
}

#[test]
fn a_destructor_can_use_the_roots_in_its_value() {
    static CHECKED: AtomicUsize = AtomicUsize::new(0);
    let _alone = alone();
    for n in 0..MANY {
        let inner = Root::new(n.to_string()).unwrap();
        gc(OnDrop(move || _ = CHECKED.fetch_add(usize::from(*inner == n.to_string()), Relaxed)));
    }
    collect();
    assert!(CHECKED.load(Relaxed) > MANY * 9 / 10);
}

#[test]
fn destructors_that_allocate_do_not_nest() {
    static RAN: AtomicUsize = AtomicUsize::new(0);
    let _alone = alone();
    let allocate = || {
        gc(String::new());
        RAN.fetch_add(1, Relaxed);
    };
    drop((0..100 * MANY).map(|_| collectors(OnDrop(allocate))).collect::<Vec<_>>());
    collect();
    assert!(RAN.load(Relaxed) > 90 * MANY);
}

#[test]
fn destructors_wait_for_a_stated_place_and_survive_a_panic() {
    static RAN: AtomicUsize = AtomicUsize::new(0);
    let _alone = alone();
    let first_fails = || assert_ne!(RAN.fetch_add(1, Relaxed), 0, "the first destructor panics");
    drop((0..MANY).map(|_| collectors(OnDrop(first_fails))).collect::<Vec<_>>());
    let before = tidemark::stats();
    let full_collections = |stats: tidemark::Stats| stats.collections - stats.minor_collections;
    while full_collections(tidemark::stats()) < full_collections(before) + 2 {
        tidemark::allocate(Kind::POINTER_FREE, 1 << 16).unwrap();
        Root::downgrade(&Root::new(String::new()).unwrap()).unwrap().upgrade().unwrap();
    }
    assert_eq!(RAN.load(Relaxed), 0);
    assert!(panic::catch_unwind(tidemark::run_finalizers).is_err());
    assert!(tidemark::run_finalizers() > MANY * 9 / 10);
}

#[test]
fn the_last_root_drops_its_value_at_once_and_no_allocation_does() {
    static OPEN: Mutex<usize> = Mutex::new(0);
    let _alone = alone();
    for _ in 0..100 * MANY {
        let mut open = OPEN.try_lock().unwrap();
        assert_eq!(*open, 0);
        *open += 1;
        let root = Root::new(OnDrop(|| *OPEN.try_lock().unwrap() -= 1)).unwrap();
        let weak = Root::downgrade(&root).unwrap();
        drop(open);
        drop(weak.upgrade().unwrap().unwrap());
        drop(root);
        assert!(weak.is_cleared() && weak.upgrade().unwrap().is_none());
    }
}

#[test]
fn a_long_chain_of_roots_is_freed_at_once_on_a_small_stack() {
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    struct Link(#[expect(dead_code)] Option<Root<Link>>);
    impl Drop for Link {
        fn drop(&mut self) {
            DROPPED.fetch_add(1, Relaxed);
        }
    }

    let _alone = alone();
    let chain = (0..200 * MANY).fold(None, |next, _| Some(Root::new(Link(next)).unwrap()));
    thread::Builder::new().stack_size(128 << 10).spawn(|| drop(chain)).unwrap().join().unwrap();
    assert_eq!(DROPPED.load(Relaxed), 200 * MANY);
}

#[test]
fn a_pointer_from_a_weak_reference_outlives_the_last_root() {
    let _alone = alone();
    let root = Root::new(String::from("ebb")).unwrap();
    let weak = Root::downgrade(&root).unwrap();
    // SAFETY: the pointer is kept in a local.
    let pointer = unsafe { weak.get() }.unwrap();
    drop(root);
    collect();
    assert_eq!(*weak.upgrade().unwrap().unwrap(), "ebb");
    assert_eq!(*pointer, "ebb");
}

#[test]
fn a_value_lives_until_its_destructor_returns() {
    static CHECKED: AtomicUsize = AtomicUsize::new(0);
    struct Connection([u64; 6]);
    impl Drop for Connection {
        fn drop(&mut self) {
            let hidden = std::hint::black_box(Box::new(&self.0));
            collect();
            for _ in 0..MANY {
                gc([0u64; 8]);
            }
            CHECKED.fetch_add(usize::from(**hidden == [7; 6]), Relaxed);
        }
    }

    let _alone = alone();
    drop(Root::new(Connection([7; 6])).unwrap());
    drop((0..20).map(|_| collectors(Connection([7; 6]))).collect::<Vec<_>>());
    collect();
    assert!(CHECKED.load(Relaxed) > 15);
}

#[test]
fn a_full_heap_is_an_error_and_dead_values_make_room() {
    let _alone = alone();
    collect();
    tidemark::set_heap_limit(16 << 20);
    let _lift = OnDrop(|| tidemark::set_heap_limit(0));
    let block = vec![0u8; 100_000];
    let held: Vec<_> = (0..MANY).map_while(|_| Root::copy_of(&block[..]).ok()).collect();
    assert!((10..MANY).contains(&held.len()));
    drop(held);
    // Each block is kept by a root that only a destructor releases.
    for _ in 0..MANY {
        // SAFETY: the pointer is only in a local until the root has it.
        gc(Gc::root(unsafe { Gc::copy_of(&block[..]) }.unwrap()).unwrap());
    }
}

#[test]
fn threads_upgrade_weak_references_while_others_collect() {
    let _alone = alone();
    // Every other object stays rooted, so its upgrade must succeed. The rest race with the collections.
    let shared = Mutex::new(Vec::new());
    let work = |worker: usize| {
        for n in (worker..20 * MANY).step_by(4) {
            let root = if n % 3 == 0 { Root::new(n.to_string()).unwrap() } else { collectors(n.to_string()) };
            let weak = Root::downgrade(&root).unwrap();
            let kept = (n / 4 % 2 == 0).then_some(root);
            let (earlier, weak, is_kept) = {
                let mut shared = shared.lock().unwrap();
                shared.push((n, weak, kept));
                let (earlier, weak, kept) = &shared[shared.len().saturating_sub(50)];
                (*earlier, weak.clone(), kept.is_some())
            };
            let upgraded = weak.upgrade().unwrap();
            if n % 101 == 0 {
                collect();
            }
            match upgraded {
                Some(text) => assert_eq!(*text, earlier.to_string()),
                None => assert!(!is_kept, "the weak reference to {earlier} was cleared while it had a root"),
            }
        }
    };
    thread::scope(|scope| {
        for worker in 0..4 {
            scope.spawn(move || work(worker));
        }
    });
    let all = shared.into_inner().unwrap();
    let dropped: Vec<_> =
        all.iter().filter(|(.., kept)| kept.is_none()).map(|(_, weak, _)| weak.clone()).collect();
    assert!(survivors(&dropped) < MANY);
}
