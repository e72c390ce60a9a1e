//! The listing that `--disassemble` prints.

#![forbid(unsafe_code)]

use std::io::{self, Write};

use tidemark_frontend::Source;

use crate::bytecode::{Constant, Function, Op, Program};

/// Lists every function: each instruction with its index, its source line and what its operand means.
pub fn write(program: &Program, source: &Source, out: &mut dyn Write) -> io::Result<()> {
    let newlines: Vec<_> = source.text().match_indices('\n').map(|(offset, _)| offset).collect();
    for (number, function) in program.functions.iter().enumerate() {
        let Function { name, arity, frame_size, captures, .. } = function;
        writeln!(
            out,
            "function {number}: {name} (arity {arity}, {frame_size} slots, captures {captures:?})"
        )?;
        for (index, (&op, span)) in function.code.iter().zip(&function.spans).enumerate() {
            let line = newlines.partition_point(|&newline| newline < span.start as usize) + 1;
            write!(out, "{index:6}  line {line:<4} ")?;
            match explain(program, index, op) {
                Some(meaning) => writeln!(out, "{:28} ; {meaning}", format!("{op:?}"))?,
                None => writeln!(out, "{op:?}")?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

fn explain(program: &Program, index: usize, mut op: Op) -> Option<String> {
    let function_name = |function: u32| program.functions[function as usize].name.clone();
    Some(match op {
        Op::Constant(constant) => match &program.constants[constant as usize] {
            Constant::Int(value) => value.to_string(),
            Constant::Float(bits) => format!("{:?}", f64::from_bits(*bits)),
            Constant::String(text) => format!("{text:?}"),
            Constant::Function(function) => function_name(*function),
        },
        Op::Call(function) | Op::NewClosure(function) | Op::BindMethod(function) => function_name(function),
        Op::Print(ty) | Op::ToString(ty) => program.types.name(ty),
        _ => format!("to {}", index as i32 + 1 + *op.offset_mut()?),
    })
}
