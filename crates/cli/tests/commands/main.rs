//! The commands, run as a user runs them. They start the system's programs, so they are for native builds.

mod completeness;
mod heap;
mod integration;
mod launching;
mod names;
mod reports;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tidemark_testkit::{Build, Outcome, Run, emulated, malloc_library, repository, scratch};

const TIDEMARK: &str = env!("CARGO_BIN_EXE_tidemark");

/// A test's own directory, with the libraries that were built for the tests.
struct Place {
    dir: PathBuf,
    libraries: PathBuf,
}

impl Place {
    /// Nothing under an emulator, whose programs cannot start one another.
    fn new(name: &str) -> Option<Self> {
        if emulated() {
            return None;
        }
        let dir = scratch(&format!("cli-{name}"));
        let libraries = dir.join("libraries");
        fs::create_dir_all(libraries.join("tidemark-compat")).unwrap();
        for (beside, name) in [
            (malloc_library().as_path(), "libtidemark_malloc.so"),
            (malloc_library().as_path(), "libtidemark.so.0"),
            (Path::new(TIDEMARK), "tidemark-compat/libtidemark_libgc.so"),
        ] {
            symlink(beside.with_file_name(name), libraries.join(name)).unwrap();
        }
        Some(Self { dir, libraries })
    }

    /// `tidemark` with `words`, which are split at spaces.
    fn tidemark(&self, words: &str) -> Run {
        Run::host(TIDEMARK).args(words.split(' ')).dir(&self.dir).env("TIDEMARK_LIB_DIR", &self.libraries)
    }

    /// Runs `command` with `--json`, and returns the document too.
    fn report(&self, command: &str, rest: &str) -> (Outcome, Value) {
        let outcome = self.tidemark(&format!("{command} --json report.json {rest}")).finish();
        (outcome, self.json("report.json"))
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.dir.join(name)).unwrap()).unwrap()
    }

    fn build(&self, source: &str, flags: &[&str]) -> PathBuf {
        program(source).flags(flags).program(&self.dir)
    }

    /// One of the library's own cases, which are written for these flags.
    fn case(&self, name: &str) -> Build {
        Build::new(repository().join("c-tests/leaks/cases").join(name)).flags(["-O1", "-fno-builtin", "-w"])
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.dir.join(name), text).unwrap();
    }
}

fn program(source: &str) -> Build {
    Build::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/commands/programs").join(source))
}

fn functions(stack: &Value) -> Vec<&str> {
    stack.as_array().unwrap().iter().map(|frame| frame["function"].as_str().unwrap_or("??")).collect()
}

/// Checks the exit status, and that standard error has `text` in it.
#[track_caller]
fn expect(outcome: &Outcome, status: i32, text: &str) {
    assert!(outcome.status.code() == Some(status) && outcome.stderr.contains(text), "{outcome}");
}
