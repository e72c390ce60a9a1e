//! Runs `tidemark-lisp` as a user does. Nearly every case runs on both the evaluator and the JIT.

mod collector;
mod damage;
mod errors;
mod language;
mod random;
mod repl;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The options that choose each way of running a program.
const ENGINES: [&[&str]; 2] = [&[], &["--jit"]];

#[derive(Debug)]
struct Run {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Run {
    /// A figure that `--stats` printed.
    fn statistic(&self, name: &str) -> u64 {
        let figure = self.err.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        figure.and_then(|figure| figure.parse().ok()).unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }

    #[track_caller]
    fn assert_prints(&self, expected: &str) {
        assert_eq!((self.status, self.out.trim_end()), (Some(0), expected.trim_end()), "{}", self.err);
    }

    #[track_caller]
    fn assert_fails(&self, message: &str) {
        assert!(self.status == Some(1) && self.err.contains(message), "expected {message:?} in {self:?}");
    }
}

fn lisp() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidemark-lisp"));
    command.env("TIDEMARK_VERIFY", "1");
    command
}

/// Runs the REPL, or the files among `options`, with `input` on standard input.
fn feed(options: &[&[&str]], input: &str) -> Run {
    let mut command = lisp();
    command.args(options.concat()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { status: output.status.code(), out, err }
}

/// Runs `program` as a file, once on each engine.
fn run(options: &[&str], program: &str) -> [Run; 2] {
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
