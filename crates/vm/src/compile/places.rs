//! Variables, fields and elements: the places that a program reads and assigns.

use tidemark_frontend::{Error, Span};

use super::declarations::Member;
use super::scopes::Meaning;
use super::{Compiler, Result};
use crate::bytecode::Op;
use crate::syntax::ast::{Expr, ExprKind, Name, Operator};
use crate::types::{Shape, Type};

/// Where a value is kept. The struct of a field, or the subject and index of an element, are on the stack.
#[derive(Clone, Copy)]
pub enum Place {
    Local(u32),
    Global(u32),
    Upvalue(u32),
    Field(u32),
    Element,
    Character,
}

impl Place {
    /// The instructions that read and write this place, and how many operands name it.
    fn access(self) -> (Op, Option<Op>, u32) {
        match self {
            Place::Local(slot) => (Op::GetLocal(slot), Some(Op::SetLocal(slot)), 0),
            Place::Global(slot) => (Op::GetGlobal(slot), Some(Op::SetGlobal(slot)), 0),
            Place::Upvalue(index) => (Op::GetUpvalue(index), Some(Op::SetUpvalue(index)), 0),
            Place::Field(index) => (Op::GetField(index), Some(Op::SetField(index)), 1),
            Place::Element => (Op::GetElement, Some(Op::SetElement), 2),
            Place::Character => (Op::GetCharacter, None, 2),
        }
    }
}

impl<'s> Compiler<'s> {
    pub fn load(&mut self, place: Place, span: Span) {
        let (get, _, operands) = place.access();
        self.code().at(span).emit(get, 1 - operands as i32);
    }

    pub fn assign(&mut self, target: &Expr<'s>, operator: Option<Operator>, value: &Expr<'s>) -> Result<()> {
        let (place, ty) = self.place(target)?;
        let (_, Some(set), operands) = place.access() else {
            return Err(Error::new(target.span, "a string cannot be changed; build a new one with `+`"));
        };
        if let Some(operator) = operator {
            // The operands are computed once, and copied for the read.
            let depth = self.code().depth;
            (depth - operands..depth).for_each(|slot| self.load(Place::Local(slot), target.span));
            self.load(place, target.span);
            let result = self.binary(ty, operator, value)?;
            self.convert(result, ty, value.span)?;
        } else {
            self.value_of(ty, value)?;
        }
        self.code().at(target.span).emit(set, -1 - operands as i32);
        Ok(())
    }

    fn place(&mut self, target: &Expr<'s>) -> Result<(Place, Type)> {
        let place = match &target.kind {
            ExprKind::Variable(name) => match self.lookup(*name)? {
                Meaning::Variable(place, ty) => Some((place, ty)),
                _ => None,
            },
            ExprKind::Member(object, name) => match self.member(object, *name)? {
                Member::Field(index, ty) => Some((Place::Field(index), ty)),
                Member::Method(_) => None,
            },
            ExprKind::Index(subject, index) => Some(self.element(subject, index)?),
            _ => None,
        };
        place.ok_or_else(|| Error::new(target.span, "only a variable, a field or an element can be assigned"))
    }

    /// Pushes the operands of `subject[index]`.
    pub fn element(&mut self, subject: &Expr<'s>, index: &Expr<'s>) -> Result<(Place, Type)> {
        let element = match self.value(subject)? {
            Type::STRING => (Place::Character, Type::STRING),
            ty => (Place::Element, self.element_type(ty, subject.span, "an array or a string")?),
        };
        self.value_of(Type::INT, index)?;
        Ok(element)
    }

    /// The type of the elements of `array`. An unknown type becomes an array here.
    pub fn element_type(&mut self, array: Type, span: Span, wanted: &str) -> Result<Type> {
        let element = self.types.of(Shape::Unknown { nullable: false });
        let pattern = self.types.of(Shape::Array(element));
        match self.types.unify(array, pattern) {
            true => Ok(self.types.resolve(element)),
            false => Err(self.mismatch(span, wanted, array)),
        }
    }

    /// Pushes the object of `object.name`.
    pub fn member(&mut self, object: &Expr<'s>, name: Name<'s>) -> Result<Member> {
        let owner = self.value(object)?;
        match self.types.shape(owner) {
            Shape::Struct(_) => self.member_of(owner, name),
            _ => Err(self.mismatch(object.span, "a struct", owner)),
        }
    }

    pub fn member_of(&self, owner: Type, name: Name<'s>) -> Result<Member> {
        self.members.get(&(owner, name.text)).copied().ok_or_else(|| {
            Error::new(
                name.span,
                format!("`{}` has no field or method `{}`", self.types.name(owner), name.text),
            )
        })
    }

    /// Replaces the object on top by its field, or by its method bound to it.
    pub fn load_member(&mut self, member: Member, span: Span) -> Type {
        match member {
            Member::Field(index, ty) => {
                self.load(Place::Field(index), span);
                ty
            }
            Member::Method(method) => {
                self.code().at(span).emit(Op::CheckNotNil, 0);
                self.code().emit(Op::BindMethod(method.bound), 0);
                method.ty
            }
        }
    }
}
