//! Types, and the inference that gives one to `[]` and `nil`.
//!
//! A [`Type`] is an index into a table that holds each [`Shape`] once. `[]` starts as an array of an
//! unknown type, and [`Types::unify`] settles that type at the first use that implies it. Function types
//! are always written out, so only arrays can hide an unknown.

#![forbid(unsafe_code)]

use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type(u32);

impl Type {
    pub const VOID: Type = Type(0);
    pub const INT: Type = Type(1);
    pub const FLOAT: Type = Type(2);
    pub const BOOL: Type = Type(3);
    pub const STRING: Type = Type(4);

    /// The types that have a name in every program, in the order of their indices.
    pub const PRIMITIVES: [(&str, Type); 5] = [
        ("void", Type::VOID),
        ("int", Type::INT),
        ("float", Type::FLOAT),
        ("bool", Type::BOOL),
        ("string", Type::STRING),
    ];
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Shape {
    Primitive(&'static str),
    Array(Type),
    Function(Signature),
    /// An index into [`Types::structs`].
    Struct(usize),
    /// Not settled yet. The type of `nil` is `nullable`: it can become only a struct or a function.
    Unknown {
        nullable: bool,
    },
    /// An unknown that has been settled.
    Same(Type),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    pub parameters: Vec<Type>,
    pub result: Type,
}

pub struct Struct {
    pub name: String,
    pub fields: Vec<(String, Type)>,
}

pub struct Types {
    shapes: Vec<Shape>,
    interned: HashMap<Shape, Type>,
    pub structs: Vec<Struct>,
}

impl Default for Types {
    fn default() -> Types {
        let shapes = Type::PRIMITIVES.map(|(name, _)| Shape::Primitive(name)).into();
        Types { shapes, interned: HashMap::new(), structs: Vec::new() }
    }
}

impl Types {
    /// The type of this shape. Every unknown is a type of its own.
    pub fn of(&mut self, shape: Shape) -> Type {
        if let Some(&known) = self.interned.get(&shape) {
            return known;
        }
        let new = Type(self.shapes.len() as u32);
        if !matches!(shape, Shape::Unknown { .. }) {
            self.interned.insert(shape.clone(), new);
        }
        self.shapes.push(shape);
        new
    }

    /// What `ty` has been settled to be.
    pub fn resolve(&self, mut ty: Type) -> Type {
        while let Shape::Same(other) = self.shapes[ty.0 as usize] {
            ty = other;
        }
        ty
    }

    pub fn shape(&self, ty: Type) -> &Shape {
        &self.shapes[self.resolve(ty).0 as usize]
    }

    pub fn is_unknown(&self, ty: Type) -> bool {
        matches!(self.shape(ty), Shape::Unknown { .. })
    }

    pub fn may_become_anything(&self, ty: Type) -> bool {
        *self.shape(ty) == Shape::Unknown { nullable: false }
    }

    /// Whether values of this type point into the heap.
    pub fn is_pointer(&self, ty: Type) -> bool {
        !matches!(self.resolve(ty), Type::INT | Type::FLOAT | Type::BOOL)
    }

    /// Makes two types the same, if settling an unknown can, and says whether they now are.
    pub fn unify(&mut self, mut a: Type, mut b: Type) -> bool {
        while let (&Shape::Array(inside_a), &Shape::Array(inside_b)) = (self.shape(a), self.shape(b)) {
            (a, b) = (inside_a, inside_b);
        }
        let (a, b) = (self.resolve(a), self.resolve(b));
        // Settling the newer one first keeps chains of `Same` short.
        let (older, newer) = if a.0 < b.0 { (a, b) } else { (b, a) };
        a == b || self.settle(newer, older) || self.settle(older, newer)
    }

    fn settle(&mut self, unknown: Type, ty: Type) -> bool {
        let fits = match (self.shape(unknown), self.shape(ty)) {
            (Shape::Unknown { nullable: true }, shape) => {
                matches!(shape, Shape::Struct(_) | Shape::Function(_) | Shape::Unknown { nullable: true })
            }
            // An array cannot be its own element.
            (Shape::Unknown { .. }, _) => ty != Type::VOID && self.innermost(ty).0 != unknown,
            _ => false,
        };
        if fits {
            self.shapes[unknown.0 as usize] = Shape::Same(ty);
        }
        fits
    }

    /// What is inside all the brackets of an array type, and how many pairs there are.
    fn innermost(&self, mut ty: Type) -> (Type, usize) {
        let mut depth = 0;
        while let Shape::Array(element) = *self.shape(ty) {
            (ty, depth) = (element, depth + 1);
        }
        (self.resolve(ty), depth)
    }

    /// The type as a program would write it.
    pub fn name(&self, ty: Type) -> String {
        let (inner, depth) = self.innermost(ty);
        let name = match self.shape(inner) {
            Shape::Primitive(name) => name.to_string(),
            Shape::Struct(index) => self.structs[*index].name.clone(),
            Shape::Function(Signature { parameters, result }) => {
                let parameters: Vec<_> = parameters.iter().map(|&parameter| self.name(parameter)).collect();
                format!("fn({}): {}", parameters.join(", "), self.name(*result))
            }
            Shape::Unknown { nullable: true } => "nil".into(),
            _ => "_".into(),
        };
        "[".repeat(depth) + &name + &"]".repeat(depth)
    }
}
