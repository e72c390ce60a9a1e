//! A small Lisp that shows how a language runtime uses Tidemark.
//!
//! Start with [`heap`], which is all that concerns the collector, and [`value`], which lays objects out.
//! A program passes through the [`lexer`], the [`reader`] and [`analysis`] to become a [`tree`]. Then
//! [`eval`] walks the tree, or the [`jit`] compiles it.

mod analysis;
mod dispatch;
mod error;
mod eval;
mod heap;
mod jit;
mod lexer;
mod lists;
mod operation;
mod primitives;
mod printer;
mod reader;
mod repl;
mod session;
mod stack;
mod symbol;
mod tree;
mod value;
mod wipe;

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tidemark_frontend::{GcOptions, Source};

use crate::session::{Echo, Session};

/// A small Lisp on the Tidemark garbage collector
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The files to run as one program, whose last value is printed [default: start a REPL]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Compile each lambda to machine code when it is first called
    #[arg(long)]
    jit: bool,

    /// Collect whenever N pairs are in use, and fail if that frees none
    #[arg(long, value_name = "N")]
    cells: Option<NonZeroUsize>,

    #[command(flatten)]
    gc: GcOptions,
}

fn main() -> ExitCode {
    let options = tidemark_manual::parse::<Options>();
    let outcome = stack::run(|| run(&options))
        .unwrap_or_else(|cause| Err(report(format_args!("error: cannot reserve the stack: {cause}"))));
    outcome.err().unwrap_or(ExitCode::SUCCESS)
}

fn run(options: &Options) -> Result<(), ExitCode> {
    let sources: Vec<_> =
        options.files.iter().map(|path| Source::load(path)).collect::<Result<_, _>>().map_err(report)?;
    options.gc.apply();
    if let Some(cells) = options.cells {
        heap::limit_pairs(cells.get());
    }

    let session = Session::start(options.jit).map_err(report)?;
    let outcome = if sources.is_empty() {
        match repl::run(&session) {
            Ok(true) => Ok(()),
            Ok(false) => Err(ExitCode::FAILURE),
            Err(cause) => Err(report(format_args!("error: cannot read the input: {cause}"))),
        }
    } else {
        session.run(sources, Echo::Last).map_err(report)
    };

    options.gc.report();
    if options.gc.stats && options.jit {
        eprintln!("compiled functions: {}", jit::compilations());
    }
    outcome
}

fn report(error: impl Display) -> ExitCode {
    eprintln!("{error}");
    ExitCode::FAILURE
}
