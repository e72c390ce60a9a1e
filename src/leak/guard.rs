//! Red zones and poison, and the heap errors that they reveal.
//!
//! A guarded block has known bytes on both sides, and a freed one is filled with others. Nothing watches
//! the program's writes, so damage shows when the block is freed, when it leaves the quarantine, or at a
//! check. No word made of these bytes points into the heap.

use super::notes::{Block, State};
use super::report::{Entry, ErrorKind, HeapError, Reason};
use crate::heap::Object;
use crate::leak::terms::Function;
use crate::malloc::slots;
use crate::sys::SavedErrno;
use crate::sys::memory::{self, peek};
use crate::sys::residence::{Residence, TouchedBy};
use crate::unwind::{self, SharedMap, StackId};
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

/// The size of the red zone before a block, and the least of the one after it.
pub const ZONE: usize = 16;
const WIDEST_ZONE: usize = 256;
/// Poison for a whole large block would make the system give it memory that the program may never touch.
pub const MOST_POISON: usize = 1 << 20;

const RED: u8 = 0xfa;
const FRESH: u8 = 0xbe;
const FREED: u8 = 0xde;

/// The status that the reporter asked for after an error, or zero.
pub static STATUS: AtomicU8 = AtomicU8::new(0);

#[inline(always)]
fn zones(block: &Block) -> [Range<usize>; 2] {
    let Range { start, end } = block.range();
    [start - ZONE..start, end..block.object.range().end.min(end + WIDEST_ZONE)]
}

/// Fills the red zones of a block that is the caller's.
#[inline(always)]
pub fn arm(block: &Block) {
    for zone in zones(block) {
        // SAFETY: the zone lies in the block's slot.
        unsafe { slots::fill(zone, RED) };
    }
}

/// Poisons a block that is the caller's, from `offset` on.
#[inline(always)]
pub fn poison_fresh(block: &Block, offset: usize) {
    let (start, end) = (block.start() + offset, block.range().end);
    // SAFETY: the range lies in the block.
    unsafe { slots::fill(start.min(end)..end.min(start + MOST_POISON), FRESH) };
}

/// The whole pages of a large block that are given back to the system instead of being poisoned.
#[inline(always)]
fn unpoisoned(block: &Range<usize>) -> Range<usize> {
    if block.len() < 2 * MOST_POISON {
        return block.end..block.end;
    }
    let page = memory::system_page();
    (block.start + MOST_POISON).next_multiple_of(page)..block.end / page * page
}

/// Poisons a block that the program has freed.
#[inline(always)]
pub fn poison_freed(block: &Block) {
    let range = block.range();
    let pages = unpoisoned(&range);
    // SAFETY: the program has given up these bytes.
    unsafe {
        slots::fill(range.start..pages.start, FREED);
        if !pages.is_empty() {
            let _errno = SavedErrno::save();
            slots::fill(pages.end..range.end, FREED);
            if !memory::release(pages.clone()) {
                slots::fill(pages, 0);
            }
        }
    }
}

/// The address of the first byte of a part of a slot that is not `byte`.
#[inline(always)]
fn first_other(range: Range<usize>, byte: u8) -> Option<usize> {
    let pattern = u128::from_ne_bytes([byte; 16]);
    // SAFETY: the heap is readable.
    let differs = |at: usize| unsafe { (at as *const u128).read_unaligned() } ^ pattern;
    let whole = range.len() >= 16
        && (range.start..range.end - 16)
            .step_by(16)
            .fold(differs(range.end - 16), |sum, at| sum | differs(at))
            == 0;
    // SAFETY: each byte lies in a slot, which is readable.
    if whole { None } else { range.into_iter().find(|&at| unsafe { peek::<u8>(at) } != byte) }
}

/// The first damaged byte of a block's red zones.
#[inline(always)]
pub fn damage(block: &Block) -> Option<usize> {
    let [before, after] = zones(block);
    first_other(after, RED).or_else(|| first_other(before, RED))
}

/// The error that a look at a live or quarantined block reveals.
#[inline(always)]
pub fn inspect(block: &Block) -> Option<HeapError> {
    if block.note.is(State::Live) {
        return damage(block).map(|address| error(ErrorKind::Overflow, address, block, None));
    }
    let range = block.note.is(State::Quarantined).then(|| block.range())?;
    let pages = unpoisoned(&range);
    let mut written = first_other(range.start..pages.start, FREED);
    if !pages.is_empty() {
        let _errno = SavedErrno::save();
        Residence::open().for_each_touched(pages.clone(), TouchedBy::ThisProcess, &mut |part| {
            written = written.or_else(|| first_other(part, 0))
        });
        written = written.or_else(|| first_other(pages.end..range.end, FREED));
    }
    written.or_else(|| damage(block)).map(|address| error(ErrorKind::WriteAfterFree, address, block, None))
}

/// Reports what is wrong with a block that `function` is freeing.
#[inline(always)]
pub fn inspect_at_free(block: &Block, function: Function, stack: StackId) {
    let (place, allocated) = ((block.start(), block.size()), block.note.stack);
    let found = move |kind, address| {
        report(HeapError { kind, address, block: Some(place), stacks: [Some(stack), None, Some(allocated)] })
    };
    slots::unprotect(block.object);
    if !block.note.is_released_by(function) && function != Function::Other && !ALLOWS_MISMATCH.load(Relaxed) {
        found(ErrorKind::MismatchedFree, block.start());
    }
    if let Some(address) = damage(block) {
        found(ErrorKind::Overflow, address);
        arm(block);
    }
}

/// Reports a free of something that is no live block. If the program plainly meant one, returns that instead.
#[cold]
pub fn explain_bad_free(address: usize, function: Function, stack: StackId) -> Option<Block> {
    let block = Object::slot_containing(address).filter(|&slot| slots::is_tracked(slot)).and_then(Block::of);
    let Some(block) = block.filter(|block| !block.note.is(State::Unused)) else {
        report(HeapError {
            kind: ErrorKind::InvalidFree,
            address,
            block: None,
            stacks: [Some(stack), None, None],
        });
        return None;
    };
    // `new[]` keeps a count before objects that have destructors, and only `delete[]` steps back over it.
    let counted = match address.wrapping_sub(block.start()) as isize {
        8 | 16 => block.note.is_released_by(Function::DeleteArray) && function == Function::Delete,
        -8 | -16 => !block.note.is_released_by(Function::DeleteArray) && function == Function::DeleteArray,
        _ => false,
    };
    if counted && block.note.is(State::Live) {
        return Some(block);
    }
    let twice = !block.note.is_live() && address == block.start();
    report(error(
        if twice { ErrorKind::DoubleFree } else { ErrorKind::InvalidFree },
        address,
        &block,
        Some(stack),
    ));
    None
}

#[inline(always)]
pub fn error(kind: ErrorKind, address: usize, block: &Block, detected: Option<StackId>) -> HeapError {
    let freed = (!block.note.is_live()).then(|| block.freed_by());
    HeapError {
        kind,
        address,
        block: Some((block.start(), block.size())),
        stacks: [detected, freed, Some(block.note.stack)],
    }
}

/// Whether no error of this kind with these stacks has been met before.
fn is_new(error: &HeapError) -> bool {
    static MET: SharedMap<1> = SharedMap::new();
    let stacks = error.stacks.map(|stack| stack.map_or(usize::MAX, |stack| stack.0 as usize));
    let key = stacks.into_iter().fold(unwind::mix(1, error.kind as usize + 2), unwind::mix) | 1;
    let _turn = crate::lock::lock();
    let new = MET.get(key).is_none();
    if new {
        // Without memory it is only reported again.
        let _ = MET.insert(key, [1]);
    }
    new
}

/// Sends an error at once, since the program may not live to its end.
#[cold]
pub fn report(error: HeapError) {
    let _errno = SavedErrno::save();
    if is_new(&error) {
        let mut record = super::triggers::new_record(Reason::Error);
        record.add(Entry::Error(error));
        STATUS.fetch_max(record.deliver().status, Relaxed);
    }
}

static ALLOWS_MISMATCH: AtomicBool = AtomicBool::new(false);

/// Stops reporting blocks that are freed by the wrong one of `free`, `delete` and `delete[]`.
pub fn allow_mismatched_frees() {
    ALLOWS_MISMATCH.store(true, Relaxed);
}
