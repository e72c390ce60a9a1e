//! The code of one function as it grows: stack depth, jumps, and the fusing of common sequences.

use tidemark_frontend::Span;

use crate::bytecode::Op;

/// A place in the code that later jumps go back to.
#[derive(Clone, Copy)]
pub struct Label(usize);

/// A jump that has yet to be aimed.
#[must_use]
pub struct Jump(usize);

#[derive(Default)]
pub struct Assembler {
    pub ops: Vec<Op>,
    pub spans: Vec<Span>,
    /// How many slots of the frame are in use at this point.
    pub depth: u32,
    pub max_depth: u32,
    span: Span,
    /// The last target of a jump. Nothing may be fused across it.
    boundary: usize,
}

impl Assembler {
    /// Blames the instructions that follow on `span`.
    pub fn at(&mut self, span: Span) -> &mut Self {
        self.span = span;
        self
    }

    /// Appends an instruction that changes the stack's depth by `effect`.
    pub fn emit(&mut self, mut op: Op, effect: i32) {
        self.adjust_depth(effect);
        let mut span = self.span;
        while let Some(fused) = self.ops[self.boundary..].last().and_then(|&last| fuse(last, op)) {
            self.ops.pop();
            let first_span = self.spans.pop();
            // A store cannot fail, so the blame stays with what computed the value.
            if let (Op::SetLocal(_), Some(first_span)) = (op, first_span) {
                span = first_span;
            }
            op = fused;
        }
        self.ops.push(op);
        self.spans.push(span);
    }

    /// Drops the value on top. If it is only the filler that a `void` built-in left, it is never pushed.
    pub fn discard(&mut self) {
        if let [.., Op::Int(_)] = self.ops[self.boundary..] {
            self.ops.pop();
            self.spans.pop();
            self.adjust_depth(-1);
        } else {
            self.emit(Op::Pop(1), -1);
        }
    }

    pub fn adjust_depth(&mut self, effect: i32) {
        self.depth = self.depth.strict_add_signed(effect);
        self.max_depth = self.max_depth.max(self.depth);
    }

    pub fn last_index(&self) -> usize {
        self.ops.len() - 1
    }

    /// Appends a jump, for [`Self::land`] or [`Self::aim`].
    pub fn jump(&mut self, op: Op, effect: i32) -> Jump {
        self.emit(op, effect);
        Jump(self.last_index())
    }

    /// Aims these jumps at the next instruction.
    pub fn land(&mut self, jumps: impl IntoIterator<Item = Jump>) {
        for jump in jumps {
            let here = self.label();
            self.aim(jump, here);
        }
    }

    pub fn label(&mut self) -> Label {
        self.boundary = self.ops.len();
        Label(self.boundary)
    }

    pub fn aim(&mut self, Jump(from): Jump, Label(to): Label) {
        *self.ops[from].offset_mut().expect("a `Jump` is the index of a jump") = to as i32 - from as i32 - 1;
    }
}

/// One instruction that does the work of two, if there is one.
fn fuse(first: Op, second: Op) -> Option<Op> {
    use Op::*;
    Some(match (first, second) {
        (GetLocal(slot), GetLocal(next)) => GetLocals(slot.try_into().ok()?, next),
        (GetLocal(slot), GetField(field)) => GetLocalField(slot.try_into().ok()?, field),
        (GetLocal(slot), AddInt(value)) => GetLocalPlus(slot.try_into().ok()?, value),
        (GetLocalPlus(slot, value), SetLocal(target)) if target == slot.into() => Increment(slot, value),
        (Int(value), Add) => AddInt(value),
        (Int(value), Subtract) => AddInt(value.checked_neg()?),
        (Int(value), Multiply) => MultiplyInt(value),
        (Int(value), Divide) => DivideInt(value),
        (Int(value), Remainder) => RemainderInt(value),
        (Add, SetLocal(slot)) => AddAndStore(slot),
        (GetLocals(a, b), Add) => AddLocals(a, b),
        (GetLocals(array, index), GetElement) => GetLocalElement(array, index),
        (Not, JumpIf(wanted, offset)) => JumpIf(!wanted, offset),
        (Compare(test), JumpIf(wanted, offset)) => {
            Branch(if wanted { test } else { test.opposite() }, offset)
        }
        (Int(b), Branch(test, offset)) => BranchInt(test, b.try_into().ok()?, offset),
        (GetLocals(a, b), Branch(test, offset)) => {
            BranchLocals(test, a.try_into().ok()?, b.try_into().ok()?, offset)
        }
        (GetLocal(a), BranchInt(test, b, offset)) => {
            BranchLocalInt(test, a.try_into().ok()?, b.try_into().ok()?, offset)
        }
        _ => return None,
    })
}
