//! Whole programs: the same binary on Boehm and on Tidemark.

use std::path::Path;
use std::{fs, thread};

use anyhow::Result;

use crate::lab::{Lab, choose, repository};
use crate::race::{Contender, Samples, geometric_mean, race};
use crate::table::{Table, rounded};

/// The columns and the row that the chart reads.
pub const NAME: &str = "Workload";
pub const SPEED: &str = "Speed-up";
pub const MEAN: &str = "Geometric mean";

/// A tuned Boehm starts with twice the memory that it took by default, and no less than this.
const SMALLEST_TUNED_HEAP_MB: f64 = 32.0;

pub fn run(lab: &Lab, chosen: &[String]) -> Result<()> {
    let names = names(chosen)?;
    lab.build(&[])?;
    let mut columns =
        vec![NAME, "Boehm, s", "Tidemark, s", SPEED, "By CPU time", "Boehm, MB", "Tidemark, MB"];
    if !lab.quick {
        columns.extend(["Without tracking", "Tuned Boehm, s", "Tuned Boehm, MB", "Over tuned Boehm"]);
    }
    let table = Table::new("Whole programs", 14, &columns);

    let mut rows = Vec::new();
    for name in &names {
        let program = lab.compile(name, &[format!("workloads/{name}.c")], &["-lgc"])?;
        let row = figures(&race(&contenders(lab, &program)?, lab.rounds)?);
        print(&table, name, &row);
        rows.push(row);
    }
    let mean = |column: usize| Figure {
        value: geometric_mean(rows.iter().map(|row| row[column].value)),
        ..rows[0][column]
    };
    print(&table, MEAN, &(0..rows[0].len()).map(mean).collect::<Vec<_>>());
    Ok(())
}

pub fn names(chosen: &[String]) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(repository().join("bench/workloads"))? {
        all.extend(entry?.file_name().to_string_lossy().strip_suffix(".c").map(str::to_owned));
    }
    choose("workload", all, chosen)
}

fn contenders(lab: &Lab, program: &Path) -> Result<Vec<Contender>> {
    let (boehm, ours) = (lab.plain("Boehm", program), lab.on_tidemark("Tidemark", program)?);
    if lab.quick {
        return Ok(vec![boehm, ours]);
    }
    let untracked = ours.named("Tidemark without write tracking").env("TIDEMARK_GENERATIONS", "0");
    let heap_mb = (2.0 * race(std::slice::from_ref(&boehm), 1)?[0].peak_mb()).max(SMALLEST_TUNED_HEAP_MB);
    let tuned = boehm
        .named("tuned Boehm")
        .env("GC_INITIAL_HEAP_SIZE", format!("{heap_mb:.0}M"))
        .env("GC_MARKERS", thread::available_parallelism()?.to_string())
        .env("WORKLOAD_START_MARKERS", "1");
    Ok(vec![boehm, ours, untracked, tuned])
}

#[derive(Clone, Copy)]
struct Figure {
    value: f64,
    unit: &'static str,
}

fn figures(results: &[Samples]) -> Vec<Figure> {
    let seconds = |runs: &Samples| Figure { value: runs.median("wall_s"), unit: "" };
    let memory = |runs: &Samples| Figure { value: runs.peak_mb(), unit: "" };
    let ratio = |peer: &Samples, ours: &Samples, name| Figure {
        value: peer.median(name) / ours.median(name),
        unit: "x",
    };
    let (boehm, ours) = (&results[0], &results[1]);
    let mut row =
        vec![seconds(boehm), seconds(ours), ratio(boehm, ours, "wall_s"), ratio(boehm, ours, "cpu_s")];
    row.extend([memory(boehm), memory(ours)]);
    if let [_, _, untracked, tuned] = results {
        row.extend([
            ratio(boehm, untracked, "wall_s"),
            seconds(tuned),
            memory(tuned),
            ratio(tuned, ours, "wall_s"),
        ]);
    }
    row
}

fn print(table: &Table, name: &str, row: &[Figure]) {
    let cells = row.iter().map(|figure| rounded(figure.value) + figure.unit);
    table.row(&[name.to_owned()].into_iter().chain(cells).collect::<Vec<_>>());
}
