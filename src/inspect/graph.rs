//! Stopping the world for a search, and the roots at which it starts.

use super::interruption::Interruption;
use super::scanner::Edges;
use super::{CallerFrame, Failure, GraphNode, Label, NO_MEMORY, Scanner, Seen};
use crate::array::Array;
use crate::collect::{self, Rules, Survey};
use crate::heap::Object;
use crate::heap::tracer::Tracer;
use crate::lock::{LockCell, Locked};
use crate::roots::Source;
use crate::sys;
use crate::sys::address_space::TouchedBy;
use crate::sys::memory::{self, OutOfMemory};
use core::ops::Range;

/// The start and length of each range that `__lsan_register_root_region` was given.
static REGIONS: LockCell<Array<(usize, usize)>> = LockCell::new(Array::new());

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

/// The heap and its roots, while the world is stopped.
pub struct Graph<'a> {
    survey: Survey<'a>,
    interruption: Interruption,
    /// The part of the calling thread's stack that is ours, and the program's registers.
    ours: Range<usize>,
    registers: Option<Range<usize>>,
}

/// Stops the world and runs `search`. The rules in force stay as they are, so it sees what a collection would.
pub fn with_graph<R>(
    caller_frame: Option<&CallerFrame>,
    search: impl FnOnce(&mut Graph) -> Result<R, Failure>,
) -> Result<R, Failure> {
    let result = collect::with_context(|locked, context| {
        // A request is answered on a stack of our own, of which nothing is a root.
        let context = caller_frame.and_then(|frame| frame.context.as_ref()).unwrap_or(context);
        // A thread that was waiting for the lock with the signal blocked has given up by the next try.
        let world = (0..3).find_map(|_| locked.stop_world(context).ok()).ok_or("a thread would not stop")?;
        let ours = caller_frame.map_or(0..0, |caller_frame| {
            // A handler on a signal stack shares no stack with the program.
            let apart = context.signal_stack.contains(&context.stack_pointer)
                && !context.signal_stack.contains(&caller_frame.stack_pointer);
            if apart {
                context.signal_stack.clone()
            } else {
                context.stack_pointer..caller_frame.stack_pointer
            }
        });
        let survey = Survey::begin(&world).or(Err(NO_ROOTS))?;
        let registers = caller_frame.map(CallerFrame::registers);
        search(&mut Graph { survey, interruption: Interruption::new(), ours, registers })
    });
    result.unwrap_or(Err(NO_MEMORY))
}

const NO_ROOTS: Failure =
    "the program's mappings and stacks could not be listed; the check needs /proc and two free descriptors";

impl Graph<'_> {
    fn locked(&self) -> &Locked {
        self.survey.world().locked()
    }

    pub fn interruption(&self) -> &Interruption {
        &self.interruption
    }

    pub fn scanner(&self) -> Scanner {
        Scanner::new(self.locked().config().rules() == Rules::Malloc)
    }

    /// A set of just the slots that wait in threads' caches, which look like objects and are none.
    pub fn unseen<N: GraphNode>(&self) -> Result<Seen, Failure> {
        let mut seen = Seen::new()?;
        let threads = self.locked().threads();
        for cache in threads.stopped_caches(self.survey.world()) {
            cache.for_each_slot(|slot| {
                if !N::knows_if_live(slot) {
                    seen.insert(slot);
                }
            });
        }
        for block in threads.threads().iter().flat_map(|thread| thread.buffers.blocks()) {
            seen.insert(block);
        }
        Ok(seen)
    }

    /// Visits the slots that are not free, in the order of their addresses.
    pub fn for_each_object(&self, visit: impl FnMut(Object)) {
        self.locked().heap().objects().for_each(visit);
    }

    /// Visits the slots that are not free, and whose kinds are never collected.
    pub fn for_each_uncollected(&self, visit: impl FnMut(Object)) {
        let heap = self.locked().heap();
        let spans = heap.spans().filter(|span| !span.bin().kind().traits().collected);
        spans.flat_map(|span| span.objects()).for_each(visit);
    }

    /// Visits each pointer in the roots: what it is in, its address if known, and its target.
    pub fn for_each_root<N: GraphNode>(
        &mut self,
        visit: &mut dyn FnMut(Label, Option<usize>, N),
    ) -> Result<(), Failure> {
        self.for_each_private_root(visit)?;
        self.for_each_shared_root(TouchedBy::AnyProcess, usize::MAX, visit)
    }

    /// Visits each pointer in these pages of the memory that other processes may have too, leaving out the
    /// regions of more than `largest` bytes.
    pub fn for_each_shared_root<N: GraphNode>(
        &self,
        pages: TouchedBy,
        largest: usize,
        visit: &mut dyn FnMut(Label, Option<usize>, N),
    ) -> Result<(), Failure> {
        let scanner = self.scanner();
        self.survey.for_each_shared_range(
            pages,
            |size| size <= largest && self.interruption.poll().is_ok(),
            &mut |source, range| self.scan(scanner, source, range, visit),
        );
        self.interruption.poll()
    }

    /// Scans a root piece by piece, until a signal ends the search.
    fn scan<N: GraphNode>(
        &self,
        scanner: Scanner,
        source: Source,
        range: Range<usize>,
        visit: &mut dyn FnMut(Label, Option<usize>, N),
    ) {
        const PIECE: usize = 4 << 20;
        for start in range.clone().step_by(PIECE).take_while(|_| self.interruption.poll().is_ok()) {
            // A pointer that starts in one piece may end in the next.
            let piece = start..range.end.min(start + PIECE + sys::WORD - 1);
            // SAFETY: roots are readable.
            unsafe {
                scanner.for_each_pointer(piece, source.reach(), &mut |at, node| {
                    visit(Label::Range(source), at, node)
                })
            }
        }
    }

    /// Visits each pointer in the roots that are this process's alone.
    pub fn for_each_private_root<N: GraphNode>(
        &self,
        visit: &mut dyn FnMut(Label, Option<usize>, N),
    ) -> Result<(), Failure> {
        let (me, ours, registers) = (sys::thread_id(), self.ours.clone(), self.registers.clone());
        let scanner = self.scanner();
        // An embedder may say here where the running fiber's stack ends, so it comes before the stacks.
        let mut from_embedders = |at, node| visit(Label::Pushed, at, node);
        let mut edges = Edges { scanner, visit: &mut from_embedders };
        for embedder in self.locked().embedders().iter() {
            embedder.show_roots(self.survey.world(), &mut Tracer::new(&mut edges));
        }

        let mut scan = |source: Source, range: Range<usize>| self.scan(scanner, source, range, visit);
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
        self.survey.for_each_private_range(&mut scan_programs_part).or(Err(NO_ROOTS))?;

        let mut from_tables = |at, node| visit(Label::Tables, at, node);
        let mut edges = Edges { scanner, visit: &mut from_tables };
        let mut tracer = Tracer::new(&mut edges);
        self.locked().finalizers().trace(&mut tracer, true);
        self.locked().weak_links().ephemerons.trace_all(&mut tracer);
        self.interruption.poll()
    }
}
