//! Finding the roots: the memory outside the heap in which the program may keep pointers.

mod abandoned;
mod mappings;
mod ranges;
mod stacks;

use crate::array::Array;
use crate::heap::tracer::Reach;
use crate::sys::address_space::Layout;
use crate::sys::arch::RED_ZONE;
use crate::sys::memory::{self, BatchProber, OutOfMemory, Prober};
use crate::sys::modules::{self, Module};
use crate::sys::threads::Handle;
use crate::threads::{Postponed, World};
use abandoned::Abandoned;
use core::ops::Range;
use mappings::Mappings;
use ranges::Ranges;

/// What a root is. The number is the kernel's id for its thread.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Source {
    Registers(i32),
    Stack(i32),
    /// Thread-locals, pthread keys, and the thread's argument and result.
    ThreadLocals(i32),
    /// A module's data or bss.
    Data,
    /// A range that the program registered.
    Registered,
    /// A declared stack.
    Fiber,
    /// Memory that the program mapped. This and the rest count only with [`Roots::whole_process`].
    Mapping,
    /// The addresses within machine code that the program made.
    Code,
    /// The data of the program's epoll registrations.
    Epoll,
    /// The addresses of the heap's pages that the program has protected.
    Protected,
}

impl Source {
    pub fn reach(self) -> Reach {
        if matches!(self, Self::Data | Self::Registered) { Reach::AsInHeap } else { Reach::Interior }
    }
}

/// Takes readable ranges.
pub type Visitor<'a> = dyn FnMut(Source, Range<usize>) + 'a;

/// The program's say in what is scanned. It is asked with the world stopped.
pub trait Policy {
    /// Whether a segment of a module is a root.
    fn scans_data(&self, _module: &Module, _segment: Range<usize>) -> bool {
        true
    }

    /// The stack pointer to use for a thread instead of its real one.
    fn correct_stack_pointer(&self, stack_pointer: usize, _thread: Handle) -> usize {
        stack_pointer
    }
}

/// What the program has said about roots, and what has been learned.
pub struct Roots {
    /// Whether the program's `malloc` is the collector's, so that it may keep pointers anywhere.
    pub whole_process: bool,
    pub mappings: Mappings,
    registered: Ranges,
    /// Declared stacks, each noted with the address of its saved stack pointer, or zero.
    fibers: Ranges,
    /// The start and end of each part of the data and the registered ranges to leave out.
    excluded: Array<(usize, usize)>,
    /// The collector's own state, whose padding holds whatever was on the stack when it was written.
    own: (usize, usize),
    /// The id and size of each library's thread-locals.
    module_locals: Array<(usize, usize)>,
    /// The lowest address known to be on the main thread's stack.
    main_stack_floor: usize,
    /// The word that marks the top of a fiber's stack, once it has been needed.
    fiber_entry_mark: Option<usize>,
    abandoned: Abandoned,
    layout: Layout,
}

/// Makes the holes' ends ascend as well as their starts, so that they can be searched.
fn order_holes(holes: &mut Array<(usize, usize)>) {
    holes.sort_unstable();
    let mut reached = 0;
    holes.retain(|&mut (_, end)| {
        let reaches_further = end > reached;
        reached = reached.max(end);
        reaches_further
    });
}

/// Visits what is left of `range` without the holes, which are starts and ends as [`order_holes`] leaves them.
fn for_each_part_outside(holes: &[(usize, usize)], range: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
    let mut from = range.start;
    let passed = holes.partition_point(|&(_, end)| end <= range.start);
    for &(start, end) in holes[passed..].iter().take_while(|&&(start, _)| start < range.end) {
        if from < start {
            visit(from..start);
        }
        from = from.max(end);
    }
    if from < range.end {
        visit(from..range.end);
    }
}

impl Roots {
    pub const fn new() -> Self {
        Self {
            whole_process: false,
            mappings: Mappings::new(),
            registered: Ranges::new(),
            fibers: Ranges::new(),
            excluded: Array::new(),
            own: (0, 0),
            module_locals: Array::new(),
            main_stack_floor: usize::MAX,
            fiber_entry_mark: None,
            abandoned: Abandoned::new(),
            layout: Layout::new(),
        }
    }

    /// Takes the memory that a collection will need when none is left. `own` is never a root.
    pub fn start(&mut self, own: Range<usize>) -> Result<(), OutOfMemory> {
        self.own = (own.start, own.end);
        self.module_locals.reserve(1)
    }

    /// Scans `range`, which must stay readable until it is removed.
    pub fn add_range(&mut self, range: Range<usize>) -> Result<(), OutOfMemory> {
        self.registered.insert(range, 0)
    }

    /// Removes the added ranges that lie wholly within `bounds`.
    pub fn remove_ranges(&mut self, bounds: Range<usize>) {
        self.registered.remove_within(bounds);
    }

    /// The ranges that the program has added.
    pub fn added_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.registered.iter().map(|(range, _)| range)
    }

    /// Declares a fiber's stack. `saved_at` is the address of its saved stack pointer, or zero to scan all of it.
    pub fn add_stack(&mut self, stack: Range<usize>, saved_at: usize) -> Result<(), OutOfMemory> {
        self.fibers.insert(stack, saved_at)
    }

    /// Removes the declared stacks that lie wholly within `bounds`.
    pub fn remove_stacks(&mut self, bounds: Range<usize>) {
        self.fibers.remove_within(bounds);
    }

    /// Stops scanning a part of the static data.
    pub fn exclude(&mut self, range: Range<usize>) -> Result<(), OutOfMemory> {
        self.excluded.push((range.start, range.end.max(range.start)))
    }

    pub fn clear_exclusions(&mut self) {
        self.excluded.clear();
    }

    /// Prepares for a look at the roots and the heap, which [`Mappings::restore`] ends.
    /// Returns how many mappings and descriptors it looked at.
    pub fn survey(&mut self, world: &World) -> Result<usize, Postponed> {
        if self.whole_process {
            self.mappings.survey(world).ok_or(Postponed::UnreadableMappings)
        } else {
            Ok(0)
        }
    }

    /// Visits every root but [shared memory](Mappings::shared). An error means that some could not be found, so nothing may be freed.
    pub fn for_each(
        &mut self,
        world: &World,
        policy: &dyn Policy,
        visit: &mut Visitor,
    ) -> Result<(), Postponed> {
        // These come first. A running thread that joins another stores the result, perhaps in a root, before
        // the record goes.
        world.for_each_other_record(|record| visit(Source::ThreadLocals(0), record))?;
        self.module_locals.clear();
        order_holes(&mut self.excluded);
        self.layout.forget();
        let mut complete = true;
        let mut batch = BatchProber::default();
        let module = |module: &Module| {
            for segment in module.data().filter(|segment| policy.scans_data(module, segment.clone())) {
                // A program may protect pages of its data, but only if it has a whole one there.
                let may_be_protected = segment.len() >= memory::system_page();
                for_each_part_outside(&[self.own], segment, &mut |part| {
                    for_each_part_outside(&self.excluded, part, &mut |part| {
                        if may_be_protected {
                            batch.push(part, &mut |part| visit(Source::Data, part));
                        } else {
                            visit(Source::Data, part);
                        }
                    });
                });
            }
            if let Some(locals) = module.dynamic_locals() {
                complete &= self.module_locals.push(locals).is_ok();
            }
        };
        // SAFETY: whoever stops fewer than all threads holds the loader's lock.
        unsafe { modules::for_each_module(module) }.ok_or(Postponed::UnreadableModule)?;
        batch.flush(&mut |part| visit(Source::Data, part));
        if !complete {
            return Err(Postponed::OutOfMemory);
        }
        self.mappings.for_each(visit);

        for (range, _) in self.registered.iter() {
            for_each_part_outside(&self.excluded, range, &mut |part| {
                batch.push(part, &mut |part| visit(Source::Registered, part));
            });
        }
        batch.flush(&mut |part| visit(Source::Registered, part));
        let mut prober = Prober::default();
        for (fiber, saved_at) in self.fibers.iter() {
            let saved = if saved_at == 0 { 0 } else { prober.word(saved_at).unwrap_or(0) };
            let start = if fiber.contains(&saved) { fiber.start.max(saved - RED_ZONE) } else { fiber.start };
            memory::for_each_readable(start..fiber.end, |part| visit(Source::Fiber, part));
        }
        for (member, context) in world.mutators() {
            self.visit_stacks(member, context, policy, visit).ok_or(Postponed::UnknownStack(member.id))?;
            self.visit_locals(context.handle, &mut |range| visit(Source::ThreadLocals(member.id), range));
        }
        self.visit_abandoned_stacks(world, visit)?;
        Ok(())
    }

    fn visit_locals(&self, handle: Handle, visit: &mut dyn FnMut(Range<usize>)) {
        let fixed = handle.static_locals();
        visit(fixed.clone());
        // SAFETY: the thread stands still, or a fork left it behind and its descriptor has just been probed.
        unsafe {
            handle.for_each_key_block(&mut *visit);
            for &(id, size) in self.module_locals.iter() {
                if let Some(start) = handle.module_locals(id).filter(|start| !fixed.contains(start)) {
                    memory::for_each_readable(start..start.saturating_add(size), &mut *visit);
                }
            }
        }
    }
}
