//! Each job at a tenth of its size and in full, to find what grows faster than the job does.

use anyhow::{Result, ensure};

use crate::lab::{Lab, choose};
use crate::race::{Contender, Samples, race};
use crate::table::{Table, rounded};
use crate::workloads;

/// The cases of `scale.c` and their full sizes. The last needs 12 GB of memory.
const CASES: [(&str, u64); 12] = [
    ("finalizers", 1_000_000),
    ("weak_links", 1_000_000),
    ("outside_links", 2_000_000),
    ("root_ranges", 100_000),
    ("fibers", 100_000),
    ("aligned_blocks", 50_000),
    ("holes", 50_000),
    ("locked_frees", 20_000),
    ("threads", 5_000),
    ("threads_on_fibers", 2_000),
    ("shifting_sizes", 300),
    ("live_mb", 10_240),
];

/// Ten times the job may take this many times the CPU time: larger tables miss the caches more often.
/// Anything quadratic comes nearer to a hundred.
const MOST_TIME_GROWTH: f64 = 30.0;
const MOST_MEMORY_GROWTH: f64 = 12.0;

pub fn run(lab: &Lab, chosen: &[String]) -> Result<()> {
    let workloads = workloads::names(&[])?;
    let names = choose("job", workloads.iter().cloned().chain(CASES.map(|case| case.0.into())), chosen)?;
    let is_chosen = |name: &str| names.iter().any(|chosen| chosen == name);
    lab.build(&[])?;

    let mut jobs = Vec::new();
    for name in workloads.iter().filter(|name| is_chosen(name)) {
        let program = lab.compile(name, &[format!("workloads/{name}.c")], &["-lgc"])?;
        jobs.push((lab.on_tidemark(name, &program)?, 10));
    }
    let library = lab.built.join("libtidemark.so");
    let program = lab.compile(
        "scale",
        &["scale.c".as_ref(), library.as_path()],
        &["-I../include", "-I../include/compat"],
    )?;
    for (name, size) in CASES.into_iter().filter(|case| is_chosen(case.0)) {
        jobs.push((lab.on_tidemark(name, &program)?.arg(name), size));
    }

    let columns = ["Job", "Size", "A tenth, CPU s", "In full, CPU s", "A tenth, MB", "In full, MB"];
    let table = Table::new("Ten times the job", 18, &columns);
    let mut faults = Vec::new();
    for (job, size) in jobs {
        let [small, full] = [measure(lab, &job, size / 10)?, measure(lab, &job, size)?];
        if small.is_empty() || full.is_empty() {
            table.row(&[&job.label, "not allowed here"]);
            continue;
        }
        let figures = [small.median("cpu_s"), full.median("cpu_s"), small.peak_mb(), full.peak_mb()];
        table.row(
            &[job.label.clone(), size.to_string()]
                .into_iter()
                .chain(figures.map(rounded))
                .collect::<Vec<_>>(),
        );
        // A few milliseconds are too little to compare with.
        if figures[1] > MOST_TIME_GROWTH * figures[0].max(0.005)
            || figures[3] > MOST_MEMORY_GROWTH * figures[2]
        {
            faults.push(job.label);
        }
    }
    ensure!(faults.is_empty(), "these grow faster than their job: {}", faults.join(", "));
    Ok(())
}

fn measure(lab: &Lab, job: &Contender, size: u64) -> Result<Samples> {
    Ok(race(&[job.clone().arg(size)], lab.rounds)?.remove(0))
}
