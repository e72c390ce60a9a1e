//! Damaged sources give a listing or an error, and never a crash.

use crate::run;

#[test]
fn damaged_text_never_crashes_the_compiler() {
    for text in tidemark_testkit::damaged(include_str!("../../samples/tour.na"), 150) {
        let run = run(&text, &["--disassemble"]);
        assert!(
            run.status.code() == Some(0) || run.status.code() == Some(1) && run.stderr.contains("error"),
            "{run:?}\n{text}"
        );
    }
}
