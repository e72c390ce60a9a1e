//! Runs the `tidemark-vm` executable as a user would.

mod command_line;
mod damage;
mod errors;
mod language;
mod memory;
mod random;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use tidemark_testkit::{Outcome, Run};

const VM: &str = env!("CARGO_BIN_EXE_tidemark-vm");

fn run_file(file: &Path, options: &[&str]) -> Outcome {
    Run::built(VM).args(options).arg(file).env("TIDEMARK_VERIFY", "1").finish()
}

fn saved(program: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(".na").unwrap();
    fs::write(&file, program).unwrap();
    file
}

fn run(program: impl AsRef<[u8]>, options: &[&str]) -> Outcome {
    run_file(saved(program).path(), options)
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)
}
