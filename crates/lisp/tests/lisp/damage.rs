//! Damaged sources give a result or an error, and never a crash.

use crate::{feed, sample};

#[test]
fn damaged_text_never_crashes_the_reader() {
    // The whole file is read and analysed first. Then the first form fails, so that no endless one is run.
    for text in tidemark_testkit::damaged(&sample("tour.zl"), 150) {
        let run = feed(&[&["/dev/stdin"]], &format!("(car 0)\n{text}"));
        assert!(run.status.code() == Some(1) && run.stderr.contains("error"), "{run:?}\n{text}");
    }
}
