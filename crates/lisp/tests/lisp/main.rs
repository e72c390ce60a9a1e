//! Runs `tidemark-lisp` as a user does. Nearly every case runs on both the evaluator and the JIT.

mod collector;
mod damage;
mod errors;
mod language;
mod random;
mod repl;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tidemark_testkit::{Outcome, Run};

/// The options that choose each way of running a program.
const ENGINES: [&[&str]; 2] = [&[], &["--jit"]];

/// Runs the REPL, or the files among `options`, with `input` on standard input.
fn feed(options: &[&[&str]], input: &str) -> Outcome {
    let lisp = Run::built(env!("CARGO_BIN_EXE_tidemark-lisp")).env("TIDEMARK_VERIFY", "1");
    lisp.args(options.concat()).input(input).timeout(Duration::from_secs(300)).finish()
}

/// Runs `program` as a file, once on each engine.
fn run(options: &[&str], program: &str) -> [Outcome; 2] {
    ENGINES.map(|engine| feed(&[engine, options, &["/dev/stdin"]], program))
}

#[track_caller]
fn prints(program: &str, expected: &str) {
    for run in run(&[], program) {
        run.assert_prints(expected);
    }
}

#[track_caller]
fn fails(program: &str, message: &str) {
    for run in run(&[], program) {
        run.assert_fails(message);
    }
}

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples")
}

fn sample(name: &str) -> String {
    fs::read_to_string(samples().join(name)).unwrap()
}
