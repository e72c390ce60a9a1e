//! The two functions that join Rust's calling convention to that of compiled code.

use cranelift_codegen::ir::InstBuilder;

use super::emitter::{Emitter, field};
use super::{Code, REGISTERS, runtime};
use crate::value::Value;
use crate::wipe;

/// Emits the [`super::Entry`], through which Rust starts a top-level form.
pub fn entry(emit: &mut Emitter, dispatcher: Code) {
    let mut registers = emit.parameters.clone();
    registers.extend([emit.constant(Value::NIL); REGISTERS]);
    let dispatcher = emit.integer(dispatcher.expose_provenance());
    let result = emit.call_lisp(dispatcher, &registers);
    emit.ins().return_(&[result]);
}

/// Emits the dispatcher. It saves its parameters as [`runtime::Registers`] for Rust to work on, and then
/// returns the result or jumps to the code that Rust names, so that a tail call stays one.
pub fn dispatcher(emit: &mut Emitter) {
    let count = emit.parameters.len();
    let saved = emit.scratch(count);
    for index in 0..count {
        emit.store(emit.parameters[index], saved, field(index, 0));
    }
    let code = emit.call_rust(runtime::dispatch_call as _, &[saved]);
    let (jump, done) = (emit.block(0), emit.block(0));
    emit.branch(code, jump, done);

    emit.enter(jump);
    let registers: Vec<_> = (0..count).map(|index| emit.load(saved, field(index, 0))).collect();
    // The callee's frame takes the place of this one. It may run for ever, and the first arguments of a
    // loop must not stay visible in its gaps, nor in those of its callees.
    let nil = emit.constant(Value::NIL);
    (0..count).for_each(|index| emit.store(nil, saved, field(index, 0)));
    let code = emit.call_rust(wipe::after_call::<usize> as _, &[code]);
    emit.tail_call_lisp(code, &registers);

    emit.enter(done);
    let result = emit.load(saved, 0);
    emit.ins().return_(&[result]);
}
