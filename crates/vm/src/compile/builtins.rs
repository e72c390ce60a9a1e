//! The built-in functions. Each compiles to an instruction chosen by its argument's type.

use tidemark_frontend::Span;

use super::calls::check_count;
use super::{Compiler, Result};
use crate::bytecode::{Op, Storage};
use crate::syntax::ast::Expr;
use crate::types::{Shape, Type};

#[derive(Clone, Copy)]
pub enum Builtin {
    Print,
    Len,
    Push,
    Pop,
    Str,
    Int,
    Float,
    Sqrt,
    Gc,
}

impl Builtin {
    pub fn named(name: &str) -> Option<Builtin> {
        Some(match name {
            "print" => Builtin::Print,
            "len" => Builtin::Len,
            "push" => Builtin::Push,
            "pop" => Builtin::Pop,
            "str" => Builtin::Str,
            "int" => Builtin::Int,
            "float" => Builtin::Float,
            "sqrt" => Builtin::Sqrt,
            "gc" => Builtin::Gc,
            _ => return None,
        })
    }

    fn arity(self) -> usize {
        match self {
            Builtin::Gc => 0,
            Builtin::Push => 2,
            _ => 1,
        }
    }
}

impl<'s> Compiler<'s> {
    pub fn call_builtin(&mut self, builtin: Builtin, arguments: &[Expr<'s>], span: Span) -> Result<Type> {
        check_count(builtin.arity(), arguments, span)?;
        let (ty, first) = match arguments.first() {
            Some(first) => (self.value(first)?, first.span),
            None => (Type::VOID, span),
        };

        let (op, result) = match builtin {
            Builtin::Print => (Op::Print(ty), Type::VOID),
            Builtin::Str => (Op::ToString(ty), Type::STRING),
            Builtin::Gc => (Op::Collect, Type::VOID),
            Builtin::Len => match self.types.shape(ty) {
                Shape::Array(_) => (Op::ArrayLength, Type::INT),
                _ if ty == Type::STRING => (Op::StringLength, Type::INT),
                _ => return Err(self.mismatch(first, "an array or a string", ty)),
            },
            Builtin::Pop => (Op::ArrayPop, self.element_type(ty, first, "an array")?),
            Builtin::Push => {
                let element = self.element_type(ty, first, "an array")?;
                self.value_of(element, &arguments[1])?;
                self.code().at(span).emit(Op::ArrayPush(Storage::Scanned), -2);
                self.mark_array_site(element);
                return Ok(self.void());
            }
            Builtin::Int if ty == Type::INT => return Ok(ty),
            Builtin::Int => self.convert(ty, Type::FLOAT, first).map(|()| (Op::FloatToInt, Type::INT))?,
            Builtin::Sqrt => self.convert(ty, Type::FLOAT, first).map(|()| (Op::SquareRoot, Type::FLOAT))?,
            Builtin::Float => return self.convert(ty, Type::FLOAT, first).map(|()| Type::FLOAT),
        };
        self.code().at(span).emit(op, i32::from(result != Type::VOID) - arguments.len() as i32);
        Ok(if result == Type::VOID { self.void() } else { result })
    }

    /// Pushes the filler that stands for no value.
    fn void(&mut self) -> Type {
        self.code().emit(Op::Int(0), 1);
        Type::VOID
    }
}
