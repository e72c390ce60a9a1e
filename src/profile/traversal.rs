//! Writes the roots of a snapshot, and the objects that they reach.
//!
//! A conservative scan finds stale copies of pointers, mostly on stacks. Were all roots equal, one such copy would
//! leave a global variable dominating nothing. So the roots of each [`Strength`] have a breadth-first traversal of
//! their own, strongest first. Nothing is kept but a bit for each granule, and the queues.

use super::encoder::Encoder;
use super::endings;
use super::protocol::{self, Strength};
use super::queue::Queue;
use crate::heap::Object;
use crate::heap::kind::Tracing;
use crate::inspect::{Failure, Graph, GraphNode, Label, NO_MEMORY, Scanner, Seen};
use crate::malloc::{Mode, slots};
use crate::mark::interior;
use crate::roots::Source;
use crate::sys::linux::file::File;
use crate::sys::print::Text;
use crate::sys::{WORD, arch, memory};
use crate::unwind::DEPOT;
use crate::unwind::modules::Site;
use core::ops::Range;

/// How many objects are taken from the queue at a time.
const BATCH: usize = 32;
/// How much of each object is fetched ahead of its turn.
const PREFETCHED_BYTES: usize = 256;

impl GraphNode for Object {
    #[inline(always)]
    fn of(object: Object) -> Option<Self> {
        Some(object)
    }

    #[inline(always)]
    fn object(&self) -> Object {
        *self
    }

    #[inline(always)]
    fn range(&self) -> Range<usize> {
        Object::range(*self)
    }
}

pub fn write(out: &mut Encoder, graph: &mut Graph) -> Result<(), Failure> {
    let mut traversal = Traversal {
        out,
        scanner: graph.scanner(),
        seen: graph.unseen::<Object>()?,
        queue: Queue::new(),
        seeds: 0,
        out_of_memory: false,
        origin: None,
        last_root: 0,
        last_object: 0,
    };
    let mut targets = [const { Queue::new() }; Strength::ALL.len()];
    graph.for_each_root(&mut |label, at, object: Object| {
        let is_doubtful = at.is_some_and(|at| is_doubtful(label, at, object));
        let strength = if is_doubtful { Strength::Doubtful } else { strength_of(label) };
        traversal.write_root(Origin::of(label), strength, at.and_then(|at| site_of(label, at)), object);
        traversal.out_of_memory |= targets[strength as usize].push(object.start).is_err();
    })?;
    // An object that is never collected is a root, unless it is from `malloc`: then it needs one.
    let is_from_malloc = |object: Object| Mode::current() != Mode::Unstarted && slots::is_kept(object);
    for (strength, mut targets) in Strength::ALL.into_iter().zip(targets) {
        if matches!(strength, Strength::Implicit | Strength::Lost) {
            graph.for_each_uncollected(|object| match (strength, is_from_malloc(object)) {
                (Strength::Implicit, false) => traversal.adopt(Origin::Uncollectable, strength, object),
                (Strength::Lost, true)
                    if !traversal.seen.contains(object) && !endings::is_record_of_handler(object) =>
                {
                    // What a lost block points to should hang from it, and not be a root too.
                    traversal.adopt(Origin::Lost, strength, object);
                    traversal.write_wave(strength);
                }
                _ => {}
            });
        }
        while let Some(object) = targets.pop().and_then(Object::at) {
            traversal.seeds += usize::from(traversal.discover(object));
        }
        traversal.write_wave(strength);
    }
    if traversal.out_of_memory { Err(NO_MEMORY) } else { Ok(()) }
}

fn strength_of(label: Label) -> Strength {
    match label {
        Label::Range(Source::Data | Source::ThreadLocals(_) | Source::Registered) => Strength::Variable,
        Label::Range(_) | Label::Pushed => Strength::Transient,
        Label::Tables | Label::Ignored | Label::Uncollectable => Strength::Implicit,
    }
}

/// The place of a pointer, if the reader can find the name of a variable or a mapping from it.
fn site_of(label: Label, at: usize) -> Option<Site> {
    match label {
        Label::Range(Source::Data | Source::Registered) => {
            let module = DEPOT.lock().modules.containing(at);
            Some(module.map_or(Site::outside_modules(at), |module| module.site(at)))
        }
        Label::Range(Source::Mapping) => Some(Site::outside_modules(at)),
        _ => None,
    }
}

/// Whether the word at `at`, which leads to `object`, is of the sort that an integer or a stale cursor would be.
fn is_doubtful(label: Label, at: usize, object: Object) -> bool {
    let Label::Range(Source::Data | Source::Stack(_) | Source::Registers(_) | Source::Fiber) = label else {
        return false;
    };
    // SAFETY: the word has just been read as a root, and the world is still stopped.
    let word = usize::from_ne_bytes(unsafe { memory::peek(at) });
    let offset = word.wrapping_sub(object.start);
    // A few low bits are a tag. So are any high ones, which put the word beyond the object.
    (WORD..object.size()).contains(&offset) && !interior::is_allowed(offset)
}

/// Whether most objects lie so far from the one before that the heap's tables for them are not in the cache either.
fn is_scattered(objects: impl Iterator<Item = Object> + Clone) -> bool {
    const FAR: usize = 16 << 20;
    let jumps = objects.clone().zip(objects.skip(1));
    let votes: isize = jumps.map(|(from, to)| if from.start.abs_diff(to.start) > FAR { 1 } else { -1 }).sum();
    votes > 0
}

/// What a root is called in the profile.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Labelled(Label),
    Uncollectable,
    Lost,
}

impl Origin {
    fn of(label: Label) -> Self {
        match label {
            // The reader has no use for the difference, and a pointer is often in both.
            Label::Range(Source::Registers(thread)) => Self::Labelled(Label::Range(Source::Stack(thread))),
            _ => Self::Labelled(label),
        }
    }

    fn write(self, out: &mut Encoder) {
        let (name, thread) = match self {
            Self::Labelled(label) => (label.name(), label.thread()),
            Self::Uncollectable => (c"uncollectable objects", None),
            Self::Lost => (c"nothing (lost without being freed)", None),
        };
        out.number(protocol::SOURCE);
        out.text(name.to_bytes());
        out.number(thread.unwrap_or(0) as u64);
        let mut buffer = [0; 32];
        let path = |thread| Text::<48>::format(format_args!("/proc/self/task/{thread}/comm"));
        let file = thread.and_then(|thread| File::open(path(thread).as_c_str()));
        out.text(file.and_then(|file| file.read(&mut buffer)).unwrap_or_default().trim_ascii_end());
    }
}

struct Traversal<'a> {
    out: &'a mut Encoder,
    scanner: Scanner,
    seen: Seen,
    /// The objects that have been discovered and not yet written.
    queue: Queue,
    /// How many objects the roots have put into the queue, for the next wave.
    seeds: usize,
    out_of_memory: bool,
    origin: Option<Origin>,
    last_root: usize,
    last_object: usize,
}

impl Traversal<'_> {
    fn write_root(&mut self, origin: Origin, strength: Strength, site: Option<Site>, object: Object) {
        if self.origin.replace(origin) != Some(origin) {
            origin.write(self.out);
        }
        self.out.number(protocol::ROOT);
        self.out.site(site.unwrap_or(Site::outside_modules(0)));
        self.out.number(strength as u64);
        self.out.distance(self.last_root, object.start);
        self.last_root = object.start;
    }

    /// Gives an object a root, unless it has been reached.
    fn adopt(&mut self, origin: Origin, strength: Strength, object: Object) {
        if self.discover(object) {
            self.write_root(origin, strength, None, object);
            self.seeds += 1;
        }
    }

    /// Returns whether the object is new, and has joined the queue.
    #[inline(always)]
    fn discover(&mut self, object: Object) -> bool {
        if !self.seen.insert(object) {
            return false;
        }
        arch::prefetch(object.start);
        let is_queued = self.queue.push(object.start).is_ok();
        self.out_of_memory |= !is_queued;
        is_queued
    }

    /// Writes the seeds, and all that they lead to. It takes several objects at a time, and fetches their memory
    /// first, so that the cache misses overlap.
    fn write_wave(&mut self, strength: Strength) {
        if self.seeds == 0 {
            return;
        }
        self.out.number(protocol::WAVE);
        self.out.number(strength as u64);
        self.out.size(core::mem::take(&mut self.seeds));
        let mut batch = [None; BATCH];
        while !self.out.has_failed() && !self.queue.is_empty() {
            let mut len = 0;
            while len < BATCH
                && let Some(start) = self.queue.pop()
            {
                let object = Object::slot_containing(start).expect("the world is stopped");
                arch::prefetch_range(object.start, object.size().min(PREFETCHED_BYTES));
                batch[len] = Some(object);
                len += 1;
            }
            let objects = batch[..len].iter().flatten().copied();
            if len == BATCH && is_scattered(objects.clone()) {
                self.prefetch_targets(objects.clone());
            }
            for object in objects {
                self.write_object(object);
            }
        }
    }

    /// Fetches what the heap and `seen` know of the objects' first targets.
    fn prefetch_targets(&self, objects: impl Iterator<Item = Object>) {
        let (mut targets, mut len) = ([0; 8 * BATCH], 0);
        let is_plain =
            |object: &Object| !object.is_large() && matches!(object.kind().traits().tracing, Tracing::Words);
        for object in objects.filter(is_plain) {
            for at in object.range().step_by(WORD).take(PREFETCHED_BYTES / WORD) {
                // SAFETY: the scanner would read this word of the object too.
                let word = unsafe { memory::peek(at) };
                if let Some(page) = Object::page_at(word)
                    && len < targets.len()
                {
                    arch::prefetch(memory::range_of(page).start);
                    targets[len] = word;
                    len += 1;
                }
            }
        }
        for target in targets[..len].iter().filter_map(|&word| Object::slot_containing(word)) {
            target.prefetch_mark();
            self.seen.prefetch(target);
        }
    }

    #[inline(always)]
    fn write_object(&mut self, object: Object) {
        let start = object.start;
        self.out.distance(self.last_object, start);
        self.out.size(object.size().div_ceil(crate::heap::GRANULE));
        self.last_object = start;
        let (mut last_target, mut children) = (start, 0);
        self.scanner.for_each_edge(object, &mut |_, target| {
            if target.start == last_target || target.start == start {
                return;
            }
            last_target = target.start;
            if self.discover(target) {
                children += 1;
            } else {
                self.out.number(2 * super::encoder::distance(start, target.start));
            }
        });
        self.out.number(2 * children + 1);
    }
}
