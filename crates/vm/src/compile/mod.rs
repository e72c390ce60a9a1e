//! From a syntax tree to bytecode, checking types on the way.
//!
//! Structs and top-level functions are declared first, so that they may refer to each other in any
//! order. Then one walk over the tree emits the code. Compiling an expression leaves its value on the
//! stack and returns its type. The runtime checks no types, so its memory safety rests on this module.

#![forbid(unsafe_code)]

mod assembler;
mod builtins;
mod calls;
mod declarations;
mod expressions;
mod functions;
mod operators;
mod places;
mod scopes;
mod statements;

use std::collections::HashMap;
use std::mem;

use tidemark_frontend::{Error, Span};

use self::assembler::Assembler;
use self::declarations::{Declaration, Member};
use self::scopes::{Binding, Frame};
use crate::bytecode::{Constant, Function, Op, Program, Storage};
use crate::syntax::ast::{Item, Module, Statement};
use crate::types::{Type, Types};

type Result<T> = std::result::Result<T, Error>;

#[derive(Default)]
struct Compiler<'s> {
    types: Types,
    type_names: HashMap<&'s str, Type>,
    members: HashMap<(Type, &'s str), Member>,
    /// For each name, what it has been declared to mean, with the innermost last.
    bindings: HashMap<&'s str, Vec<Binding>>,
    /// The functions being compiled, from the top level to the innermost.
    frames: Vec<Frame<'s>>,
    functions: Vec<Function>,
    constants: HashMap<Constant, u32>,
    /// The function, index and element type of each instruction that needs a [`Storage`].
    array_sites: Vec<(u32, usize, Type)>,
    /// Set when an error is only that a name has not been declared so far.
    met_undeclared_name: bool,
}

/// Checks and compiles a whole program.
pub fn compile(module: &Module) -> Result<Program> {
    let mut compiler = Compiler::default();
    let top_level = compiler.reserve_function("<top level>".into());
    compiler.frames.push(Frame::new(top_level, Type::VOID));

    let mut postponed = Vec::new();
    for (item, declarations) in module.items.iter().zip(compiler.declare(module)?) {
        if let Item::Statement(statement) = item {
            compiler.top_level_statement(statement)?;
        }
        for declaration in declarations {
            if !compiler.try_define(&declaration)? {
                postponed.push(declaration);
            }
        }
    }
    for declaration in &postponed {
        compiler.define(declaration)?;
    }

    compiler.code().emit(Op::Halt, 0);
    compiler.end_function(0);
    Ok(compiler.finish())
}

impl<'s> Compiler<'s> {
    fn top_level_statement(&mut self, statement: &Statement<'s>) -> Result<()> {
        match statement {
            Statement::Let(name, annotation, value) => {
                let ty = self.initial_value(annotation.as_ref(), value)?;
                self.declare_global(name.text, ty, value.span.end);
            }
            _ => _ = self.statement(statement)?,
        }
        Ok(())
    }

    /// Compiles a function, unless it uses a name that may be a global further down the file.
    fn try_define(&mut self, declaration: &Declaration<'_, 's>) -> Result<bool> {
        let (functions, array_sites) = (self.functions.len(), self.array_sites.len());
        let outcome = self.define(declaration);
        if !mem::take(&mut self.met_undeclared_name) {
            return outcome.map(|()| true);
        }
        while self.frames.len() > 1 {
            self.pop_frame();
        }
        self.functions.truncate(functions);
        self.array_sites.truncate(array_sites);
        Ok(false)
    }

    fn finish(mut self) -> Program {
        // Only now is the element type of every `[]` settled.
        for (function, index, element) in self.array_sites {
            if let Op::NewArray(storage, _) | Op::ArrayPush(storage) =
                &mut self.functions[function as usize].code[index]
                && !self.types.is_pointer(element)
            {
                *storage = Storage::PointerFree;
            }
        }
        let mut constants: Vec<_> = self.constants.into_iter().collect();
        constants.sort_unstable_by_key(|&(_, index)| index);
        let constants = constants.into_iter().map(|(constant, _)| constant).collect();
        Program { functions: self.functions, constants, types: self.types }
    }

    fn frame(&mut self) -> &mut Frame<'s> {
        self.frames.last_mut().expect("the top level has a frame")
    }

    fn code(&mut self) -> &mut Assembler {
        &mut self.frame().code
    }

    fn emit_constant(&mut self, constant: Constant, span: Span) {
        let next = self.constants.len() as u32;
        let index = *self.constants.entry(constant).or_insert(next);
        self.code().at(span).emit(Op::Constant(index), 1);
    }

    /// Records that the last instruction allocates storage for elements of this type.
    fn mark_array_site(&mut self, element: Type) {
        let site = (self.frame().function, self.code().last_index(), element);
        self.array_sites.push(site);
    }

    /// The error for a value of type `found` where only `wanted` will do.
    fn mismatch(&self, span: Span, wanted: &str, found: Type) -> Error {
        Error::new(span, format!("expected {wanted}, found `{}`{}", self.types.name(found), self.hint(found)))
    }

    fn hint(&self, ty: Type) -> &'static str {
        match self.types.is_unknown(ty) {
            true => "; the type is not known yet, so write it in the `let`, as in `let a: [int] = []`",
            false => "",
        }
    }
}
