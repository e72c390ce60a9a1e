//! A thread's stacks.
//!
//! Usually it runs on its own, which is scanned from the stack pointer up. If it runs on a signal stack or
//! a fiber, that is scanned from the stack pointer up and its own stack whole, since nothing tells where
//! it left off there.

use super::{Policy, Roots, Source, Visitor};
use crate::heap::Object;
use crate::sys::arch::RED_ZONE;
use crate::sys::{memory, pthread, signal};
use crate::threads::{Context, Member, World};
use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

impl Roots {
    pub(super) fn visit_stacks(
        &mut self,
        member: &Member,
        context: &Context,
        policy: &dyn Policy,
        visit: &mut Visitor,
    ) -> Option<()> {
        let mut visit_frames = |source: Source, range: Range<usize>| {
            visit(source, range.clone());
            if let Some(fake) = context.fake_stack {
                // SAFETY: only readable ranges come here.
                let frames = unsafe { memory::words(range) }.filter_map(|word| fake.frame_containing(word));
                frames.for_each(|frame| visit(Source::Stack(member.id), frame));
            }
        };
        visit_frames(Source::Registers(member.id), context.registers.clone());
        let probe = Probe::default();
        let holds_a_context = |frames| probe.finds_a_context(frames);
        let mut scan =
            |range| probe.for_each_readable(range, |part| visit_frames(Source::Stack(member.id), part));

        let pointer = policy.correct_stack_pointer(context.stack_pointer, context.descriptor.handle());
        // SAFETY: the thread stands still, so its descriptor is mapped.
        let created = unsafe { context.descriptor.stack() };
        let own = created.clone().unwrap_or_else(|| self.main_stack_reaching(pointer));
        let declared = member.thread.map_or(0, |thread| thread.declared_stack_top.load(Relaxed));
        let declared = Some(declared)
            .filter(|&top| top != 0 && !(own.start..=own.end + memory::system_page()).contains(&top));

        if context.signal_stack.contains(&pointer) {
            scan(pointer..context.signal_stack.end);
            if let Some(top) = declared.filter(|&top| !memory::is_mapped(top - 1..own.end)) {
                scan(self.layout.containing(top - 1)?.start..top);
            }
            // The handler may have interrupted a fiber, whose saved stack pointer is then out of date.
            self.fibers.iter().filter(|&(_, saved_at)| saved_at != 0).for_each(|(fiber, _)| scan(fiber));
            // Or one that nobody declared, which counts as running.
            // SAFETY: the thread is using that part of its signal stack.
            for left in unsafe { signal::stacks_left_for(context.signal_stack.clone(), pointer) } {
                let own = created.clone().unwrap_or_else(|| self.main_stack_reaching(left));
                if !own.contains(&left) && self.fibers.containing(left).is_none() && memory::is_readable(left)
                {
                    scan(left - RED_ZONE..self.end_of_undeclared(left)?);
                }
            }
        } else if let Some(fiber) = self.fibers.containing(pointer) {
            scan(pointer..fiber.end);
        } else if own.contains(&pointer) {
            if !holds_a_context(pointer..own.end) {
                scan(pointer..own.end);
                return Some(());
            }
        } else if let Some(top) = declared.filter(|&top| pointer < top && memory::is_mapped(pointer..top)) {
            // A program that declares its fibers one at a time reports the suspended ones itself.
            scan(pointer..top);
            return Some(());
        } else {
            scan(pointer..self.end_of_undeclared(pointer)?);
        }
        scan(created.unwrap_or_else(|| self.whole_main_stack()));
        Some(())
    }

    /// Where the block of memory ends that an unknown stack lies in.
    fn end_of_undeclared(&mut self, pointer: usize) -> Option<usize> {
        let block =
            Object::containing(pointer).map(Object::range).or_else(|| self.registered.containing(pointer));
        Some(block.or_else(|| self.layout.containing(pointer))?.end)
    }

    /// In the child of a fork by another thread, the main thread is gone but its locals can still be in use.
    pub(super) fn visit_abandoned_main_stack(&mut self, world: &World, visit: &mut Visitor) {
        // SAFETY: the threads stand still, so their descriptors are mapped.
        let is_main = |(_, context): (_, &Context)| unsafe { context.descriptor.stack() }.is_none();
        if self.mappings.has_lost_threads && !world.members().any(is_main) {
            memory::for_each_readable(self.whole_main_stack(), |part| visit(Source::Stack(0), part));
        }
    }

    /// The known part of the main stack, extended down to `pointer` if that is on it.
    /// The kernel keeps a gap below the stack, so what is mapped all the way up is part of it.
    fn main_stack_reaching(&mut self, pointer: usize) -> Range<usize> {
        let top = pthread::main_stack_top();
        self.main_stack_floor = self.main_stack_floor.min(top);
        // The kernel goes through every mapping in a range, which from a fiber's stack may be thousands.
        let below = self.main_stack_floor - 1..self.main_stack_floor;
        if pointer < self.main_stack_floor && memory::is_mapped(below) && memory::is_mapped(pointer..top) {
            self.main_stack_floor = pointer & !(memory::system_page() - 1);
        }
        self.main_stack_floor..top
    }

    fn whole_main_stack(&mut self) -> Range<usize> {
        let mut stack = self.main_stack_reaching(usize::MAX);
        for step in (memory::system_page().ilog2()..40).rev() {
            stack = self.main_stack_reaching(stack.start.saturating_sub(1 << step));
        }
        stack
    }
}

/// Finds the readable parts of one stopped thread's stacks. It asks the system, unless it has just done so.
#[derive(Default)]
struct Probe {
    /// The start and end of the last part that it found.
    readable: Cell<(usize, usize)>,
}

impl Probe {
    fn for_each_readable(&self, range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        if self.readable.get() == (range.start, range.end) {
            return visit(range);
        }
        memory::for_each_readable(range, |part| {
            self.readable.set((part.start, part.end));
            visit(part);
        });
    }

    /// Whether a fiber's stack is a local array among these frames, in which case live frames may lie below.
    fn finds_a_context(&self, frames: Range<usize>) -> bool {
        static MARK: AtomicUsize = AtomicUsize::new(0);
        if MARK.load(Relaxed) == 0 {
            MARK.store(pthread::context_entry_mark(), Relaxed);
        }
        let mut found = false;
        self.for_each_readable(frames, |part| {
            // SAFETY: the part is readable.
            found |= unsafe { memory::words(part) }.any(|word| word == MARK.load(Relaxed))
        });
        found
    }
}
