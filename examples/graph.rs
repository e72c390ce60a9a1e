//! Rings of nodes that are never freed by hand: `cargo run --release --example graph`.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tidemark::{Gc, OutOfMemory, Weak};

// With this, a `Gc` may be kept in a `Vec`.
#[global_allocator]
static ALLOCATOR: tidemark::Allocator = tidemark::Allocator;

const RINGS: usize = 10_000;
const RING_SIZE: usize = 10;

static DROPPED: AtomicUsize = AtomicUsize::new(0);

struct Node {
    name: String,
    next: Cell<Option<Gc<Node>>>,
}

impl Drop for Node {
    fn drop(&mut self) {
        DROPPED.fetch_add(1, Relaxed);
    }
}

fn node(name: String, next: Option<Gc<Node>>) -> Result<Gc<Node>, OutOfMemory> {
    // SAFETY: this program keeps nodes only in locals, in other nodes and on Rust's heap, which is scanned.
    // A node's destructor does not follow `next`, and may run on any thread.
    unsafe { Gc::new(Node { name, next: Cell::new(next) }) }
}

fn ring(number: usize) -> Result<Gc<Node>, OutOfMemory> {
    let last = node(format!("ring {number}"), None)?;
    let first = (1..RING_SIZE).try_fold(last, |next, _| node(last.name.clone(), Some(next)))?;
    last.next.set(Some(first));
    Ok(first)
}

fn main() -> Result<(), OutOfMemory> {
    let (mut kept, mut watched) = (Vec::new(), Vec::new());
    for number in 0..RINGS {
        let ring = ring(number)?;
        watched.push(Weak::new(ring)?);
        if number % 100 == 0 {
            kept.push(ring);
        }
    }
    tidemark::collect();

    let alive = watched.iter().filter(|ring| !ring.is_cleared()).count();
    println!(
        "{RINGS} rings made, {} kept, {alive} alive, {} nodes dropped",
        kept.len(),
        DROPPED.load(Relaxed)
    );
    println!(
        "{} collections, peak heap {} KiB",
        tidemark::stats().collections,
        tidemark::stats().peak_heap_bytes >> 10
    );

    // A stale word on the stack may keep a few more than the vector does.
    assert!((kept.len()..2 * kept.len()).contains(&alive));
    assert_eq!(DROPPED.load(Relaxed), (RINGS - alive) * RING_SIZE);
    assert_eq!(kept[42].name, "ring 4200");
    Ok(())
}
