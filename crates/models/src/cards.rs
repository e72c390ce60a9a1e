//! The write barrier: a mutator stores into a marked object while the collector cleans its card.

#[path = "../../../src/heap/cards/card.rs"]
mod card;

use crate::sys::futex::{AtomicU8, AtomicU32};
use card::Card;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The fields of a marked object, which share a card. Each holds a bit that stands for its target.
struct Object {
    fields: [AtomicU32; 2],
    card: Card,
}

impl Object {
    fn new() -> Arc<Self> {
        Arc::new(Self { fields: [AtomicU32::new(0), AtomicU32::new(0)], card: Card(AtomicU8::new(0)) })
    }

    /// The targets that a round of cleaning marks.
    fn trace_if_dirty(&self) -> u32 {
        if self.card.clean() { self.fields[0].load(Relaxed) | self.fields[1].load(Relaxed) } else { 0 }
    }
}

/// Stores two targets beside two rounds of cleaning, and is stopped after so many of its four steps. Returns the
/// targets that were stored, and those that are marked after the pause.
fn stored_and_marked(steps: usize) -> (u32, u32) {
    let object = Object::new();
    let mutator = loom::thread::spawn({
        let object = object.clone();
        move || {
            let (mut stored, mut register) = (0, 0);
            for step in 0..steps {
                if step % 2 == 0 {
                    register = 1 << (step / 2);
                    object.fields[step / 2].store(register, Relaxed);
                    stored |= register;
                } else {
                    object.card.dirty();
                    register = 0;
                }
            }
            (stored, register)
        }
    });
    let concurrently = object.trace_if_dirty() | object.trace_if_dirty();
    let (stored, register) = mutator.join().unwrap();
    (stored, concurrently | object.trace_if_dirty() | register)
}

#[test]
fn every_stored_target_is_marked_wherever_the_mutator_stops() {
    for steps in 1..=4 {
        crate::check(4, move || {
            let (stored, marked) = stored_and_marked(steps);
            assert_eq!(marked, stored);
        });
    }
}
