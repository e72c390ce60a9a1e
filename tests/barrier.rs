//! The safe Rust interface in a process where other code has enabled the write barrier.

use std::hint::black_box;
use std::{env, thread};

use tidemark::{Allocator, Ephemeron, Kind, Lock, Root, Shared, SharedMap, SharedVec, Trace};
use tidemark_testkit::Run;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Enough for a collection's buffer to span many cards.
const MANY: usize = 500;

type Number = Shared<[usize; 2]>;

fn number(value: usize) -> Number {
    Shared::new([value, !value])
}

fn value_of(number: &[usize; 2]) -> usize {
    assert_eq!(number[0], !number[1], "the object was freed");
    number[0]
}

/// Allocates until two collections have come of their own accord, and overwrites what they free.
fn churn() {
    tidemark::wipe_stack();
    let enough = tidemark::stats().collections + 2;
    while tidemark::stats().collections < enough {
        for words in 1..200 {
            black_box(tidemark::allocate(Kind::SCANNED, 8 * words).unwrap());
            black_box(Shared::new([0usize; 2]));
        }
    }
}

#[derive(Trace, Default)]
struct Holder {
    cell: Lock<Option<Number>>,
    slice: Lock<Option<Shared<[Number]>>>,
    entry: Lock<Option<Ephemeron<Holder, [usize; 2]>>>,
    list: SharedVec<Number>,
    map: SharedMap<usize, Number>,
}

/// Each step stores new objects in old ones, whose cards the collections before it have cleaned.
fn old_objects_keep_what_is_stored_in_them() {
    let holder = Shared::new(Holder::default());
    let listed = || Vec::from_iter(holder.list.iter().map(|number| value_of(&number)));
    let is_mapped = |keys: std::ops::Range<usize>, shift| {
        keys.len() == holder.map.len()
            && keys.into_iter().all(|key| value_of(&holder.map.get(&key).unwrap()) == key + shift)
    };
    churn();

    holder.cell.set(Some(number(1)));
    churn();
    assert_eq!(value_of(&holder.cell.get().unwrap()), 1);

    *holder.slice.write() = Some((0..MANY).map(number).collect());
    churn();
    assert!(holder.slice.get().unwrap().iter().map(|number| value_of(number)).eq(0..MANY));

    holder.entry.set(Some(Ephemeron::new(&holder, &number(2))));
    churn();
    assert_eq!(value_of(&holder.entry.get().unwrap().value().unwrap()), 2);

    // Growing gives a collection a new buffer, even if no element is added.
    holder.list.reserve(1);
    churn();
    for part in 0..4 {
        for value in part * MANY..(part + 1) * MANY {
            holder.list.push(number(value));
            holder.map.insert(value, number(value));
        }
        churn();
    }
    assert!(listed().into_iter().eq(0..4 * MANY) && is_mapped(0..4 * MANY, 0));

    // A new element moves to a card that nothing else dirties.
    holder.list.push(number(7));
    holder.list.swap_remove(0);
    holder.list.set(MANY, number(8));
    for key in 0..4 * MANY {
        holder.map.insert(key, number(key + 1));
    }
    churn();
    assert!(listed()[0] == 7 && listed()[MANY] == 8 && is_mapped(0..4 * MANY, 1));

    holder.list.edit(|list| *list = (0..MANY).map(number).collect());
    holder.map.clear();
    holder.map.get_or_insert_with(0, || number(3));
    churn();
    assert!(listed().into_iter().eq(0..MANY) && is_mapped(0..1, 3));
}

fn roots_and_the_allocators_blocks_need_no_barrier() {
    let holder = Root::new(std::sync::Mutex::new(Vec::with_capacity(MANY))).unwrap();
    churn();
    for value in 0..MANY {
        let root = Root::new([value, !value]).unwrap();
        holder.lock().unwrap().push((Root::downgrade(&root).unwrap(), root, number(value)));
    }
    churn();
    for (value, (weak, root, number)) in holder.lock().unwrap().iter().enumerate() {
        assert_eq!([&*weak.upgrade().unwrap().unwrap(), root, number].map(value_of), [value; 3]);
    }
}

/// Threads move new objects through old collections, and are stopped at arbitrary points by each other's collections.
fn stores_race_with_collections() {
    let churn_own_holder = || {
        let holder = Shared::new(Holder::default());
        for round in 0..40 {
            for value in 0..MANY {
                holder.list.push(number(value));
                holder.map.insert(value, number(value + round));
                black_box(tidemark::allocate(Kind::SCANNED, 1000).unwrap());
            }
            let sum: usize = (0..MANY).map(|_| value_of(&holder.list.swap_remove(0))).sum();
            assert_eq!(sum, (0..MANY).sum());
            assert!(holder.map.read().iter().all(|(key, number)| value_of(number) == key + round));
            holder.map.clear();
        }
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(churn_own_holder);
        }
    });
}

/// The collector reads its settings at the first allocation, so each mode takes a process.
#[test]
fn nothing_is_lost_in_minor_collections_or_short_pauses() {
    const CHILD: &str = "TEST_BARRIER_CHILD";
    if env::var_os(CHILD).is_some() {
        // SAFETY: the process stores pointers only through the safe interface.
        unsafe { tidemark::enable_write_barrier() }.unwrap();
        old_objects_keep_what_is_stored_in_them();
        roots_and_the_allocators_blocks_need_no_barrier();
        return stores_race_with_collections();
    }
    for (setting, choice) in [("TIDEMARK_GENERATIONS", "always"), ("TIDEMARK_PAUSE_GOAL", "0.05")] {
        Run::built(env::current_exe().unwrap()).env(CHILD, "1").env(setting, choice).succeed();
    }
}
