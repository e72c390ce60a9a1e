//! Values as text, for `print` and `str`.
//!
//! The static type says how to read each value. A work list stands in for recursion, as a linked list
//! may be any length. It holds pointers where the collector does not look, which is sound because
//! nothing here allocates from the collector, and all of them are reachable from the value anyway.

use std::collections::HashSet;
use std::fmt::{self, Write};

use super::Machine;
use super::fault::{Fault, Result};
use super::string::MAX_BYTES;
use super::value::Value;
use crate::types::{Shape, Type, Types};

impl Machine<'_> {
    /// Replaces the contents of the buffer by the text of `value`.
    ///
    /// # Safety
    /// The value must have the type `ty`.
    pub unsafe fn format(&mut self, value: Value, ty: Type) -> Result<&str> {
        self.buffer.clear();
        let types = &self.program.types;
        let mut out = Bounded(&mut self.buffer);
        // SAFETY: the caller's promise.
        let written = unsafe {
            match types.resolve(ty) {
                Type::STRING => out.write_str(value.string.as_str()),
                Type::INT => out.write_str(itoa::Buffer::new().format(value.int)),
                _ => Printer { types, out, open: Vec::new(), addresses: HashSet::new() }.print(value, ty),
            }
        };
        written.map_err(|_| Fault::StringTooLong)?;
        Ok(&self.buffer)
    }
}

/// Text that refuses to outgrow the longest string.
struct Bounded<'a>(&'a mut String);

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_BYTES || self.0.try_reserve(text.len()).is_err() {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

struct Printer<'a> {
    types: &'a Types,
    out: Bounded<'a>,
    /// The arrays and structs that are begun but not ended, and how many parts of each are written.
    open: Vec<(Value, Type, u32)>,
    /// Their addresses. Meeting one again means a cycle.
    addresses: HashSet<i64>,
}

impl Printer<'_> {
    /// The value must have the type `ty`.
    unsafe fn print(&mut self, value: Value, ty: Type) -> fmt::Result {
        // SAFETY: the caller's promise, and each part of a value has the type declared for it.
        unsafe {
            self.begin(value, ty)?;
            while let Some((whole, ty, index)) = self.open.pop() {
                let (part, end) = match *self.types.shape(ty) {
                    Shape::Array(element) => {
                        (whole.array.element(index.into()).ok().map(|slot| (slot, None, element)), "]")
                    }
                    Shape::Struct(structure) => {
                        let field = self.types.structs[structure].fields.get(index as usize);
                        let part =
                            field.and_then(|(name, ty)| Some((whole.field(index).ok()?, Some(name), *ty)));
                        (part, if index == 0 { "}" } else { " }" })
                    }
                    _ => unreachable!("only arrays and structs have parts"),
                };
                let Some((slot, name, part_type)) = part else {
                    self.addresses.remove(&whole.int);
                    self.out.write_str(end)?;
                    continue;
                };
                self.open.push((whole, ty, index + 1));
                match (name, index) {
                    (None, 0) => {}
                    (None, _) => self.out.write_str(", ")?,
                    (Some(name), 0) => write!(self.out, " {name}: ")?,
                    (Some(name), _) => write!(self.out, ", {name}: ")?,
                }
                self.begin(slot.read(), part_type)?;
            }
        }
        Ok(())
    }

    /// Writes a simple value, or the start of an array or a struct. The value must have the type `ty`.
    unsafe fn begin(&mut self, value: Value, ty: Type) -> fmt::Result {
        // SAFETY: the caller's promise; a closure's function lives as long as the program.
        unsafe {
            match (self.types.resolve(ty), self.types.shape(ty)) {
                (Type::INT, _) => write!(self.out, "{}", value.int),
                (Type::FLOAT, _) => write!(self.out, "{:?}", value.float),
                (Type::BOOL, _) => write!(self.out, "{}", value.int != 0),
                (Type::STRING, _) => write!(self.out, "{:?}", value.string.as_str()),
                (_, Shape::Function(_)) if value.int != 0 => {
                    write!(self.out, "<function {}>", (*value.closure.unwrap_unchecked().function()).name)
                }
                _ if value.int == 0 => self.out.write_str("nil"),
                _ if !self.addresses.insert(value.int) => self.out.write_str("..."),
                (_, shape) => {
                    self.open.push((value, ty, 0));
                    match *shape {
                        Shape::Struct(index) => write!(self.out, "{} {{", self.types.structs[index].name),
                        _ => self.out.write_str("["),
                    }
                }
            }
        }
    }
}
