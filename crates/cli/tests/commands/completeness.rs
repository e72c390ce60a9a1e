//! Every descendant is checked, or is named with the reason.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use serde_json::{Value, json};
use tidemark_testkit::{Environment, Outcome, Run};

use crate::{Place, TIDEMARK, expect, functions, program};

#[track_caller]
fn expect_the_leak((outcome, report): (Outcome, Value)) {
    expect(&outcome, 23, "77 bytes in 1 block");
    assert!(
        functions(&report["leaks"][0]["stack"]).contains(&"lose") && report["complete"] == true,
        "{outcome}"
    );
}

#[track_caller]
fn expect_unchecked((outcome, report): (Outcome, Value), command: &str, reason: &str) {
    expect(&outcome, 0, "the check is incomplete");
    assert!(!outcome.stderr.contains("no leaks") && report["complete"] == false, "{outcome}");
    let [failure] = report["failures"].as_array().unwrap().as_slice() else { panic!("{outcome}") };
    let failure = failure.as_str().unwrap();
    assert!(failure.starts_with(command) && failure.contains(reason), "{outcome}");
    assert!(outcome.stderr.contains(failure), "{outcome}");
}

/// Builds `family` with `flags` as `name`.
fn build_variant(place: &Place, name: &str, flags: &[&str]) {
    fs::rename(place.build("family.c", flags), place.dir.join(name)).unwrap();
}

#[test]
fn a_child_with_a_cleaned_environment_is_checked_however_it_is_started() {
    let Some(place) = Place::new("cleaned environment") else { return };
    place.build("family.c", &[]);
    for way in "execve execvp execl execle fexecve syscall posix_spawn posix_spawnp system popen".split(' ') {
        expect_the_leak(place.report("leaks", &format!("-- ./family {way} ./family")));
    }
    expect_the_leak(place.report("leaks", "-- env LD_PRELOAD=libm.so.6 ./family lose"));
}

#[test]
fn a_raw_exit_is_checked() {
    let Some(place) = Place::new("raw-exit") else { return };
    for optimisation in ["-O0", "-O2"] {
        place.build("family.c", &[optimisation]);
        for way in ["exit_group", "exit", "instruction", "thread", "raw_threads"] {
            expect_the_leak(place.report("leaks", &format!("-- ./family {way}")));
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_raw_exit_without_the_c_librarys_thread_pointer_is_named() {
    let Some(place) = Place::new("own-thread-pointer") else { return };
    place.build("family.c", &[]);
    expect(
        &place.tidemark("leaks -- ./family own_thread_pointer").finish(),
        125,
        "left by a raw system call",
    );
}

#[test]
fn a_daemon_is_waited_for_until_the_timeout() {
    let Some(place) = Place::new("daemon") else { return };
    place.build("family.c", &[]);
    expect_the_leak(place.report("leaks", "--timeout 60 -- ./family daemon"));
    let lingering = place.report("leaks", "--timeout 1 -- ./family linger");
    fs::remove_file(place.dir.join("lingering")).unwrap();
    expect_unchecked(lingering, "./family linger", "still running 1s after");
}

#[test]
fn a_child_that_cannot_be_checked_is_named_with_the_reason() {
    let Some(place) = Place::new("unchecked-child") else { return };
    build_variant(&place, "static", &["-static"]);
    build_variant(&place, "sanitized", &["-fsanitize=address"]);
    build_variant(&place, "mimalloc", &["-Wl,--defsym=mi_malloc=main"]);
    place.build("family.c", &[]);
    for (command, reason) in [
        ("./static clean", "statically linked"),
        ("./sanitized clean", "built with a sanitizer"),
        ("./mimalloc clean", "heap in mimalloc"),
        ("./family killed", "killed by SIGKILL"),
        ("./family crash", "crashed with SIGABRT"),
    ] {
        place.write("script", &format!("{command}; true"));
        expect_unchecked(place.report("leaks", "-- sh script"), command, reason);
        expect(&place.tidemark("leaks --require-complete -- sh script").finish(), 125, reason);
    }
    let (outcome, _) = place.report("leaks", "-- ./family raw_child");
    expect(&outcome, 0, "was not checked: it was made by clone");
    expect(&outcome, 0, "was not fully checked: it started children by its own system calls");
    expect_unchecked(
        place.report("leaks", "-- ./family posix_spawn ./static"),
        "./static lose",
        "statically",
    );
}

#[test]
fn a_heap_in_libgc_does_not_pass_for_checked() {
    let Some(place) = Place::new("heap-in-libgc") else { return };
    let libgc = program("libgc.c").flags(["-Wl,-soname,libgc.so.1"]).shared_library(&place.dir);
    fs::copy(&libgc, place.dir.join("libgc.so.1")).unwrap();
    place.build("family.c", &["-Wl,--no-as-needed,-rpath,$ORIGIN", libgc.to_str().unwrap()]);
    expect_unchecked(place.report("leaks", "-- ./family clean"), "./family clean", "libgc");
}

#[test]
fn only_the_named_programs_count() {
    let Some(place) = Place::new("only") else { return };
    build_variant(&place, "static", &["-static"]);
    place.build("family.c", &[]);
    place.build("labels.c", &[]);
    place.write("script", "./labels; ./static clean; ./family clean; ./family lose 'a b' c");
    let (outcome, report) = place.report("leaks", "--only fam* -- sh script");
    expect(&outcome, 23, "in ./family lose 'a b' c (process");
    assert_eq!(report["processes"][1]["command"], json!(["./family", "lose", "a b", "c"]));
    assert_eq!([&report["processes"], &report["leaks"]].map(|list| list.as_array().unwrap().len()), [2, 1]);
    expect_the_leak((outcome, report));
    expect(&place.tidemark("leaks --only absent -- sh script").finish(), 125, "no process matched");
}

#[test]
fn children_read_shared_memory_only_if_it_may_hold_a_missing_block() {
    let Some(place) = Place::new("sharing") else { return };
    place.build("sharing.c", &[]);
    for (inherited, readers, lost) in [("none", "0\n", 231), ("lost", "1\n", 251), ("kept", "3\n", 231)] {
        let outcome = place.tidemark("leaks -- ./sharing").arg(inherited).finish();
        expect(&outcome, 23, &format!("leaked {lost} bytes"));
        assert_eq!(outcome.stdout, readers, "{inherited}");
    }
}

#[test]
fn a_signal_ends_a_long_check() {
    let Some(place) = Place::new("long-check") else { return };
    place.build("endless_check.c", &[]);
    let outcome = place.tidemark("leaks -- ./endless_check").finish();
    assert!(
        outcome.status.signal() == Some(libc::SIGTERM) && outcome.stderr.contains("not checked"),
        "{outcome}"
    );
}

#[test]
fn a_kernel_that_does_not_name_a_sockets_peer_is_no_obstacle() {
    let Some(place) = Place::new("no-peer") else { return };
    let shim = program("own_credentials.c").shared_library(&place.dir);
    place.build("family.c", &[]);
    let outcome = place
        .tidemark("leaks --json report.json -- ./family execl ./family")
        .env("LD_PRELOAD", shim)
        .finish();
    expect_the_leak((outcome, place.json("report.json")));
}

#[test]
fn descendants_are_checked_for_any_user_and_under_any_filter() {
    let Some(place) = Place::new("environments") else { return };
    let family = place.build("family.c", &[]);
    // Another user may not be able to read the build directory.
    let libraries = ["libtidemark.so.0", "libtidemark_malloc.so"].map(|name| place.libraries.join(name));
    Run::host("cp").arg(TIDEMARK).args(libraries).arg(&place.dir).succeed();
    let tool = place.dir.join("tidemark");
    for environment in Environment::chosen() {
        let family = environment.install(&family);
        for way in [&["daemon"][..], &["instruction"], &["execve", family.to_str().unwrap()]] {
            let run =
                environment.run(&tool).args(["leaks", "--require-complete", "--"]).arg(&family).args(way);
            expect(&run.env("TIDEMARK_LIB_DIR", &place.dir).finish(), 23, "leaked 77 bytes");
        }
    }
}
