//! The sampled objects that have not been freed, and what they add up to.

use super::protocol::ONE_OBJECT;
use super::stacks::{StackIndex, Stacks};
use super::timeline::{Step, Timeline};
use crate::alloc::sampling;
use crate::collect::table::{Table, Verdict};
use crate::heap::Object;
use crate::heap::mark_bytes::MarkEpoch;
use crate::unwind::Frames;

/// Before a free of this size the resident size is read, so that the timeline shows a brief peak.
const NOTABLE: usize = 4 << 20;

/// What one sampled object stands for.
#[derive(Clone, Copy)]
pub struct Sample {
    pub stack: StackIndex,
    /// In units of [`ONE_OBJECT`].
    pub objects: u32,
    pub bytes: usize,
}

pub struct Ledger {
    /// The keys are inverted addresses, because the table keeps its latest key in this structure, which is a root.
    samples: Table<Sample>,
    pub stacks: Stacks,
    pub timeline: Timeline,
    /// The mark epoch in which the table's settled entries were found alive.
    epoch: Option<MarkEpoch>,
    /// Whether a sample was left out for lack of memory.
    pub is_incomplete: bool,
}

impl Ledger {
    pub const fn new() -> Self {
        Self {
            samples: Table::new(),
            stacks: Stacks::new(),
            timeline: Timeline::new(),
            epoch: None,
            is_incomplete: false,
        }
    }

    /// Adds an object that stands for this many `objects`, in units of [`ONE_OBJECT`].
    pub fn add(&mut self, object: Object, objects: usize, frames: Frames) -> Step {
        let bytes = object.size() * objects / ONE_OBJECT as usize;
        let added = self.stacks.intern(frames).and_then(|stack| {
            let sample = Sample { stack, objects: objects as u32, bytes };
            match self.samples.insert(!object.start, sample)? {
                Some(replaced) => self.stacks.subtract(replaced.stack, replaced.bytes),
                None => sampling::watch(object.start),
            }
            self.stacks.add(stack, objects, bytes);
            Ok(())
        });
        self.is_incomplete |= added.is_err();
        self.note_moment()
    }

    /// Follows a large object to its new size. It stays with the stack that allocated it.
    pub fn resize(&mut self, object: Object) {
        let Some(sample) = self.samples.touch(!object.start) else { return };
        let before = core::mem::replace(&mut sample.bytes, object.size());
        match object.size().checked_sub(before) {
            Some(growth) => self.stacks.add(sample.stack, 0, growth),
            None => self.stacks.subtract(sample.stack, before - object.size()),
        }
        self.note_moment();
    }

    pub fn remove(&mut self, start: usize) {
        let Some(sample) = self.samples.remove(!start) else { return };
        sampling::unwatch(start);
        if sample.bytes >= NOTABLE {
            self.timeline.measure();
        }
        self.stacks.subtract(sample.stack, sample.bytes);
        self.note_moment();
    }

    /// Removes the objects that the collection has left unmarked. A minor one looks only at new samples.
    pub fn sweep(&mut self, epoch: MarkEpoch) {
        if self.epoch.replace(epoch) != Some(epoch) {
            self.samples.unsettle();
        }
        self.samples.review(|key, sample| {
            let survives = |object: Object| object.is_marked(epoch) || !object.kind().traits().collected;
            if Object::at(!key).is_some_and(survives) {
                return Verdict::Settle;
            }
            self.stacks.subtract(sample.stack, sample.bytes);
            sampling::unwatch(!key);
            Verdict::Remove
        });
    }

    /// Each sample, after its object's address.
    pub fn samples(&self) -> impl Iterator<Item = (usize, Sample)> {
        self.samples.iter().map(|(key, sample)| (!key, sample))
    }

    pub fn note_moment(&mut self) -> Step {
        self.timeline.note(self.stacks.in_use())
    }
}
