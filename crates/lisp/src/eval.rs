//! The evaluator: a recursive walk over the tree.
//!
//! Arguments, local variables and half-finished results are plain Rust locals. Nothing registers them
//! with the collector, which finds them in the machine's frames and registers.

#![forbid(unsafe_code)]

use std::cell::Cell;

use crate::dispatch::{Step, dispatch};
use crate::error::{Error, Fault};
use crate::operation::Operation;
use crate::tree::{Arity, Call, Clause, Lambda, Node, defined};
use crate::value::{Closure, Value};
use crate::{heap, stack, wipe};

/// How many slots a frame has on the machine stack. The rare function that needs more has them on the heap.
const NEAR_SLOTS: usize = 8;

type Outcome = Result<Value, Error>;

/// Runs a top-level form.
pub fn run(form: &Call) -> Outcome {
    Frame::default().call(form)
}

/// Runs a closure for `call`, with one value for each parameter.
pub fn enter(closure: Closure, parameters: &[Value], call: &Call) -> Outcome {
    let mut frame = Frame::default();
    frame.open_with(closure, parameters).map_err(|fault| fault.at(&call.location))?;
    frame.eval(&closure.lambda().body)
}

/// The variables of one call.
#[derive(Default)]
struct Frame {
    near: [Value; NEAR_SLOTS],
    far: &'static mut [Value],
    captured: &'static [Cell<Value>],
}

/// How a call goes on once its arguments are evaluated.
enum Next {
    Return(Value),
    Run(&'static Lambda),
}

impl Frame {
    #[inline(always)]
    fn slot(&mut self, index: usize) -> &mut Value {
        if index < NEAR_SLOTS { &mut self.near[index] } else { &mut self.far[index - NEAR_SLOTS] }
    }

    /// Makes this the frame of a call of `closure`.
    #[inline(always)]
    fn open(&mut self, closure: Closure) -> Result<(), Fault> {
        self.captured = closure.captured();
        if closure.lambda().slots > NEAR_SLOTS {
            self.far = heap::values(closure.lambda().slots - NEAR_SLOTS)?;
        }
        Ok(())
    }

    fn open_with(&mut self, closure: Closure, parameters: &[Value]) -> Result<(), Fault> {
        self.open(closure)?;
        parameters.iter().enumerate().for_each(|(index, &value)| *self.slot(index) = value);
        Ok(())
    }

    /// Like `eval`, but quicker for the commonest nodes. Each match here has so few arms that it compiles
    /// to comparisons, which processors predict better than a jump through a table.
    #[inline(always)]
    fn operand(&mut self, node: &Node) -> Outcome {
        match node {
            Node::Local(index) => Ok(*self.slot(*index)),
            Node::Constant(value) => Ok(*value),
            Node::Operation(operation, symbol, call) if !symbol.is_assigned() => {
                self.operate(*operation, call)
            }
            _ => self.rarer_operand(node),
        }
    }

    #[inline(never)]
    fn rarer_operand(&mut self, node: &Node) -> Outcome {
        match node {
            Node::Call(call) => self.call(call),
            Node::Captured(index) => Ok(self.captured[*index].get()),
            _ => self.eval(node),
        }
    }

    /// Whatever is in tail position goes round the loop, and so takes no stack.
    fn eval(&mut self, mut node: &Node) -> Outcome {
        loop {
            node = match node {
                Node::Constant(value) => return Ok(*value),
                Node::Local(index) => return Ok(*self.slot(*index)),
                Node::Captured(index) => return Ok(self.captured[*index].get()),
                Node::Global(symbol, name) => return defined(&symbol.value, name),
                Node::Unbox(place, name) => return defined(self.find_box(place)?, name),
                Node::Lambda(lambda) => return self.close(lambda),
                Node::Operation(operation, symbol, call) if !symbol.is_assigned() => {
                    return self.operate(*operation, call);
                }
                Node::Call(call) | Node::Operation(.., call) if !call.is_tail => return self.call(call),
                Node::Call(call) | Node::Operation(.., call) => {
                    let mut frame = Frame::default();
                    match self.prepare(call, &mut frame)? {
                        Next::Return(value) => return Ok(value),
                        Next::Run(lambda) => {
                            *self = frame;
                            wipe::count_turn();
                            &lambda.body
                        }
                    }
                }
                Node::Sequence(effects, last) => {
                    for effect in effects {
                        self.operand(effect)?;
                    }
                    last
                }
                Node::Cond(clauses, otherwise) => 'chosen: {
                    for Clause { test, body } in clauses {
                        match (self.operand(test)?, body) {
                            (Value::NIL, _) => {}
                            (_, Some(body)) => break 'chosen body,
                            (value, None) => return Ok(value),
                        }
                    }
                    otherwise
                }
                Node::Bind(index, value) => {
                    let value = self.operand(value)?;
                    *self.slot(*index) = value;
                    return Ok(value);
                }
                Node::NewBox(contents, name) => {
                    return Value::new_box(self.eval(contents)?).map_err(|fault| fault.at(name));
                }
                Node::SetBox(place, value) => {
                    let variable = self.find_box(place)?;
                    return self.operand(value).inspect(|&value| variable.set(value));
                }
                Node::SetGlobal(symbol, value, name) => {
                    let value = self.operand(value)?;
                    defined(&symbol.value, name)?;
                    symbol.value.set(value);
                    return Ok(value);
                }
                Node::Define(symbol, value) => {
                    symbol.value.set(self.eval(value)?);
                    return Ok((*symbol).into());
                }
            };
        }
    }

    fn find_box(&mut self, place: &Node) -> Result<&'static Cell<Value>, Error> {
        Ok(self.eval(place)?.as_box().expect("analysis boxed this variable"))
    }

    #[inline(never)]
    fn close(&mut self, lambda: &'static Lambda) -> Outcome {
        let closure = Closure::new(lambda).map_err(|fault| fault.at(&lambda.location))?;
        for (captured, place) in closure.captured().iter().zip(&lambda.captures) {
            captured.set(self.operand(place)?);
        }
        Ok(closure.into())
    }

    #[inline(never)]
    fn operate(&mut self, operation: Operation, call: &Call) -> Outcome {
        let left = self.operand(&call.arguments[0])?;
        let right = match call.arguments.get(1) {
            Some(node) => self.operand(node)?,
            None => Value::NIL,
        };
        operation.apply(left, right).map_err(|fault| fault.at(&call.location))
    }

    #[inline(always)]
    fn call(&mut self, call: &Call) -> Outcome {
        if heap::pairs_are_limited() {
            self.call_in_new_frame(call).map(|result| wipe::after_call(result))
        } else {
            self.call_in_new_frame(call)
        }
    }

    #[inline(never)]
    fn call_in_new_frame(&mut self, call: &Call) -> Outcome {
        let mut frame = Frame::default();
        match self.prepare(call, &mut frame)? {
            Next::Return(value) => Ok(value),
            Next::Run(lambda) => frame.eval(&lambda.body),
        }
    }

    /// Evaluates the parts of a call, and fills `frame` for the callee.
    #[inline(always)]
    fn prepare(&mut self, call: &Call, frame: &mut Frame) -> Result<Next, Error> {
        stack::check(&call.location)?;
        let callee = match &*call.callee {
            Node::Global(symbol, name) => defined(&symbol.value, name)?,
            callee => self.operand(callee)?,
        };
        match callee.as_closure() {
            Some(closure) if closure.lambda().arity == Arity::Exactly(call.arguments.len()) => {
                frame.open(closure).map_err(|fault| fault.at(&call.location))?;
                for (index, argument) in call.arguments.iter().enumerate() {
                    *frame.slot(index) = self.operand(argument)?;
                }
                Ok(Next::Run(closure.lambda()))
            }
            _ => self.prepare_any(callee, call, frame),
        }
    }

    #[inline(never)]
    fn prepare_any(&mut self, callee: Value, call: &Call, frame: &mut Frame) -> Result<Next, Error> {
        let located = |fault: Fault| fault.at(&call.location);
        let mut near = [Value::NIL; NEAR_SLOTS];
        let arguments = match near.get_mut(..call.arguments.len()) {
            Some(near) => near,
            None => heap::values(call.arguments.len()).map_err(located)?,
        };
        for (value, argument) in arguments.iter_mut().zip(&call.arguments) {
            *value = self.operand(argument)?;
        }
        match dispatch(callee, arguments).map_err(located)? {
            Step::Return(value) => Ok(Next::Return(value)),
            Step::Enter(closure, parameters) => {
                frame.open_with(closure, parameters).map_err(located)?;
                Ok(Next::Run(closure.lambda()))
            }
        }
    }
}
