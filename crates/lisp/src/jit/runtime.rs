//! The Rust functions that compiled code calls. Each takes words and returns one, which after an error
//! is [`Value::FAILED`].

use std::cell::Cell;
use std::{array, ptr, slice};

use super::{Code, LARGEST_LAMBDA, REGISTERS, code_of};
use crate::dispatch::{Step, dispatch};
use crate::error::{Error, Fault, Location};
use crate::operation::Operation;
use crate::primitives::{Action, Primitive};
use crate::tree::{self, Call, Lambda};
use crate::value::{Closure, Value};
use crate::{eval, heap, stack};

thread_local! {
    /// The error that compiled code is returning from.
    static ERROR: Cell<Option<Error>> = const { Cell::new(None) };
}

#[cold]
fn fail(error: Error) -> Value {
    ERROR.set(Some(error));
    Value::FAILED
}

fn or_fail(result: Result<Value, Fault>, location: &Location) -> Value {
    result.unwrap_or_else(|fault| fail(fault.at(location)))
}

/// What compiled code meant by returning `value`.
pub fn outcome(value: Value) -> Result<Value, Error> {
    match value {
        Value::FAILED => Err(ERROR.take().expect("compiled code fails only with an error")),
        value => Ok(value),
    }
}

pub extern "C" fn stop(call: &Call) -> Value {
    fail(stack::stop(&call.location))
}

pub extern "C" fn undefined(name: &Location) -> Value {
    fail(tree::undefined(name))
}

pub extern "C" fn operate(left: Value, right: Value, operation: Operation, location: &Location) -> Value {
    or_fail(operation.apply(left, right), location)
}

pub extern "C" fn cons(car: Value, cdr: Value, location: &Location) -> Value {
    or_fail(Value::cons(car, cdr), location)
}

pub extern "C" fn new_box(contents: Value, location: &Location) -> Value {
    or_fail(Value::new_box(contents), location)
}

pub extern "C" fn new_closure(lambda: &'static Lambda) -> Value {
    or_fail(Closure::new(lambda).map(Value::from), &lambda.location)
}

/// Runs a plain Rust function, which accepts as many of the arguments as `call` has.
pub extern "C" fn run_primitive(
    primitive: &Primitive,
    call: &Call,
    a: Value,
    b: Value,
    c: Value,
    d: Value,
) -> Value {
    let Action::Run(function) = primitive.action else { unreachable!("only these are called directly") };
    let arguments: [Value; REGISTERS] = [a, b, c, d];
    or_fail(function(&arguments[..call.arguments.len()]), &call.location)
}

/// The address of a row for the arguments of `call`.
pub extern "C" fn new_row(call: &Call) -> usize {
    match heap::values(call.arguments.len()) {
        Ok(row) => row.as_mut_ptr().expose_provenance(),
        Err(fault) => fail(fault.at(&call.location)).bits(),
    }
}

/// The parameters of a compiled function, as the dispatcher saves them.
#[repr(C)]
pub struct Registers {
    callee: Value,
    call: &'static Call,
    arguments: Arguments,
}

#[derive(Clone, Copy)]
#[repr(C)]
union Arguments {
    few: [Value; REGISTERS],
    row: *const Value,
}

/// Makes the call in `registers` ready, and returns the code to jump to. If the call is already over,
/// it returns null and leaves the result in place of the callee.
pub extern "C" fn dispatch_call(registers: &mut Registers) -> Code {
    prepare(registers).unwrap_or_else(|error| registers.finish(fail(error)))
}

impl Registers {
    fn finish(&mut self, result: Value) -> Code {
        self.callee = result;
        ptr::null()
    }
}

fn prepare(registers: &mut Registers) -> Result<Code, Error> {
    let Registers { callee, call, arguments } = *registers;
    let count = call.arguments.len();
    // SAFETY: compiled code passes up to `REGISTERS` values, or else a row of `count` of them.
    let given =
        unsafe { arguments.few.get(..count).unwrap_or_else(|| slice::from_raw_parts(arguments.row, count)) };
    match dispatch(callee, given).map_err(|fault| fault.at(&call.location))? {
        Step::Return(value) => Ok(registers.finish(value)),
        Step::Enter(closure, parameters) if closure.lambda().size > LARGEST_LAMBDA => {
            Ok(registers.finish(eval::enter(closure, parameters, call)?))
        }
        Step::Enter(closure, parameters) => {
            registers.callee = closure.into();
            if parameters.len() <= REGISTERS {
                registers.arguments.few =
                    array::from_fn(|index| parameters.get(index).copied().unwrap_or_default());
            } else {
                // So many did not come in registers: they are on the heap, and outlive this frame.
                registers.arguments.row = parameters.as_ptr();
            }
            code_of(closure.lambda()).map_err(|fault| fault.at(&closure.lambda().location))
        }
    }
}
