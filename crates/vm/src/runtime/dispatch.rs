//! The dispatch loop: what each instruction does.

use std::iter;

use tidemark::Kind;

use super::Machine;
use super::array::Array;
use super::closure::{Closure, Upvalue};
use super::fault::{Fault, Result};
use super::stack::Registers;
use super::string::Str;
use super::value::{Value, copy_values};
use crate::bytecode::{Capture, Function, Op};

/// Why the loop hands control back, other than for a fault.
enum Pause {
    Wipe,
    Collect,
    Halt,
}

impl<'p> Machine<'p> {
    /// Runs the program. A fault comes with the address of the instruction that caused it.
    pub fn execute(&mut self) -> std::result::Result<(), (Fault, *const Op)> {
        let mut registers = self.stack.registers_for(&self.program.functions[0]);
        loop {
            let pause =
                self.resume(&mut registers).map_err(|fault| (fault, registers.next.wrapping_sub(1)))?;
            // The loop's own native frame gathers stale pointers too, and can be wiped only from outside.
            self.stack.wipe_above(registers.top);
            tidemark::wipe_stack();
            match pause {
                Pause::Wipe => {}
                Pause::Collect => tidemark::collect(),
                Pause::Halt => return Ok(()),
            }
        }
    }

    /// Runs the loop on a copy of the registers, which the optimiser can keep out of memory.
    #[inline(never)]
    fn resume(&mut self, saved: &mut Registers) -> Result<Pause> {
        let mut registers = *saved;
        let pause = self.dispatch(&mut registers);
        *saved = registers;
        pause
    }

    #[inline(always)]
    fn dispatch(&mut self, r: &mut Registers) -> Result<Pause> {
        /// Pushes a new object that can hold pointers.
        macro_rules! push_new {
            ($object:expr) => {{
                let object = $object;
                r.push(object);
                if self.stack.count_allocation() {
                    return Ok(Pause::Wipe);
                }
            }};
        }
        /// Replaces the two values on top, read as `$field`, by `$result`.
        macro_rules! binary {
            ($field:ident, |$left:ident, $right:ident| $result:expr) => {{
                let (left, right) = r.pop_two();
                let ($left, $right) = (left.$field, right.$field);
                r.push($result);
            }};
        }
        /// Replaces the value on top, read as `$field`, by `$result`.
        macro_rules! unary {
            ($field:ident, |$operand:ident| $result:expr) => {{
                let $operand = r.pop().$field;
                r.push($result);
            }};
        }

        // SAFETY: the compiler made this code. Every path through a function ends in a return or a halt;
        // every slot, field, upvalue, constant and function that an instruction names exists; its operands
        // are on the stack and have the types that it reads; and `enter` has made room for the whole frame.
        unsafe {
            loop {
                let op = &*r.next;
                r.next = r.next.add(1);
                match *op {
                    Op::Int(value) => r.push(value),
                    Op::Constant(index) => r.push(*self.constants.add(index as usize)),
                    Op::Pop(count) => _ = r.pop_many(count),

                    Op::GetLocal(slot) => r.push(*r.local(slot)),
                    Op::SetLocal(slot) => *r.local(slot) = r.pop(),
                    Op::GetGlobal(slot) => r.push(*self.global(slot)?),
                    Op::SetGlobal(slot) => *self.global(slot)? = r.pop(),
                    Op::DefineGlobal(slot) => self.defined_globals = slot + 1,
                    Op::GetUpvalue(index) => r.push(*r.closure().upvalue(index).variable()),
                    Op::SetUpvalue(index) => r.closure().upvalue(index).set(r.pop()),
                    Op::CloseUpvalues(slot) => self.stack.upvalues.close(r.local(slot)),

                    Op::Add => binary!(int, |a, b| add(a, b)?),
                    Op::Subtract => binary!(int, |a, b| fits(a.checked_sub(b))?),
                    Op::Multiply => binary!(int, |a, b| fits(a.checked_mul(b))?),
                    Op::Divide => binary!(int, |a, b| fits(a.checked_div(divisor(b)?))?),
                    Op::Remainder => binary!(int, |a, b| a.wrapping_rem(divisor(b)?)),
                    Op::Negate => unary!(int, |a| fits(a.checked_neg())?),
                    Op::And => binary!(int, |a, b| a & b),
                    Op::Or => binary!(int, |a, b| a | b),
                    Op::Xor => binary!(int, |a, b| a ^ b),
                    Op::ShiftLeft => binary!(int, |a, b| a << shift(b)?),
                    Op::ShiftRight => binary!(int, |a, b| a >> shift(b)?),
                    Op::AddFloat => binary!(float, |a, b| a + b),
                    Op::SubtractFloat => binary!(float, |a, b| a - b),
                    Op::MultiplyFloat => binary!(float, |a, b| a * b),
                    Op::DivideFloat => binary!(float, |a, b| a / b),
                    Op::RemainderFloat => binary!(float, |a, b| a % b),
                    Op::NegateFloat => unary!(float, |a| -a),
                    Op::SquareRoot => unary!(float, |a| a.sqrt()),
                    Op::IntToFloat(above) => *r.peek(above) = ((*r.peek(above)).int as f64).into(),
                    Op::FloatToInt => unary!(float, |a| truncate(a)?),
                    Op::Not => unary!(int, |a| a == 0),
                    Op::Compare(test) => binary!(int, |a, b| test.passes(a, b)),
                    Op::CompareFloat(test) => binary!(float, |a, b| test.passes(a, b)),
                    Op::CompareString(test) => binary!(string, |a, b| test.passes(a.as_str(), b.as_str())),

                    Op::Jump(offset) => r.jump_if(true, offset),
                    Op::JumpIf(wanted, offset) => {
                        let condition = r.pop().int;
                        r.jump_if(condition == wanted.into(), offset);
                    }
                    Op::ShortCircuit(decisive, offset) => match (*r.peek(0)).int == decisive.into() {
                        true => r.jump_if(true, offset),
                        false => _ = r.pop(),
                    },
                    Op::Call(index) => {
                        let function = self.function(index);
                        self.stack.enter(r, function, function.arity)?;
                    }
                    Op::CallClosure(arguments) => {
                        let closure = (*r.peek(arguments)).closure.ok_or(Fault::Nil)?;
                        self.stack.enter(r, &*closure.function(), arguments + 1)?;
                    }
                    Op::Return => self.stack.leave(r),
                    Op::CloseAndReturn => {
                        self.stack.upvalues.close(r.base);
                        self.stack.leave(r);
                    }
                    Op::Halt => return Ok(Pause::Halt),

                    Op::NewClosure(index) => {
                        let (function, frame) = (self.function(index), *r);
                        let upvalues = function.captures.iter().map(|&capture| match capture {
                            Capture::Local(slot) => self.stack.upvalues.capture(frame.local(slot)),
                            Capture::Upvalue(index) => Ok(frame.closure().upvalue(index)),
                        });
                        push_new!(Closure::new(function, upvalues)?);
                    }
                    Op::BindMethod(index) => {
                        let receiver = Upvalue::holding(r.pop());
                        push_new!(Closure::new(self.function(index), iter::once(receiver))?);
                    }
                    Op::NewStruct(count) => push_new!(copy_values(Kind::SCANNED, r.pop_many(count))?),
                    Op::GetField(index) => *r.peek(0) = (*r.peek(0)).field(index)?.read(),
                    Op::SetField(index) => {
                        let (object, value) = r.pop_two();
                        tidemark::write(object.field(index)?, value);
                    }
                    Op::CheckNotNil => _ = (*r.peek(0)).fields.ok_or(Fault::Nil)?,
                    Op::NewArray(storage, count) => push_new!(Array::new(storage, r.pop_many(count))?),
                    Op::GetElement => {
                        let (subject, index) = r.pop_two();
                        r.push(subject.array.element(index.int)?.read());
                    }
                    Op::SetElement => {
                        let value = r.pop();
                        let (subject, index) = r.pop_two();
                        tidemark::write(subject.array.element(index.int)?, value);
                    }
                    Op::ArrayLength => unary!(array, |array| array.len()),
                    Op::ArrayPush(storage) => {
                        let (subject, value) = r.pop_two();
                        subject.array.push(storage, value)?;
                    }
                    Op::ArrayPop => unary!(array, |array| array.pop()?),
                    Op::Concatenate => binary!(string, |a, b| a.concatenate(b)?),
                    Op::GetCharacter => {
                        let (subject, index) = r.pop_two();
                        r.push(self.bookmarks.character(subject.string, index.int)?);
                    }
                    Op::StringLength => unary!(string, |string| string.len()),
                    Op::ToString(ty) => *r.peek(0) = Str::new(self.format(*r.peek(0), ty)?)?.into(),
                    Op::Print(ty) => {
                        self.format(r.pop(), ty)?;
                        self.buffer.push('\n');
                        self.out.write_all(self.buffer.as_bytes()).map_err(Fault::Output)?;
                    }
                    Op::Collect => return Ok(Pause::Collect),

                    Op::GetLocals(first, second) => {
                        r.push(*r.local(first));
                        r.push(*r.local(second));
                    }
                    Op::GetLocalField(slot, index) => r.push((*r.local(slot)).field(index)?.read()),
                    Op::AddInt(b) => unary!(int, |a| add(a, b)?),
                    Op::MultiplyInt(b) => unary!(int, |a| fits(a.checked_mul(b.into()))?),
                    Op::DivideInt(b) => unary!(int, |a| fits(a.checked_div(divisor(b)?))?),
                    Op::RemainderInt(b) => unary!(int, |a| a.wrapping_rem(divisor(b)?)),
                    Op::GetLocalPlus(slot, b) => r.push(add((*r.local(slot)).int, b)?),
                    Op::Increment(slot, b) => *r.local(slot) = add((*r.local(slot)).int, b)?.into(),
                    Op::AddAndStore(slot) => {
                        let (a, b) = r.pop_two();
                        *r.local(slot) = add(a.int, b.int)?.into();
                    }
                    Op::AddLocals(a, b) => r.push(add((*r.local(a)).int, (*r.local(b)).int)?),
                    Op::GetLocalElement(array, index) => {
                        r.push((*r.local(array)).array.element((*r.local(index)).int)?.read())
                    }
                    Op::Branch(test, offset) => {
                        let (a, b) = r.pop_two();
                        r.jump_if(test.passes(a.int, b.int), offset);
                    }
                    Op::BranchInt(test, b, offset) => {
                        let a = r.pop().int;
                        r.jump_if(test.passes(a, b.into()), offset);
                    }
                    Op::BranchLocals(test, a, b, offset) => {
                        r.jump_if(test.passes((*r.local(a)).int, (*r.local(b)).int), offset)
                    }
                    Op::BranchLocalInt(test, a, b, offset) => {
                        r.jump_if(test.passes((*r.local(a)).int, b.into()), offset)
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn function(&self, index: u32) -> &'p Function {
        &self.program.functions[index as usize]
    }

    /// A function may be called from above a global that it uses, when the slot holds something else.
    #[inline(always)]
    fn global(&self, slot: u32) -> Result<*mut Value> {
        if slot < self.defined_globals { Ok(self.stack.global(slot)) } else { Err(Fault::UndefinedGlobal) }
    }
}

#[inline(always)]
fn fits(result: Option<i64>) -> Result<i64> {
    result.ok_or(Fault::Overflow)
}

#[inline(always)]
fn add(a: i64, b: impl Into<i64>) -> Result<i64> {
    fits(a.checked_add(b.into()))
}

#[inline(always)]
fn divisor(value: impl Into<i64>) -> Result<i64> {
    Some(value.into()).filter(|&value| value != 0).ok_or(Fault::DivisionByZero)
}

#[inline(always)]
fn shift(bits: i64) -> Result<i64> {
    if (0..64).contains(&bits) { Ok(bits) } else { Err(Fault::BadShift(bits)) }
}

fn truncate(value: f64) -> Result<i64> {
    let limit = -(i64::MIN as f64);
    if (-limit..limit).contains(&value) { Ok(value as i64) } else { Err(Fault::NotAnInt(value)) }
}
