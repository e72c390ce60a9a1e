//! Emits calls. The [module above](super) describes the convention.

use std::mem::offset_of;

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;

use super::emitter::{Word, field};
use super::translate::{Target, Translator};
use super::{REGISTERS, runtime};
use crate::primitives::{Action, Primitive};
use crate::tree::{Arity, Call, Lambda, Node};
use crate::value::{Value, tag};
use crate::{heap, wipe};

/// The most arguments of a `list` or a sum that is emitted in line. Beyond this, compiling costs more than the call saves.
const INLINE_ARGUMENTS: usize = 16;

/// The primitive that `call` is sure to reach.
fn known_primitive(call: &Call) -> Option<&'static Primitive> {
    match *call.callee {
        Node::Global(symbol, _) if !symbol.is_assigned() => symbol.value.get().as_primitive(),
        _ => None,
    }
}

impl Translator<'_, '_> {
    /// Emits a call, and sends its value to `target`.
    pub fn call(&mut self, call: &'static Call, target: Target) {
        let operation = known_primitive(call).and_then(|primitive| primitive.operation(call.arguments.len()));
        match (target, operation) {
            (Target::Branch(yes, no), Some(operation)) => {
                let operands = self.arguments(call);
                let condition = self.condition(operation, &operands, &call.location);
                self.emit.branch(condition, yes, no);
            }
            (Target::Return, _) => match self.inline_primitive(call) {
                Some(value) => self.deliver(value, target),
                None => self.tail_call(call),
            },
            _ => {
                let value = self.call_for_value(call);
                self.deliver(value, target);
            }
        }
    }

    pub fn call_for_value(&mut self, call: &'static Call) -> Word {
        self.inline_primitive(call).unwrap_or_else(|| {
            let callee = self.value(&call.callee);
            let registers = self.registers(callee, call);
            let code = self.code_for(callee, call);
            let mut result = self.emit.call_lisp(code, &registers);
            if heap::pairs_are_limited() {
                result = self.emit.call_rust(wipe::after_call::<usize> as _, &[result]);
            }
            self.checked(result)
        })
    }

    fn tail_call(&mut self, call: &'static Call) {
        self.count_turn();
        let callee = self.value(&call.callee);
        // A real tail call also clears the registers of the last turn's values, which `--cells` would count.
        let registers = if self.looks_recursive(call) && !heap::pairs_are_limited() {
            let arguments = self.arguments(call);
            self.loop_if_running(callee, call, &arguments);
            self.pack(callee, call, |_, index| arguments[index])
        } else {
            self.registers(callee, call)
        };
        let code = self.code_for(callee, call);
        self.emit.tail_call_lisp(code, &registers);
    }

    /// Emits [`wipe::count_turn`].
    fn count_turn(&mut self) {
        let (expired, next) = (self.emit.cold_block(), self.emit.block(0));
        let countdown = self.emit.address(&wipe::COUNTDOWN);
        let turns = self.emit.load(countdown, 0);
        let left = self.emit.ins().iadd_imm_s(turns, -1);
        self.emit.store(left, countdown, 0);
        self.emit.branch(left, next, expired);
        self.emit.enter(expired);
        self.emit.call_rust(wipe::below_loop as _, &[]);
        self.emit.jump(next, &[]);
        self.emit.enter(next);
    }

    /// Whether `call` uses the name and the arity of the lambda that it is in.
    fn looks_recursive(&self, call: &Call) -> bool {
        let (Node::Global(_, name) | Node::Unbox(_, name)) = &*call.callee else { return false };
        self.lambda.name == Some(name.text()) && self.lambda.arity == Arity::Exactly(call.arguments.len())
    }

    /// Jumps back to the start of the body if `callee` is the running closure.
    fn loop_if_running(&mut self, callee: Word, call: &'static Call, arguments: &[Word]) {
        let (again, other) = (self.emit.block(0), self.emit.cold_block());
        let is_running = self.emit.ins().icmp(IntCC::Equal, callee, self.closure);
        self.emit.branch(is_running, again, other);
        self.emit.enter(again);
        let received = [&[self.emit.address(call)], arguments].concat();
        self.emit.jump(self.start, &received);
        self.emit.enter(other);
    }

    fn arguments(&mut self, call: &'static Call) -> Vec<Word> {
        call.arguments.iter().map(|argument| self.value(argument)).collect()
    }

    /// Emits the work of a primitive, or a call straight to it, if the dispatcher can be spared.
    fn inline_primitive(&mut self, call: &'static Call) -> Option<Word> {
        let (primitive, count, location) = (known_primitive(call)?, call.arguments.len(), &call.location);
        match (primitive.action, primitive.operation(count)) {
            (_, Some(operation)) => {
                let operands = self.arguments(call);
                Some(self.operation(operation, &operands, location))
            }
            (Action::Fold(operation, _), _) if (2..=INLINE_ARGUMENTS).contains(&count) => {
                let operands = self.arguments(call).into_iter();
                operands.reduce(|left, right| self.operation(operation, &[left, right], location))
            }
            (Action::List, _) if count <= INLINE_ARGUMENTS => {
                let (items, nil) = (self.arguments(call).into_iter(), self.emit.constant(Value::NIL));
                Some(
                    items.rfold(nil, |rest, item| self.allocate(runtime::cons as _, &[item, rest], location)),
                )
            }
            (Action::Run(_), _) if count <= REGISTERS && primitive.arity.accepts(count) => {
                let callee = self.emit.address(primitive);
                let registers = self.registers(callee, call);
                let result = self.emit.call_rust(runtime::run_primitive as _, &registers);
                Some(self.checked(result))
            }
            _ => None,
        }
    }

    /// Evaluates the arguments of `call`, and gives all that the callee receives.
    fn registers(&mut self, callee: Word, call: &'static Call) -> Vec<Word> {
        self.pack(callee, call, |this, index| this.value(&call.arguments[index]))
    }

    fn pack(
        &mut self,
        callee: Word,
        call: &'static Call,
        argument: impl Fn(&mut Self, usize) -> Word,
    ) -> Vec<Word> {
        let count = call.arguments.len();
        let mut registers = vec![callee, self.emit.address(call)];
        if count <= REGISTERS {
            registers.extend((0..count).map(|index| argument(self, index)));
        } else {
            let row = self.allocate(runtime::new_row as _, &[], call);
            for index in 0..count {
                let value = argument(self, index);
                self.emit.store(value, row, field(index, 0));
            }
            registers.push(row);
        }
        registers.resize(2 + REGISTERS, self.emit.constant(Value::NIL));
        registers
    }

    /// The callee's own code if the call may go straight there, or else the dispatcher.
    fn code_for(&mut self, callee: Word, call: &Call) -> Word {
        let dispatcher = self.dispatcher.expose_provenance();
        if known_primitive(call).is_some() {
            return self.emit.integer(dispatcher);
        }
        let (indirect, chosen) = (self.emit.cold_block(), self.emit.block(1));
        let is_no_closure = self.emit.tag_mismatch(callee, tag::CLOSURE);
        self.emit.leave_if(is_no_closure, indirect);
        let lambda = self.emit.load(callee, field(0, tag::CLOSURE));
        let count = self.emit.load(lambda, offset_of!(Lambda, compiled.direct_count) as i32);
        let differs = self.emit.ins().icmp_imm_s(IntCC::NotEqual, count, call.arguments.len() as i64);
        self.emit.leave_if(differs, indirect);
        let code = self.emit.load(lambda, offset_of!(Lambda, compiled.code) as i32);
        self.emit.jump(chosen, &[code]);

        self.emit.enter(indirect);
        let dispatcher = self.emit.integer(dispatcher);
        self.emit.jump(chosen, &[dispatcher]);
        self.emit.enter(chosen)[0]
    }
}
