//! The names in stacks.

use std::fs;

use serde_json::json;
use tidemark_testkit::Run;

use crate::{Place, expect, functions};

const LABELS: [&str; 3] = ["new_label", "print_labels", "main"];

#[test]
fn inlined_calls_have_frames_with_files_and_lines() {
    let Some(place) = Place::new("inlined") else { return };
    place.build("labels.c", &[]);
    let (outcome, report) = place.report("leaks", "-- ./labels");
    expect(&outcome, 23, "labels.c:8 (inlined)");
    let stack = &report["leaks"][0]["stack"];
    assert_eq!(functions(stack), LABELS);
    assert_eq!(
        json!([stack[1]["line"], stack[1]["module"], stack[1]["inlined"]]),
        json!([13, "labels", false])
    );
    assert!(stack[1]["file"].as_str().unwrap().ends_with("/labels.c"));
}

#[test]
fn a_separate_debug_file_is_found_by_link_or_by_build_id() {
    let Some(place) = Place::new("debug-files") else { return };
    place.build("labels.c", &["-Wl,--build-id=0xabcdef01"]);
    let objcopy = |words: &str| Run::host("objcopy").args(words.split(' ')).dir(&place.dir).succeed();
    objcopy("--only-keep-debug --compress-debug-sections labels labels.debug");
    objcopy("--strip-all --add-gnu-debuglink=labels.debug labels");
    let stack =
        |options: &str| place.report("leaks", &format!("{options}-- ./labels")).1["leaks"][0]["stack"].take();
    assert_eq!(functions(&stack("")), LABELS);

    fs::create_dir_all(place.dir.join("debug/.build-id/ab")).unwrap();
    fs::rename(place.dir.join("labels.debug"), place.dir.join("debug/.build-id/ab/cdef01.debug")).unwrap();
    assert_eq!(functions(&stack(""))[..2], ["??", "??"]);
    assert_eq!(functions(&stack("--debug-dir debug ")), LABELS);
}

#[test]
fn a_program_that_was_replaced_while_it_ran_gets_no_wrong_names() {
    let Some(place) = Place::new("replaced") else { return };
    let path = place.build("labels.c", &["-Wl,--build-id=0xabcdef01"]);
    let record = format!(
        "tidemark-record 1 -\nprocess 1 exit labels\nmodule 0 {} 01020304\nstack 0 malloc 0:1050\nleak 0 1 1 0 0\nend\n",
        path.display().to_string().replace('%', "%25").replace(' ', "%20")
    );
    let outcome = place.tidemark("report").input(record).finish();
    expect(&outcome, 23, "the file has changed since it was loaded");
    expect(&outcome, 23, "?? (labels+0x1050)");
}

#[test]
fn cxx_names_are_demangled() {
    let Some(place) = Place::new("cxx") else { return };
    place.build("shelves.cpp", &[]);
    let (outcome, report) = place.report("check", "-- ./shelves");
    expect(&outcome, 23, "a block of 8 bytes from new[] was given to delete");
    assert_eq!(functions(&report["leaks"][0]["stack"]), ["shop::Shelf<int>::stock(int)", "main"]);
    assert_eq!(functions(&report["errors"][0]["stacks"]["detected"]), ["shop::clear(char*)", "main"]);
}

#[test]
fn a_library_that_was_closed_keeps_its_names() {
    let Some(place) = Place::new("closed") else { return };
    place.case("libplugin.c").shared_library(&place.dir);
    place.case("leak_dlclosed.c").program(&place.dir);
    let (outcome, report) = place.report("leaks", "-- ./leak_dlclosed");
    expect(&outcome, 23, "plugin_fill_cache");
    assert_eq!(report["leaks"][0]["stack"][0]["module"], "libplugin.so");
}
