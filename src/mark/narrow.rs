//! Marking a narrow frontier, one object at a time.
//!
//! In lists, the time goes to a chain of loads that each wait for the last. This loop keeps that chain short:
//! all that the page table says feeds only branches, which the processor predicts and runs past. The few objects
//! that wait are in a queue, and are prefetched as they enter it, so the chains of several lists overlap
//! whichever field holds the link (Cher, Hosking and Vijaykumar, 2004).

use super::Work;
use super::filter::{self, Filter};
use super::lookahead::{self, NEAR, Stride};
use super::lookup::Lookup;
use super::marker::Marker;
use super::queue::{MOST_CANDIDATES, Queue, Waiting};
use super::special::call_work;
use crate::heap::entry::Target;
use crate::heap::second_pass::{self, SecondPass};
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::{GRANULE, bitmap, unaligned};
use core::mem::MaybeUninit;

/// A frontier of at most this many entries is narrow. It stays so until it has [`WIDE`] entries.
pub const NARROW: usize = 56;
const WIDE: usize = 96;
/// Objects up to this size are scanned without a filter.
pub const SHORT: usize = 128;

/// Estimates the work of fetching the objects of a burst, from whether the last one lay near an earlier one.
/// `width` objects were waiting when the burst began.
fn fetch_work(queue: &Queue, width: usize) -> Work {
    let Some((last, earlier)) = queue.taken().split_last() else { return Work::ZERO };
    let is_near = |other: &Waiting| other.start.abs_diff(last.start) < NEAR;
    let mut each = Work::FETCH;
    if !earlier.iter().rev().any(is_near) {
        // The misses of all that is queued overlap.
        each += Work::MISS / queue.waiting().len().max(width);
    }
    each * queue.taken().len()
}

impl Marker {
    /// Prepares a stack for being halved. The frontier of a few lists repeats itself, so that one way of halving it
    /// may never part two of them.
    pub(super) fn shuffle_narrow_frontier(&mut self) {
        if self.stack.len() <= NARROW {
            for last in 1..self.stack.len() {
                self.stack.swap(last, self.random.below(last + 1));
            }
        }
    }

    /// Traces from a stack of at most [`NARROW`] entries, until the frontier is empty or wide, or the marker's
    /// work reaches `until`. What is left of the frontier is then on the stack.
    ///
    /// # Safety
    /// The processor must have the filter's instructions.
    #[inline(never)]
    pub(super) unsafe fn trace_narrow<F: Filter, const RESTRICTED: bool>(&mut self, until: Work) {
        let lookup = Lookup::new(self.epoch);
        let mut buffer = [const { MaybeUninit::uninit() }; _];
        let mut queue = Queue::new(&mut buffer);
        assert!(self.stack.len() <= NARROW);
        for &entry in self.stack.iter().filter(|&&entry| lookup.is_current(entry)) {
            // SAFETY: a burst is longer than a narrow frontier.
            unsafe { queue.push(entry, lookup.window().base + entry.offset()) };
        }
        self.stack.clear();

        while (1..WIDE).contains(&queue.waiting().len()) && self.report.work < until && self.stack.is_empty()
        {
            queue.rewind();
            let width = queue.waiting().len();
            if !second_pass::is_on() && !self.follows_gaps {
                if lookup.window().mask == usize::MAX {
                    trace_short::<GRANULE, RESTRICTED, false>(&mut queue, lookup);
                    trace_short::<SHORT, RESTRICTED, false>(&mut queue, lookup);
                } else {
                    trace_short::<SHORT, RESTRICTED, true>(&mut queue, lookup);
                }
                trace_bitmapped::<RESTRICTED>(&mut queue, lookup);
                self.report.work += short_work(queue.taken().iter().map(|object| object.like.bytes()).sum());
            }
            // SAFETY: the caller has checked the processor.
            let set_aside = unsafe {
                F::compiled(
                    #[inline(always)]
                    || self.trace_mixed::<F, RESTRICTED>(&mut queue, lookup, until),
                )
            };
            if let Some(object) = set_aside {
                self.trace_special(&[object.entry()]);
            }
            self.report.work += fetch_work(&queue, width);
        }
        self.follows_gaps = lookahead::has_gaps(queue.taken());
        for object in queue.waiting() {
            self.push(object.entry());
        }
    }

    /// Traces small objects of any sort to the end of the burst. Returns early with an entry that needs more.
    ///
    /// # Safety
    /// The processor must have the filter's instructions.
    #[inline(always)]
    unsafe fn trace_mixed<F: Filter, const RESTRICTED: bool>(
        &mut self,
        queue: &mut Queue,
        lookup: Lookup,
        until: Work,
    ) -> Option<Waiting> {
        let window = lookup.window();
        let second_pass = SecondPass::if_on(window);
        let allowance = until.saturating_sub(self.report.work);
        let (permit, scratch, follows_gaps) = (self.permit, self.scratch(), self.follows_gaps);
        let mut spent = Work::ZERO;
        let mut stride = Stride::new();
        let mut tracer = Tracer::new(self);
        let set_aside = queue.in_registers(
            #[inline(always)]
            |queue| {
                while let Some(object) = queue.pop_if(|_| spent < allowance) {
                    let bytes = object.like.bytes();
                    let slot = object.start..object.start + bytes;
                    if follows_gaps {
                        lookahead::prefetch_across_gaps(slot.start);
                    }
                    // SAFETY: the queue holds marked objects, and has room for `MOST_CANDIDATES`. The scratch has
                    // room for any object's. The heap is readable from the unused page at its start. Filters and
                    // tracers pass only offsets in the heap, and the caller has checked the processor.
                    unsafe {
                        if object.like.has_bitmap() && second_pass.is_none() {
                            spent += short_work(bytes);
                            queue.visit_listed_words::<RESTRICTED>(lookup, slot);
                            continue;
                        }
                        if object.like.is_special() {
                            if object.like.has_bitmap() {
                                bitmap::trace_slot(slot, &mut tracer);
                            } else if object.like.target() == Target::Traced
                                && let kind = lookup.kind_at(object.start - window.base)
                                && permit.covers(kind)
                            {
                                tracer.visit_object(kind, slot.clone(), slot);
                            } else {
                                return Some(object);
                            }
                            spent += call_work(bytes);
                            for &offset in tracer.take_up_to(MOST_CANDIDATES) {
                                queue.visit::<RESTRICTED>(lookup, offset);
                            }
                            continue;
                        }
                        if bytes <= SHORT {
                            spent += short_work(bytes);
                            queue.visit_words::<RESTRICTED>(lookup, object.start, bytes);
                        } else {
                            stride.prefetch_ahead(slot.start, bytes);
                            let candidates =
                                filter::gathered(scratch, F::new(window).keep(slot.start, bytes, scratch));
                            spent += Work::from_bytes(bytes);
                            if candidates.len() > MOST_CANDIDATES {
                                tracer.sink().offsets(candidates, Reach::AsInHeap);
                            } else {
                                spent += Work::LOOKUP * candidates.len();
                                for &offset in candidates {
                                    queue.visit::<RESTRICTED>(lookup, offset);
                                }
                            }
                        }
                        if let Some(pass) = &second_pass {
                            scan_again(pass, slot.start, bytes, tracer.sink());
                        }
                    }
                }
                None
            },
        );
        drop(tracer);
        self.report.work += spent;
        set_aside
    }
}

/// Does the second pass over an object. Inlined, it would take registers from the programs that need none.
///
/// # Safety
/// The bytes must be those of a slot.
#[inline(never)]
unsafe fn scan_again(pass: &SecondPass, start: usize, bytes: usize, sink: &mut dyn Sink) {
    // SAFETY: a slot is readable with its overlap, and the pass gives only offsets in the heap.
    unsafe {
        pass.for_each(unaligned::with_overlap(start)..start + bytes, |_, offset| {
            sink.offsets(&[offset], Reach::AsInHeap);
        });
    }
}

/// The work of scanning short objects, about half of whose words are taken to be pointers.
fn short_work(bytes: usize) -> Work {
    Work::from_bytes(2 * bytes)
}

/// Traces plain objects of up to `MOST` bytes to the end of the burst, or to the first other object. Most bursts have
/// no other, and a loop that calls nothing keeps its values in registers.
#[inline(never)]
fn trace_short<const MOST: usize, const RESTRICTED: bool, const MASKED: bool>(
    queue: &mut Queue,
    lookup: Lookup,
) {
    const { assert!(MOST <= SHORT) };
    let lookup = if MASKED { lookup } else { lookup.without_mask() };
    queue.in_registers(|queue| {
        while let Some(object) = queue.pop_if(|object| object.like.header() <= MOST) {
            lookahead::prefetch_older_cell(object.start);
            // SAFETY: only a plain entry has so small a header, and a short object has few enough words.
            unsafe {
                if MOST == GRANULE || object.like.header() == GRANULE {
                    // Pairs get code with no inner loop.
                    queue.visit_words::<RESTRICTED>(lookup, object.start, GRANULE);
                } else {
                    queue.visit_words::<RESTRICTED>(lookup, object.start, object.like.header());
                }
            }
        }
    });
}

/// Does what [`trace_short`] does, for objects that end with their bitmaps.
#[inline(never)]
fn trace_bitmapped<const RESTRICTED: bool>(queue: &mut Queue, lookup: Lookup) {
    queue.in_registers(|queue| {
        while let Some(object) = queue.pop_if(|object| object.like.has_bitmap()) {
            lookahead::prefetch_older_cell(object.start);
            // SAFETY: the entry names a slot, and the pop has left room.
            unsafe {
                queue.visit_listed_words::<RESTRICTED>(
                    lookup,
                    object.start..object.start + object.like.bytes(),
                )
            };
        }
    });
}
