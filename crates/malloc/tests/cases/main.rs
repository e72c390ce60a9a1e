//! Runs the programs of `c-tests/leaks/cases/` in each mode, and compares the reports with what they say.
//!
//! A program must print `ok`, and has no leak and no error unless lines of these forms say otherwise:
//!
//! | Line | Meaning |
//! |---|---|
//! | `// leaks: 1 32 999 31968 f` | Direct blocks and bytes, indirect ones, and a function in every direct stack |
//! | `// errors: overflow in f, ...` | Every heap error, with a function in one of its stacks |
//! | `// modes: plain collect` | The modes, if not all of those that suit the two lines above |
//! | `// signal: 15` | The signal that it dies of |
//! | `// env: A=1` | Variables to set |
//! | `// link: malloc` | It links the library, which is otherwise preloaded |
//! | `// native: why`, `// not in docker: why` | It is skipped under an emulator, or in such an environment |
//! | `// flags:`, `// libraries:` | More for the compiler, and `lib*.c` files to build beside it |

mod linked;
mod listener;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;
use tidemark_testkit::{Build, Environment, Link, Skip, Source, malloc_library, repository, scratch};

use listener::Listener;

const FLAGS: [&str; 4] = ["-O1", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-builtin"];

fn main() -> std::process::ExitCode {
    let files =
        fs::read_dir(repository().join("c-tests/leaks/cases")).unwrap().map(|entry| entry.unwrap().path());
    let mut trials = Vec::new();
    for case in files.filter_map(Case::read).map(Arc::new) {
        for environment in Environment::chosen() {
            let tested = Arc::clone(&case);
            trials.push(environment.trial(&case.name, move || Ok(tested.test(environment))));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    trials.extend(linked::TESTS.map(|(name, test)| trial(name, test)));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trial(name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

fn own_user() -> u32 {
    // SAFETY: the call has no precondition.
    unsafe { libc::geteuid() }
}

struct Case {
    name: String,
    source: Source,
    built: OnceLock<PathBuf>,
}

impl Case {
    fn read(path: PathBuf) -> Option<Self> {
        if path.extension()? == "h" {
            return None;
        }
        let name = path.file_stem()?.to_str().filter(|&name| !name.starts_with("lib"))?;
        Some(Self { name: name.to_owned(), source: Source::read(path), built: OnceLock::new() })
    }

    fn words(&self, key: &str) -> Vec<&str> {
        let lines = self.source.lines(key).into_iter();
        lines.flat_map(|line| line.split([' ', ','])).filter(|word| !word.is_empty()).collect()
    }

    fn build(&self, dir: &Path) -> PathBuf {
        for library in self.words("libraries") {
            Build::new(self.source.path.with_file_name(library).with_extension("c"))
                .flags(FLAGS)
                .shared_library(dir);
        }
        let link = if self.words("link").is_empty() { Link::Nothing } else { Link::Malloc };
        Build::new(&self.source.path).flags(FLAGS).flags(self.words("flags")).link(link).program(dir)
    }

    fn modes(&self) -> Vec<&str> {
        match self.words("modes") {
            named if !named.is_empty() => named,
            _ if !self.words("errors").is_empty() => vec!["check"],
            _ if !self.words("leaks").is_empty() => vec!["leaks", "check"],
            _ => vec!["plain", "offload", "collect", "ignore-free", "leaks", "check"],
        }
    }

    fn test(&self, environment: &'static Environment) -> Vec<Skip> {
        if let Some(skip) = environment.objection_of(&self.source) {
            return vec![skip];
        }
        let built = self.built.get_or_init(|| self.build(&scratch(&format!("leaks/{}", self.name))));
        let program = environment.install(built);
        for mode in self.modes() {
            let listener = Listener::start();
            let mut run = environment.run(&program).env("TIDEMARK_REPORT_TO", listener.address(own_user()));
            run = run.env("TIDEMARK_MODE", if mode == "plain" { "" } else { mode });
            for (name, value) in self.words("env").iter().filter_map(|setting| setting.split_once('=')) {
                run = run.env(name, value);
            }
            if self.words("link").is_empty() {
                run = run.env("LD_PRELOAD", malloc_library());
            }
            let (outcome, report) = (run.finish(), listener.finish());
            if let Some(skips) = Skip::all_in(&outcome) {
                return skips;
            }
            let signal = self.words("signal").first().map(|number| number.parse().unwrap());
            let ended_well = outcome.status.signal() == signal && outcome.status.code().unwrap_or(0) == 0;
            assert!(ended_well && outcome.stdout == "ok\n", "{mode}: {outcome}");
            if ["leaks", "check"].contains(&mode) {
                assert!(self.agrees_with(&report), "{mode}: {report:#}\n{outcome}");
            }
        }
        Vec::new()
    }

    fn agrees_with(&self, report: &Value) -> bool {
        let (Some(leaks), Some(errors)) = (report["leaks"].as_array(), report["errors"].as_array()) else {
            return false;
        };
        let sum = |count| leaks.iter().map(|leak| leak[count].as_u64().unwrap()).sum::<u64>().to_string();
        let counts = ["direct_blocks", "direct_bytes", "indirect_blocks", "indirect_bytes"].map(sum);
        let leaks_agree = match self.words("leaks").split_last() {
            Some((function, expected)) => {
                counts == expected && leaks.iter().all(|leak| names(&leak["stack"], function))
            }
            None => leaks.is_empty(),
        };
        let expected = self.words("errors");
        let reported = |&[kind, _, function]: &[&str; 3]| {
            let fits = |error: &Value| match kind {
                "double-free" => {
                    ["detected", "freed", "allocated"].iter().all(|it| names(&error["stacks"][it], function))
                }
                _ => error["stacks"].as_object().unwrap().values().any(|stack| names(stack, function)),
            };
            errors.iter().any(|error| error["kind"] == kind && fits(error))
        };
        let errors_agree = errors.len() == expected.len() / 3 && expected.as_chunks().0.iter().all(reported);
        // A crash cuts the program short, and the report says so.
        let has_crashed = self.words("signal").iter().any(|signal| ["6", "11"].contains(signal));
        report["complete"] == !has_crashed && leaks_agree && errors_agree
    }
}

fn names(stack: &Value, function: &str) -> bool {
    let mut frames = stack.as_array().into_iter().flatten();
    frames.any(|frame| frame["function"].as_str().is_some_and(|name| name.contains(function)))
}
