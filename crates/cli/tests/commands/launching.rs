//! Starting a program: the library gets in, and everything else passes through.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::ExitStatusExt;

use tidemark_testkit::Run;

use crate::{Place, TIDEMARK, expect, program};

const COMMANDS: [&str; 4] = ["run", "collect", "leaks", "check"];

#[test]
fn run_replaces_libgc_even_against_an_rpath_and_from_a_path_with_a_space() {
    let Some(place) = Place::new("run with a space") else { return };
    let other = program("libgc.c").flags(["-Wl,-soname,libgc.so.1"]).shared_library(&place.dir);
    fs::copy(&other, place.dir.join("libgc.so.1")).unwrap();
    let client =
        place.build("client.c", &[other.to_str().unwrap(), "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]);
    assert_eq!(Run::host(client).succeed().stdout, "the other libgc\nrefused\n");
    assert_eq!(place.tidemark("run -- ./client").succeed().stdout, "allocated\n");
}

#[test]
fn arguments_streams_and_status_pass_through() {
    let Some(place) = Place::new("pass-through") else { return };
    for command in COMMANDS {
        let script = r#"read -r line; echo "$line|$1|$2"; echo complaint >&2; exit 7"#;
        let run = place.tidemark(&format!("{command} -- sh -c")).args([script, "sh", "--json", "a b"]);
        let outcome = run.input("typed\n").finish();
        assert_eq!(outcome.stdout, "typed|--json|a b\n");
        expect(&outcome, 7, "complaint");
    }
}

#[test]
fn a_signal_reaches_the_program_and_its_death_reaches_the_caller() {
    let Some(place) = Place::new("signals") else { return };
    for command in COMMANDS {
        let script = format!(
            "\"$0\" {command} -- sh -c 'trap \"exit 9\" USR1; echo >ready; while :; do sleep 0.01; done' &
             read -r _ <ready; kill -USR1 $!; wait $!"
        );
        let shell = Run::host("sh").args(["-c", &format!("rm -f ready; mkfifo ready; {script}"), TIDEMARK]);
        expect(&shell.dir(&place.dir).env("TIDEMARK_LIB_DIR", &place.libraries).finish(), 9, "");
        let killed = place.tidemark(&format!("{command} -- sh -c")).arg("kill -TERM $$").finish();
        assert_eq!(killed.status.signal(), Some(libc::SIGTERM), "{killed}");
    }
}

#[test]
fn ignored_signals_stay_ignored() {
    let Some(place) = Place::new("ignored-signals") else { return };
    for command in COMMANDS {
        let run = Run::host("env").args(["--ignore-signal=PIPE,CHLD", TIDEMARK, command, "--"]);
        let run =
            run.args(["env", "--list-signal-handling", "true"]).env("TIDEMARK_LIB_DIR", &place.libraries);
        let outcome = run.finish();
        assert!(["PIPE", "CHLD"].iter().all(|name| outcome.stderr.contains(name)), "{outcome}");
        assert!(!outcome.stderr.contains("BLOCK") && !outcome.stderr.contains("error"), "{outcome}");
    }
}

#[test]
fn a_program_that_cannot_work_is_refused_with_the_reason() {
    let Some(place) = Place::new("refusals") else { return };
    place.build("labels.c", &["-static"]);
    place.write("windows", "#!/bin/sh\r\n");
    place.write("script", "#!./labels\n");
    for command in COMMANDS {
        let run = |name| place.tidemark(&format!("{command} -- {name}")).finish();
        expect(&run("./absent"), 127, "cannot run ./absent: there is no such file");
        expect(&run("labels"), 127, "write ./labels");
        expect(&run("./labels"), 126, "it is statically linked");
        expect(&run("./script"), 126, "its interpreter \"./labels\" is statically linked");
        expect(&run("./windows"), 127, r#"its interpreter "/bin/sh\r" does not exist"#);
    }
    expect(&place.tidemark("run -- true").env("TIDEMARK_LIB_DIR", "/nowhere").finish(), 125, "in /nowhere");
}

#[test]
fn a_setuid_program_is_refused() {
    let Some(place) = Place::new("setuid") else { return };
    let path = place.build("labels.c", &[]);
    let disarmed = nix::sys::prctl::get_no_new_privs() == Ok(true);
    // Only root can give a file away.
    if !disarmed && chown(&path, Some(65534), None).is_ok() {
        fs::set_permissions(&path, Permissions::from_mode(0o4755)).unwrap();
        expect(&place.tidemark("leaks -- ./labels").finish(), 126, "it is setuid");
    }
}

#[test]
fn collect_keeps_a_leaking_program_small() {
    let Some(place) = Place::new("collect") else { return };
    place.case("collect_endless.c").program(&place.dir);
    let outcome = place.tidemark("collect -- ./collect_endless").env("TIDEMARK_HEAP_LIMIT", "64M").succeed();
    assert!(outcome.stdout.contains("ok"), "{outcome}");
}

#[test]
fn ignore_free_leaves_a_freed_block_whole() {
    let Some(place) = Place::new("ignore-free") else { return };
    place.build("careless.c", &["-fno-builtin"]);
    assert_eq!(place.tidemark("collect --ignore-free -- ./careless").succeed().stdout, "intact\n");
}
