//! Reports from a program that no command line is listening to, and that finds no `tidemark` to run.

use std::fs;
use std::path::PathBuf;

use tidemark_testkit::{Build, Link, Run, repository, scratch};

use crate::listener::Listener;

pub const TESTS: [(&str, fn()); 5] = [
    ("linked_program_without_the_malloc_library", without_the_malloc_library),
    ("linked_program_names_its_leaks", names_its_leaks),
    ("linked_program_reopens_its_standard_error", reopens_its_standard_error),
    ("linked_program_tells_no_other_user", tells_no_other_user),
    ("linked_program_chooses_its_mode_and_asks", chooses_its_mode_and_asks),
];

fn build(source: &str, test: &str) -> PathBuf {
    let source = repository().join("c-tests/leaks").join(source);
    Build::new(source).flags(crate::FLAGS).link(Link::Malloc).program(&scratch(&format!("leaks/{test}")))
}

fn alone(run: Run) -> Run {
    run.env("TIDEMARK_REPORTER", "/nonexistent")
}

fn names_its_leaks() {
    let outcome =
        alone(Run::built(build("cases/leak_list.c", "names"))).env("TIDEMARK_MODE", "leaks").finish();
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(23), "ok\n"), "{outcome}");
    assert!(
        outcome.stderr.contains("31968 bytes in 999") && outcome.stderr.contains("build_list"),
        "{outcome}"
    );
}

fn without_the_malloc_library() {
    let (sources, dir) = (repository().join("c-tests/leaks"), scratch("leaks/without"));
    for library in ["cases/libplugin.c", "linked/libcollected.c"] {
        Build::new(sources.join(library)).flags(crate::FLAGS).shared_library(&dir);
    }
    let program = Build::new(sources.join("linked/collector_only.c"))
        .flags(crate::FLAGS)
        .link(Link::Shared)
        .program(&dir);
    let outcome = alone(Run::built(program)).env("TIDEMARK_MODE", "leaks").finish();
    assert_eq!(
        (outcome.status.code(), outcome.stderr.matches("Leak of").count()),
        (Some(23), 1),
        "{outcome}"
    );
    assert!(
        outcome.stderr.contains("Leak of 77 bytes") && outcome.stderr.contains("collected_drop"),
        "{outcome}"
    );
}

fn reopens_its_standard_error() {
    let program = build("linked/closes_stderr.c", "reopens");
    let log = program.with_file_name("log");
    let outcome = alone(Run::built(&program)).arg(&log).finish();
    assert_eq!(outcome.status.code(), Some(23), "{outcome}");
    assert!(fs::read_to_string(log).unwrap().contains("drop"));
}

fn tells_no_other_user() {
    let listener = Listener::start();
    let run = alone(Run::built(build("cases/leak_simple.c", "other"))).env("TIDEMARK_MODE", "leaks");
    let outcome = run.env("TIDEMARK_REPORT_TO", listener.address(crate::own_user() + 1)).finish();
    assert!(listener.finish()["leaks"].is_null());
    assert!(outcome.stderr.contains("drop_one"), "{outcome}");
}

fn chooses_its_mode_and_asks() {
    let outcome = alone(Run::built(build("linked/asks.c", "asks"))).finish();
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(3), "ok\n"), "{outcome}");
    for text in ["neither the leaks nor", "Reachable: 1234 bytes", "fill_cache", "Leak of 77", "the_cache"] {
        assert!(outcome.stderr.contains(text), "no `{text}`: {outcome}");
    }
}
