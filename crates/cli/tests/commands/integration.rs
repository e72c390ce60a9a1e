//! What a team needs of a report: its structure, suppressions, and the forms that other tools read.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tidemark_testkit::Run;

use crate::{Place, TIDEMARK, expect, functions};

fn innermost(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| functions(&entry["stack"])[0]).collect()
}

#[test]
fn a_cycle_is_shown_in_order_with_all_that_it_holds() {
    let Some(place) = Place::new("cycle") else { return };
    place.build("cycle.c", &[]);
    let (outcome, report) = place.report("leaks", "-- ./cycle");
    for function in ["open_document", "new_children", "new_child ", "new_label", "new_text"] {
        expect(&outcome, 23, function);
    }
    let mut cycle = innermost(&report["leaks"][0]["cycle"]);
    let start = cycle.iter().position(|&function| function == "open_document").unwrap();
    cycle.rotate_left(start);
    assert_eq!(cycle, ["open_document", "new_children", "new_child"]);
    assert_eq!(innermost(&report["leaks"][0]["indirect"])[2..], ["new_text", "new_label"]);
}

#[test]
fn a_rule_suppresses_the_block_that_it_matches_and_all_that_this_leads_to() {
    let Some(place) = Place::new("members") else { return };
    place.build("cycle.c", &[]);
    let with = |rules: &str| {
        place.write("rules", rules);
        place.tidemark("leaks -s rules -- ./cycle").finish()
    };
    for member in ["open_document", "new_children", "new_child"] {
        expect(&with(&format!("leak:^{member}$")), 0, "suppressed 808 bytes in 5 blocks");
        expect(
            &with(&format!("{{\nknown\nMemcheck:Leak\nfun:calloc\nfun:{member}\n}}")),
            0,
            "blocks by known",
        );
    }
    let outcome = with("leak:new_label\nleak:absent");
    expect(&outcome, 23, "suppressed 100 bytes in 2 blocks");
    expect(&outcome, 23, "leaked 708 bytes in 3 blocks");
    expect(&outcome, 23, "matched nothing: leak:absent (rules:2)");
}

#[test]
fn written_suppressions_silence_what_was_found() {
    let Some(place) = Place::new("written") else { return };
    place.case("leak_cxx_containers.cpp").program(&place.dir);
    place.case("err_double_free.c").program(&place.dir);
    place.build("labels.c", &["-s"]);
    place.write("script", "./leak_cxx_containers; ./err_double_free; ./labels");
    expect(&place.tidemark("check --write-suppressions rules -- sh script").finish(), 23, "1 heap error and");
    let (outcome, report) = place.report("check", "-s rules -- sh script");
    expect(&outcome, 0, "no leaks");
    assert_eq!(report["unused_suppressions"], json!([]));
}

#[test]
fn leak_sanitizers_options_are_honoured_or_named() {
    let Some(place) = Place::new("lsan-options") else { return };
    fs::create_dir(place.dir.join("bin")).unwrap();
    let built = place.build("cycle.c", &["-DOPTIONS=\"exitcode=9:use_stacks=0\""]);
    fs::rename(built, place.dir.join("bin/cycle")).unwrap();
    place.write("bin/beside", "leak:new_child");
    let with = |options: &str| place.tidemark("leaks -- bin/cycle").env("LSAN_OPTIONS", options).finish();
    expect(&with(""), 9, "option use_stacks is ignored");
    expect(&with("exitcode=8"), 8, "leaked");
    expect(&with("detect_leaks=0"), 0, "detect_leaks=0 turned");
    expect(&with("suppressions=beside"), 0, "suppressed 808");
    assert!(!with("suppressions=beside,print_suppressions=0").stderr.contains("suppressed"));
    expect(&with("exitcode=many"), 125, "exitcode in LSAN_OPTIONS is \"many\"");
    let for_a_child = place.tidemark("leaks -- env LSAN_OPTIONS=suppressions=beside bin/cycle").finish();
    expect(&for_a_child, 0, "suppressed 808");
}

#[test]
fn sarif_and_junit_place_each_finding() {
    let Some(place) = Place::new("formats") else { return };
    place.build("labels.c", &[]);
    place.write("script", "./labels 0 '<&\"'; /bin/true");
    let run =
        place.tidemark("leaks --sarif out.sarif --junit out.xml --only labels --only true -- sh script");
    expect(&run.finish(), 23, "leaked");
    let sarif = place.json("out.sarif");
    let location = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert!(location["artifactLocation"]["uri"].as_str().unwrap().ends_with("/labels.c"), "{sarif}");
    assert_eq!(location["region"]["startLine"], 8);
    let junit = fs::read_to_string(place.dir.join("out.xml")).unwrap();
    for part in
        [r#"tests="2" failures="1""#, r#"name="./labels 0 '&lt;&amp;&quot;'"><failure"#, "print_labels"]
    {
        assert!(junit.contains(part), "{junit}");
    }
}

#[test]
fn ctest_counts_the_defects() {
    let Some(place) = Place::new("ctest") else { return };
    place.build("labels.c", &[]);
    place.build("cycle.c", &[]);
    place.write("rules", "leak:new_child");
    place.write("CTestTestfile.cmake", "add_test(leaky labels)\nadd_test(excused cycle)");
    let directory = place.dir.display();
    let settings = format!(
        "SourceDirectory: {directory}\nBuildDirectory: {directory}\nMemoryCheckCommand: {TIDEMARK}\n\
         MemoryCheckType: Valgrind\nMemoryCheckSuppressionFile: {directory}/rules\n"
    );
    place.write("DartConfiguration.tcl", &settings);
    let ctest = Run::host("ctest").args(["-T", "memcheck"]).dir(&place.dir);
    let outcome = ctest.env("TIDEMARK_LIB_DIR", &place.libraries).finish();
    assert!(
        outcome.stdout.contains("Memory Leak - 1") && outcome.stdout.contains("1 tests failed out of 2"),
        "{outcome}"
    );
}

/// The fixtures were written by, and for, version 0.1.0.
#[test]
fn version_1_of_the_json_and_its_suppressions_keep_their_meaning() {
    /// Whether `new` has every member of `old`. Paths and addresses need only be of the same type.
    fn covers(new: &Value, old: &Value) -> bool {
        match (new, old) {
            (Value::Object(new), Value::Object(old)) => old.iter().all(|(key, old)| match new.get(key) {
                Some(new) if ["pid", "pids", "program", "file", "address"].contains(&key.as_str()) => {
                    std::mem::discriminant(new) == std::mem::discriminant(old)
                }
                new => new.is_some_and(|new| covers(new, old)),
            }),
            (Value::Array(new), Value::Array(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| covers(new, old))
            }
            _ => new == old,
        }
    }
    let Some(place) = Place::new("version-1") else { return };
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/commands/fixtures");
    place.build("everything.c", &["-O0", "-w"]);
    fs::copy(fixtures.join("version-1.supp"), place.dir.join("rules")).unwrap();
    let (_, new) = place.report("check", "-s rules -- ./everything");
    let old = serde_json::from_slice(&fs::read(fixtures.join("version-1.json")).unwrap()).unwrap();
    assert!(covers(&new, &old), "{new:#}");
}
