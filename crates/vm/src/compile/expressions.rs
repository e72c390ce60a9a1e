//! Expressions: literals and names here, and the rest by way of the neighbouring modules.

use tidemark_frontend::{Error, Span};

use super::declarations::Member;
use super::scopes::Meaning;
use super::{Compiler, Result};
use crate::bytecode::{Constant, Op, Storage};
use crate::syntax::ast::{Expr, ExprKind, Name};
use crate::types::{Shape, Type};

impl<'s> Compiler<'s> {
    /// Pushes one slot, even for a `void` expression, and returns the type.
    pub fn expression(&mut self, &Expr { ref kind, span }: &Expr<'s>) -> Result<Type> {
        let ty = match kind {
            &ExprKind::Int(value) => self.literal(Constant::Int(value), Type::INT, span),
            &ExprKind::Bool(value) => self.literal(Constant::Int(value.into()), Type::BOOL, span),
            ExprKind::Float(value) => self.literal(Constant::Float(value.to_bits()), Type::FLOAT, span),
            ExprKind::String(text) => self.literal(Constant::String(text.clone()), Type::STRING, span),
            ExprKind::Variable(name) => self.variable(*name)?,
            ExprKind::Array(elements) => self.array(elements, None, span)?,
            ExprKind::Struct(name, fields) => self.instance(*name, fields)?,
            ExprKind::Function(syntax) => {
                let (declaration, ty) = self.declaration(Name { text: "fn", span }, None, syntax)?;
                self.closure(&declaration)?;
                ty
            }
            ExprKind::Unary(operator, operand) => self.unary(*operator, operand)?,
            ExprKind::Binary(first, rest) => {
                let first = self.value(first)?;
                rest.iter().try_fold(first, |left, (operator, right)| self.binary(left, *operator, right))?
            }
            ExprKind::Call(callee, arguments) => self.call(callee, arguments, span)?,
            ExprKind::Index(subject, index) => {
                let (place, ty) = self.element(subject, index)?;
                self.load(place, span);
                ty
            }
            ExprKind::Member(object, name) => {
                let member = self.member(object, *name)?;
                self.load_member(member, name.span)
            }
        };
        Ok(self.types.resolve(ty))
    }

    /// Pushes a value of any type but `void`.
    pub fn value(&mut self, expression: &Expr<'s>) -> Result<Type> {
        match self.expression(expression)? {
            Type::VOID => Err(self.mismatch(expression.span, "a value", Type::VOID)),
            ty => Ok(ty),
        }
    }

    /// Pushes a value of type `wanted`.
    pub fn value_of(&mut self, wanted: Type, expression: &Expr<'s>) -> Result<()> {
        let found = match (&expression.kind, self.types.shape(wanted)) {
            (ExprKind::Array(elements), &Shape::Array(element)) => {
                self.array(elements, Some(element), expression.span)?
            }
            _ => self.expression(expression)?,
        };
        self.convert(found, wanted, expression.span)
    }

    /// Makes the value on top a `wanted`. The only change that this ever takes is from `int` to `float`.
    pub fn convert(&mut self, found: Type, wanted: Type, span: Span) -> Result<()> {
        if (self.types.resolve(found), self.types.resolve(wanted)) == (Type::INT, Type::FLOAT) {
            self.code().emit(Op::IntToFloat(0), 0);
        } else if !self.types.unify(found, wanted) {
            let (wanted, found) = (self.types.name(wanted), self.types.name(found));
            return Err(Error::new(span, format!("expected `{wanted}`, found `{found}`")));
        }
        Ok(())
    }

    fn literal(&mut self, constant: Constant, ty: Type, span: Span) -> Type {
        match constant {
            Constant::Int(value) if i32::try_from(value).is_ok() => {
                self.code().at(span).emit(Op::Int(value as i32), 1)
            }
            _ => self.emit_constant(constant, span),
        }
        ty
    }

    fn variable(&mut self, name: Name<'s>) -> Result<Type> {
        match self.lookup(name)? {
            Meaning::Variable(place, ty) => {
                self.load(place, name.span);
                Ok(ty)
            }
            Meaning::Function(function, ty) => Ok(self.literal(Constant::Function(function), ty, name.span)),
            Meaning::Nil => {
                let ty = self.types.of(Shape::Unknown { nullable: true });
                Ok(self.literal(Constant::Int(0), ty, name.span))
            }
            Meaning::Builtin(_) => {
                Err(Error::new(name.span, format!("`{}` is built in, and can only be called", name.text)))
            }
        }
    }

    fn array(&mut self, elements: &[Expr<'s>], element: Option<Type>, span: Span) -> Result<Type> {
        let element = element.unwrap_or_else(|| self.types.of(Shape::Unknown { nullable: false }));
        for value in elements {
            self.value_of(element, value)?;
        }
        let count = elements.len() as u32;
        self.code().at(span).emit(Op::NewArray(Storage::Scanned, count), 1 - count as i32);
        self.mark_array_site(element);
        Ok(self.types.of(Shape::Array(element)))
    }

    fn instance(&mut self, name: Name<'s>, values: &[(Name<'s>, Expr<'s>)]) -> Result<Type> {
        let (owner, index) = self.named_struct(name)?;
        let declared = &self.types.structs[index].fields;
        let in_order =
            declared.iter().map(|(field, _)| field.as_str()).eq(values.iter().map(|(field, _)| field.text));
        let mut given = vec![false; declared.len()];

        // Values are computed as written. If that is not the declared order, each moves to its own slot.
        let first_slot = self.code().depth;
        if !in_order {
            given.iter().for_each(|_| self.code().at(name.span).emit(Op::Int(0), 1));
        }
        for (field, value) in values {
            let Member::Field(position, ty) = self.member_of(owner, *field)? else {
                return Err(Error::new(field.span, format!("`{}` is a method, not a field", field.text)));
            };
            if std::mem::replace(&mut given[position as usize], true) {
                return Err(Error::new(field.span, format!("the field `{}` is given twice", field.text)));
            }
            self.value_of(ty, value)?;
            if !in_order {
                self.code().emit(Op::SetLocal(first_slot + position), -1);
            }
        }
        if let Some(missing) = given.iter().position(|given| !given) {
            let (field, _) = &self.types.structs[index].fields[missing];
            return Err(Error::new(name.span, format!("the field `{field}` of `{}` is missing", name.text)));
        }
        self.code().at(name.span).emit(Op::NewStruct(given.len() as u32), 1 - given.len() as i32);
        Ok(owner)
    }
}
