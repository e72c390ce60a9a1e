//! What `leaks` and `check` report, where it goes, and the exit status.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use serde_json::json;
use tidemark_testkit::{Link, Run};

use crate::{Place, TIDEMARK, expect, functions, program};

#[test]
fn the_status_is_the_programs_failure_or_else_the_finding() {
    let Some(place) = Place::new("status") else { return };
    place.build("labels.c", &[]);
    expect(&place.tidemark("leaks -- ./labels").finish(), 23, "leaked 100 bytes in 1 block");
    expect(&place.tidemark("leaks --exit-code 5 -- ./labels").finish(), 5, "leaked");
    expect(&place.tidemark("leaks -- ./labels 3").finish(), 3, "leaked");
    expect(&place.tidemark("leaks -- true").finish(), 0, "no leaks in true");
    assert_eq!(place.tidemark("leaks --quiet -- true").succeed().stderr, "");
}

#[test]
fn children_are_added_up_and_keep_their_own_status() {
    let Some(place) = Place::new("children") else { return };
    place.build("labels.c", &[]);
    place.write("twice", "./labels && ./labels 2>&- && echo both passed");
    let (outcome, report) = place.report("leaks", "-- sh twice");
    assert_eq!(outcome.stdout, "both passed\n");
    let leaks = report["leaks"].as_array().unwrap();
    let leak = leaks.iter().find(|leak| functions(&leak["stack"]).contains(&"new_label")).unwrap();
    assert_eq!((&leak["direct_bytes"], leak["pids"].as_array().unwrap().len()), (&json!(200), 2));
}

#[test]
fn a_program_that_was_not_checked_is_an_error() {
    let Some(place) = Place::new("unchecked") else { return };
    let killed = place.tidemark("leaks -- sh -c").arg("kill -KILL $$").finish();
    assert!(killed.status.signal() == Some(libc::SIGKILL) && killed.stderr.contains("SIGKILL"), "{killed}");

    place.build("labels.c", &["-static"]);
    let (outcome, report) = place.report("leaks", "-- env ./labels");
    expect(&outcome, 125, "was not checked");
    assert!(!outcome.stderr.contains("no leaks"), "{outcome}");
    assert_eq!((report.get("leaks"), &report["complete"]), (None, &json!(false)));
}

#[test]
fn suppressions_come_from_the_option_or_from_lsan_options() {
    let Some(place) = Place::new("suppressions") else { return };
    place.build("labels.c", &[]);
    place.write("rules", "# known\r\nleak:new_label <- ... <- ^main$\r\n");
    expect(&place.tidemark("leaks -s rules -- ./labels").finish(), 0, "suppressed 100 bytes");
    expect(
        &place.tidemark("leaks -- ./labels").env("LSAN_OPTIONS", "suppressions=rules").finish(),
        0,
        "suppressed",
    );

    place.write("rules", "leak:a\nlaek:b\n");
    let refused = place.tidemark("leaks -s rules -- echo ran").finish();
    expect(&refused, 125, "rules:2: ");
    assert_eq!(refused.stdout, "");
}

#[test]
fn a_double_free_has_three_stacks() {
    let Some(place) = Place::new("double-free") else { return };
    place.case("err_double_free.c").program(&place.dir);
    let (outcome, report) = place.report("check", "--quarantine 1M -- ./err_double_free");
    expect(&outcome, 23, "was freed twice");
    for stack in ["detected", "freed", "allocated"] {
        assert!(functions(&report["errors"][0]["stacks"][stack]).contains(&"main"), "{report}");
    }
}

#[test]
fn files_are_private_and_never_written_through_a_planted_link() {
    let Some(place) = Place::new("files") else { return };
    place.build("labels.c", &[]);
    place.write("old.json", "readable by all");
    let outcome =
        place.tidemark("leaks --json old.json --flamegraph new.svg -o new.txt -- ./labels").finish();
    assert_eq!((outcome.status.code(), outcome.stderr.as_str()), (Some(23), ""));
    for name in ["old.json", "new.svg", "new.txt"] {
        let path = place.dir.join(name);
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
        assert!(fs::read_to_string(path).unwrap().contains("print_labels"));
    }
    expect(&place.tidemark("leaks --json absent/a.json -- true").finish(), 125, "cannot write absent/a.json");
    expect(&place.tidemark("leaks --json /dev/full -- true").finish(), 125, "No space left");

    place.write("precious", "untouched");
    symlink("precious", place.dir.join("planted")).unwrap();
    // Only root can make a link that is another user's.
    if lchown(place.dir.join("planted"), Some(65534), None).is_ok() {
        expect(&place.tidemark("leaks --json planted -- true").finish(), 125, "another user made");
        assert_eq!(fs::read_to_string(place.dir.join("precious")).unwrap(), "untouched");
    }
}

#[test]
fn a_running_server_is_checked_on_demand_and_goes_on() {
    let Some(place) = Place::new("on-demand") else { return };
    let mut server = Command::new(TIDEMARK)
        .args(["leaks", "-o", "/dev/null", "--"])
        .arg(place.build("server.c", &[]))
        .env("TIDEMARK_LIB_DIR", &place.libraries)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut requests, answers) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    let mut answers = BufReader::new(answers).lines();
    for served in 1..=2 {
        writeln!(requests, "request").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), "served");
        let (outcome, report) = place.report("leaks", &format!("--reachable --pid {}", server.id()));
        expect(&outcome, 23, "remember");
        assert_eq!(report["leaks"][0]["direct_bytes"], 70 * served);
        assert_eq!(report["reachable"][0]["bytes"], 90000 * served);
    }
    drop(requests);
    assert_eq!(server.wait().unwrap().code(), Some(23));
}

#[test]
fn a_process_without_the_library_is_not_signalled() {
    let Some(place) = Place::new("not-checked") else { return };
    let mut other = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    expect(&place.tidemark(&format!("leaks --pid {}", other.id())).finish(), 125, "was not started under");
    assert!(other.wait().unwrap().success());
}

#[test]
fn a_linked_program_reports_with_names_by_one_variable() {
    let Some(place) = Place::new("linked") else { return };
    let linked = Run::host(program("labels.c").link(Link::Malloc).program(&place.dir)).dir(&place.dir);
    let linked = linked.env("TIDEMARK_MODE", "leaks").env("TIDEMARK_REPORTER", TIDEMARK);
    expect(&linked.env("TIDEMARK_JSON_LOG", "log").finish(), 23, "labels.c:13");
    assert_eq!(place.json("log")["leaks"][0]["direct_bytes"], 100);
}
