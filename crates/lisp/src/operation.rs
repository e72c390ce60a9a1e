//! The operations that are too small to be worth a call. The evaluator inlines [`Operation::apply`];
//! the JIT emits the same steps, and comes back here to learn what is wrong when one of them fails.

#![forbid(unsafe_code)]

use crate::error::Fault;
use crate::printer::brief;
use crate::value::{Pair, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub enum Operation {
    Car,
    Cdr,
    IsAtom,
    IsPair,
    IsNil,
    Cons,
    SetCar,
    SetCdr,
    Eq,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    Less,
    Greater,
    LessOrEqual,
    GreaterOrEqual,
}

impl Operation {
    /// An operation that takes one operand ignores `right`.
    #[inline(always)]
    pub fn apply(self, left: Value, right: Value) -> Result<Value, Fault> {
        use Operation::*;
        Ok(match self {
            Car => pair(left)?.car.get(),
            Cdr => pair(left)?.cdr.get(),
            IsAtom => left.as_pair().is_none().into(),
            IsPair => left.as_pair().is_some().into(),
            IsNil => left.is_nil().into(),
            Cons => Value::cons(left, right)?,
            SetCar => pair(left).map(|pair| pair.car.set(right)).and(Ok(left))?,
            SetCdr => pair(left).map(|pair| pair.cdr.set(right)).and(Ok(left))?,
            Eq => (left == right).into(),
            // The sum or difference of two 63-bit numbers fits in 64 bits.
            Add => fixnum(number(left)? + number(right)?)?,
            Subtract => fixnum(number(left)? - number(right)?)?,
            Multiply => fixnum(number(left)?.saturating_mul(number(right)?))?,
            Divide => fixnum(number(left)? / divisor(right)?)?,
            Remainder => fixnum(number(left)? % divisor(right)?)?,
            Equal => (number(left)? == number(right)?).into(),
            Less => (number(left)? < number(right)?).into(),
            Greater => (number(left)? > number(right)?).into(),
            LessOrEqual => (number(left)? <= number(right)?).into(),
            GreaterOrEqual => (number(left)? >= number(right)?).into(),
        })
    }
}

#[cold]
pub fn expected(what: &str, found: Value) -> Fault {
    Fault::new(format!("expected {what}, found {}", brief(found)))
}

#[inline]
fn pair(value: Value) -> Result<&'static Pair, Fault> {
    value.as_pair().ok_or_else(|| expected("a pair", value))
}

#[inline]
pub fn number(value: Value) -> Result<i64, Fault> {
    value.as_fixnum().ok_or_else(|| expected("a number", value))
}

#[inline]
pub fn divisor(value: Value) -> Result<i64, Fault> {
    match number(value)? {
        0 => Err(Fault::new("division by zero")),
        divisor => Ok(divisor),
    }
}

#[inline]
pub fn fixnum(number: i64) -> Result<Value, Fault> {
    Value::fixnum(number).ok_or_else(|| Fault::new("integer overflow"))
}
