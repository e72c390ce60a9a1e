//! Runs the `tidemark-vm` executable as a user would.

mod command_line;
mod damage;
mod errors;
mod language;
mod memory;
mod random;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::NamedTempFile;

/// How a run ended.
#[derive(Debug)]
struct Run {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Run {
    /// What a successful run printed.
    #[track_caller]
    fn output(&self) -> &str {
        assert_eq!(self.status, Some(0), "{}", self.err);
        &self.out
    }

    #[track_caller]
    fn assert_fails_with(&self, message: &str) {
        assert!(self.status == Some(1) && self.err.contains(message), "wanted `{message}`: {self:?}");
    }

    /// One of the figures of `--stats`.
    fn stat(&self, name: &str) -> u64 {
        let value = self.err.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("no `{name}` in {}", self.err))
    }
}

fn command(file: &Path, options: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidemark-vm"));
    command.args(options).arg(file).env("TIDEMARK_VERIFY", "1");
    command
}

fn run_command(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

fn run_file(file: &Path, options: &[&str]) -> Run {
    run_command(&mut command(file, options))
}

fn saved(program: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(".na").unwrap();
    fs::write(&file, program).unwrap();
    file
}

fn run(program: impl AsRef<[u8]>, options: &[&str]) -> Run {
    run_file(saved(program).path(), options)
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)
}
