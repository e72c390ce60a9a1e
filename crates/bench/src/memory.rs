//! Resident memory at the peak and after a quiet spell, beside each peer.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::lab::{Lab, MALLOC_FLAGS, choose, succeed};
use crate::race::{Contender, Samples, race};
use crate::table::{Table, rounded};

pub const QUIET_SECONDS: u32 = 5;

/// Tidemark is flagged above this many times the default peer's memory, plus [`ALLOWANCE_MB`].
const MOST_RATIO: f64 = 1.3;
const ALLOWANCE_MB: f64 = 4.0;

pub fn run(lab: &Lab, chosen: &[String], quiet_seconds: u32) -> Result<()> {
    lab.build(&[])?;
    let on_libgc = lab.compile("memory-libgc", &["memory/main.c"], &["-lgc"])?;
    let on_malloc = lab.compile("memory-malloc", &["memory/main.c"], &MALLOC_FLAGS)?;
    // The default peer comes first, and Tidemark last.
    let collectors = vec![lab.plain("Boehm", &on_libgc), lab.on_tidemark("Tidemark", &on_libgc)?];
    let mut mallocs = vec![lab.plain("glibc", &on_malloc)];
    if !lab.quick {
        mallocs.push(lab.preloading("jemalloc", &on_malloc, Path::new("libjemalloc.so.2"))?);
        mallocs.push(lab.preloading("mimalloc", &on_malloc, Path::new("libmimalloc.so.2"))?);
    }
    mallocs.push(lab.on_tidemark_malloc("Tidemark", &on_malloc)?);

    let (libgc_cases, malloc_cases) = (cases(&collectors[0])?, cases(&mallocs[0])?);
    let names = choose("case", libgc_cases.iter().chain(&malloc_cases).cloned(), chosen)?;
    let mut flagged = 0;
    for (contenders, cases) in [(collectors, libgc_cases), (mallocs, malloc_cases)] {
        let title =
            format!("Resident MB beside {}: at the peak, and after a quiet spell", contenders[0].label);
        let labels = contenders.iter().map(|contender| contender.label.as_str());
        let columns: Vec<_> = ["Case"].into_iter().chain(labels).chain(["Too large"]).collect();
        let table = Table::new(&title, 22, &columns);
        for case in cases.into_iter().filter(|case| names.contains(case)) {
            let heat: Vec<_> = contenders.iter().map(|it| it.clone().arg(&case).arg(quiet_seconds)).collect();
            let sizes: Vec<_> = race(&heat, lab.rounds)?.iter().map(sizes_mb).collect();
            let excess = excess(sizes[0], sizes[sizes.len() - 1]);
            flagged += usize::from(!excess.is_empty());
            let cells = sizes.iter().map(|size| size.map(rounded).join(", "));
            table.row(&[case].into_iter().chain(cells).chain([excess]).collect::<Vec<_>>());
        }
    }
    ensure!(flagged == 0, "{flagged} cases are above {MOST_RATIO}x the default peer plus {ALLOWANCE_MB} MB");
    Ok(())
}

fn cases(program: &Contender) -> Result<Vec<String>> {
    let listing = program.command().output()?.stdout;
    Ok(String::from_utf8(listing)?.lines().map(str::to_owned).collect())
}

fn sizes_mb(runs: &Samples) -> [f64; 2] {
    [runs.peak_mb(), runs.median("quiet_kb") / 1024.0]
}

/// Names the figures in which `ours` is too large.
fn excess(peer: [f64; 2], ours: [f64; 2]) -> String {
    let mut names = Vec::new();
    for (index, name) in ["peak", "quiet"].into_iter().enumerate() {
        if ours[index] > MOST_RATIO * peer[index] + ALLOWANCE_MB {
            names.push(name);
        }
    }
    names.join(", ")
}

/// Runs `bench/soak.c` through libgc's interface and through `malloc`, one after the other.
pub fn soak(lab: &Lab, seconds: u32, interval: u32) -> Result<()> {
    lab.build(&[])?;
    let contenders = [
        lab.on_tidemark("The collector", &lab.compile("soak-libgc", &["soak.c"], &["-lgc"])?)?,
        lab.on_tidemark_malloc("malloc", &lab.compile("soak-malloc", &["soak.c"], &MALLOC_FLAGS)?)?,
    ];
    for contender in contenders {
        println!("\n{}", contender.label);
        succeed(&mut contender.arg(seconds).arg(interval).command())?;
    }
    Ok(())
}
