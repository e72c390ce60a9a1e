//! The heap as a graph, while the world is stopped.
//!
//! The roots, and the way to find an object's pointers, are the collector's. The marks are not: those may
//! be in use between collections, and a search has to know a block's exact size and where a pointer lay.

use super::UnderLock;
use super::entrance::Entrance;
use super::notes::Block;
use super::report::{Label, NO_MEMORY};
use crate::alloc::slots;
use crate::collect::{self, Collector, embedder};
use crate::heap::kind::Tracing;
use crate::heap::space::SPACE;
use crate::heap::tracer::{Reach, Sink, Tracer};
use crate::heap::{GRANULE, Object};
use crate::roots::Source;
use crate::sys::array::Array;
use crate::sys::memory::{self, OutOfMemory, peek};
use crate::sys::{self, WORD};
use crate::threads::World;
use core::ops::Range;

/// Why a search could not be made.
pub type Failure = &'static str;

/// The start and length of each range that `__lsan_register_root_region` was given.
static REGIONS: UnderLock<Array<(usize, usize)>> = UnderLock::new(Array::new());

/// Adds a range, which need not be mapped, to the roots of searches, or takes one away.
pub fn set_root_region(start: usize, len: usize, wanted: bool) -> Result<(), OutOfMemory> {
    let mut regions = REGIONS.lock();
    if wanted {
        return regions.push((start, len));
    }
    let mut removed = false;
    regions.retain(|region| *region != (start, len) || core::mem::replace(&mut removed, true));
    Ok(())
}

/// An object that the program has not freed.
#[derive(Clone, Copy)]
pub struct Node {
    pub object: Object,
    /// `None` if it has no note.
    pub block: Option<Block>,
}

impl Node {
    #[inline(always)]
    pub fn of(object: Object) -> Option<Self> {
        let block = Block::of(object).filter(|block| block.note.is_live());
        (block.is_some() || !slots::is_tracked(object)).then_some(Self { object, block })
    }

    /// The node that `address` points into, or just past. The red zone before it counts too, since a thread
    /// that is stopped inside `malloc` or `free` may hold only the slot's address.
    #[inline(always)]
    pub fn at(address: usize) -> Option<Self> {
        let node = Self::of(Object::containing(address)?)?;
        (address <= node.range().end).then_some(node)
    }

    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.block.map_or_else(|| self.object.range(), |block| block.range())
    }

    /// Why it counts as reachable whatever points to it, if it does.
    pub fn excuse(&self) -> Option<Label> {
        let what = match self.block {
            Some(block) if block.note.is_ignored() => c"a block that the program excused",
            _ if !self.object.kind().traits().collected && !slots::is_tracked(self.object) => {
                c"a block that is never collected"
            }
            _ => return None,
        };
        Some(Label { what, thread: None })
    }

    /// Visits the address, if known, and the target of each of its pointers.
    #[inline(always)]
    pub fn for_each_edge(&self, visit: &mut impl FnMut(Option<usize>, Node)) {
        // A tracer would report the words of a short object without their addresses.
        if slots::is_tracked(self.object) || matches!(self.object.kind().traits().tracing, Tracing::Words) {
            // SAFETY: the heap is readable while the world is stopped.
            unsafe { for_each_pointer(self.range(), visit) }
        } else {
            self.object.trace(&mut Tracer::new(&mut Edges(visit)));
        }
    }
}

/// # Safety
/// The range must be readable.
#[inline(always)]
unsafe fn for_each_pointer(range: Range<usize>, visit: &mut (impl FnMut(Option<usize>, Node) + ?Sized)) {
    let window = SPACE.window();
    for at in (range.start.next_multiple_of(WORD)..range.end & !(WORD - 1)).step_by(WORD) {
        // SAFETY: the caller's promise.
        let offset = window.offset(unsafe { peek(at) });
        if offset < window.len
            && let Some(node) = Node::at(window.base + offset)
        {
            visit(Some(at), node);
        }
    }
}

/// Turns what a tracing function reports into edges.
struct Edges<'a>(&'a mut dyn FnMut(Option<usize>, Node));

impl Sink for Edges<'_> {
    fn offsets(&mut self, offsets: &[usize], _: Reach) {
        offsets
            .iter()
            .filter_map(|offset| Node::at(SPACE.address(0) + offset))
            .for_each(|node| self.0(None, node));
    }

    unsafe fn range(&mut self, range: Range<usize>, _: Reach) {
        // SAFETY: the caller's promise.
        unsafe { for_each_pointer(range, self.0) }
    }
}

/// A set of objects: one bit for each granule of the heap.
pub struct Seen(Array<u64>);

impl Seen {
    #[inline(always)]
    fn place(object: Object) -> (usize, u64) {
        let granule = (object.start - SPACE.address(0)) / GRANULE;
        (granule / 64, 1 << (granule % 64))
    }

    /// Returns whether the object is new to the set.
    #[inline(always)]
    pub fn insert(&mut self, object: Object) -> bool {
        let (index, bit) = Self::place(object);
        let word = self.0[index];
        self.0[index] = word | bit;
        word & bit == 0
    }

    #[inline(always)]
    pub fn contains(&self, object: Object) -> bool {
        let (index, bit) = Self::place(object);
        self.0[index] & bit != 0
    }

    pub fn copy(&self) -> Result<Self, Failure> {
        let mut words = Array::new();
        words.extend_from_slice(&self.0).map_err(|_| NO_MEMORY).map(|()| Self(words))
    }
}

pub struct Graph<'a> {
    collector: &'a mut Collector,
    world: &'a World<'a>,
    /// The part of the calling thread's stack that is ours, and the program's registers.
    ours: Range<usize>,
    registers: Option<Range<usize>>,
}

/// Stops the world and runs `search`.
pub fn with_graph<R>(
    entrance: Option<&Entrance>,
    search: impl FnOnce(&mut Graph) -> Result<R, Failure>,
) -> Result<R, Failure> {
    let result = collect::with_context(|collector, context| {
        collector.use_native_rules();
        let scope = collector.scope;
        // A thread that was waiting for the lock with the signal blocked has given up by the next try.
        let world = (0..3)
            .find_map(|_| collector.threads.stop(scope, context).ok())
            .ok_or("a thread would not stop")?;
        let ours = entrance.map_or(0..0, |entrance| {
            // A handler on a signal stack shares no stack with the program.
            let apart = context.signal_stack.contains(&context.stack_pointer)
                && !context.signal_stack.contains(&entrance.stack_pointer);
            if apart { context.signal_stack.clone() } else { context.stack_pointer..entrance.stack_pointer }
        });
        let surveyed = collector.roots.survey(&world).or(Err(NO_ROOTS));
        let registers = entrance.map(Entrance::registers);
        let result = surveyed.and_then(|()| search(&mut Graph { collector, world: &world, ours, registers }));
        collector.roots.mappings.restore();
        result
    });
    result.unwrap_or(Err(NO_MEMORY))
}

const NO_ROOTS: Failure =
    "the program's mappings and stacks could not be listed; the check needs /proc and two free descriptors";

impl Graph<'_> {
    /// A set of just the slots that wait in threads' caches, which look like objects and are none.
    pub fn unseen(&self) -> Result<Seen, Failure> {
        let mut seen = Seen(Array::new());
        seen.0.extend_to(SPACE.mapped().len() / GRANULE / 64, 0).map_err(|_| NO_MEMORY)?;
        for thread in self.collector.threads.threads() {
            // A tracked slot's note tells, and it may be in the cache and in the program's hands at once.
            thread.cache.for_each_slot(|slot| _ = !slots::is_tracked(slot) && seen.insert(slot));
            thread.buffers.blocks().for_each(|block| _ = seen.insert(block));
        }
        Ok(seen)
    }

    /// Visits the slots that are not free, in the order of their addresses.
    pub fn for_each_object(&self, mut visit: impl FnMut(Object)) {
        self.collector.heap.for_each_span(|first| Object::all_in(first).for_each(&mut visit));
    }

    /// Visits each pointer in the roots: what it is in, its address if known, and its target.
    pub fn for_each_root(
        &mut self,
        visit: &mut dyn FnMut(Label, Option<usize>, Node),
    ) -> Result<(), Failure> {
        let (me, ours, registers) = (sys::thread_id(), self.ours.clone(), self.registers.clone());
        let mut scan = |source: Source, range: Range<usize>| {
            // SAFETY: roots are readable.
            unsafe { for_each_pointer(range, &mut |at, node| visit(label(source), at, node)) }
        };
        for &(start, len) in REGIONS.lock().iter() {
            memory::for_each_readable(start..start.saturating_add(len), |part| {
                scan(Source::Registered, part)
            });
        }
        let mut scan_programs_part = |source: Source, range: Range<usize>| match source {
            Source::Registers(thread) if thread == me => scan(source, registers.clone().unwrap_or(range)),
            // A signal stack or a fiber's may be part of any root.
            _ => {
                scan(source, range.start..range.end.min(ours.start));
                scan(source, range.start.max(ours.end)..range.end);
            }
        };
        self.collector
            .roots
            .for_each(self.world, embedder::current(), &mut scan_programs_part)
            .or(Err(NO_ROOTS))?;

        let mut from_tables =
            |at, node| visit(Label { what: c"the collector's tables", thread: None }, at, node);
        let mut edges = Edges(&mut from_tables);
        let mut tracer = Tracer::new(&mut edges);
        embedder::current().trace_roots(&mut tracer);
        self.collector.finalizers.trace(&mut tracer, true);
        Ok(())
    }
}

fn label(source: Source) -> Label {
    let (what, thread) = match source {
        Source::Registers(thread) => (c"registers", Some(thread)),
        Source::Stack(thread) => (c"stack", Some(thread)),
        Source::ThreadLocals(thread) => (c"thread-locals", Some(thread).filter(|&id| id > 0)),
        Source::Data => (c"static data", None),
        Source::Registered => (c"a registered range", None),
        Source::Fiber => (c"a fiber's stack", None),
        Source::Mapping => (c"a mapping of the program's", None),
        Source::Code => (c"generated code", None),
        Source::Epoll => (c"an epoll set", None),
        Source::Protected => (c"a block with protected pages", None),
    };
    Label { what, thread }
}
