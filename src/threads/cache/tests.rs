//! The lists, the caches and the page allocator, on the process's heap. Each test keeps the lock throughout.

use super::list::FREED;
use super::*;
use crate::heap::kind::{Tracing, Traits};
use crate::heap::{Ceiling, Class, Contents, Kind, LargeRequest, PAGE, RefillRequest, Reuse, SweepScope};
use crate::lock::Locked;
use std::collections::BTreeSet;
use std::vec::Vec;

/// The calling thread's cache, with a bin that nothing else uses.
struct Fixture {
    locked: Locked,
    mutator: Mutator,
    bin: Bin,
}

impl Fixture {
    fn new(size: usize) -> Self {
        let (locked, thread) = crate::start_for_test();
        let kind = Kind::define(Traits { tracing: Tracing::None, cleared: false, collected: true }).unwrap();
        Self { locked, mutator: thread.mutator(), bin: Bin::new(kind, Class::fitting(size, 0).unwrap()) }
    }

    fn list(&self) -> &List {
        self.mutator.list(self.bin)
    }

    /// Refills the empty list, and returns its length.
    fn refill(&self) -> usize {
        let request = RefillRequest {
            cut: None,
            slots: self.bin.class().slots_per_page(),
            reserve: 0,
            ceiling: Ceiling::Unlimited,
        };
        self.mutator.claim(&mut self.locked.heap(), self.bin, request).unwrap().prepare_list();
        self.check();
        self.list().len(self.bin.class()) as usize
    }

    fn allocate(&self) -> usize {
        if !self.mutator.has_slot(self.bin) {
            self.refill();
        }
        self.mutator.pop(self.bin).unwrap().as_ptr() as usize
    }

    fn free(&self, slot: usize) {
        // SAFETY: each test frees a slot of this bin once.
        let push = || unsafe { self.mutator.push(self.bin, 0, slot) };
        if !push() {
            self.mutator.flush_half(self.bin, &mut self.locked.heap());
            assert!(push());
        }
    }

    fn reclaim(&self) {
        self.mutator.cache.reclaim_lists(|bin| bin == self.bin, &mut self.locked.heap());
    }

    fn slots_in_use(&self) -> usize {
        self.locked.heap().objects().filter(|object| object.bin() == self.bin).count()
    }

    fn check(&self) {
        StoppedCache(self.mutator.cache).check();
        self.locked.heap().check();
    }
}

#[test]
fn a_list_starts_small_and_doubles_up_to_a_page() {
    let fixture = Fixture::new(64);
    let mut lengths = Vec::new();
    for _ in 0..8 {
        lengths.push(fixture.refill());
        while fixture.mutator.pop(fixture.bin).is_some() {}
    }
    assert_eq!(lengths[..6], [4, 8, 16, 32, 64, 128]);
    assert!(lengths[6..].contains(&(PAGE / 64)), "{lengths:?}");
}

#[test]
fn slots_are_never_handed_out_twice_and_all_come_back() {
    for size in [16, 208, 5000] {
        let fixture = Fixture::new(size);
        let (mut live, mut state) = (BTreeSet::new(), 1usize);
        for step in 0..20_000 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let frees = (state >> 40) % 8 < if step / 2500 % 2 == 0 { 2 } else { 6 };
            if frees && let Some(slot) = if state >> 63 == 0 { live.pop_first() } else { live.pop_last() } {
                fixture.free(slot);
            } else {
                assert!(live.insert(fixture.allocate()));
            }
            if step % 997 == 0 {
                fixture.reclaim();
                fixture.check();
                assert_eq!(fixture.slots_in_use(), live.len());
            }
        }
        for slot in live {
            fixture.free(slot);
        }
        fixture.mutator.flush(&mut fixture.locked.heap());
        assert_eq!(fixture.slots_in_use(), 0);
    }
}

#[test]
fn a_list_is_left_alone_while_a_pop_or_a_push_is_under_way() {
    let fixture = Fixture::new(32);
    let length = fixture.refill();
    for change in [1, FREED - 1] {
        fixture.list().count.add(change);
        fixture.reclaim();
        assert_eq!(fixture.slots_in_use(), length);
        fixture.list().count.subtract(change);
    }
    fixture.reclaim();
    assert_eq!(fixture.slots_in_use(), 0);
    assert!(fixture.mutator.pop(fixture.bin).is_none());
}

#[test]
fn a_closed_gate_refuses_pops_and_pushes_and_changes_nothing() {
    let fixture = Fixture::new(32);
    let slot = fixture.allocate();
    let count = fixture.list().count.get();
    fixture.mutator.cache.gate.store(true, Relaxed);
    assert!(fixture.mutator.pop(fixture.bin).is_none());
    // SAFETY: the slot is of this bin, and unused.
    assert!(!unsafe { fixture.mutator.push(fixture.bin, 0, slot) });
    fixture.mutator.cache.gate.store(false, Relaxed);
    assert_eq!(fixture.list().count.get(), count);
}

#[test]
fn one_claim_fills_a_list_from_several_swept_spans() {
    let fixture = Fixture::new(64);
    let slots: Vec<_> = (0..8 * PAGE / 64).map(|_| fixture.allocate()).collect();
    fixture.mutator.flush(&mut fixture.locked.heap());
    {
        let mut heap = fixture.locked.heap();
        heap.mark_all(|_| true);
        for &slot in slots.iter().step_by(4) {
            Object::at(slot).unwrap().unmark();
        }
        heap.start_sweep(SweepScope::Young, Reuse::Worthwhile);
        while !heap.sweep(usize::MAX) {}
        assert_eq!(heap.died_young(), slots.len() / 4 * 64);
    }
    assert_eq!(fixture.slots_in_use(), slots.len() / 4 * 3);
    assert!(fixture.refill() >= PAGE / 64 / 4 * 3);
    let spans: BTreeSet<_> =
        fixture.list().stretches(fixture.bin).map(|stretch| stretch.first.span()).collect();
    assert!(spans.len() >= 3, "{spans:?}");
}

#[test]
fn large_objects_are_aligned_apart_and_zero_and_their_pages_are_used_again() {
    let fixture = Fixture::new(16);
    let mut heap = fixture.locked.heap();
    let mut live: Vec<Object> = Vec::new();
    let mut highest = [0; 2];
    for step in 0..2000usize {
        let (bytes, alignment) = (1 + step % 50 * 7919 % 50 * PAGE, PAGE << (step % 5));
        let (kind, contents, ceiling) = (fixture.bin.kind(), Contents::Zeros, Ceiling::Unlimited);
        let (start, unzeroed, _) =
            heap.allocate_large(LargeRequest { kind, bytes, alignment, contents, more: 0, ceiling }).unwrap();
        // SAFETY: the object is new, and has that many bytes.
        unsafe {
            unzeroed.clear();
            assert_eq!(((start + bytes - 1) as *mut u8).replace(1), 0);
        }
        assert!(start.is_multiple_of(alignment));
        assert!(live.iter().all(|other| other.range().end <= start || start + bytes <= other.start));
        live.push(Object::at(start).unwrap());
        highest[step / 1000] = highest[step / 1000].max(start);
        if live.len() > 20 {
            heap.free(live.swap_remove(step * step % 20));
        }
        if step % 100 == 0 {
            heap.release_down_to(0);
            heap.check();
        }
    }
    assert!(highest[1] < highest[0] + 200 * PAGE);
    for object in live {
        heap.free(object);
    }
}

#[test]
fn the_checks_notice_a_wrong_count_and_a_lost_slot() {
    let fixture = Fixture::new(48);
    let fails = || std::panic::catch_unwind(core::panic::AssertUnwindSafe(|| fixture.check())).is_err();
    let object = Object::at(fixture.allocate()).unwrap();
    fixture.list().count.add(2);
    assert!(fails());
    fixture.list().count.subtract(2);

    let mark_byte = &object.span().mark_bytes().each()[object.slot];
    let before = mark_byte.swap(crate::heap::mark_bytes::FREE, Relaxed);
    assert!(fails());
    mark_byte.store(before, Relaxed);
    assert!(!fails());
}
