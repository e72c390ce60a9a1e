//! Builds and runs every C and C++ program in `c-tests/<group>/` and `examples/`.
//!
//! Each is one test for the shared library and one for the static: `cargo test --test c -- core/roots`.
//! The first of the two also runs in each other `Environment` that `TEST_ENVIRONMENTS` lists.
//!
//! Status 0 passes, and 77 skips for the reason on the last line of output. A `lib*.c` file is no test but a
//! library for one. Lines of these forms say how a program is built and run:
//!
//! | Line | Meaning |
//! |---|---|
//! | `// env: A=1 B=2` | One run for each such line, with those variables; a bare `// env:` sets none |
//! | `// flags: -O0 -DX` | More flags for the compiler |
//! | `// args: 10 fast` | The program's arguments |
//! | `// libraries: libplugin` | Builds `libplugin.c` into `libplugin.so`, in the program's working directory |
//! | `// link: shared` | Only these of `shared`, `static`, `malloc` and `nothing` (for a program that calls `dlopen`) |
//! | `// timeout: 120` | The seconds allowed for one run, if not 60 |
//! | `// native: why` | Skips the test under an emulator |
//! | `// not in systemd: why` | Skips the test in environments with that part; `glibc` is any but the host's, and `musl` is `.ci/musl` |
//!
//! A program finds the shared library's path in `TEST_LIBRARY` and its environment's name in `TEST_ENVIRONMENT`.
//! `TEST_EMULATED` is set under an emulator.
//!
//! With `TEST_EXPORT` set, programs are built and not run. Each run is written beside its program as `N.sh`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use tidemark_testkit::{Build, Environment, Link, Run, Skip, Source, library_dir, repository, scratch};

/// The status with which `hazard.h` reports a failure.
const HAZARD_FAILED: i32 = 3;

fn main() -> std::process::ExitCode {
    let groups = entries(&repository().join("c-tests")).into_iter().chain([repository().join("examples")]);
    let sources = groups.flat_map(|group| entries(&group)).filter(|path| is_program(path));
    let trials = sources.flat_map(|path| trials(&Source::read(path))).collect();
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

/// The ways to link a program. musl has no C++ compiler here, no `malloc` library and no loading of ours by
/// `dlopen`. Static programs matter most there, so each that needs no library is also built as one.
fn links(source: &Source) -> Vec<&str> {
    let mut links = or_else(source.words("link"), &["shared", "static"]);
    if Environment::host().has("musl") {
        let is_c = source.path.extension().is_some_and(|extension| extension == "c");
        links.retain(|&link| is_c && matches!(link, "shared" | "static"));
        if links == ["shared"] && source.words("libraries").is_empty() {
            links.push("static");
        }
    }
    links
}

fn trials(source: &Source) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (index, link) in links(source).into_iter().enumerate() {
        let program = Arc::new(Program::new(source.clone(), link));
        for environment in Environment::chosen().iter().filter(|it| index == 0 || it.is_host()) {
            let tested = Arc::clone(&program);
            trials.push(environment.trial(&program.name, move || tested.test(environment)));
        }
        let tracks_objects = program.name.starts_with("hazards/") && source.text.contains("hz_verdict(");
        if index == 0 && tracks_objects && Environment::chosen().iter().any(Environment::is_host) {
            let name = format!("{}/selftest", program.name);
            trials.push(Environment::host().trial(&name, move || program.self_test()));
        }
    }
    trials
}

/// A source with one way to link it. The first test that needs it builds it.
struct Program {
    name: String,
    source: Source,
    link: Link,
    built: OnceLock<PathBuf>,
}

impl Program {
    fn new(source: Source, link: &str) -> Self {
        let group = name_of(source.path.parent().expect("a source is in a group"));
        let name = format!("{group}/{}/{link}", name_of(&source.path));
        let link = match link {
            "shared" => Link::Shared,
            "static" => Link::Static,
            "malloc" => Link::Malloc,
            "nothing" => Link::Nothing,
            _ => panic!("{}: `{link}` is no way to link", source.path.display()),
        };
        Self { name, source, link, built: OnceLock::new() }
    }

    fn build(&self) -> &Path {
        self.built.get_or_init(|| {
            let (source, dir) = (&self.source, scratch(&self.name));
            for library in source.words("libraries") {
                Build::new(source.path.with_file_name(library).with_extension("c")).shared_library(&dir);
            }
            let mut flags = source.words("flags");
            if self.link == Link::Static
                && Environment::host().has("musl")
                && source.words("libraries").is_empty()
            {
                flags.push("-static");
            }
            Build::new(&source.path).flags(flags).link(self.link).program(&dir)
        })
    }

    fn test(&self, environment: &'static Environment) -> Result<Vec<Skip>, Failed> {
        if env::var_os("TEST_EXPORT").is_some() {
            return self.export();
        }
        if let Some(skip) = environment.objection_of(&self.source) {
            return Ok(vec![skip]);
        }
        let program = environment.install(self.build());
        let mut skips = Vec::new();
        for run in self.runs(|| environment.run(&program))? {
            let outcome = run.finish();
            if outcome.status.success() {
                continue;
            }
            for skip in Skip::all_in(&outcome).ok_or(&outcome)? {
                if !skips.contains(&skip) {
                    skips.push(skip);
                }
            }
        }
        Ok(skips)
    }

    /// With `HAZARD_SELFTEST` the tracked objects are really dropped, so the program must report their loss.
    fn self_test(&self) -> Result<Vec<Skip>, Failed> {
        let host = Environment::host();
        if let Some(skip) = host.objection_of(&self.source) {
            return Ok(vec![skip]);
        }
        let first_run = self.runs(|| host.run(self.build()))?.remove(0);
        let outcome = first_run.env("HAZARD_SELFTEST", "1").finish();
        if outcome.status.code() == Some(HAZARD_FAILED) {
            return Ok(Vec::new());
        }
        Skip::all_in(&outcome).ok_or_else(|| format!("it missed the loss of its objects: {outcome}").into())
    }

    fn export(&self) -> Result<Vec<Skip>, Failed> {
        let program = self.build();
        for (index, run) in self.runs(|| Run::host(program))?.iter().enumerate() {
            fs::write(program.with_file_name(format!("{index}.sh")), run.script())?;
        }
        Ok(vec![Skip::whole("it was only exported")])
    }

    /// One run for each `// env:` line, made from what `start` returns.
    fn runs(&self, start: impl Fn() -> Run) -> Result<Vec<Run>, Failed> {
        let mut runs = Vec::new();
        for variables in or_else(self.source.lines("env"), &[""]) {
            let mut run = start().args(self.source.words("args"));
            run = run.env("TEST_LIBRARY", library_dir().join("libtidemark.so.0"));
            if let Some(seconds) = self.source.words("timeout").first() {
                run = run.timeout(Duration::from_secs(seconds.parse()?));
            }
            for setting in variables.split_whitespace() {
                let (name, value) =
                    setting.split_once('=').ok_or(format!("`{setting}` is not NAME=VALUE"))?;
                run = run.env(name, value);
            }
            runs.push(run);
        }
        Ok(runs)
    }
}

fn or_else<'a>(given: Vec<&'a str>, default: &[&'a str]) -> Vec<&'a str> {
    if given.is_empty() { default.to_vec() } else { given }
}
