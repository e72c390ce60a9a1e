//! The first pass: the structs, methods and top-level functions that the whole program can see.

use std::collections::HashSet;

use tidemark_frontend::Error;

use super::scopes::Binding;
use super::{Compiler, Result};
use crate::syntax::ast::{self, Item, Module, Name, TypeName};
use crate::types::{Shape, Signature, Struct, Type};

/// What `object.name` is.
#[derive(Clone, Copy)]
pub enum Member {
    Field(u32, Type),
    Method(Method),
}

#[derive(Clone, Copy)]
pub struct Method {
    /// Takes `self` as its first argument.
    pub function: u32,
    /// Takes `self` from its upvalue, and calls `function`.
    pub bound: u32,
    /// The type without `self`.
    pub ty: Type,
}

/// A function whose body is still to be compiled.
pub struct Declaration<'t, 's> {
    pub name: Name<'s>,
    pub function: u32,
    /// The type of `self`, for a method.
    pub receiver: Option<Type>,
    pub signature: Signature,
    pub syntax: &'t ast::Function<'s>,
}

impl<'s> Compiler<'s> {
    /// Declares every item, and returns the functions of each.
    pub fn declare<'t>(&mut self, module: &'t Module<'s>) -> Result<Vec<Vec<Declaration<'t, 's>>>> {
        self.type_names.extend(Type::PRIMITIVES);
        for item in &module.items {
            if let Item::Struct(ast::Struct { name, .. }) = item {
                let ty = self.types.of(Shape::Struct(self.types.structs.len()));
                self.types.structs.push(Struct { name: name.text.into(), fields: Vec::new() });
                if self.type_names.insert(name.text, ty).is_some() {
                    return Err(duplicate("type", *name));
                }
            }
        }
        let declare_item = |item: &'t Item<'s>| match item {
            Item::Struct(structure) => self.declare_members(structure),
            Item::Function(name, syntax) => Ok(vec![self.declare_function(*name, syntax)?]),
            Item::Statement(_) => Ok(Vec::new()),
        };
        module.items.iter().map(declare_item).collect()
    }

    fn declare_function<'t>(
        &mut self,
        name: Name<'s>,
        syntax: &'t ast::Function<'s>,
    ) -> Result<Declaration<'t, 's>> {
        let (declaration, ty) = self.declaration(name, None, syntax)?;
        let binding = Binding::Function { function: declaration.function, ty };
        match self.bindings.insert(name.text, vec![binding]) {
            None => Ok(declaration),
            Some(_) => Err(duplicate("function", name)),
        }
    }

    fn declare_members<'t>(&mut self, structure: &'t ast::Struct<'s>) -> Result<Vec<Declaration<'t, 's>>> {
        let (owner, index) = self.named_struct(structure.name)?;
        for (position, (name, type_name)) in (0..).zip(&structure.fields) {
            let ty = self.value_type(type_name)?;
            self.types.structs[index].fields.push((name.text.into(), ty));
            self.add_member(owner, *name, Member::Field(position, ty))?;
        }
        let mut methods = Vec::new();
        for (name, syntax) in &structure.methods {
            let (method, ty) = self.declaration(*name, Some(owner), syntax)?;
            let bound = self.define_bound_form(&method);
            self.add_member(owner, *name, Member::Method(Method { function: method.function, bound, ty }))?;
            methods.push(method);
        }
        Ok(methods)
    }

    fn add_member(&mut self, owner: Type, name: Name<'s>, member: Member) -> Result<()> {
        self.members.insert((owner, name.text), member).map_or(Ok(()), |_| Err(duplicate("member", name)))
    }

    /// Gives a function its number and its type.
    pub fn declaration<'t>(
        &mut self,
        name: Name<'s>,
        receiver: Option<Type>,
        syntax: &'t ast::Function<'s>,
    ) -> Result<(Declaration<'t, 's>, Type)> {
        let mut seen: HashSet<_> = receiver.map(|_| "self").into_iter().collect();
        if let Some((repeat, _)) = syntax.parameters.iter().find(|(name, _)| !seen.insert(name.text)) {
            return Err(duplicate("parameter", *repeat));
        }
        let signature = self.signature(syntax.parameters.iter().map(|(_, ty)| ty), syntax.result.as_ref())?;
        let ty = self.types.of(Shape::Function(signature.clone()));
        let function = self.reserve_function(match receiver {
            Some(owner) => format!("{}.{}", self.types.name(owner), name.text),
            None => name.text.into(),
        });
        Ok((Declaration { name, function, receiver, signature, syntax }, ty))
    }

    fn signature<'t>(
        &mut self,
        parameters: impl Iterator<Item = &'t TypeName<'t>>,
        result: Option<&TypeName>,
    ) -> Result<Signature> {
        let parameters = parameters.map(|parameter| self.value_type(parameter)).collect::<Result<_>>()?;
        let result = match result {
            None | Some(TypeName::Named(Name { text: "void", .. })) => Type::VOID,
            Some(result) => self.value_type(result)?,
        };
        Ok(Signature { parameters, result })
    }

    /// The type that is written, which must not be `void`.
    pub fn value_type(&mut self, written: &TypeName) -> Result<Type> {
        let shape = match written {
            TypeName::Named(name) => {
                return match self.named_type(*name)? {
                    Type::VOID => Err(Error::new(name.span, "only a function's result can be `void`")),
                    ty => Ok(ty),
                };
            }
            TypeName::Array(element) => Shape::Array(self.value_type(element)?),
            TypeName::Function(parameters, result) => {
                Shape::Function(self.signature(parameters.iter(), result.as_deref())?)
            }
        };
        Ok(self.types.of(shape))
    }

    /// The type of the struct called `name`, and its index among the structs.
    pub fn named_struct(&self, name: Name) -> Result<(Type, usize)> {
        let ty = self.named_type(name)?;
        match *self.types.shape(ty) {
            Shape::Struct(index) => Ok((ty, index)),
            _ => Err(self.mismatch(name.span, "a struct", ty)),
        }
    }

    fn named_type(&self, name: Name) -> Result<Type> {
        let unknown = || Error::new(name.span, format!("there is no type `{}`", name.text));
        self.type_names.get(name.text).copied().ok_or_else(unknown)
    }
}

fn duplicate(what: &str, name: Name) -> Error {
    Error::new(name.span, format!("there is already a {what} called `{}`", name.text))
}
