//! `tidemark-vm`: a small typed language, compiled to bytecode and run on a stack machine.
//!
//! [`syntax`] turns text into a tree. [`compile`] checks the tree's [`types`] and emits [`bytecode`],
//! which [`runtime`] runs. Only the runtime touches the collector; start there to see how a language
//! uses it.

mod bytecode;
mod compile;
mod disassemble;
mod runtime;
mod syntax;
mod types;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tidemark_frontend::{Error, GcOptions, Source, on_stack_of};

use crate::bytecode::Program;

/// Enough for the deepest nesting that the parser admits, even without optimisation.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// Runs a program on a bytecode VM whose heap Tidemark collects
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The program, a .na file
    file: PathBuf,

    /// Print the bytecode instead of running it
    #[arg(long)]
    disassemble: bool,

    #[command(flatten)]
    gc: GcOptions,
}

/// Why a run ended early.
enum Failure {
    Program(Error),
    Output(io::Error),
}

fn main() -> ExitCode {
    let options = tidemark_manual::parse::<Options>();
    let outcome = run(&options).inspect_err(|message| eprintln!("{message}"));
    options.gc.report();
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(options: &Options) -> Result<(), String> {
    let source = Source::load(&options.file).map_err(|error| error.to_string())?;
    let program = compile_on_large_stack(&source)?;

    let stdout = io::stdout().lock();
    let mut out: Box<dyn Write> =
        if stdout.is_terminal() { Box::new(stdout) } else { Box::new(BufWriter::new(stdout)) };
    let outcome = if options.disassemble {
        disassemble::write(&program, &source, &mut out).map_err(Failure::Output)
    } else {
        options.gc.apply();
        runtime::run(&program, &mut out)
    };

    match outcome.and(out.flush().map_err(Failure::Output)) {
        Ok(()) => Ok(()),
        Err(Failure::Program(error)) => Err(error.render(&source)),
        // A reader such as `head` has seen all that it wants.
        Err(Failure::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(Failure::Output(cause)) => Err(format!("error: cannot write the output: {cause}")),
    }
}

/// The parser and compiler recurse, so they get a stack whose size does not depend on `ulimit -s`.
fn compile_on_large_stack(source: &Source) -> Result<Program, String> {
    on_stack_of(COMPILER_STACK_BYTES, || compile::compile(&syntax::parse(source.text())?))
        .map_err(|cause| format!("error: cannot start the compiler: {cause}"))?
        .map_err(|error| error.render(source))
}
