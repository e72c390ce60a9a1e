//! Calls. A top-level function or a method is called directly; any other callee is a closure.

use tidemark_frontend::{Error, Span};

use super::declarations::Member;
use super::scopes::Meaning;
use super::{Compiler, Result};
use crate::bytecode::Op;
use crate::syntax::ast::{Expr, ExprKind};
use crate::types::{Shape, Type};

impl<'s> Compiler<'s> {
    pub fn call(&mut self, callee: &Expr<'s>, arguments: &[Expr<'s>], span: Span) -> Result<Type> {
        let depth = self.code().depth;
        let call_closure = Op::CallClosure(arguments.len() as u32);
        let (op, ty) = match &callee.kind {
            ExprKind::Variable(name) => match self.lookup(*name)? {
                Meaning::Builtin(builtin) => return self.call_builtin(builtin, arguments, span),
                Meaning::Function(function, ty) => (Op::Call(function), ty),
                Meaning::Variable(..) | Meaning::Nil => (call_closure, self.value(callee)?),
            },
            ExprKind::Member(object, name) => match self.member(object, *name)? {
                Member::Method(method) => {
                    self.code().at(name.span).emit(Op::CheckNotNil, 0);
                    (Op::Call(method.function), method.ty)
                }
                field => (call_closure, self.load_member(field, name.span)),
            },
            _ => (call_closure, self.value(callee)?),
        };

        let Shape::Function(signature) = self.types.shape(ty).clone() else {
            return Err(self.mismatch(callee.span, "a function", ty));
        };
        check_count(signature.parameters.len(), arguments, span)?;
        for (&parameter, argument) in signature.parameters.iter().zip(arguments) {
            self.value_of(parameter, argument)?;
        }
        let operands = self.code().depth - depth;
        self.code().at(span).emit(op, 1 - operands as i32);
        Ok(signature.result)
    }
}

pub fn check_count(wanted: usize, arguments: &[Expr], span: Span) -> Result<()> {
    if arguments.len() == wanted {
        return Ok(());
    }
    let plural = if wanted == 1 { "" } else { "s" };
    Err(Error::new(span, format!("expected {wanted} argument{plural}, found {}", arguments.len())))
}
