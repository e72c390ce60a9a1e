//! Writes a snapshot: the ledger, the roots, and the objects that they reach.
//!
//! The world stays stopped for one traversal, which writes each object as it is met. Nothing is kept but a bit for
//! each granule and the worklist.

use super::LEDGER;
use super::encoder::{Encoder, distance};
use super::ledger::Ledger;
use super::protocol::{self, Strength};
use crate::alloc::sampling;
use crate::array::Array;
use crate::heap::Object;
use crate::inspect::{
    self, CallerFrame, Failure, Graph, GraphNode, Label, NO_MEMORY, RootKind, Scanner, Seen,
};
use crate::malloc::{Mode, slots};
use crate::mark::interior;
use crate::sys::linux::file::File;
use crate::sys::linux::procfs;
use crate::sys::print::Text;
use crate::sys::{self, WORD, arch, memory};
use crate::unwind::modules::{Modules, Site};
use crate::unwind::{self, DEPOT};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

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

/// Writes all of a snapshot. If the graph cannot be read, it says why, and still has the totals of the stacks.
pub fn write(out: &mut Encoder, occasion: &str, caller_frame: Option<&CallerFrame>) {
    unwind::list_modules();
    let began = LEDGER.lock().timeline.elapsed();
    let mut has_ledger = false;
    let searched = inspect::with_graph(caller_frame, |graph| {
        write_ledger(out, occasion);
        has_ledger = true;
        write_graph(out, graph)
    });
    if !has_ledger {
        write_ledger(out, occasion);
    }
    if let Err(why) = searched {
        out.number(protocol::NOTE);
        out.text(
            Text::<256>::format(format_args!("what is alive is not known: {why}")).as_c_str().to_bytes(),
        );
    }
    out.number(protocol::END);
    out.duration(LEDGER.lock().timeline.elapsed().saturating_sub(began));
}

fn write_ledger(out: &mut Encoder, occasion: &str) {
    let (mut ledger, depot) = (LEDGER.lock(), DEPOT.lock());
    ledger.timeline.measure();
    ledger.note_moment();
    out.raw(protocol::MAGIC);
    out.number(protocol::VERSION);
    out.number(protocol::PROCESS);
    out.number(sys::process_id() as u64);
    out.text(depot.modules.program().to_bytes());
    out.text(occasion.as_bytes());
    out.duration(ledger.timeline.elapsed());
    out.size(sampling::interval());
    out.size(super::stacks::PEAK.load(Relaxed));
    out.duration(ledger.timeline.peak_time);
    for index in 0..depot.modules.len() {
        out.number(protocol::MODULE);
        out.text(depot.modules.path(index).to_bytes());
        out.text(depot.modules.build_id(index));
    }
    write_totals(out, &ledger);
    let mut last = 0;
    for (address, sample) in ledger.samples() {
        out.number(protocol::SAMPLE);
        out.number(distance(last, address));
        out.number(sample.stack.into());
        out.number(sample.objects.into());
        out.size(sample.bytes);
        last = address;
    }
    if ledger.is_incomplete {
        out.number(protocol::NOTE);
        out.text(b"some samples were dropped for lack of memory");
    }
}

fn write_totals(out: &mut Encoder, ledger: &Ledger) {
    for (totals, at_peak, sites) in ledger.stacks.iter() {
        out.number(protocol::STACK);
        for number in [totals.allocated_objects, totals.allocated_bytes, at_peak, sites.len()] {
            out.size(number);
        }
        for &site in sites {
            out.site(site);
        }
    }
    for moment in ledger.timeline.iter() {
        out.number(protocol::MOMENT);
        out.duration(moment.time);
        for number in [moment.in_use, moment.heap, moment.resident, moment.pauses] {
            out.size(number);
        }
        out.duration(moment.paused);
    }
}

fn write_graph(out: &mut Encoder, graph: &mut Graph) -> Result<(), Failure> {
    // Without the list, such roots only have shorter names.
    let _ = procfs::for_each_named_mapping(|range, name| {
        out.number(protocol::MAPPING);
        out.size(range.start);
        out.size(range.end);
        out.text(name);
    });
    let mut walk = Walk {
        out,
        scanner: graph.scanner(),
        seen: graph.unseen::<Object>()?,
        worklist: Array::new(),
        out_of_memory: false,
        source: None,
        last_root: 0,
        last_object: 0,
    };
    let cached = walk.seen.copy()?;
    graph.for_each_root(&mut |label, at, object| {
        let site = |at| site_of(&DEPOT.lock().modules, label, at);
        let is_doubtful = at.is_some_and(|at| is_doubtful(label, at, object));
        walk.root(Source::of(label), at.and_then(site), is_doubtful, object);
    })?;
    // An object that is never collected is a root, unless it is from `malloc`: then it needs one.
    let is_mallocs = |object: Object| Mode::current() != Mode::Unstarted && slots::is_kept(object);
    let mut has_blocks = false;
    graph.for_each_object(|object| {
        if object.kind().traits().collected || cached.contains(object) {
            return;
        }
        has_blocks |= is_mallocs(object);
        if !is_mallocs(object) {
            walk.root(Source::Uncollectable, None, false, object);
        }
    });
    walk.drain();
    if has_blocks {
        graph.for_each_object(|object| {
            if is_mallocs(object) && !walk.seen.contains(object) {
                walk.root(Source::Lost, None, false, object);
                walk.drain();
            }
        });
    }
    if walk.out_of_memory { Err(NO_MEMORY) } else { Ok(()) }
}

/// The place of a pointer from which the reader finds the name of its variable or its mapping.
fn site_of(modules: &Modules, label: Label, at: usize) -> Option<Site> {
    let site = || modules.containing(at).map_or(Site::outside_modules(at), |module| module.site(at));
    match label.kind {
        RootKind::Data | RootKind::Registered => Some(site()),
        RootKind::Mapping => Some(Site::outside_modules(at)),
        _ => None,
    }
}

/// Whether the word at `at`, which leads to `object`, is of the sort that an integer or a stale cursor would be.
fn is_doubtful(label: Label, at: usize, object: Object) -> bool {
    if !matches!(label.kind, RootKind::Data | RootKind::Stack | RootKind::Registers | RootKind::Fiber) {
        return false;
    }
    // SAFETY: the word has just been read as a root, and the world is still stopped.
    let word = usize::from_ne_bytes(unsafe { memory::peek(at) });
    let offset = word.wrapping_sub(object.start);
    // A few low bits are a tag. So are any high ones, which put the word beyond the object.
    (WORD..object.size()).contains(&offset) && !interior::is_allowed(offset)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Labelled(Label),
    Uncollectable,
    Lost,
}

impl Source {
    fn of(label: Label) -> Self {
        match label.kind {
            // The reader has no use for the difference, and a pointer is often in both.
            RootKind::Registers => Self::Labelled(Label { kind: RootKind::Stack, ..label }),
            _ => Self::Labelled(label),
        }
    }

    fn write(self, out: &mut Encoder) {
        let (strength, name, thread) = match self {
            Self::Uncollectable => (Strength::Implicit, c"uncollectable objects", None),
            Self::Lost => (Strength::Lost, c"nothing (lost without being freed)", None),
            Self::Labelled(Label { kind, thread }) => {
                let strength = match kind {
                    RootKind::Data | RootKind::ThreadLocals | RootKind::Registered => Strength::Variable,
                    RootKind::Tables => Strength::Implicit,
                    _ => Strength::Transient,
                };
                (strength, kind.name(), thread)
            }
        };
        out.number(protocol::SOURCE);
        out.number(strength as u64);
        out.text(name.to_bytes());
        out.number(thread.unwrap_or(0) as u64);
        let mut buffer = [0; 32];
        let path = |thread| Text::<48>::format(format_args!("/proc/self/task/{thread}/comm"));
        let file = thread.and_then(|thread| File::open(path(thread).as_c_str()));
        out.text(file.and_then(|file| file.read(&mut buffer)).unwrap_or_default().trim_ascii_end());
    }
}

struct Walk<'a> {
    out: &'a mut Encoder,
    scanner: Scanner,
    seen: Seen,
    worklist: Array<usize>,
    out_of_memory: bool,
    source: Option<Source>,
    last_root: usize,
    last_object: usize,
}

impl Walk<'_> {
    fn root(&mut self, source: Source, site: Option<Site>, is_doubtful: bool, object: Object) {
        if self.source.replace(source) != Some(source) {
            source.write(self.out);
        }
        self.out.number(protocol::ROOT);
        self.out.site(site.unwrap_or(Site::outside_modules(0)));
        self.out.number(is_doubtful.into());
        self.out.number(distance(self.last_root, object.start));
        self.last_root = object.start;
        self.meet(object);
    }

    #[inline(always)]
    fn meet(&mut self, object: Object) {
        if self.seen.insert(object) {
            self.out_of_memory |= self.worklist.push(object.start).is_err();
        }
    }

    /// Writes the objects that were met, and all that they lead to. It takes several at a time, and fetches their
    /// memory first, so that the cache misses overlap.
    fn drain(&mut self) {
        const BATCH: usize = 16;
        const CACHE_LINE: usize = 64;
        const PREFETCHED_LINES: usize = 4;
        while !self.out.has_failed() && !self.worklist.is_empty() {
            let batch = [(); BATCH].map(|()| Object::at(self.worklist.pop()?));
            for object in batch.iter().flatten() {
                for line in object.range().step_by(CACHE_LINE).take(PREFETCHED_LINES) {
                    arch::prefetch(line);
                }
            }
            for object in batch.into_iter().flatten() {
                self.write_object(object);
            }
        }
    }

    #[inline(always)]
    fn write_object(&mut self, object: Object) {
        let start = object.start;
        self.out.number(protocol::OBJECT);
        self.out.number(distance(self.last_object, start));
        self.out.size(object.size());
        self.last_object = start;
        let mut last_target = start;
        self.scanner.for_each_edge(object, &mut |_, target| {
            if target.start != last_target {
                last_target = target.start;
                self.out.number(distance(start, target.start) + 1);
                self.meet(target);
            }
        });
        self.out.number(0);
    }
}
