//! The time from starting a program that leaks from very many stacks to the end of its report.

use anyhow::Result;

use crate::lab::Lab;
use crate::race::race;
use crate::table::{Table, rounded};

pub fn run(lab: &Lab, counts: &[u32]) -> Result<()> {
    lab.build(&["tidemark-cli"])?;
    let flags = ["-fno-omit-frame-pointer", "-fsanitize=leak"];
    let program = lab.compile("many_stacks", &["many_stacks.c"], &flags[..1])?;
    let sanitized = lab.compile("many_stacks_lsan", &["many_stacks.c"], &flags)?;
    for count in counts {
        let ours = |label, options: &str| {
            let words = format!("leaks --exit-code 0 --output report.txt {options} --");
            let tool = lab.plain(label, &lab.built.join("tidemark"));
            tool.args(&Vec::from_iter(words.split_whitespace())).arg(program.display()).arg(count)
        };
        let contenders = [
            ours("Tidemark, 100 largest", ""),
            ours("Tidemark, all as text", "--top 0"),
            ours("Tidemark, JSON", "--json report.json"),
            ours("Tidemark, flame graph", "--flamegraph report.svg"),
            // It considers only the first 5,000 stacks, and says so.
            lab.plain("LeakSanitizer, first 5,000", &sanitized).env("LSAN_OPTIONS", "exitcode=0").arg(count),
        ];
        let table =
            Table::new(&format!("A leak report with {count} stacks"), 26, &["Report", "Whole run, s"]);
        for (contender, runs) in contenders.iter().zip(race(&contenders, lab.rounds)?) {
            table.row(&[&contender.label, &rounded(runs.median("wall_s"))]);
        }
    }
    Ok(())
}
