//! Prints a table of CPU time and peak memory: `cargo run --release -p tidemark-graphs`.
//!
//! Each run has a process of its own. The libraries take turns, and a cell is the run with the median time.

mod with_dumpster;
mod with_gc_arena;
mod with_rc;
mod with_tidemark;
mod workloads;

use std::error::Error;
use std::process::Command;
use std::{array, env, mem};
use workloads::Workload;

/// Runs so many rounds of a workload, and returns its checksum.
type Run = fn(Workload, usize) -> u64;

const LIBRARIES: [(&str, Run); 5] = [
    ("Tidemark", with_tidemark::run),
    ("Tidemark, threaded", with_tidemark::run_on_second_thread),
    ("Rc", with_rc::run),
    ("gc-arena", with_gc_arena::run),
    ("dumpster", with_dumpster::run),
];
const WORKLOADS: [Workload; 4] = [Workload::Trees, Workload::Vectors, Workload::Maps, Workload::Strings];
const ROUNDS: usize = 100;
const RUNS: usize = 3;

/// Tells a child which library and workload to run, by their indices.
const CASE: &str = "GRAPHS_CASE";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Measurement {
    cpu_micros: u64,
    peak_kib: u64,
    checksum: u64,
}

fn main() -> Result<(), Box<dyn Error>> {
    if let Ok(case) = env::var(CASE) {
        let (library, workload) = case.split_once(' ').ok_or("a case is two indices")?;
        report(LIBRARIES[library.parse::<usize>()?].1(WORKLOADS[workload.parse::<usize>()?], ROUNDS));
        return Ok(());
    }
    println!("| Workload | {} |\n|---|---|---|---|---|---|", LIBRARIES.map(|(name, _)| name).join(" | "));
    for (index, workload) in WORKLOADS.iter().enumerate() {
        let mut runs: [Vec<Measurement>; LIBRARIES.len()] = array::from_fn(|_| Vec::new());
        for _ in 0..RUNS {
            for (library, runs) in runs.iter_mut().enumerate() {
                runs.push(measure(library, index)?);
            }
        }
        if runs.iter().flatten().any(|run| run.checksum != runs[0][0].checksum) {
            return Err(format!("the libraries disagree on {workload:?}").into());
        }
        let cells = runs.map(|mut runs| {
            runs.sort();
            format!("{} ms, {} MiB", runs[RUNS / 2].cpu_micros / 1000, runs[RUNS / 2].peak_kib >> 10)
        });
        println!("| {workload:?} | {} |", cells.join(" | "));
    }
    Ok(())
}

/// Prints the fields of a `Measurement` for this process, all of its threads included.
fn report(checksum: u64) {
    // SAFETY: the structure is plain numbers, and the call only fills it.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let micros = |time: libc::timeval| time.tv_sec * 1_000_000 + time.tv_usec;
    println!("{} {} {checksum}", micros(usage.ru_utime) + micros(usage.ru_stime), usage.ru_maxrss);
}

fn measure(library: usize, workload: usize) -> Result<Measurement, Box<dyn Error>> {
    let output = Command::new(env::current_exe()?).env(CASE, format!("{library} {workload}")).output()?;
    let numbers: Vec<u64> =
        str::from_utf8(&output.stdout)?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    match numbers[..] {
        [cpu_micros, peak_kib, checksum] => Ok(Measurement { cpu_micros, peak_kib, checksum }),
        _ => Err(format!("{} failed: {output:?}", LIBRARIES[library].0).into()),
    }
}

#[test]
fn the_libraries_build_the_same_graphs() {
    for workload in WORKLOADS {
        let checksums = LIBRARIES.map(|(_, run)| run(workload, 1));
        assert!(
            checksums[0] > 0 && checksums == [checksums[0]; LIBRARIES.len()],
            "{workload:?}: {checksums:?}"
        );
    }
}
