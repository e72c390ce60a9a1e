//! A thread's stacks.
//!
//! Usually it runs on its own, which is scanned from the stack pointer up. If it runs on a signal stack or
//! a fiber, that is scanned from the stack pointer up and its own stack whole, since nothing tells where
//! it left off there.

use super::{Policy, Roots, Source, Visitor};
use crate::heap::Object;
use crate::sys::arch::RED_ZONE;
use crate::sys::memory::{self, Prober};
use crate::sys::{WORD, threads};
use crate::threads::{Context, Member};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// Passes the readable parts of one stopped thread's stacks to a visitor.
struct Scan<'a, 'v> {
    id: i32,
    context: &'a Context,
    prober: Prober,
    visit: &'a mut Visitor<'v>,
}

impl Scan<'_, '_> {
    fn range(&mut self, range: Range<usize>) {
        let Self { id, context, prober, visit } = self;
        prober.for_each_readable(range, |part| visit_frames(Source::Stack(*id), *id, context, part, visit));
    }

    /// Scans the part of a stack that is in use, given its stack pointer and its top.
    fn frames(&mut self, pointer: usize, top: usize) {
        self.range(pointer.saturating_sub(self.context.red_zone)..top);
    }
}

/// Visits a readable range, and the frames on the sanitizer's fake stack that it points to.
fn visit_frames(source: Source, id: i32, context: &Context, range: Range<usize>, visit: &mut Visitor) {
    visit(source, range.clone());
    if let Some(fake) = context.fake_stack {
        // SAFETY: only readable ranges come here.
        for frame in unsafe { memory::words(range) }.filter_map(|word| fake.frame_containing(word)) {
            visit(Source::Stack(id), frame);
        }
    }
}

impl Roots {
    /// Returns `None` if the thread runs on a stack whose end cannot be found.
    pub(super) fn visit_stacks(
        &mut self,
        member: &Member,
        context: &Context,
        policy: &dyn Policy,
        visit: &mut Visitor,
    ) -> Option<()> {
        visit_frames(Source::Registers(member.id), member.id, context, context.registers.clone(), visit);
        threads::for_each_unborn(context.registers.clone(), context.stack_pointer, &mut |range| {
            // The neighbours of an object that the thread points at are not roots.
            if Object::containing(range.start.midpoint(range.end)).is_none() {
                visit(Source::ThreadLocals(member.id), range);
            }
        });
        let mut scan = Scan { id: member.id, context, prober: Prober::default(), visit };

        let pointer = policy.correct_stack_pointer(context.stack_pointer, context.handle);
        // SAFETY: the thread stands still, so its handle is valid.
        let created = unsafe { context.handle.stack() };
        let own = created.clone().unwrap_or_else(|| self.main_stack_reaching(pointer));
        let declared = member.thread.map_or(0, |thread| thread.declared_stack_top.load(Relaxed));
        let declared = Some(declared)
            .filter(|&top| top != 0 && !(own.start..=own.end + memory::system_page()).contains(&top));

        if context.signal_stack.contains(&pointer) {
            scan.frames(pointer, context.signal_stack.end);
            if let Some(top) = declared.filter(|&top| !memory::is_mapped(top - 1..own.end)) {
                scan.range(self.layout.containing(top - 1)?.start..top);
            }
            self.visit_interrupted_fibers(&mut scan, pointer, created.clone())?;
        } else if let Some(fiber) = self.fibers.containing(pointer) {
            scan.frames(pointer, fiber.end);
        } else if own.contains(&pointer) {
            // If a fiber's stack is a local array among these frames, live frames may lie below.
            if !self.holds_a_fiber(pointer - context.red_zone..own.end, &mut scan.prober) {
                scan.frames(pointer, own.end);
                return Some(());
            }
        } else if let Some(top) = declared.filter(|&top| pointer < top && memory::is_mapped(pointer..top)) {
            // A program that declares its fibers one at a time reports the suspended ones itself.
            scan.frames(pointer, top);
            return Some(());
        } else if pointer == context.stack_pointer || memory::is_readable(pointer) {
            scan.frames(pointer, self.end_of_undeclared(pointer)?);
        } else if let Some(top) = declared {
            // A corrector that answers with the unused end of a stack means all of that stack.
            scan.range(self.layout.containing(top - 1)?.start..top);
        }
        scan.range(created.unwrap_or_else(|| self.whole_main_stack()));
        Some(())
    }

    /// Scans the fibers that a thread may have left for the signal stack on which it is at `pointer`.
    /// `created` is the thread's own stack, unless that is the main one.
    fn visit_interrupted_fibers(
        &mut self,
        scan: &mut Scan,
        pointer: usize,
        created: Option<Range<usize>>,
    ) -> Option<()> {
        // A declared fiber's saved stack pointer is then out of date.
        for (fiber, _) in self.fibers.iter().filter(|&(_, saved_at)| saved_at != 0) {
            scan.range(fiber);
        }
        // One that nobody declared counts as running.
        // SAFETY: the thread is using that part of its signal stack.
        for left in unsafe { threads::stacks_left_for(scan.context.signal_stack.clone(), pointer) } {
            let own = created.clone().unwrap_or_else(|| self.main_stack_reaching(left));
            if !own.contains(&left) && self.fibers.containing(left).is_none() && memory::is_readable(left) {
                scan.range(left - RED_ZONE..self.end_of_undeclared(left)?);
            }
        }
        Some(())
    }

    /// Whether the calling thread is known to have `bytes` of stack below its `context`. Nothing is known of a
    /// fiber's stack or a signal stack.
    pub fn has_room_below(&mut self, context: &Context, bytes: usize) -> bool {
        let pointer = context.stack_pointer;
        // SAFETY: a running thread's handle is valid.
        let created = unsafe { context.handle.stack() };
        let own = created.clone().unwrap_or_else(|| self.main_stack_reaching(pointer));
        own.contains(&pointer)
            && created.is_none_or(|own| pointer - own.start >= bytes)
            && !context.signal_stack.contains(&pointer)
            && self.fibers.containing(pointer).is_none()
            && !self.holds_a_fiber(pointer..own.end.min(pointer + bytes), &mut Prober::default())
    }

    /// Whether a fiber's stack, as a local array, has its top among these frames of a thread that stands still.
    fn holds_a_fiber(&mut self, frames: Range<usize>, prober: &mut Prober) -> bool {
        let mark = *self.fiber_entry_mark.get_or_insert_with(threads::fiber_entry_mark);
        let mut is_found = false;
        prober.for_each_readable(frames, |part| {
            let start = part.start.next_multiple_of(WORD);
            let len = part.end.saturating_sub(start) / WORD;
            // SAFETY: the part is readable, and its thread stands still. A slice is searched by vectors.
            is_found |= unsafe { core::slice::from_raw_parts(start as *const usize, len) }.contains(&mark);
        });
        is_found
    }

    /// Where the block of memory ends that an unknown stack lies in.
    fn end_of_undeclared(&mut self, pointer: usize) -> Option<usize> {
        let block =
            Object::containing(pointer).map(Object::range).or_else(|| self.registered.containing(pointer));
        Some(block.or_else(|| self.layout.containing(pointer))?.end)
    }

    /// The known part of the main stack, extended down to `pointer` if that is on it.
    /// The kernel keeps a gap below the stack, so what is mapped all the way up is part of it.
    fn main_stack_reaching(&mut self, pointer: usize) -> Range<usize> {
        let top = threads::main_stack_top();
        self.main_stack_floor = self.main_stack_floor.min(top);
        // The kernel goes through every mapping in a range, which from a fiber's stack may be thousands. So each
        // step at most doubles what is known.
        let page = memory::system_page();
        while pointer < self.main_stack_floor {
            let step = page.max(top - self.main_stack_floor);
            let next = pointer.max(self.main_stack_floor.saturating_sub(step)) & !(page - 1);
            if !memory::is_mapped(next..self.main_stack_floor) {
                break;
            }
            self.main_stack_floor = next;
        }
        self.main_stack_floor..top
    }

    pub(super) fn whole_main_stack(&mut self) -> Range<usize> {
        let mut stack = self.main_stack_reaching(usize::MAX);
        for step in (memory::system_page().ilog2()..40).rev() {
            stack = self.main_stack_reaching(stack.start.saturating_sub(1 << step));
        }
        stack
    }
}
