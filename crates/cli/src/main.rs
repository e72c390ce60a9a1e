//! `tidemark`: runs unmodified programs on the collector, and reports their leaks and heap errors.
//!
//! `run` and `collect` set up the loader's variables and become the program. `leaks` and `check` stay as its
//! parent, to receive what its processes find: see [`checking`].

mod args;
mod checking;
mod libraries;
mod profiling;
mod program;
mod valgrind_style;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::args::{Cli, Command};
use crate::program::{Program, Unrunnable};

/// The exit status when `tidemark` itself fails, as for `env` and `timeout`.
const FAILED: u8 = 125;

fn main() -> ExitCode {
    let arguments = valgrind_style::translate(std::env::args_os().collect());
    ExitCode::from(run(tidemark_manual::parse_from::<Cli>(arguments).command).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "tidemark: {error:#}");
        error.downcast_ref::<Unrunnable>().map_or(FAILED, Unrunnable::status)
    }))
}

fn run(command: Command) -> Result<u8> {
    match command {
        Command::Run { program } => Err(Program::with_libgc(&program.words)?.exec()),
        Command::Collect { ignore_free, keep_lost, program } => {
            let mode = if ignore_free { "ignore-free" } else { "offload" };
            let mut program = Program::with_malloc(&program.words, mode)?;
            program.command.envs(keep_lost.map(|bytes| ("TIDEMARK_KEEP_LOST", bytes.to_string())));
            Err(program.exec())
        }
        Command::Leaks { pid: Some(pid), options, .. } => checking::on_demand(pid, &options),
        Command::Leaks { pid: None, options, program } => {
            checking::whole_run(Program::with_malloc(&program.words, "leaks")?, &options)
        }
        Command::Check { quarantine, options, program } => {
            let mut program = Program::with_malloc(&program.words, "check")?;
            program.command.envs(quarantine.map(|bytes| ("TIDEMARK_QUARANTINE", bytes.to_string())));
            checking::whole_run(program, &options)
        }
        Command::Heap(options) => profiling::heap(&options),
        Command::Report => checking::linked(),
        Command::Completions { shell } => {
            let script = tidemark_manual::completions(Cli::command(), shell);
            io::stdout().write_all(&script).context("cannot write the completions")?;
            Ok(0)
        }
    }
}
