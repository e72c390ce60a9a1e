//! Builds and runs every C and C++ program in `c-tests/<group>/` and `examples/`.
//!
//! Each is one test for the shared library and one for the static: `cargo test --test c -- core/roots`.
//! Status 0 passes and 77 skips. A `lib*.c` file is no test but a library for one. Lines of these forms
//! say how a program is built and run:
//!
//! | Line | Meaning |
//! |---|---|
//! | `// env: A=1 B=2` | One run for each such line, with those variables; a bare `// env:` sets none |
//! | `// flags: -O0 -DX` | More flags for the compiler |
//! | `// args: 10 fast` | The program's arguments |
//! | `// libraries: libplugin` | Builds `libplugin.c` into `libplugin.so`, in the program's working directory |
//! | `// link: shared` | Only these of `shared`, `static` and `nothing` (for a program that calls `dlopen`) |
//! | `// timeout: 120` | The seconds allowed for one run, if not 60 |
//! | `// native: why` | Skips the test under an emulator |
//!
//! A program finds the shared library's path in `TEST_LIBRARY`, and `TEST_EMULATED` is set under an emulator.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use tidemark_testkit::{Build, Link, Run, emulated, library_dir, repository, scratch};

const SKIPPED: i32 = 77;

fn main() -> std::process::ExitCode {
    let groups = entries(&repository().join("c-tests")).into_iter().chain([repository().join("examples")]);
    let sources = groups.flat_map(|group| entries(&group)).filter(|path| is_program(path));
    let trials = sources.flat_map(|path| Source::read(path).trials()).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// What is in `dir`, in order; nothing if it is not a directory.
fn entries(dir: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(dir).into_iter().flatten();
    let mut paths: Vec<_> = listing.map(|entry| entry.expect("the directory is readable").path()).collect();
    paths.sort();
    paths
}

fn is_program(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "c" || extension == "cpp")
        && !name_of(path).starts_with("lib")
}

fn name_of(path: &Path) -> &str {
    path.file_stem().and_then(|name| name.to_str()).expect("names are UTF-8")
}

#[derive(Clone)]
struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        Self { path, text }
    }

    /// What follows each `// key:`.
    fn lines(&self, key: &str) -> Vec<&str> {
        let prefix = format!("// {key}:");
        self.text.lines().filter_map(|line| line.strip_prefix(&prefix)).collect()
    }

    fn words(&self, key: &str) -> Vec<&str> {
        self.lines(key).into_iter().flat_map(str::split_whitespace).collect()
    }

    fn trials(&self) -> Vec<Trial> {
        let group = name_of(self.path.parent().expect("a source is in a group"));
        let trial = |word| {
            let link = match word {
                "shared" => Link::Shared,
                "static" => Link::Static,
                "nothing" => Link::Nothing,
                _ => panic!("{}: `{word}` is no way to link", self.path.display()),
            };
            let (name, source) = (format!("{group}/{}/{word}", name_of(&self.path)), self.clone());
            Trial::ignorable_test(name.clone(), move || source.test(link, &scratch(&name)))
        };
        or_else(self.words("link"), &["shared", "static"]).into_iter().map(trial).collect()
    }

    fn test(&self, link: Link, dir: &Path) -> Result<Completion, Failed> {
        if let Some(why) = self.lines("native").first().filter(|_| emulated()) {
            return Ok(Completion::ignored_with(why.trim()));
        }
        for library in self.words("libraries") {
            Build::new(self.path.with_file_name(library).with_extension("c")).shared_library(dir);
        }
        let program = Build::new(&self.path).flags(self.words("flags")).link(link).program(dir);
        let mut completion = Completion::Completed;
        for variables in or_else(self.lines("env"), &[""]) {
            let outcome = self.run(&program, variables)?.dir(dir).finish();
            match outcome.status.code() {
                Some(0) => {}
                Some(SKIPPED) => completion = Completion::ignored_with(outcome.stdout.trim()),
                _ => return Err(outcome.into()),
            }
        }
        Ok(completion)
    }

    fn run(&self, program: &Path, variables: &str) -> Result<Run, Failed> {
        let mut run = Run::built(program).args(self.words("args"));
        run = run.env("TEST_LIBRARY", library_dir().join("libtidemark.so.0"));
        if emulated() {
            run = run.env("TEST_EMULATED", "1");
        }
        if let Some(seconds) = self.words("timeout").first() {
            run = run.timeout(Duration::from_secs(seconds.parse()?));
        }
        for setting in variables.split_whitespace() {
            let (name, value) = setting.split_once('=').ok_or(format!("`{setting}` is not NAME=VALUE"))?;
            run = run.env(name, value);
        }
        Ok(run)
    }
}

fn or_else<'a>(given: Vec<&'a str>, default: &[&'a str]) -> Vec<&'a str> {
    if given.is_empty() { default.to_vec() } else { given }
}
