//! The collector keeps what programs need, and reclaims the rest.

use std::fs;

use crate::{run, run_file, sample};

#[test]
fn samples_print_the_same_under_stress() {
    let files = fs::read_dir(sample("")).unwrap().map(|entry| entry.unwrap().path());
    let samples: Vec<_> = files.filter(|file| file.extension().is_some_and(|end| end == "na")).collect();
    assert!(samples.len() >= 5);
    for file in samples {
        let expected = fs::read_to_string(file.with_extension("na.out")).unwrap();
        let plain = run_file(&file, &["--stats"]);
        assert_eq!(plain.output(), expected, "{file:?}");

        assert!(plain.statistic("allocations") > 0);
        let every = plain.statistic("allocations") / 1000 + 1;
        let stressed = run_file(&file, &["--stats", &format!("--gc-stress={every}")]);
        assert_eq!(stressed.output(), expected, "{file:?}");
        assert!(
            stressed.statistic("collections") >= stressed.statistic("allocations") / every / 2,
            "{stressed:?}"
        );
    }
}

#[test]
fn a_struct_holding_its_own_bound_method_is_reclaimed() {
    // Two million cycles of three 16-byte objects: 96 MB, in a heap of 8.
    let run = run_file(&sample("counters.na"), &["--stats", "--max-heap=8M"]);
    assert_eq!(run.output(), "2000001000000\n");
    assert!(run.statistic("bytes reclaimed") > 80_000_000, "{run:?}");
    assert!(run.statistic("live bytes") < 100_000, "{run:?}");
}

#[test]
fn a_popped_slot_does_not_keep_a_growing_queue() {
    let program = "struct Node { next: Node; }
        fn bury(node: Node, depth: int) { if (depth > 0) bury(node, depth - 1); }
        let last = Node { next: nil };
        bury(last, 100);
        for (let i = 0; i < 1000000; i += 1) { last.next = Node { next: nil }; last = last.next; }";
    run(program, &["--max-heap=8M"]).output();
}

#[test]
fn popped_elements_are_reclaimed() {
    let program = r#"let text = "x"; let texts = [];
        for (let i = 0; i < 16; i += 1) text += text;
        for (let i = 0; i < 200; i += 1) push(texts, text + "y");
        while (len(texts) > 0) pop(texts);
        gc();"#;
    let run = run(program, &["--stats"]);
    assert!(run.output().is_empty() && run.statistic("live bytes") < 2_000_000, "{run:?}");
}
