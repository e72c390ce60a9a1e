//! Translates a lambda's tree to Cranelift's instructions.
//!
//! A slot never changes while its variable is in scope, so it needs no memory: it is just a name for
//! the word that was bound to it.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder};

use super::emitter::{Emitter, Word, field};
use super::{Code, REGISTERS, runtime};
use crate::error::Location;
use crate::stack;
use crate::tree::{Clause, Lambda, Node};
use crate::value::{Value, tag};

/// What becomes of a node's value.
#[derive(Clone, Copy)]
pub enum Target {
    Return,
    /// It is passed to a block.
    Join(Block),
    /// It is only tested: the first block is for true, and the second for nil.
    Branch(Block, Block),
}

/// A cold block that has Rust record an error, and then fails.
struct Report {
    block: Block,
    function: *const (),
    /// The arguments: first those that the code computes, then those that are known now.
    computed: Vec<Word>,
    known: Vec<usize>,
}

pub struct Translator<'a, 'b> {
    pub emit: &'a mut Emitter<'b>,
    pub lambda: &'static Lambda,
    pub dispatcher: Code,
    /// The running closure.
    pub closure: Word,
    /// The start of the body. It receives the call and the parameters.
    pub start: Block,
    /// The block that returns [`Value::FAILED`].
    failure: Block,
    reports: Vec<Report>,
    slots: Vec<Word>,
}

pub fn lambda(emit: &mut Emitter, lambda: &'static Lambda, dispatcher: Code) {
    let (closure, call, registers) = (emit.parameters[0], emit.parameters[1], emit.parameters[2..].to_vec());
    let count = lambda.arity.parameters();
    let mut received = vec![call];
    if count <= REGISTERS {
        received.extend(&registers[..count]);
    } else {
        received.extend((0..count).map(|index| emit.load(registers[0], field(index, 0))));
    }
    let (start, failure) = (emit.block(received.len()), emit.cold_block());
    emit.jump(start, &received);

    let mut slots = emit.enter(start);
    let call = slots.remove(0);
    // Each later slot is bound before it is read, so any word will do for now.
    slots.resize(lambda.slots, closure);
    let mut translator =
        Translator { emit, lambda, dispatcher, closure, start, failure, reports: Vec::new(), slots };
    translator.check_stack(call);
    translator.translate(&lambda.body, Target::Return);
    translator.emit_failures();
}

impl Translator<'_, '_> {
    fn check_stack(&mut self, call: Word) {
        let limit = self.emit.address(&stack::LIMIT);
        let limit = self.emit.load(limit, 0);
        let pointer = self.emit.ins().get_stack_pointer(I64);
        let exhausted = self.emit.ins().icmp(IntCC::UnsignedLessThan, pointer, limit);
        let stop = self.report(runtime::stop as _, &[call], &[]);
        self.emit.leave_if(exhausted, stop);
    }

    /// A block that calls `function` to record an error, and then fails.
    pub fn report(&mut self, function: *const (), computed: &[Word], known: &[usize]) -> Block {
        let block = self.emit.cold_block();
        self.reports.push(Report { block, function, computed: computed.into(), known: known.into() });
        block
    }

    fn emit_failures(self) {
        for Report { block, function, mut computed, known } in self.reports {
            self.emit.enter(block);
            computed.extend(known.into_iter().map(|bits| self.emit.integer(bits)));
            self.emit.call_rust(function, &computed);
            self.emit.jump(self.failure, &[]);
        }
        self.emit.enter(self.failure);
        let failed = self.emit.constant(Value::FAILED);
        self.emit.ins().return_(&[failed]);
    }

    /// Passes on the failure of a call, or else gives its result.
    pub fn checked(&mut self, result: Word) -> Word {
        self.emit.leave_on(result, Value::FAILED, self.failure);
        result
    }

    /// Calls one of the runtime's functions that allocate. Each takes a static as its last argument.
    pub fn allocate<T>(&mut self, function: *const (), words: &[Word], last: &'static T) -> Word {
        let arguments = [words, &[self.emit.address(last)]].concat();
        let object = self.emit.call_rust(function, &arguments);
        self.checked(object)
    }

    /// Emits `node` and sends its value to `target`, which ends the current block.
    fn translate(&mut self, node: &'static Node, target: Target) {
        match (node, target) {
            (Node::Sequence(effects, last), _) => {
                for effect in effects {
                    self.value(effect);
                }
                self.translate(last, target);
            }
            (Node::Cond(clauses, otherwise), _) => {
                for clause in clauses {
                    self.clause(clause, target);
                }
                self.translate(otherwise, target);
            }
            (Node::Call(call) | Node::Operation(.., call), _) => self.call(call, target),
            (Node::Constant(value), Target::Branch(yes, no)) => {
                self.emit.jump(if value.is_nil() { no } else { yes }, &[]);
            }
            _ => {
                let value = self.value(node);
                self.deliver(value, target);
            }
        }
    }

    pub fn deliver(&mut self, value: Word, target: Target) {
        match target {
            Target::Return => _ = self.emit.ins().return_(&[value]),
            Target::Join(block) => self.emit.jump(block, &[value]),
            Target::Branch(yes, no) => self.emit.branch(value, yes, no),
        }
    }

    /// Emits a clause, and goes on in the block that is reached if it does not apply.
    fn clause(&mut self, clause: &'static Clause, target: Target) {
        let (yes, no) = (self.emit.block(0), self.emit.block(0));
        if let Some(body) = &clause.body {
            self.translate(&clause.test, Target::Branch(yes, no));
            self.emit.enter(yes);
            self.translate(body, target);
        } else {
            let value = self.value(&clause.test);
            self.emit.branch(value, yes, no);
            self.emit.enter(yes);
            self.deliver(value, target);
        }
        self.emit.enter(no);
    }

    /// Emits `node`, and goes on with its value.
    pub fn value(&mut self, node: &'static Node) -> Word {
        match node {
            Node::Constant(value) => self.emit.constant(*value),
            Node::Local(slot) => self.slots[*slot],
            Node::Captured(index) => self.emit.load(self.closure, field(1 + index, tag::CLOSURE)),
            Node::Global(symbol, name) => {
                let variable = self.emit.address(&symbol.value);
                let value = self.emit.load(variable, 0);
                // A global that is defined stays defined.
                if symbol.value.get() == Value::UNBOUND { self.defined(value, name) } else { value }
            }
            Node::Define(symbol, value) => {
                let (value, variable) = (self.value(value), self.emit.address(&symbol.value));
                self.emit.store(value, variable, 0);
                self.emit.constant((*symbol).into())
            }
            Node::SetGlobal(symbol, value, name) => {
                let (value, variable) = (self.value(value), self.emit.address(&symbol.value));
                let old = self.emit.load(variable, 0);
                self.defined(old, name);
                self.emit.store(value, variable, 0);
                value
            }
            Node::Bind(slot, value) => {
                self.slots[*slot] = self.value(value);
                self.slots[*slot]
            }
            Node::NewBox(contents, name) => {
                let contents = self.value(contents);
                self.allocate(runtime::new_box as _, &[contents], name)
            }
            Node::Unbox(place, name) => {
                let variable = self.value(place);
                let value = self.emit.load(variable, field(0, tag::BOX));
                self.defined(value, name)
            }
            Node::SetBox(place, value) => {
                let (value, variable) = (self.value(value), self.value(place));
                self.emit.store(value, variable, field(0, tag::BOX));
                value
            }
            Node::Lambda(lambda) => {
                let closure = self.allocate(runtime::new_closure as _, &[], *lambda);
                for (index, place) in lambda.captures.iter().enumerate() {
                    let captured = self.value(place);
                    self.emit.store(captured, closure, field(1 + index, tag::CLOSURE));
                }
                closure
            }
            Node::Call(call) | Node::Operation(.., call) => self.call_for_value(call),
            Node::Sequence(..) | Node::Cond(..) => {
                let join = self.emit.block(1);
                self.translate(node, Target::Join(join));
                self.emit.enter(join)[0]
            }
        }
    }

    fn defined(&mut self, value: Word, name: &'static Location) -> Word {
        let undefined = self.report(runtime::undefined as _, &[], &[address_of(name)]);
        self.emit.leave_on(value, Value::UNBOUND, undefined);
        value
    }
}

pub fn address_of(location: &'static Location) -> usize {
    std::ptr::from_ref(location).expose_provenance()
}
