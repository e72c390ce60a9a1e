//! Emits [operations](crate::operation) in line.
//!
//! The fixnum `n` is the word `2n + 1`. Such words compare as their numbers do, and arithmetic on them
//! overflows 64 bits just when the result does not fit a fixnum.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder};

use super::emitter::{Word, field};
use super::runtime;
use super::translate::{Translator, address_of};
use crate::error::Location;
use crate::operation::Operation::{self, *};
use crate::value::{Value, tag};

/// The two operands of an operation, which are the same word if it takes only one.
fn both(operands: &[Word]) -> (Word, Word) {
    (operands[0], operands[operands.len() - 1])
}

impl Translator<'_, '_> {
    /// Emits an operation, and gives its value.
    pub fn operation(&mut self, operation: Operation, operands: &[Word], at: &'static Location) -> Word {
        let (left, right) = both(operands);
        match operation {
            Cons => self.allocate(runtime::cons as _, &[left, right], at),
            Car | Cdr | SetCar | SetCdr => {
                let refusal = self.refusal(operation, operands, at);
                let is_no_pair = self.emit.tag_mismatch(left, tag::PAIR);
                self.emit.leave_if(is_no_pair, refusal);
                let offset = field(matches!(operation, Cdr | SetCdr).into(), tag::PAIR);
                if matches!(operation, Car | Cdr) {
                    return self.emit.load(left, offset);
                }
                self.emit.store(right, left, offset);
                left
            }
            Add | Subtract | Multiply | Divide | Remainder => {
                let refusal = self.require_fixnums(operation, operands, at);
                self.arithmetic(operation, left, right, refusal)
            }
            IsAtom | IsPair | IsNil | Eq | Equal | Less | Greater | LessOrEqual | GreaterOrEqual => {
                let holds = self.condition(operation, operands, at);
                let (t, nil) = (self.emit.constant(Value::T), self.emit.constant(Value::NIL));
                self.emit.ins().select(holds, t, nil)
            }
        }
    }

    /// Emits an operation, and gives something that is zero if its value is nil.
    pub fn condition(&mut self, operation: Operation, operands: &[Word], at: &'static Location) -> Word {
        let (left, right) = both(operands);
        let comparison = match operation {
            IsAtom => return self.emit.tag_mismatch(left, tag::PAIR),
            IsPair => {
                let mismatch = self.emit.tag_mismatch(left, tag::PAIR);
                return self.emit.ins().icmp_imm_s(IntCC::Equal, mismatch, 0);
            }
            IsNil => return self.emit.ins().icmp_imm_s(IntCC::Equal, left, 0),
            Eq => return self.emit.ins().icmp(IntCC::Equal, left, right),
            Equal => IntCC::Equal,
            Less => IntCC::SignedLessThan,
            Greater => IntCC::SignedGreaterThan,
            LessOrEqual => IntCC::SignedLessThanOrEqual,
            GreaterOrEqual => IntCC::SignedGreaterThanOrEqual,
            Car | Cdr | Cons | SetCar | SetCdr | Add | Subtract | Multiply | Divide | Remainder => {
                return self.operation(operation, operands, at);
            }
        };
        self.require_fixnums(operation, operands, at);
        self.emit.ins().icmp(comparison, left, right)
    }

    /// The block for operands that the operation refuses. Rust repeats it there, to word the error.
    fn refusal(&mut self, operation: Operation, operands: &[Word], at: &'static Location) -> Block {
        let (left, right) = both(operands);
        self.report(runtime::operate as _, &[left, right], &[operation as usize, address_of(at)])
    }

    /// Goes on only if both operands are fixnums. Gives the refusal, for further checks to share.
    fn require_fixnums(&mut self, operation: Operation, operands: &[Word], at: &'static Location) -> Block {
        let refusal = self.refusal(operation, operands, at);
        for &operand in operands {
            if self.emit.known(operand).is_none_or(|bits| bits & tag::FIXNUM == 0) {
                let bit = self.emit.ins().band_imm_s(operand, tag::FIXNUM as i64);
                self.emit.leave_unless(bit, refusal);
            }
        }
        refusal
    }

    fn arithmetic(&mut self, operation: Operation, left: Word, right: Word, refusal: Block) -> Word {
        let doubled_right = self.emit.ins().iadd_imm_s(right, -1);
        let (result, overflowed) = match operation {
            Add => self.emit.ins().sadd_overflow(left, doubled_right),
            Subtract => self.emit.ins().ssub_overflow(left, doubled_right),
            Multiply => {
                let left = self.emit.ins().sshr_imm_s(left, 1);
                let (doubled, overflowed) = self.emit.ins().smul_overflow(left, doubled_right);
                (self.emit.ins().iadd_imm_s(doubled, 1), overflowed)
            }
            _ => {
                let [left, right] = [left, right].map(|word| self.emit.ins().sshr_imm_s(word, 1));
                self.emit.leave_unless(right, refusal);
                let number = match operation {
                    Divide => self.emit.ins().sdiv(left, right),
                    _ => self.emit.ins().srem(left, right),
                };
                let (doubled, overflowed) = self.emit.ins().sadd_overflow(number, number);
                (self.emit.ins().iadd_imm_s(doubled, 1), overflowed)
            }
        };
        self.emit.leave_if(overflowed, refusal);
        result
    }
}
