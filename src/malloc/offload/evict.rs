//! Moving lost spans out of the heap, and keeping the lost blocks that stay from being swept.

use super::layout::Layout;
use super::ledger::{self, Extent, Place, Reachability, Unfreed};
use super::select::{Census, Criteria, FULL_EXTENT, Mixture};
use super::{DIRECTORY, IS_SUSPENDED, Offload, directories};
use crate::array::Array;
use crate::heap::space::{Page, SPACE};
use crate::heap::unaligned::MisalignedFilter;
use crate::heap::{Heap, Object};
use crate::malloc::slots;
use crate::roots::Source;
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::residence::TouchedBy;
use crate::sys::spill::{Contents, Spill};
use crate::threads::World;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// Nothing moves until this much is lost, so that most programs never write a file.
const LEAST_BATCH: usize = 8 << 20;
/// Live blocks move only if the lost bytes among them are more than this, and more than all the live ones.
const LEAST_SCATTERED: usize = 16 << 20;
/// Extents are moved out again once this much of them is back in memory.
const MOST_TOUCHED: usize = 16 << 20;
/// The most that one pause writes for that.
const MOST_REWRITTEN: usize = 256 << 20;
/// The shortest extent. It grows by as much for each [`MAPPINGS_PER_STEP`] mappings that the process has.
const SHORTEST_EXTENT: usize = 64 << 10;
const MAPPINGS_PER_STEP: usize = 1024;
/// Half of Linux's default limit. The rest is left to the program.
const MOST_MAPPINGS: usize = 32 << 10;
/// What the buffers of direct I/O are aligned to, at least.
const SECTOR: usize = 512;

/// The first slot of the span that begins at `start`.
fn first_slot(start: usize) -> Object {
    Object::slot_containing(start).expect("a span begins there")
}

/// Counts the blocks of every span that may leave the heap. Nothing is changed.
fn take_census(heap: &Heap) -> Result<Array<Census>, OutOfMemory> {
    let mut spans = Array::new();
    for span in heap.spans() {
        let pages = span.pages();
        let Range { start, end } = SPACE.addresses(pages.clone());
        let slot = first_slot(start);
        if slots::is_collected(slot.kind())
            && !slot.has_flag(Page::FINALIZABLE | Page::LINKED)
            && slot.size() <= ledger::LARGEST_SLOT
        {
            let (marked, unmarked) = heap.count_marks(span);
            spans.push(Census {
                start,
                end,
                live: marked * slot.size(),
                lost: unmarked * slot.size(),
                follows_extent: heap.is_withdrawn(pages.start - 1),
                precedes_extent: heap.is_withdrawn(pages.end),
            })?;
        }
    }
    Ok(spans)
}

/// Removes the spans that a thread may be in the middle of allocating from or freeing to, and the spans with a
/// guard region, which no list of mappings shows.
fn remove_busy(world: &World, spans: &mut Array<Census>) -> Option<()> {
    let mut remove = |address: usize| {
        let next = spans.partition_point(|span| span.end <= address);
        if let Some(span) = spans.get_mut(next).filter(|span| span.start <= address) {
            span.end = span.start;
        }
    };
    let locked = world.locked();
    for cache in locked.threads().stopped_caches(world) {
        cache.for_each_slot(|slot| remove(slot.start));
    }
    let mut remove_named = |source, range| {
        if matches!(source, Source::Registers(_) | Source::Stack(_) | Source::Protected) {
            // SAFETY: roots are readable while the world is stopped.
            for word in unsafe { memory::words(range) } {
                remove(word);
            }
        }
    };
    locked.roots().for_each(world, &locked.embedders(), &mut remove_named).ok()?;
    spans.retain(|span| span.len() > 0);
    Some(())
}

impl Offload {
    /// Moves what is worth it out of the heap, and marks every block that stays.
    pub(super) fn evict(&mut self, world: &World) {
        let locked = world.locked();
        if !IS_SUSPENDED.load(Relaxed) && !slots::shares_heap() {
            // Whatever goes wrong, the blocks only stay where they are.
            let _ = self.move_out(world);
            self.ledger.sort();
        }
        locked.heap().mark_all(slots::is_collected);
        self.remembered.sort_unstable();
        let mut last = 0;
        self.remembered.retain(|&mut target| {
            for extent in self.ledger.overlapping(target..target + 1) {
                extent.reachability = Reachability::Pinned;
            }
            core::mem::replace(&mut last, target) != target && Object::at(target).is_some()
        });
    }

    fn move_out(&mut self, world: &World) -> Option<()> {
        let mut spans = take_census(&world.locked().heap()).ok()?;
        let lost = |spans: &[Census]| spans.iter().map(|span| span.lost).sum::<usize>();
        if lost(&spans) < LEAST_BATCH {
            return None;
        }
        let live: usize = spans.iter().map(|span| span.live).sum();
        let mut layout = Layout::survey(world)?;
        if layout.has_io_ring {
            spans.retain(|span| {
                let slot = first_slot(span.start);
                !slot.is_large() && !slot.size().is_multiple_of(SECTOR)
            });
        }
        self.batches += 1;
        let chosen = DIRECTORY.borrow_mut(world.locked());
        let directories = directories(&chosen);
        let mut spill = Spill::new(&directories);
        self.move_extents(world, &mut spans, Mixture::OnlyLost, &mut layout, &mut spill);
        if lost(&spans) > LEAST_SCATTERED.max(live) && remove_busy(world, &mut spans).is_some() {
            self.move_extents(world, &mut spans, Mixture::MostlyLost, &mut layout, &mut spill);
        }
        if !layout.has_io_ring {
            self.move_out_again(&layout, &mut spill)?;
        }
        Some(())
    }

    /// Withdraws the extents that `spans` make up from the heap, and removes their spans from the list.
    fn move_extents(
        &mut self,
        world: &World,
        spans: &mut Array<Census>,
        mixture: Mixture,
        layout: &mut Layout,
        spill: &mut Spill,
    ) {
        let shortest = FULL_EXTENT.min(SHORTEST_EXTENT * (1 + layout.mappings / MAPPINGS_PER_STEP));
        let criteria = Criteria { mixture, shortest, alignment: memory::system_page() };
        let mut heap = world.locked().heap();
        let mut last_end = 0;
        for (census, members) in criteria.extents(spans) {
            let Census { start, end, .. } = census;
            if layout.mappings >= MOST_MAPPINGS || self.ledger.reserve(end).is_err() {
                break;
            }
            if !layout.can_replace(start..end) || self.remember_live(&heap, members, start..end).is_err() {
                continue;
            }
            // SAFETY: the mappings are plain, the world is stopped, and no device has these pages.
            let place = match unsafe { spill.save(start..end, Contents::Anonymous(&layout.residence)) } {
                Ok(()) => Place::File,
                Err(_) if census.live == 0 => Place::Memory,
                Err(_) => break,
            };
            let mut unfreed = Unfreed::default();
            for span in members {
                let slot = first_slot(span.start);
                self.ledger.describe(span.start..span.end, slot.size());
                for block in slot.span().objects() {
                    unfreed.add(block.range());
                }
                heap.withdraw_span(slot.span());
            }
            let reachability = if census.live == 0 { Reachability::Unreached } else { Reachability::Reached };
            let extent =
                Extent { start, end, place, reachability, last_used: self.batches, unfreed, touched: 0 };
            self.ledger.extents.push(extent).expect("the room is reserved");
            self.rewrite_credit = MOST_REWRITTEN.min(self.rewrite_credit + 2 * census.len());
            // The kernel joins a mapping to the one before it.
            if start != last_end {
                layout.mappings += 2;
            }
            last_end = end;
        }
        spans.retain(|span| Object::slot_containing(span.start).is_some());
    }

    /// Moves extents that the program has brought back into memory out again: first the unreached ones, and
    /// then the fuller ones. It writes at most twice what new extents have taken, however busy the program keeps them.
    fn move_out_again(&mut self, layout: &Layout, spill: &mut Spill) -> Option<()> {
        let (mut touched, mut spanned) = (0, 0);
        for extent in self.ledger.extents.iter().filter(|extent| extent.touched > 0) {
            touched += extent.touched;
            spanned += extent.range().len();
        }
        if touched < MOST_TOUCHED {
            return None;
        }
        for takes_reached in [false, true] {
            for index in 0..self.ledger.extents.len() {
                let extent = self.ledger.extents[index];
                let (range, is_reached) = (extent.range(), extent.reachability != Reachability::Unreached);
                let is_fuller = extent.touched * spanned.div_ceil(touched) >= range.len();
                let is_due = if is_reached { takes_reached && is_fuller } else { extent.touched > 0 };
                if !is_due || range.len() > self.rewrite_credit || !layout.can_replace(range.clone()) {
                    continue;
                }
                if is_reached {
                    let mut result = Ok(());
                    let remember = &mut |part| result = result.and(self.remember(part, range.clone()));
                    layout.residence.for_each_touched(range.clone(), TouchedBy::ThisProcess, remember);
                    result.ok()?;
                }
                // SAFETY: the mappings are plain, the world is stopped, and no device has these pages.
                unsafe { spill.save(range.clone(), Contents::Spilled) }.ok()?;
                self.ledger.extents[index].touched = 0;
                self.rewrite_credit -= range.len();
            }
        }
        Some(())
    }

    /// Calls [`Offload::remember`] on each marked block of the `spans` that make up `extent`.
    fn remember_live(
        &mut self,
        heap: &Heap,
        spans: &[Census],
        extent: Range<usize>,
    ) -> Result<(), OutOfMemory> {
        for span in spans.iter().filter(|span| span.live > 0) {
            for block in first_slot(span.start).span().objects() {
                if block.is_marked(heap.epoch) {
                    self.remember(block.range(), extent.clone())?;
                }
            }
        }
        Ok(())
    }

    /// Keeps what the words in `range` point to outside their own `extent`, at any alignment, since no collection will read them again.
    fn remember(&mut self, range: Range<usize>, extent: Range<usize>) -> Result<(), OutOfMemory> {
        let (window, mut result) = (SPACE.window(), Ok(()));
        let mut keep = |offset: usize| {
            let target = SPACE.address(0).wrapping_add(offset);
            if offset < window.len && !extent.contains(&target) {
                let start = Object::containing(target).map_or(target, |block| block.start);
                result = result.and(self.remembered.push(start));
            }
        };
        // SAFETY: the range lies in a block or is a readable part of an extent, and the world is stopped.
        unsafe {
            for word in memory::words(range.clone()) {
                keep(window.offset(word));
            }
            MisalignedFilter::new(window).for_each(range, |_, offset| keep(offset));
        }
        result
    }
}
