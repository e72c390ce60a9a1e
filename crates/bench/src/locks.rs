//! How often 64 allocating threads take the collector's lock, which tells what two cores cannot time.

use anyhow::Result;

use crate::lab::{Lab, choose};
use crate::race::race;
use crate::table::{Table, rounded};

const CASES: [&str; 6] = ["small", "mixed_small", "fragmented", "large", "mixed_large", "finalizers"];

pub fn run(lab: &Lab, chosen: &[String]) -> Result<()> {
    let names = choose("case", CASES.map(String::from), chosen)?;
    lab.build(&[])?;
    let program = lab.compile("locks", &["locks.c"], &["-I../include", "-lgc"])?;
    let columns = ["Case", "Acquisitions for each MiB", "Boehm, s", "Tidemark, s"];
    let table = Table::new("The lock, with 64 threads", 12, &columns);
    for name in names {
        let contenders = [lab.plain("Boehm", &program), lab.on_tidemark("Tidemark", &program)?];
        let runs = race(&contenders.map(|contender| contender.arg(&name)), lab.rounds)?;
        let figures = [runs[1].median("per_mib"), runs[0].median("wall_s"), runs[1].median("wall_s")];
        let [count, boehm, ours] = figures.map(rounded);
        table.row(&[&name, &count, &boehm, &ours]);
    }
    Ok(())
}
