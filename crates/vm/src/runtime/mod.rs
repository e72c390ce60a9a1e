//! The machine that runs bytecode, and all of the VM's dealings with the collector.
//!
//! There is no mark code, no list of objects and no table of roots. The [`Machine`] is a local variable,
//! so the collector finds it on the native stack. It points to the value [`stack`] and the constants,
//! which are scanned allocations, and everything that a program can reach hangs from those. Values need
//! no tags, as any word that looks like a pointer is treated as one.
//!
//! There are two rules. An object's address must never be kept *only* in a `Vec` or a `Box`, because this
//! program leaves Rust's own heap to the system allocator, where the collector does not look. And every
//! store of an address into an object goes through the write barrier, which gives the VM generations and
//! short pauses in any container. The value stack is uncollectable, and so exempt.

mod array;
mod closure;
mod dispatch;
mod fault;
mod format;
mod stack;
mod string;
mod value;

use std::io::Write;

use tidemark::Kind;
use tidemark_frontend::{Error, Span};

use self::closure::Closure;
use self::fault::{Fault, Result};
use self::stack::Stack;
use self::string::{Bookmarks, Str};
use self::value::{Value, allocate_values};
use crate::Failure;
use crate::bytecode::{Constant, Op, Program};

struct Machine<'p> {
    program: &'p Program,
    stack: Stack,
    constants: *const Value,
    /// How many globals have been given their first value.
    defined_globals: u32,
    bookmarks: Bookmarks,
    /// Where values are formatted.
    buffer: String,
    out: &'p mut dyn Write,
}

/// Runs a program to its end or its first error.
pub fn run(program: &Program, out: &mut dyn Write) -> std::result::Result<(), Failure> {
    let outcome = match Machine::new(program, out) {
        Ok(mut machine) => machine.execute().map_err(|(fault, op)| (fault, span_of(program, op))),
        Err(fault) => Err((fault, Span::default())),
    };
    outcome.map_err(|(fault, span)| match fault {
        Fault::Output(cause) => Failure::Output(cause),
        fault => Failure::Program(Error::new(span, fault.to_string())),
    })
}

fn span_of(program: &Program, op: *const Op) -> Span {
    let mut all = program.functions.iter().flat_map(|function| function.code.iter().zip(&function.spans));
    all.find(|&(candidate, _)| std::ptr::eq(candidate, op)).map_or(Span::default(), |(_, &span)| span)
}

impl<'p> Machine<'p> {
    fn new(program: &'p Program, out: &'p mut dyn Write) -> Result<Self> {
        // SAFETY: only this module allocates objects, and it keeps the rule at the top of this file.
        unsafe { tidemark::enable_write_barrier() }?;
        let constants = allocate_values(Kind::SCANNED, program.constants.len())?;
        for (index, constant) in program.constants.iter().enumerate() {
            let value = match constant {
                Constant::Int(value) => Value::from(*value),
                Constant::Float(bits) => f64::from_bits(*bits).into(),
                Constant::String(text) => Str::new(text)?.into(),
                Constant::Function(index) => {
                    Closure::new(&program.functions[*index as usize], [].into_iter())?.into()
                }
            };
            // SAFETY: the allocation has room for every constant.
            unsafe { tidemark::write(constants.add(index), value) };
        }
        Ok(Machine {
            program,
            stack: Stack::new(program.functions[0].frame_size as usize)?,
            constants: constants.as_ptr(),
            defined_globals: 0,
            bookmarks: Bookmarks::default(),
            buffer: String::new(),
            out,
        })
    }
}
