//! Freed blocks wait here, first in, first out, so that a late use of one meets poison and not a new block.

use super::local::Local;
use super::notes::{Block, State};
use super::{UnderLock, guard};
use crate::abi::malloc::slots;
use crate::heap::Object;
use crate::settings;
use crate::sys::array::Array;
use crate::sys::{SavedErrno, arch};

const DEFAULT_LIMIT: usize = 8 << 20;
const BATCH: usize = 64;
const BATCH_BYTES: usize = 32 << 10;

/// A slot, and how much memory it holds while it waits.
#[derive(Clone, Copy, Default)]
struct Inmate {
    start: usize,
    bytes: usize,
}

/// A thread's latest frees, which join the queue together. All zeros is an empty one.
pub struct Batch {
    len: usize,
    bytes: usize,
    inmates: [Inmate; BATCH],
}

struct Queue {
    /// Those from `first` on are waiting.
    inmates: Array<Inmate>,
    first: usize,
    bytes: usize,
    limit: usize,
}

static QUEUE: UnderLock<Queue> =
    UnderLock::new(Queue { inmates: Array::new(), first: 0, bytes: 0, limit: DEFAULT_LIMIT });

pub fn read_limit() {
    let limit = settings::read(c"TIDEMARK_QUARANTINE", "a size such as 65536, 512K or 64M", settings::size);
    QUEUE.lock().limit = limit.unwrap_or(DEFAULT_LIMIT);
}

/// Poisons a block and holds it back, and lets the oldest go if there are then too many.
///
/// # Safety
/// The program must have given the block up.
#[inline(always)]
pub unsafe fn admit(mut block: Block) {
    guard::poison_freed(&block);
    block.publish(block.note.with(State::Quarantined));
    let inmate = Inmate { start: block.object.start, bytes: block.object.size().min(2 * guard::MOST_POISON) };
    let Some(mut local) = Local::borrow() else { return exchange(&[inmate]) };
    let batch = &mut local.freed;
    batch.inmates[batch.len % BATCH] = inmate;
    (batch.len, batch.bytes) = (batch.len + 1, batch.bytes + inmate.bytes);
    if batch.len >= BATCH || batch.bytes >= BATCH_BYTES {
        batch.bytes = 0;
        let len = core::mem::take(&mut batch.len).min(BATCH);
        exchange(&batch.inmates[..len]);
    }
}

#[inline(never)]
fn exchange(mut arrivals: &[Inmate]) {
    let _errno = SavedErrno::save();
    let mut leavers = [Inmate::default(); 2 * BATCH];
    loop {
        let count = {
            let mut queue = QUEUE.lock();
            queue.join(core::mem::take(&mut arrivals));
            queue.leave(&mut leavers)
        };
        leavers[..count]
            .iter()
            .for_each(|inmate| (0..2).for_each(|line| arch::prefetch(inmate.start + 64 * line)));
        leavers[..count].iter().for_each(release);
        if count < leavers.len() {
            return;
        }
    }
}

fn release(inmate: &Inmate) {
    let Some(mut block) = Object::at(inmate.start).and_then(Block::of) else { return };
    if let Some(error) = guard::inspect(&block) {
        guard::report(error);
    }
    block.publish(block.note.with(State::Freed));
    // SAFETY: the program gave the block up before it was admitted.
    unsafe { slots::release(block.object) };
}

impl Queue {
    /// Without memory for the queue, the blocks stay in quarantine for good.
    fn join(&mut self, arrivals: &[Inmate]) {
        if self.first > self.inmates.len() / 2 {
            let (first, len) = (core::mem::take(&mut self.first), self.inmates.len());
            self.inmates.copy_within(first.., 0);
            self.inmates.truncate(len - first);
        }
        if self.inmates.extend_from_slice(arrivals).is_ok() {
            self.bytes += arrivals.iter().map(|inmate| inmate.bytes).sum::<usize>();
        }
    }

    /// Takes the oldest out until the rest are within the limit or `leavers` is full, and counts them.
    fn leave(&mut self, leavers: &mut [Inmate]) -> usize {
        let mut count = 0;
        while self.bytes > self.limit && count < leavers.len() {
            leavers[count] = self.inmates[self.first];
            self.bytes -= leavers[count].bytes;
            (self.first, count) = (self.first + 1, count + 1);
        }
        count
    }
}
