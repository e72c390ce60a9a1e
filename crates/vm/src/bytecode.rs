//! The compiled program.
//!
//! Values carry no tags: the compiler knows every type and picks the instruction to match. A call's
//! frame is a run of stack slots that holds its arguments, then its variables, then its temporaries.
//! The frame of the top level holds the globals.

#![forbid(unsafe_code)]

use std::cmp::Ordering;
use std::fmt;

use tidemark_frontend::Span;

use crate::types::{Type, Types};

pub struct Program {
    /// The first is the top level.
    pub functions: Vec<Function>,
    pub constants: Vec<Constant>,
    pub types: Types,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub code: Vec<Op>,
    /// For each instruction, the source to blame if it fails.
    pub spans: Vec<Span>,
    /// Counts `self` for a method.
    pub arity: u32,
    /// The most slots that a call uses at once.
    pub frame_size: u32,
    /// Where a new closure finds each of its upvalues.
    pub captures: Vec<Capture>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Capture {
    /// A slot of the enclosing function's frame.
    Local(u32),
    /// An upvalue of the enclosing closure.
    Upvalue(u32),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Constant {
    Int(i64),
    /// The bits of an `f64`.
    Float(u64),
    String(String),
    /// A top-level function used as a value.
    Function(u32),
}

/// One instruction. Operands are pushed from left to right, and an instruction pops those that it uses.
/// A jump's offset counts from the instruction after it.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// Pushes a small `int`, a `bool` (0 or 1) or `nil` (0).
    Int(i32),
    Constant(u32),
    Pop(u32),

    GetLocal(u32),
    SetLocal(u32),
    GetGlobal(u32),
    SetGlobal(u32),
    /// Records that the `let` of this global, and so of each earlier one, has run.
    DefineGlobal(u32),
    GetUpvalue(u32),
    SetUpvalue(u32),
    /// Closes the upvalues of this slot and of all above it.
    CloseUpvalues(u32),

    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Negate,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    AddFloat,
    SubtractFloat,
    MultiplyFloat,
    DivideFloat,
    RemainderFloat,
    NegateFloat,
    SquareRoot,
    /// Converts the `int` that has this many values above it.
    IntToFloat(u32),
    FloatToInt,
    Not,
    /// Compares two `int`s, two `bool`s, or the addresses of two objects.
    Compare(Test),
    CompareFloat(Test),
    CompareString(Test),

    Jump(i32),
    /// Pops a `bool`, and jumps if it equals this one.
    JumpIf(bool, i32),
    /// Jumps if the `bool` on top equals this one, and keeps it; otherwise pops it.
    ShortCircuit(bool, i32),
    /// Calls a top-level function or a method.
    Call(u32),
    /// Calls the closure that lies under this many arguments.
    CallClosure(u32),
    /// Ends a call. A `void` function returns 0, so every call leaves one value.
    Return,
    /// Closes the frame's upvalues and ends the call.
    CloseAndReturn,
    Halt,

    NewClosure(u32),
    /// Makes a closure of this function whose one upvalue holds the struct on top.
    BindMethod(u32),
    NewStruct(u32),
    GetField(u32),
    SetField(u32),
    /// Fails if the value on top is `nil`.
    CheckNotNil,
    NewArray(Storage, u32),
    GetElement,
    SetElement,
    ArrayLength,
    ArrayPush(Storage),
    ArrayPop,
    Concatenate,
    GetCharacter,
    StringLength,
    ToString(Type),
    Print(Type),
    Collect,

    // Each of the rest does the work of a common sequence in one dispatch.
    /// `GetLocal`, `GetLocal`.
    GetLocals(u16, u32),
    /// `GetLocal`, `GetField`.
    GetLocalField(u16, u32),
    /// `Int`, `Add`.
    AddInt(i32),
    /// `Int`, `Multiply`.
    MultiplyInt(i32),
    /// `Int`, `Divide`.
    DivideInt(i32),
    /// `Int`, `Remainder`.
    RemainderInt(i32),
    /// `GetLocal`, `AddInt`.
    GetLocalPlus(u16, i32),
    /// `GetLocalPlus`, `SetLocal` of the same slot.
    Increment(u16, i32),
    /// `Add`, `SetLocal`.
    AddAndStore(u32),
    /// `GetLocals`, `Add`.
    AddLocals(u16, u32),
    /// `GetLocals`, `GetElement`.
    GetLocalElement(u16, u32),
    /// `Compare`, `JumpIf(true)`.
    Branch(Test, i32),
    /// `Int`, `Branch`.
    BranchInt(Test, i16, i32),
    /// `GetLocals`, `Branch`.
    BranchLocals(Test, u8, u8, i32),
    /// `GetLocal`, `BranchInt`.
    BranchLocalInt(Test, u8, i8, i32),
}

const _: () = assert!(size_of::<Op>() == 8);

impl Op {
    /// The offset, if this is a jump.
    pub fn offset_mut(&mut self) -> Option<&mut i32> {
        match self {
            Op::Jump(offset)
            | Op::JumpIf(_, offset)
            | Op::ShortCircuit(_, offset)
            | Op::Branch(_, offset)
            | Op::BranchInt(.., offset)
            | Op::BranchLocals(.., offset)
            | Op::BranchLocalInt(.., offset) => Some(offset),
            _ => None,
        }
    }
}

/// Whether the collector must look inside an array's elements.
#[derive(Clone, Copy, Debug)]
pub enum Storage {
    Scanned,
    PointerFree,
}

/// A comparison, as one bit for each outcome that passes it: unordered, greater, equal, less.
#[derive(Clone, Copy)]
pub struct Test(u8);

impl Test {
    const ALL: [(&str, Test); 6] = [
        ("<", Test(0b0001)),
        ("<=", Test(0b0011)),
        ("==", Test(0b0010)),
        ("!=", Test(0b1101)),
        (">=", Test(0b0110)),
        (">", Test(0b0100)),
    ];

    pub fn from_symbol(symbol: &str) -> Option<Test> {
        Test::ALL.iter().find(|(known, _)| *known == symbol).map(|&(_, test)| test)
    }

    /// The test that passes when this one fails.
    pub fn opposite(self) -> Test {
        Test(!self.0)
    }

    #[inline(always)]
    pub fn passes<T: PartialOrd>(self, left: T, right: T) -> bool {
        let outcome = left.partial_cmp(&right).map_or(3, |order: Ordering| order as i8 + 1);
        self.0 >> outcome & 1 != 0
    }
}

impl fmt::Debug for Test {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        // The opposite of `<` shows as `>=`, though the two differ for unordered floats.
        let mut alike = Test::ALL.iter().filter(|(_, test)| (test.0 ^ self.0) & 0b0111 == 0);
        alike.try_for_each(|(symbol, _)| out.write_str(symbol))
    }
}
