//! Freed blocks wait here, first in, first out, before their slots are used again.
//!
//! So a late use of one meets poison and not a new block. And a pointer that still dangles does not come to
//! name the next block of that size, whose leak it would hide.

use super::guard;
use super::local::Local;
use super::notes::{self, Block, State};
use crate::array::Array;
use crate::heap::Object;
use crate::lock::LockCell;
use crate::malloc::slots;
use crate::settings;
use crate::sys::{SavedErrno, arch};

const GUARDED_LIMIT: usize = 8 << 20;
/// Without poison a short wait does most of the good, and this much stays in the processor's cache.
pub const UNGUARDED_LIMIT: usize = 128 << 10;
const BATCH: usize = 64;
const BATCH_BYTES: usize = 32 << 10;

/// A slot, and how much memory it holds while it waits.
#[derive(Clone, Copy, Default)]
struct QuarantinedBlock {
    start: usize,
    bytes: usize,
}

/// A thread's dealings with the queue, which it has a batch at a time. All zeros is an empty one.
pub struct Batch {
    len: usize,
    bytes: usize,
    arrivals: [QuarantinedBlock; BATCH],
    /// The blocks that the thread took out of the queue last time. Their memory is cold, so each free prefetches one.
    leaving: usize,
    leavers: [QuarantinedBlock; BATCH],
}

struct Queue {
    /// The blocks from `first` on are waiting.
    blocks: Array<QuarantinedBlock>,
    first: usize,
    bytes: usize,
    limit: usize,
}

static QUEUE: LockCell<Queue> =
    LockCell::new(Queue { blocks: Array::new(), first: 0, bytes: 0, limit: UNGUARDED_LIMIT });

pub fn read_limit() {
    let limit = settings::read(c"TIDEMARK_QUARANTINE", "a size such as 65536, 512K or 64M", settings::size);
    QUEUE.lock().limit = limit.unwrap_or(GUARDED_LIMIT);
}

/// Holds a block back, and lets the oldest go if there are then too many.
///
/// # Safety
/// The program must have given the block up.
#[inline(always)]
pub unsafe fn admit<const GUARDED: bool>(mut block: Block) {
    if GUARDED {
        guard::poison_freed(&block);
        block.publish(block.note.with(State::Quarantined));
    }
    let entry = QuarantinedBlock {
        start: block.object.start,
        bytes: block.object.size().min(2 * guard::MOST_POISON),
    };
    let Some(mut local) = Local::borrow() else {
        return release_all(exchange(&[entry], &mut [entry]));
    };
    let batch = &mut local.freed;
    let (index, next) = (batch.len % BATCH, batch.leavers[batch.len % BATCH]);
    if GUARDED {
        notes::prefetch(next.start);
        for offset in [0, next.bytes.min(128) / 2, next.bytes.saturating_sub(1)] {
            arch::prefetch(next.start + offset);
        }
    }
    batch.arrivals[index] = entry;
    batch.len += 1;
    batch.bytes += entry.bytes;
    if batch.len >= BATCH || batch.bytes >= BATCH_BYTES {
        batch.hand_in();
    }
}

impl Batch {
    #[inline(never)]
    fn hand_in(&mut self) {
        let (len, leaving) = (core::mem::take(&mut self.len), core::mem::take(&mut self.leaving));
        self.bytes = 0;
        release_all(&self.leavers[..leaving]);
        self.leaving = exchange(&self.arrivals[..len], &mut self.leavers).len();
    }
}

/// Adds to the queue, and brings it back within its limit. Returns the last to leave, which the caller releases.
fn exchange<'a>(
    mut arrivals: &[QuarantinedBlock],
    leavers: &'a mut [QuarantinedBlock],
) -> &'a [QuarantinedBlock] {
    let _errno = SavedErrno::save();
    loop {
        let mut queue = QUEUE.lock();
        queue.join(core::mem::take(&mut arrivals));
        let count = queue.leave(leavers);
        // A little too much can wait for the next batch.
        if queue.bytes <= queue.limit.saturating_add(BATCH_BYTES) {
            return &leavers[..count];
        }
        drop(queue);
        release_all(&leavers[..count]);
    }
}

#[inline(always)]
fn release_all(blocks: &[QuarantinedBlock]) {
    for block in blocks {
        release(block);
    }
}

#[inline(always)]
fn release(entry: &QuarantinedBlock) {
    let Some(mut block) = Object::slot_containing(entry.start).and_then(Block::of) else { return };
    if block.note.is(State::Quarantined) {
        if let Some(error) = guard::inspect(&block) {
            guard::report(error);
        }
        block.publish(block.note.with(State::Freed));
    }
    // SAFETY: the program gave the block up before it was admitted.
    unsafe { slots::release(block.object) };
}

impl Queue {
    /// Without memory for the queue, the blocks stay in quarantine for good.
    fn join(&mut self, arrivals: &[QuarantinedBlock]) {
        if self.first > self.blocks.len() / 2 {
            let (first, len) = (core::mem::take(&mut self.first), self.blocks.len());
            self.blocks.copy_within(first.., 0);
            self.blocks.truncate(len - first);
        }
        if self.blocks.extend_from_slice(arrivals).is_ok() {
            self.bytes += arrivals.iter().map(|entry| entry.bytes).sum::<usize>();
        }
    }

    /// Takes the oldest out until the rest are within the limit or `leavers` is full, and counts them.
    fn leave(&mut self, leavers: &mut [QuarantinedBlock]) -> usize {
        let mut count = 0;
        while self.bytes > self.limit && count < leavers.len() {
            leavers[count] = self.blocks[self.first];
            self.bytes -= leavers[count].bytes;
            self.first += 1;
            count += 1;
        }
        count
    }
}
