//! The safe Rust interface, with the system allocator as the global one.
//!
//! A stale word may keep any one object, so the tests of what is freed count many.
#![forbid(unsafe_code)]

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use tidemark::{Ephemeron, Lock, Root, Shared, SharedMap, SharedVec, Trace};

const MANY: usize = 1000;

/// The tests share one heap, and one thread may run the destructors that another waits for.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Collects, and reuses what was freed, so that a lost object shows.
fn collect() {
    tidemark::wipe_stack();
    tidemark::collect();
    for len in (0..4 * MANY).map(|n| n % 24) {
        black_box(Shared::<[usize]>::from(vec![usize::MAX; len]));
    }
}

/// Counts its drop.
#[derive(Trace)]
struct Counted(#[trace(skip)] &'static AtomicUsize);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn counter() -> &'static AtomicUsize {
    Box::leak(Box::default())
}

fn assert_most_dropped(drops: &AtomicUsize, of: usize) {
    collect();
    let dropped = drops.load(Relaxed);
    assert!((of * 9 / 10..=of).contains(&dropped), "{dropped} of {of} were dropped");
}

#[derive(Trace, Default)]
struct Node {
    id: usize,
    name: String,
    next: Lock<Option<Shared<Node>>>,
    list: SharedVec<Shared<Node>>,
    map: SharedMap<String, Shared<Node>>,
    counted: Option<Counted>,
}

impl Node {
    fn new(id: usize, drops: Option<&'static AtomicUsize>) -> Shared<Self> {
        Shared::new(Self { id, name: id.to_string(), counted: drops.map(Counted), ..Self::default() })
    }

    fn checked_id(&self) -> usize {
        assert_eq!(self.name, self.id.to_string());
        self.id
    }
}

#[test]
fn cycles_through_every_container_are_dropped_only_once_unreachable() {
    let _turn = alone();
    let drops = counter();
    let ring = |id| {
        let [a, b, c] = [0, 1, 2].map(|n| Node::new(id + n, Some(drops)));
        a.next.set(Some(b.clone()));
        b.list.push(c.clone());
        c.map.insert("home".into(), a.clone());
        a
    };
    let rings: Vec<_> = (0..MANY).map(ring).collect();
    let weak: Vec<_> = rings.iter().map(Shared::downgrade).collect();
    collect();
    assert_eq!(drops.load(Relaxed), 0);
    for (id, a) in rings.into_iter().enumerate() {
        let c = a.next.get().unwrap().list.get(0).unwrap();
        assert_eq!(c.checked_id(), id + 2);
        assert!(Shared::ptr_eq(&c.map.get("home").unwrap(), &weak[id].upgrade_shared().unwrap()));
    }
    assert_most_dropped(drops, 3 * MANY);
    assert!(weak.iter().filter_map(|weak| weak.upgrade_shared()).count() < MANY / 10);
}

#[test]
fn whatever_leaves_the_heap_is_kept_from_anywhere() {
    let _turn = alone();
    let exits: [fn(&Node) -> Shared<Node>; 9] = [
        |node| node.next.take().unwrap(),
        |node| node.next.write().take().unwrap(),
        |node| node.list.pop().unwrap(),
        |node| node.list.swap_remove(0),
        |node| node.list.set(0, Node::new(0, None)),
        |node| node.list.edit(mem::take).remove(0),
        |node| node.list.iter().next().unwrap(),
        |node| node.map.remove("key").unwrap(),
        |node| node.map.insert("key".into(), Node::new(0, None)).unwrap(),
    ];
    for exit in exits {
        let drops = counter();
        let leave = |id| {
            let (parent, child) = (Node::new(0, None), Node::new(id, Some(drops)));
            parent.next.set(Some(child.clone()));
            parent.list.push(child.clone());
            parent.map.insert("key".into(), child);
            exit(&parent)
        };
        let hidden: Vec<_> = (0..100).map(leave).collect();
        collect();
        assert_eq!(drops.load(Relaxed), 0);
        assert!(hidden.iter().map(|node| node.checked_id()).eq(0..100));
    }
}

#[test]
fn a_cell_follows_its_owner_out_of_the_heap() {
    let _turn = alone();
    let leave = |id| {
        let inner = Shared::new(Lock::new(Some(Lock::new(Node::new(0, None))))).take().unwrap();
        inner.set(Node::new(id, None));
        inner
    };
    let hidden: Vec<_> = (0..MANY).map(leave).collect();
    collect();
    assert!(hidden.into_iter().map(|cell| cell.into_inner().checked_id()).eq(0..MANY));
}

#[test]
fn removed_elements_are_not_kept_by_their_old_container() {
    let _turn = alone();
    let drops = counter();
    let make = |_| Shared::new(Counted(drops));
    let popped: SharedVec<_> = (0..MANY).map(make).collect();
    let cleared: SharedVec<_> = (0..MANY).map(make).collect();
    let [removed, emptied] = [(); 2].map(|()| SharedMap::from_iter((0..MANY).map(|n| (n, make(n)))));
    for n in 0..MANY {
        popped.swap_remove(0);
        removed.remove(&n).unwrap();
    }
    cleared.clear();
    emptied.clear();
    assert_most_dropped(drops, 4 * MANY);
    assert!(popped.is_empty() && cleared.is_empty() && removed.is_empty() && emptied.is_empty());
}

#[test]
fn elements_are_dropped_with_their_containers() {
    let _turn = alone();
    #[derive(Trace)]
    #[repr(align(128))]
    struct Aligned(Counted);

    let drops = counter();
    for _ in 0..MANY {
        SharedVec::new().push(Counted(drops));
        SharedMap::new().get_or_insert_with(1, || Shared::new(Counted(drops)));
        SharedMap::new().insert(1, Counted(drops));
        let slice: Shared<[Aligned]> = (0..2).map(|_| Aligned(Counted(drops))).collect();
        assert!(slice.as_ptr().is_aligned());
        black_box((Shared::<[Counted]>::default(), Shared::<[Counted; 0]>::new([]), Shared::new(())));
    }
    assert_most_dropped(drops, 5 * MANY);
}

#[test]
fn a_value_that_awaits_its_destructor_keeps_nothing_else() {
    let _turn = alone();
    let (drops, deferred) = (counter(), tidemark::defer_finalizers());
    let live_bytes = || {
        collect();
        tidemark::stats().live_bytes as usize
    };
    let before = live_bytes();
    let make = |_| Shared::new((Counted(drops), Shared::new([0u8; 10_000])));
    drop(Vec::from_iter((0..MANY).map(make)));
    // The verifier has the referents kept.
    assert!(live_bytes() < before + MANY * 5000 || std::env::var_os("TIDEMARK_VERIFY").is_some());
    drop(deferred);
    assert_most_dropped(drops, MANY);
}

#[test]
fn destructors_run_without_being_asked_unless_deferred() {
    let _turn = alone();
    let drops = counter();
    let deferred = tidemark::defer_finalizers();
    for _ in 0..MANY {
        Shared::new(Counted(drops));
    }
    collect();
    assert_eq!(drops.load(Relaxed), 0);
    drop(deferred);
    Shared::new(String::new());
    assert!(drops.load(Relaxed) > MANY * 9 / 10);
}

#[test]
fn a_destructor_may_use_a_pointer_in_a_skipped_field() {
    static SUM: AtomicUsize = AtomicUsize::new(0);

    #[derive(Trace)]
    struct Reader(#[trace(skip)] Shared<Node>);

    impl Drop for Reader {
        fn drop(&mut self) {
            SUM.fetch_add(self.0.checked_id(), Relaxed);
        }
    }

    let _turn = alone();
    for _ in 0..MANY {
        Shared::new(Reader(Node::new(1, None)));
    }
    assert_most_dropped(&SUM, MANY);
}

#[test]
fn enums_generics_and_trait_objects_form_cycles() {
    trait Depth {
        fn depth(&self) -> u32;
    }

    #[derive(Trace)]
    enum Link<T, U> {
        End,
        Next(Shared<dyn Depth>),
        Both {
            left: T,
            slice: Shared<[T]>,
            #[trace(skip)]
            note: U,
        },
    }

    #[derive(Trace)]
    struct Layer(Cell<u32>, Lock<Link<u8, thread::ThreadId>>, Counted);

    impl Depth for Layer {
        fn depth(&self) -> u32 {
            match &*self.1.read() {
                Link::End => self.0.get(),
                Link::Next(next) => 1 + next.depth(),
                Link::Both { left, slice, note } => {
                    assert_eq!(*note, thread::current().id());
                    u32::from(left + slice[1])
                }
            }
        }
    }

    let _turn = alone();
    let drops = counter();
    let layer = |link| Shared::new(Layer(Cell::new(0), Lock::new(link), Counted(drops)));
    let pair = |_| {
        let last = layer(Link::Both { left: 2, slice: [3, 4].into(), note: thread::current().id() });
        Shared::unsize(layer(Link::Next(Shared::unsize(last, |last| last as _))), |first| first as &dyn Depth)
    };
    let pairs: Vec<_> = (0..MANY).map(pair).collect();
    collect();
    assert!(pairs.into_iter().all(|first| first.depth() == 7));
    for _ in 0..MANY {
        let ring = layer(Link::End);
        ring.1.set(Link::Next(Shared::unsize(ring.clone(), |ring| ring as _)));
    }
    assert_most_dropped(drops, 3 * MANY);
}

#[test]
fn a_field_may_be_a_function_pointer() {
    #[derive(Trace)]
    enum Value {
        Number(i64),
        Primitive(fn(Shared<Value>) -> Shared<Value>),
    }
    let _alone = alone();
    let constant = Shared::new(Value::Primitive(|_| Shared::new(Value::Number(7))));
    collect();
    let Value::Primitive(call) = *constant else { panic!("the value has changed") };
    assert!(matches!(*call(constant), Value::Number(7)));
}

#[test]
fn misuse_at_run_time_panics_and_leaves_things_usable() {
    let _turn = alone();
    let panics = |action: &dyn Fn()| catch_unwind(AssertUnwindSafe(action)).is_err();
    assert!(panics(&|| drop(Shared::unsize(Shared::new([1, 2]), |pair| &pair[1]))));
    let list = SharedVec::from(vec![Node::new(1, None)]);
    assert!(panics(&|| drop(list.swap_remove(1))));
    assert!(panics(&|| drop(list.set(1, Node::new(2, None)))));
    assert!(panics(&|| list.reserve(usize::MAX / 16)));
    collect();
    assert_eq!(list.pop().unwrap().checked_id(), 1);
}

#[test]
fn pointers_compare_hash_and_print_as_their_values() {
    let _turn = alone();
    let words = ["flood", "ebb", "flood"].map(Shared::<str>::from);
    assert!(HashSet::from(words.clone()).contains("ebb"));
    assert_eq!(format!("{:?}", BTreeSet::from(words.clone())), r#"{"ebb", "flood"}"#);
    assert_eq!(format!("{} {:p}", words[1], words[1]), format!("ebb {:p}", Shared::as_ptr(&words[1])));
    assert!(words[0] == words[2] && !Shared::ptr_eq(&words[0], &words[2]));
    let root = Root::new(String::from("slack")).unwrap();
    assert_eq!(root, root.clone());
    let shared: Shared<String> = root.into();
    collect();
    assert_eq!(*shared, "slack");
}

/// Threads grow, shrink and exchange collections while another collects, so they are stopped at arbitrary points.
#[test]
fn collections_agree_with_a_model_while_other_threads_collect() {
    let _turn = alone();
    for goal in [None, Some(Duration::from_micros(100))] {
        tidemark::set_pause_goal(goal);
        let (done, common) = (AtomicBool::new(false), Node::new(0, None));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    // Automatic collections may be minor or incremental, and explicit ones are full.
                    for _ in 0..3000 {
                        black_box(tidemark::allocate(tidemark::Kind::SCANNED, 4000).unwrap());
                    }
                    tidemark::collect();
                }
            });
            let common = &common;
            let workers = [1, 2, 3].map(|seed| scope.spawn(move || follow_model(seed, common)));
            let results = workers.map(|worker| worker.join());
            done.store(true, Relaxed);
            assert!(results.iter().all(Result::is_ok));
        });
    }
    tidemark::set_pause_goal(None);
}

fn follow_model(seed: u64, common: &Node) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..20 {
        let node = Node::new(0, None);
        let (mut list, mut map) = (Vec::new(), HashMap::new());
        let id_of = |node: Shared<Node>| node.checked_id();
        for id in 0..1000 {
            let key = random.u8(..).to_string();
            let child = Node::new(id, None);
            child.next.set(Some(node.clone()));
            match random.u8(..7) {
                0 | 1 => {
                    node.list.push(child);
                    list.push(id);
                }
                2 => assert_eq!(node.list.pop().map(id_of), list.pop()),
                3 | 4 => assert_eq!(node.map.insert(key.clone(), child).map(id_of), map.insert(key, id)),
                5 => assert_eq!(node.map.remove(&key).map(id_of), map.remove(&key)),
                _ => assert!(common.map.insert(key, child).map_or(0, id_of) < 1000),
            }
        }
        assert!(node.list.iter().map(id_of).eq(list));
        assert_eq!(map, node.map.read().iter().map(|(key, node)| (key.clone(), node.checked_id())).collect());
    }
}

#[test]
fn ephemerons_keep_values_that_point_to_their_keys_only_while_the_keys_live() {
    let _turn = alone();
    let drops = counter();
    let keys: Vec<_> = (0..MANY).map(|id| Node::new(id, None)).collect();
    let in_heap = SharedVec::new();
    for key in &keys {
        let value = Node::new(key.id + MANY, Some(drops));
        value.next.set(Some(key.clone()));
        in_heap.push(Ephemeron::new(key, &value));
    }
    collect();
    assert_eq!(drops.load(Relaxed), 0);
    for (key, entry) in keys.iter().zip(in_heap.read().iter()) {
        assert!(Shared::ptr_eq(&entry.key().unwrap(), key));
        assert_eq!(entry.value().unwrap().checked_id(), key.id + MANY);
    }
    drop(keys);
    assert_most_dropped(drops, MANY);
    let entries = in_heap.read();
    let cleared = entries.iter().filter(|entry| entry.is_cleared() && entry.value().is_none());
    assert_eq!(cleared.count(), drops.load(Relaxed));
}

#[test]
fn an_ephemeron_may_hold_unsized_values_and_lets_go_of_them_when_dropped() {
    let _turn = alone();
    let drops = counter();
    let key = Shared::<str>::from("ebb");
    let new_value = || Shared::<[Counted]>::from(vec![Counted(drops), Counted(drops)]);
    let entries: Vec<_> = (0..MANY).map(|_| Ephemeron::new(&key, &new_value())).collect();
    collect();
    assert_eq!(drops.load(Relaxed), 0);
    assert!(entries.iter().all(|entry| &*entry.key().unwrap() == "ebb" && entry.value().unwrap().len() == 2));
    drop(entries);
    assert_most_dropped(drops, 2 * MANY);
    drop(key);
}

#[test]
fn a_reader_may_read_again_while_a_writer_waits() {
    let _turn = alone();
    let numbers = SharedVec::from_iter([1]);
    let (sender, receiver) = std::sync::mpsc::channel();
    thread::spawn(move || {
        let (guard, writer) = (numbers.read(), numbers.clone());
        let writer = thread::spawn(move || writer.push(2));
        thread::sleep(Duration::from_millis(50));
        let before = numbers.len();
        drop(guard);
        writer.join().unwrap();
        sender.send((before, numbers.len())).unwrap();
    });
    assert_eq!(receiver.recv_timeout(Duration::from_secs(30)), Ok((1, 2)));
}

/// Some guards are held for long enough that the other threads go to sleep.
#[test]
fn a_lock_keeps_writers_apart_from_all_others() {
    let _turn = alone();
    let pair = Shared::new(Lock::new((0, 0)));
    let take_turns = || {
        for turn in 0..20 * MANY {
            let mut guard = pair.write();
            guard.0 += 1;
            if turn % MANY == 0 {
                thread::sleep(Duration::from_micros(300));
            }
            black_box(&mut *guard).1 += 1;
            drop(guard);
            let guard = pair.read();
            let first = guard.0;
            if turn % MANY == 1 {
                thread::sleep(Duration::from_micros(300));
            }
            assert_eq!(first, black_box(&*guard).1);
        }
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(take_turns);
        }
    });
    assert_eq!(pair.get(), (80 * MANY, 80 * MANY));
}
