//! The value stack and the calls in progress.
//!
//! The stack is an uncollectable object, replaced by a larger one when a call does not fit. The
//! collector scans all of it, not knowing where the top is, so a popped pointer would keep its object
//! until the slot was used again. One stale pointer to the head of a queue can keep every node ever
//! added, so the slots above the top are wiped every so often.

use std::alloc::{GlobalAlloc, Layout};
use std::ops::Range;
use std::slice;

use tidemark::Allocator;

use super::closure::{Closure, OpenUpvalues};
use super::fault::{Fault, Result};
use super::value::Value;
use crate::bytecode::{Function, Op};

pub const MAX_CALL_DEPTH: usize = 2_000_000;
const INITIAL_SLOTS: usize = 1024;
const LEAST_WIPE_PERIOD: usize = 8192;

/// The state that every instruction uses. It is kept apart so that it can stay in machine registers.
///
/// The unsafe methods share one promise: the slots that they touch lie within the current frame.
#[derive(Clone, Copy)]
pub struct Registers {
    /// The next instruction.
    pub next: *const Op,
    /// The frame's first slot. If the function is a closure, that lies in the slot below.
    pub base: *mut Value,
    /// The first free slot.
    pub top: *mut Value,
}

impl Registers {
    #[inline(always)]
    pub unsafe fn push(&mut self, value: impl Into<Value>) {
        // SAFETY: the caller's promise.
        unsafe { self.top.write(value.into()) };
        self.top = self.top.wrapping_add(1);
    }

    #[inline(always)]
    pub unsafe fn pop(&mut self) -> Value {
        // SAFETY: the caller's promise.
        unsafe { self.pop_many(1)[0] }
    }

    /// Pops two values, and returns them in the order in which they were pushed.
    #[inline(always)]
    pub unsafe fn pop_two(&mut self) -> (Value, Value) {
        // SAFETY: the caller's promise.
        let values = unsafe { self.pop_many(2) };
        (values[0], values[1])
    }

    /// Pops `count` values. They stay in their slots, where the collector sees them, until the next push.
    #[inline(always)]
    pub unsafe fn pop_many(&mut self, count: u32) -> &[Value] {
        self.top = self.top.wrapping_sub(count as usize);
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.top, count as usize) }
    }

    /// The slot that has `above` values above it.
    #[inline(always)]
    pub fn peek(&self, above: u32) -> *mut Value {
        self.top.wrapping_sub(above as usize + 1)
    }

    #[inline(always)]
    pub fn local(&self, slot: impl Into<u32>) -> *mut Value {
        self.base.wrapping_add(slot.into() as usize)
    }

    /// The closure that is running, which there must be.
    #[inline(always)]
    pub unsafe fn closure(&self) -> Closure {
        // SAFETY: the caller's promise; a call has checked that the closure is not `nil`.
        unsafe { (*self.base.sub(1)).closure.unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn jump_if(&mut self, condition: bool, offset: i32) {
        if condition {
            self.next = self.next.wrapping_offset(offset as isize);
            // Without this the jump becomes a conditional move, and the next fetch waits for the test.
            std::hint::black_box(());
        }
    }
}

pub struct Stack {
    start: *mut Value,
    end: *mut Value,
    /// The registers that each caller resumes with, once the result is pushed.
    callers: Vec<Registers>,
    pub upvalues: OpenUpvalues,
    allocations_until_wipe: usize,
}

impl Stack {
    /// A stack with room for at least `slots` values.
    pub fn new(slots: usize) -> Result<Stack> {
        let slots = slots + INITIAL_SLOTS;
        let start = allocate(slots).ok_or(Fault::OutOfMemory)?;
        let (callers, upvalues) = Default::default();
        Ok(Stack { start, end: start.wrapping_add(slots), callers, upvalues, allocations_until_wipe: slots })
    }

    /// The registers with which the top level starts.
    pub fn registers_for(&self, top_level: &Function) -> Registers {
        Registers { next: top_level.code.as_ptr(), base: self.start, top: self.start }
    }

    #[inline(always)]
    pub fn global(&self, slot: u32) -> *mut Value {
        self.start.wrapping_add(slot as usize)
    }

    /// Starts a call. Its result will replace the top `operands` values: the arguments, and any closure.
    #[inline(always)]
    pub fn enter(&mut self, registers: &mut Registers, function: &Function, operands: u32) -> Result<()> {
        let slots = function.frame_size as usize;
        if registers.top.wrapping_add(slots) > self.end || self.callers.len() == self.callers.capacity() {
            (registers.base, registers.top) = self.make_room(registers.base, registers.top, slots)?;
        }
        self.callers.push(Registers { top: registers.top.wrapping_sub(operands as usize), ..*registers });
        registers.base = registers.top.wrapping_sub(function.arity as usize);
        registers.next = function.code.as_ptr();
        Ok(())
    }

    /// Ends a call.
    ///
    /// # Safety
    /// A call must be in progress, with its result on top.
    #[inline(always)]
    pub unsafe fn leave(&mut self, registers: &mut Registers) {
        // SAFETY: the caller's promise; the frame that resumes has a slot for the result.
        unsafe {
            let result = registers.pop();
            *registers = self.callers.pop().unwrap_unchecked();
            registers.push(result);
        }
    }

    /// Makes room for one more caller and `slots` more values, and returns where `base` and `top` are now.
    #[cold]
    fn make_room(
        &mut self,
        base: *mut Value,
        top: *mut Value,
        slots: usize,
    ) -> Result<(*mut Value, *mut Value)> {
        let depth = self.callers.len();
        if depth >= MAX_CALL_DEPTH {
            return Err(Fault::TooManyCalls);
        }
        if depth == self.callers.capacity() {
            let more = (depth + 64).min(MAX_CALL_DEPTH - depth);
            self.callers.try_reserve_exact(more).map_err(|_| Fault::StackTooLarge)?;
        }
        if top.wrapping_add(slots) <= self.end {
            return Ok((base, top));
        }

        let (old, used) = (self.start, slots_between(self.start, top));
        let size = 2 * (used + slots);
        let new = allocate(size).ok_or(Fault::StackTooLarge)?;
        // SAFETY: the new stack is separate from the old, and larger than its used part.
        unsafe { new.copy_from_nonoverlapping(old, used) };
        let moved = |slot| new.wrapping_add(slots_between(old, slot));
        for caller in &mut self.callers {
            (caller.base, caller.top) = (moved(caller.base), moved(caller.top));
        }
        self.upvalues.relocate(moved);
        // SAFETY: nothing points to the old stack any more.
        unsafe { free(old..self.end) };
        (self.start, self.end) = (new, new.wrapping_add(size));
        Ok((moved(base), moved(top)))
    }

    /// Counts an allocation, and says whether a wipe is due. Each one pays for the wiping of one slot.
    #[inline(always)]
    pub fn count_allocation(&mut self) -> bool {
        self.allocations_until_wipe -= 1;
        self.allocations_until_wipe == 0
    }

    pub fn wipe_above(&mut self, top: *mut Value) {
        // SAFETY: the slots from the top to the end belong to the stack, and none is in use.
        unsafe { top.write_bytes(0, slots_between(top, self.end)) };
        self.allocations_until_wipe = slots_between(self.start, self.end).max(LEAST_WIPE_PERIOD);
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the program has ended.
        unsafe { free(self.start..self.end) }
    }
}

/// Zeroed slots, which the collector scans in every pause and never frees.
fn allocate(slots: usize) -> Option<*mut Value> {
    // SAFETY: every stack has some slots.
    let start = unsafe { Allocator.alloc_zeroed(Layout::array::<Value>(slots).ok()?) };
    (!start.is_null()).then_some(start.cast())
}

/// # Safety
/// The slots must be a whole stack that is no longer used.
unsafe fn free(slots: Range<*mut Value>) {
    let layout = Layout::array::<Value>(slots_between(slots.start, slots.end)).expect("it was allocated");
    // SAFETY: `allocate` made the block with this layout, and the caller gives it up.
    unsafe { Allocator.dealloc(slots.start.cast(), layout) }
}

fn slots_between(low: *mut Value, high: *mut Value) -> usize {
    (high.addr() - low.addr()) / size_of::<Value>()
}
