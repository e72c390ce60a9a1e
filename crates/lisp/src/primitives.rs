//! The functions that are written in Rust.

#![forbid(unsafe_code)]

use std::fmt::Display;
use std::io::{self, Write};

use self::Action::{Apply, Chain, Fold, List, Run, Single};
use crate::error::Fault;
use crate::lists;
use crate::operation::{Operation, divisor, expected, fixnum, number};
use crate::symbol::Symbol;
use crate::tree::Arity::{self, AtLeast, Exactly};
use crate::value::Value;

/// Aligned to leave room for a tag.
#[repr(align(16))]
pub struct Primitive {
    pub name: &'static str,
    pub arity: Arity,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Action {
    Single(Operation),
    /// Combines the arguments from left to right. Fewer than two are combined with the given number.
    Fold(Operation, i64),
    /// Tests each argument against the next.
    Chain(Operation),
    List,
    /// Needs the help of the evaluator or the JIT, to be a proper tail call.
    Apply,
    Run(fn(&[Value]) -> Result<Value, Fault>),
}

const fn primitive(name: &'static str, arity: Arity, action: Action) -> Primitive {
    Primitive { name, arity, action }
}

static PRIMITIVES: &[Primitive] = &[
    primitive("cons", Exactly(2), Single(Operation::Cons)),
    primitive("car", Exactly(1), Single(Operation::Car)),
    primitive("cdr", Exactly(1), Single(Operation::Cdr)),
    primitive("set-car!", Exactly(2), Single(Operation::SetCar)),
    primitive("set-cdr!", Exactly(2), Single(Operation::SetCdr)),
    primitive("list", AtLeast(0), List),
    primitive("length", Exactly(1), Run(|of| fixnum(lists::length(of[0])? as i64))),
    primitive("reverse", Exactly(1), Run(|of| lists::reverse(of[0]))),
    primitive("append", AtLeast(0), Run(append)),
    primitive("eq", Exactly(2), Single(Operation::Eq)),
    primitive("equal", Exactly(2), Run(|of| Ok(lists::equal(of[0], of[1]).into()))),
    primitive("atom", Exactly(1), Single(Operation::IsAtom)),
    primitive("not", Exactly(1), Single(Operation::IsNil)),
    primitive("null?", Exactly(1), Single(Operation::IsNil)),
    primitive("pair?", Exactly(1), Single(Operation::IsPair)),
    primitive("number?", Exactly(1), Run(|of| Ok(of[0].as_fixnum().is_some().into()))),
    primitive("symbol?", Exactly(1), Run(|of| Ok(of[0].as_symbol().is_some().into()))),
    primitive("string?", Exactly(1), Run(|of| Ok(of[0].as_string().is_some().into()))),
    primitive("procedure?", Exactly(1), Run(is_procedure)),
    primitive("+", AtLeast(0), Fold(Operation::Add, 0)),
    primitive("-", AtLeast(1), Fold(Operation::Subtract, 0)),
    primitive("*", AtLeast(0), Fold(Operation::Multiply, 1)),
    primitive("/", AtLeast(1), Fold(Operation::Divide, 1)),
    primitive("remainder", Exactly(2), Single(Operation::Remainder)),
    primitive("modulo", Exactly(2), Run(modulo)),
    primitive("=", AtLeast(2), Chain(Operation::Equal)),
    primitive("<", AtLeast(2), Chain(Operation::Less)),
    primitive(">", AtLeast(2), Chain(Operation::Greater)),
    primitive("<=", AtLeast(2), Chain(Operation::LessOrEqual)),
    primitive(">=", AtLeast(2), Chain(Operation::GreaterOrEqual)),
    primitive("string-append", AtLeast(0), Run(|parts| Value::join(parts, string))),
    primitive("string-length", Exactly(1), Run(|of| fixnum(string(&of[0])?.chars().count() as i64))),
    primitive(
        "number->string",
        Exactly(1),
        Run(|of| Value::string(itoa::Buffer::new().format(number(of[0])?))),
    ),
    primitive("symbol->string", Exactly(1), Run(symbol_to_string)),
    primitive("apply", Exactly(2), Apply),
    primitive("print", AtLeast(0), Run(print)),
    primitive("error", AtLeast(1), Run(|parts| Err(Fault::new(sentence(parts).to_string())))),
    primitive("gc", Exactly(0), Run(gc)),
];

/// Binds each primitive to its name.
pub fn install() -> Result<(), Fault> {
    for primitive in PRIMITIVES {
        Symbol::intern(primitive.name)?.value.set(primitive.into());
    }
    Ok(())
}

/// How many primitives' names the program may have given to something else.
pub fn count_redefined() -> usize {
    PRIMITIVES
        .iter()
        .filter(|primitive| Symbol::find(primitive.name).is_some_and(Symbol::is_assigned))
        .count()
}

impl Primitive {
    /// The one operation that a call with `count` arguments comes to, if there is one.
    pub fn operation(&self, count: usize) -> Option<Operation> {
        match self.action {
            Single(operation) if self.arity.accepts(count) => Some(operation),
            Fold(operation, _) | Chain(operation) if count == 2 => Some(operation),
            _ => None,
        }
    }
}

fn append(lists: &[Value]) -> Result<Value, Fault> {
    let Some((&last, others)) = lists.split_last() else { return Ok(Value::NIL) };
    others.iter().try_rfold(last, |tail, &list| lists::append(list, tail))
}

fn is_procedure(of: &[Value]) -> Result<Value, Fault> {
    Ok((of[0].as_closure().is_some() || of[0].as_primitive().is_some()).into())
}

/// The remainder that has the sign of the divisor.
fn modulo(of: &[Value]) -> Result<Value, Fault> {
    let (dividend, divisor) = (number(of[0])?, divisor(of[1])?);
    fixnum((dividend % divisor + divisor) % divisor)
}

fn string(value: &Value) -> Result<&str, Fault> {
    value.as_string().ok_or_else(|| expected("a string", *value))
}

fn symbol_to_string(of: &[Value]) -> Result<Value, Fault> {
    of[0].as_symbol().map(|symbol| symbol.name).ok_or_else(|| expected("a symbol", of[0]))
}

/// The values with spaces between them. Those that are strings have no quotes.
fn sentence(values: &[Value]) -> impl Display {
    std::fmt::from_fn(move |out| {
        values.iter().enumerate().try_for_each(|(index, value)| {
            out.write_str(if index == 0 { "" } else { " " })?;
            match value.as_string() {
                Some(text) => out.write_str(text),
                None => value.fmt(out),
            }
        })
    })
}

fn print(values: &[Value]) -> Result<Value, Fault> {
    write_line(sentence(values))?;
    Ok(values.last().copied().unwrap_or(Value::NIL))
}

/// Writes a line to standard output. Unlike `println!`, it does not panic if that is closed or full.
pub fn write_line(line: impl Display) -> Result<(), Fault> {
    writeln!(io::stdout(), "{line}").map_err(|cause| Fault::new(format!("cannot write the output: {cause}")))
}

fn gc(_: &[Value]) -> Result<Value, Fault> {
    tidemark::collect();
    Ok(Value::NIL)
}
