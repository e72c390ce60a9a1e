//! The gaps that a program sees between one small step and the next, beside a large live heap.

use anyhow::Result;

use crate::lab::Lab;
use crate::race::{Contender, race};
use crate::table::{Table, rounded};

pub fn run(lab: &Lab, sizes_mb: &[u32]) -> Result<()> {
    lab.build(&[])?;
    let program = lab.compile("pause", &["pause.c"], &["-lgc"])?;
    let incremental = |contender: &Contender| {
        contender.named(&format!("{}, incremental", contender.label)).env("GC_ENABLE_INCREMENTAL", "1")
    };
    for live_mb in sizes_mb {
        let boehm = lab.plain("Boehm", &program).arg(live_mb);
        let ours = lab.on_tidemark("Tidemark", &program)?.arg(live_mb);
        let mut contenders = vec![boehm.clone(), ours.clone(), incremental(&ours)];
        if !lab.quick {
            contenders.insert(1, incremental(&boehm));
            contenders.push(ours.named("Tidemark, without tracking").env("TIDEMARK_GENERATIONS", "0"));
        }
        let columns =
            ["Collector", "Longest, ms", "99.9% within, µs", "Over 1 ms", "Whole run, s", "Peak, MB"];
        let table = Table::new(&format!("Pauses with {live_mb} MB live"), 26, &columns);
        for (contender, runs) in contenders.iter().zip(race(&contenders, lab.rounds)?) {
            let [longest, most, wall] =
                ["max_ms", "p99.9_us", "wall_s"].map(|name| rounded(runs.median(name)));
            let long = format!("{:.0}", runs.median("over_1ms"));
            table.row(&[&contender.label, &longest, &most, &long, &wall, &rounded(runs.peak_mb())]);
        }
    }
    Ok(())
}
