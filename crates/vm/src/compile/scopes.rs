//! What names mean: locals, globals, functions, and the upvalues through which closures reach outwards.

use std::collections::HashMap;

use tidemark_frontend::Error;

use super::assembler::{Assembler, Jump};
use super::builtins::Builtin;
use super::places::Place;
use super::{Compiler, Result};
use crate::bytecode::{Capture, Op};
use crate::syntax::ast::Name;
use crate::types::Type;

/// A function that is being compiled.
pub struct Frame<'s> {
    pub function: u32,
    pub result: Type,
    pub code: Assembler,
    /// The variables in scope. Each is in the stack slot of its index.
    pub locals: Vec<Local<'s>>,
    pub loops: Vec<LoopExits>,
    pub captures: Vec<Capture>,
    upvalue_indices: HashMap<Capture, u32>,
    /// Whether a closure captures any variable of this function.
    pub is_captured: bool,
}

pub struct Local<'s> {
    name: &'s str,
    is_captured: bool,
}

/// The jumps out of a loop's body.
#[derive(Default)]
pub struct LoopExits {
    /// How many variables are declared outside the body.
    pub outer_locals: usize,
    pub breaks: Vec<Jump>,
    pub continues: Vec<Jump>,
}

#[derive(Clone, Copy)]
pub enum Binding {
    Local { frame: usize, slot: u32, ty: Type },
    Global { slot: u32, ty: Type, visible_from: u32 },
    Function { function: u32, ty: Type },
}

/// What one use of a name refers to.
pub enum Meaning {
    Variable(Place, Type),
    Function(u32, Type),
    Builtin(Builtin),
    Nil,
}

impl Frame<'_> {
    pub fn new(function: u32, result: Type) -> Self {
        Frame {
            function,
            result,
            code: Assembler::default(),
            locals: Vec::new(),
            loops: Vec::new(),
            captures: Vec::new(),
            upvalue_indices: HashMap::new(),
            is_captured: false,
        }
    }

    fn upvalue_for(&mut self, capture: Capture) -> u32 {
        *self.upvalue_indices.entry(capture).or_insert_with(|| {
            self.captures.push(capture);
            self.captures.len() as u32 - 1
        })
    }

    /// Emits the code that detaches closures from all variables but the first `kept`.
    pub fn close_locals(&mut self, kept: usize) {
        if self.locals[kept..].iter().any(|local| local.is_captured) {
            self.code.emit(Op::CloseUpvalues(kept as u32), 0);
        }
    }

    /// Emits the code that leaves all variables but the first `kept`. They stay in scope for the
    /// compiler, since the code after a `break` still has them.
    pub fn unwind_locals(&mut self, kept: usize) {
        self.close_locals(kept);
        if self.locals.len() > kept {
            self.code.emit(Op::Pop((self.locals.len() - kept) as u32), 0);
        }
    }
}

impl<'s> Compiler<'s> {
    /// Names the next slot of the frame.
    pub fn declare_local(&mut self, name: &'s str, ty: Type) {
        let (frame, slot) = (self.frames.len() - 1, self.next_slot(name));
        self.bindings.entry(name).or_default().push(Binding::Local { frame, slot, ty });
    }

    /// Names the value on top of the top level's stack, for the source from `visible_from` on.
    pub fn declare_global(&mut self, name: &'s str, ty: Type, visible_from: u32) {
        let slot = self.next_slot(name);
        self.bindings.entry(name).or_default().push(Binding::Global { slot, ty, visible_from });
        self.code().emit(Op::DefineGlobal(slot), 0);
    }

    fn next_slot(&mut self, name: &'s str) -> u32 {
        let locals = &mut self.frame().locals;
        locals.push(Local { name, is_captured: false });
        locals.len() as u32 - 1
    }

    /// Runs `compile`, and then ends the lives of the variables that it declared.
    pub fn scoped<T>(&mut self, compile: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.frame().locals.len();
        let compiled = compile(self)?;
        self.frame().unwind_locals(outer);
        self.code().depth = outer as u32;
        self.forget_locals(outer);
        Ok(compiled)
    }

    pub fn pop_frame(&mut self) -> Frame<'s> {
        self.forget_locals(0);
        self.frames.pop().expect("a function is being compiled")
    }

    fn forget_locals(&mut self, kept: usize) {
        for local in self.frame().locals.split_off(kept) {
            self.bindings.entry(local.name).or_default().pop();
        }
    }

    pub fn lookup(&mut self, name: Name<'s>) -> Result<Meaning> {
        // A function that is compiled late sees the globals above it in preference to those below.
        let is_below = |binding: &Binding| matches!(*binding, Binding::Global { visible_from, .. } if visible_from > name.span.start);
        let candidates = self.bindings.get(name.text).map_or(&[][..], Vec::as_slice);
        let binding = candidates.iter().rfind(|binding| !is_below(binding));
        let builtin = Builtin::named(name.text).map(Meaning::Builtin);
        let predefined = builtin.or((name.text == "nil").then_some(Meaning::Nil));
        let binding = binding.or(candidates.first().filter(|_| predefined.is_none()));

        Ok(match binding.copied() {
            Some(Binding::Local { frame, slot, ty }) => Meaning::Variable(self.reach(frame, slot), ty),
            Some(Binding::Global { slot, ty, .. }) if self.frames.len() == 1 => {
                Meaning::Variable(Place::Local(slot), ty)
            }
            Some(Binding::Global { slot, ty, .. }) => Meaning::Variable(Place::Global(slot), ty),
            Some(Binding::Function { function, ty }) => Meaning::Function(function, ty),
            None => predefined.ok_or_else(|| {
                self.met_undeclared_name = true;
                Error::new(name.span, format!("`{}` is not declared", name.text))
            })?,
        })
    }

    /// How the innermost function reaches a slot of frame `owner`. Each function in between passes it on.
    fn reach(&mut self, owner: usize, slot: u32) -> Place {
        let (outer, inner) = self.frames.split_at_mut(owner + 1);
        if !inner.is_empty() {
            outer[owner].is_captured = true;
            outer[owner].locals[slot as usize].is_captured = true;
        }
        match inner
            .iter_mut()
            .fold(Capture::Local(slot), |from, frame| Capture::Upvalue(frame.upvalue_for(from)))
        {
            Capture::Local(slot) => Place::Local(slot),
            Capture::Upvalue(index) => Place::Upvalue(index),
        }
    }
}
