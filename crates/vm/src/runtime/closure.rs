//! Closures, and the upvalues through which they share variables.
//!
//! An upvalue is *open* while its variable is still a slot of the stack, and points at that slot. When
//! the variable's scope ends, the upvalue is *closed*: the value moves into it, and it points at itself.
//! Open upvalues form a list, so that two closures which capture one variable get the same upvalue.

use std::ptr::NonNull;

use tidemark::Kind;

use super::fault::Result;
use super::value::{Value, allocate};
use crate::bytecode::Function;

/// The address of a function, followed by its upvalues.
#[derive(Clone, Copy)]
pub struct Closure(NonNull<*const Function>);

impl Closure {
    #[inline(always)]
    pub fn new(
        function: &Function,
        upvalues: impl ExactSizeIterator<Item = Result<Upvalue>>,
    ) -> Result<Closure> {
        let object = allocate::<*const Function>(Kind::SCANNED, upvalues.len() * size_of::<Upvalue>())?;
        // SAFETY: the object has room for the function and each upvalue. Making an upvalue may collect,
        // and a half-filled closure does no harm: the rest of it is zero.
        unsafe {
            object.write(function);
            for (index, upvalue) in upvalues.enumerate() {
                tidemark::write(object.add(1 + index).cast(), upvalue?);
            }
        }
        Ok(Closure(object))
    }

    /// The function, which is valid while the program is.
    #[inline(always)]
    pub fn function(self) -> *const Function {
        // SAFETY: `new` wrote it, and holding the closure's address keeps it alive.
        unsafe { self.0.read() }
    }

    /// # Safety
    /// The closure must have more than `index` upvalues.
    #[inline(always)]
    pub unsafe fn upvalue(self, index: u32) -> Upvalue {
        // SAFETY: the caller's promise.
        unsafe { self.0.add(1 + index as usize).cast().read() }
    }
}

#[derive(Clone, Copy)]
pub struct Upvalue(NonNull<Cell>);

struct Cell {
    variable: *mut Value,
    state: State,
}

union State {
    next_open: Option<Upvalue>,
    closed: Value,
}

impl Upvalue {
    /// An upvalue that is closed from the start.
    #[inline]
    pub fn holding(value: Value) -> Result<Upvalue> {
        let upvalue = Upvalue(allocate(Kind::SCANNED, 0)?);
        upvalue.close_over(value);
        Ok(upvalue)
    }

    /// Assigns to the variable.
    #[inline(always)]
    pub fn set(self, value: Value) {
        // SAFETY: the variable is a slot of the stack or a part of the cell, and both are alive.
        unsafe { tidemark::write(NonNull::new_unchecked(self.variable()), value) }
    }

    /// Where the variable is now.
    #[inline(always)]
    pub fn variable(self) -> *mut Value {
        // SAFETY: holding the cell's address keeps it alive.
        unsafe { (*self.0.as_ptr()).variable }
    }

    #[inline(always)]
    fn close_over(self, value: Value) {
        let cell = self.0.as_ptr();
        // SAFETY: the cell is alive, and no reference to it outlives a call.
        unsafe {
            let variable = &raw mut (*cell).state.closed;
            tidemark::write(self.0, Cell { variable, state: State { closed: value } });
        }
    }
}

/// The open upvalues, from the highest slot to the lowest.
#[derive(Default)]
pub struct OpenUpvalues(Option<Upvalue>);

impl OpenUpvalues {
    /// The upvalue of a slot. The slot must be closed before it is popped.
    #[inline]
    pub fn capture(&mut self, slot: *mut Value) -> Result<Upvalue> {
        let mut link = &raw mut self.0;
        // SAFETY: `link` is the head of the list or lies in a cell of it, and all of those are open.
        unsafe {
            while let Some(open) = (*link).filter(|open| open.variable() >= slot) {
                if open.variable() == slot {
                    return Ok(open);
                }
                link = &raw mut (*open.0.as_ptr()).state.next_open;
            }
            let cell = allocate(Kind::SCANNED, 0)?;
            tidemark::write(cell, Cell { variable: slot, state: State { next_open: *link } });
            tidemark::write(NonNull::new_unchecked(link), Some(Upvalue(cell)));
            Ok(Upvalue(cell))
        }
    }

    /// Closes the upvalues of `lowest` and the slots above it.
    #[inline]
    pub fn close(&mut self, lowest: *mut Value) {
        while let Some(open) = self.0.filter(|open| open.variable() >= lowest) {
            // SAFETY: a cell in the list is open, so it links to the next and points at a live slot.
            unsafe {
                self.0 = open.0.as_ref().state.next_open;
                open.close_over(*open.variable());
            }
        }
    }

    /// Follows the slots when the stack moves.
    pub fn relocate(&mut self, moved: impl Fn(*mut Value) -> *mut Value) {
        let mut next = self.0;
        while let Some(Upvalue(mut cell)) = next {
            // SAFETY: a cell in the list is alive and open, and nothing else uses it during this call. The
            // stack is never collected, so a pointer to it needs no barrier.
            unsafe {
                cell.as_mut().variable = moved(cell.as_ref().variable);
                next = cell.as_ref().state.next_open;
            }
        }
    }
}
