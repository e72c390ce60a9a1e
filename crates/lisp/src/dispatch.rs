//! The general way to call a value.
//!
//! The evaluator and the JIT each have a quick way into a closure that takes just the arguments given.
//! They leave the rest to this module: primitives, rest parameters, `apply` and mistakes.

#![forbid(unsafe_code)]

use crate::error::Fault;
use crate::operation::{expected, fixnum};
use crate::primitives::Action;
use crate::tree::Arity;
use crate::value::{Closure, Value};
use crate::{heap, lists};

pub enum Step<'a> {
    /// The call is over, with this value.
    Return(Value),
    /// The caller is to run this closure, with one value for each parameter.
    Enter(Closure, &'a [Value]),
}

pub fn dispatch(mut callee: Value, mut arguments: &[Value]) -> Result<Step<'_>, Fault> {
    while let Some(primitive) = callee.as_primitive() {
        check_count(Some(primitive.name), primitive.arity, arguments.len())?;
        let result = match (primitive.action, arguments) {
            (Action::Apply, _) => {
                (callee, arguments) = (arguments[0], spread(arguments[1])?);
                continue;
            }
            (Action::Run(function), _) => function(arguments),
            (Action::List, _) => lists::prepend(arguments, Value::NIL),
            (Action::Single(operation), _) => operation.apply(arguments[0], arguments[arguments.len() - 1]),
            (Action::Fold(_, unit), []) => fixnum(unit),
            (Action::Fold(operation, unit), &[only]) => operation.apply(fixnum(unit)?, only),
            (Action::Fold(operation, _), [first, others @ ..]) => {
                others.iter().try_fold(*first, |left, &right| operation.apply(left, right))
            }
            (Action::Chain(operation), _) => arguments.windows(2).try_fold(Value::T, |so_far, neighbours| {
                operation
                    .apply(neighbours[0], neighbours[1])
                    .map(|holds| if holds.is_nil() { holds } else { so_far })
            }),
        };
        return result.map(Step::Return);
    }

    let closure = callee.as_closure().ok_or_else(|| expected("a function to call", callee))?;
    let lambda = closure.lambda();
    check_count(lambda.name, lambda.arity, arguments.len())?;
    match lambda.arity {
        Arity::Exactly(_) => Ok(Step::Enter(closure, arguments)),
        Arity::AtLeast(required) => Ok(Step::Enter(closure, gather_rest(arguments, required)?)),
    }
}

fn check_count(name: Option<&str>, arity: Arity, count: usize) -> Result<(), Fault> {
    if arity.accepts(count) {
        return Ok(());
    }
    let function = name.map_or("this function".into(), |name| format!("`{name}`"));
    Err(Fault::new(format!("{function} takes {arity}, but was given {count}")))
}

fn spread(list: Value) -> Result<&'static [Value], Fault> {
    let arguments = heap::values(lists::length(list)?)?;
    arguments.iter_mut().zip(lists::items(list)?).for_each(|(argument, item)| *argument = item);
    Ok(arguments)
}

/// The first `required` arguments, and then a list of the others.
fn gather_rest(arguments: &[Value], required: usize) -> Result<&'static [Value], Fault> {
    let parameters = heap::values(required + 1)?;
    parameters[..required].copy_from_slice(&arguments[..required]);
    parameters[required] = lists::prepend(&arguments[required..], Value::NIL)?;
    Ok(parameters)
}
