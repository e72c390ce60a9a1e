//! The tree that analysis makes of a form, and that both the evaluator and the JIT run.
//!
//! A call has numbered slots in its machine frame: first the parameters, then the local variables.
//! A closure copies the variables that it uses. That is sound because a slot never changes: a variable
//! that is assigned lives in a box on the heap, and its slot holds the box.
//!
//! Trees are never freed, and the constants in them are kept by [`crate::heap::keep`].

use std::cell::Cell;
use std::fmt;

use crate::error::{Error, Location};
use crate::operation::Operation;
use crate::symbol::Symbol;
use crate::value::Value;

/// An explicit tag is quicker to dispatch on than one that the compiler hides in a field.
#[repr(u8)]
pub enum Node {
    Constant(Value),
    /// The contents of a slot.
    Local(usize),
    /// One of the running closure's captured values.
    Captured(usize),
    Global(&'static Symbol, Location),
    Define(&'static Symbol, Box<Node>),
    SetGlobal(&'static Symbol, Box<Node>, Location),
    /// Puts a value in a slot.
    Bind(usize, Box<Node>),
    NewBox(Box<Node>, Location),
    Unbox(Box<Node>, Location),
    /// The box, and the value to put in it.
    SetBox(Box<Node>, Box<Node>),
    /// Nodes to run for their effects, and the one that gives the value.
    Sequence(Vec<Node>, Box<Node>),
    /// Clauses to try in turn, and what to run if none applies.
    Cond(Vec<Clause>, Box<Node>),
    Lambda(&'static Lambda),
    Call(Call),
    /// A call that may be replaced by the operation for as long as nothing assigns the symbol.
    Operation(Operation, &'static Symbol, Call),
}

pub struct Clause {
    pub test: Node,
    /// Without a body, the value is the test's.
    pub body: Option<Node>,
}

pub struct Call {
    pub callee: Box<Node>,
    pub arguments: Vec<Node>,
    /// Whether the caller has nothing left to do, so that the callee takes over its frame.
    pub is_tail: bool,
    pub location: Location,
}

/// Aligned so that the tracer takes its address in a closure for an immediate.
#[repr(align(16))]
pub struct Lambda {
    pub name: Option<&'static str>,
    pub arity: Arity,
    pub slots: usize,
    /// How many expressions the body has. An inner lambda counts as one, and one for each capture.
    pub size: usize,
    /// Where the enclosing function has each value that a closure captures.
    pub captures: Vec<Node>,
    pub body: Node,
    pub location: Location,
    pub compiled: crate::jit::Compiled,
}

/// How many arguments a function takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    Exactly(usize),
    /// A lambda receives the others as a list, in one more parameter.
    AtLeast(usize),
}

impl Arity {
    pub fn accepts(self, count: usize) -> bool {
        match self {
            Arity::Exactly(required) => count == required,
            Arity::AtLeast(required) => count >= required,
        }
    }

    pub fn parameters(self) -> usize {
        match self {
            Arity::Exactly(required) => required,
            Arity::AtLeast(required) => required + 1,
        }
    }
}

impl fmt::Display for Arity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (prefix, count) = match *self {
            Arity::Exactly(count) => ("", count),
            Arity::AtLeast(count) => ("at least ", count),
        };
        write!(out, "{prefix}{count} argument{}", if count == 1 { "" } else { "s" })
    }
}

/// The value of the variable that is named at `name`, unless its definition has yet to run.
#[inline]
pub fn defined(variable: &Cell<Value>, name: &Location) -> Result<Value, Error> {
    match variable.get() {
        Value::UNBOUND => Err(undefined(name)),
        value => Ok(value),
    }
}

#[cold]
pub fn undefined(name: &Location) -> Error {
    name.error(format!("`{}` is not defined", name.text()))
}
