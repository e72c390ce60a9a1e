//! The bodies of functions, methods and closures.

use tidemark_frontend::Error;

use super::declarations::Declaration;
use super::scopes::Frame;
use super::statements::Flow;
use super::{Compiler, Result};
use crate::bytecode::{Function, Op};
use crate::types::Type;

impl<'s> Compiler<'s> {
    /// Numbers a function, so that calls to it can be compiled before its body.
    pub fn reserve_function(&mut self, name: String) -> u32 {
        self.functions.push(Function { name, ..Function::default() });
        self.functions.len() as u32 - 1
    }

    /// Compiles a function's body.
    pub fn define(&mut self, declaration: &Declaration<'_, 's>) -> Result<()> {
        let Declaration { name, function, receiver, signature, syntax } = declaration;
        self.frames.push(Frame::new(*function, signature.result));
        let parameters = syntax.parameters.iter().map(|(name, _)| name.text).zip(&signature.parameters);
        for (name, &ty) in receiver.iter().map(|owner| ("self", owner)).chain(parameters) {
            self.code().adjust_depth(1);
            self.declare_local(name, ty);
        }
        let arity = self.code().at(name.span).depth;

        if self.statements(&syntax.body)? == Flow::Continues {
            if signature.result != Type::VOID {
                let (name, result) = (name.text, self.types.name(signature.result));
                let message = format!("`{name}` must return `{result}`, but can end without a `return`");
                return Err(Error::new(syntax.end, message));
            }
            self.return_value(syntax.end, None)?;
        }
        self.end_function(arity);
        Ok(())
    }

    /// Compiles a nested function, and the code that pushes a closure of it.
    pub fn closure(&mut self, declaration: &Declaration<'_, 's>) -> Result<()> {
        self.define(declaration)?;
        self.code().at(declaration.name.span).emit(Op::NewClosure(declaration.function), 1);
        Ok(())
    }

    /// Makes the function behind `object.method`: it passes its upvalue and its arguments to the method.
    pub fn define_bound_form(&mut self, method: &Declaration) -> u32 {
        let bound = self.reserve_function(format!("bound {}", self.functions[method.function as usize].name));
        let arity = method.signature.parameters.len() as u32;
        self.frames.push(Frame::new(bound, method.signature.result));
        let code = self.code().at(method.name.span);
        code.adjust_depth(arity as i32);
        code.emit(Op::GetUpvalue(0), 1);
        (0..arity).for_each(|slot| code.emit(Op::GetLocal(slot), 1));
        code.emit(Op::Call(method.function), -(arity as i32));
        code.emit(Op::Return, -1);
        self.end_function(arity);
        bound
    }

    pub fn end_function(&mut self, arity: u32) {
        let Frame { function, mut code, captures, is_captured, .. } = self.pop_frame();
        // In a loop, a `return` can run after a capture that is written below it.
        for op in code.ops.iter_mut().filter(|op| is_captured && matches!(op, Op::Return)) {
            *op = Op::CloseAndReturn;
        }
        let function = &mut self.functions[function as usize];
        let name = std::mem::take(&mut function.name);
        *function =
            Function { name, code: code.ops, spans: code.spans, arity, frame_size: code.max_depth, captures };
    }
}
