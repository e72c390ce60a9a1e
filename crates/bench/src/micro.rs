//! One feature at a time, through each interface, beside the peer that offers the same.
//!
//! The cases are in `bench/micro`, and those for Rust in `bin/micro-rust.rs`. Each run is a fresh process that
//! times itself for a fixed while, so a slow case takes no longer than a fast one.

use anyhow::{Result, bail};

use crate::lab::{Lab, MALLOC_FLAGS, repository};
use crate::race::{Contender, race};
use crate::table::{Table, rounded};

pub const MILLISECONDS: u32 = 32;

const SOURCES: [&str; 4] = ["micro/main.c", "micro/allocation.c", "micro/collector.c", "micro/process.c"];
/// A contender this close to its peer's speed is within the noise.
const TIE: f64 = 0.95;
const K: usize = 1 << 10;
const M: usize = 1 << 20;

/// Each family, and the numbers that it runs with unless others are asked for.
const FAMILIES: &[(&str, &[usize])] = &[
    ("alloc", &[16, 40, 100, 300, 1000, 3000, 10_000, 64 * K, M]),
    ("exact", &[16, 48]),
    ("inline", &[16, 48]),
    ("mixed", &[256, 8 * K]),
    ("atomic", &[24, 500, 64 * K]),
    ("calloc", &[40, 64 * K]),
    ("free", &[40, 3000, 256 * K]),
    ("uncollectable", &[40]),
    ("aligned", &[64, 4 * K]),
    ("strdup", &[20]),
    ("realloc", &[4 * K, 16 * M]),
    ("append", &[64 * K]),
    ("typed", &[40]),
    ("batch", &[40]),
    ("generic", &[40]),
    ("off-page", &[20_000]),
    ("size", &[100]),
    ("base", &[100]),
    ("finalizer", &[40]),
    ("weak", &[40]),
    ("add-roots", &[1000]),
    ("collect-kb", &[1, 16 * K]),
    ("collect-threads", &[32]),
    ("collect-libraries", &[200]),
    ("collect-roots", &[1000]),
    ("parallel", &[2, 8]),
    ("remote-free", &[40]),
    ("thread", &[10]),
    ("fork-kb", &[1, 16 * K]),
    ("start", &[0]),
];

type Case = (&'static str, usize);

/// A peer, and those who are measured against it.
type Heat = Vec<Contender>;

pub fn run(lab: &Lab, chosen: &[String], milliseconds: u32) -> Result<()> {
    let cases = cases(chosen)?;
    lab.build(&["tidemark-bench"])?;
    lab.compile("plugin.so", &["plugin.c"], &["-shared", "-fPIC"])?;
    let mut slower = Vec::new();
    for (title, heats) in [("Beside Boehm", collectors(lab)?), ("Beside glibc's malloc", mallocs(lab)?)] {
        let labels = heats.iter().flatten().map(|contender| contender.label.as_str());
        let columns: Vec<_> = ["Case"].into_iter().chain(labels).collect();
        let table = Table::new(&format!("{title}: nanoseconds per operation (speed-up)"), 21, &columns);
        for &(family, number) in &cases {
            let name = if number == 0 { family.to_owned() } else { format!("{family}-{number}") };
            let (mut row, mut worst) = (vec![name.clone()], (TIE, None));
            for heat in &heats {
                let heat: Heat =
                    heat.iter().map(|c| c.clone().arg(milliseconds).arg(family).arg(number)).collect();
                let times: Vec<f64> = race(&heat, lab.rounds)?.iter().map(|runs| runs.median("ns")).collect();
                for (index, (contender, &time)) in heat.iter().zip(&times).enumerate() {
                    let speed = times[0] / time;
                    row.push(match index {
                        _ if time.is_nan() => String::new(),
                        _ if index == 0 || speed.is_nan() => rounded(time),
                        _ => format!("{} ({}x)", rounded(time), rounded(speed)),
                    });
                    if speed < worst.0 {
                        worst = (speed, Some(contender.label.clone()));
                    }
                }
            }
            slower.extend(worst.1.map(|label| (worst.0, format!("{name} through {label}"))));
            if row[1..].iter().any(|cell| !cell.is_empty()) {
                table.row(&row);
            }
        }
    }
    slower.sort_by(|a, b| a.0.total_cmp(&b.0));
    let slower: Vec<_> = slower.iter().map(|(speed, what)| format!("{what} ({speed:.2}x)")).collect();
    println!(
        "\nSlower than the peer, each case at its worst: {}.",
        if slower.is_empty() { "nothing".into() } else { slower.join(", ") }
    );
    Ok(())
}

fn cases(chosen: &[String]) -> Result<Vec<Case>> {
    let all =
        FAMILIES.iter().flat_map(|&(family, numbers)| numbers.iter().map(move |&number| (family, number)));
    let mut cases: Vec<Case> = all.clone().filter(|_| chosen.is_empty()).collect();
    for name in chosen {
        let numbered = |&(family, _): &(&'static str, _)| {
            Some((family, name.strip_prefix(family)?.strip_prefix('-')?.parse().ok()?))
        };
        let before = cases.len();
        cases.extend(
            all.clone().filter(|(family, _)| family == name).chain(FAMILIES.iter().find_map(numbered)),
        );
        if cases.len() == before {
            let families: Vec<_> = FAMILIES.iter().map(|(family, _)| *family).collect();
            bail!("there is no case {name}. The families are {}", families.join(", "));
        }
    }
    Ok(cases)
}

fn collectors(lab: &Lab) -> Result<Vec<Heat>> {
    let include = format!("-I{}", repository().join("include").display());
    let [shared, archive] =
        ["libtidemark.so", "libtidemark.a"].map(|name| lab.built.join(name).display().to_string());
    let compile = |name, flags: &[&str]| lab.compile(name, &SOURCES, &[flags, &["-ldl", "-lm"]].concat());

    let libgc = compile("micro-libgc", &["-DUSE_LIBGC", "-lgc"])?;
    let native = compile("micro-native", &["-DUSE_NATIVE", &include, &shared])?;
    let mut heats = vec![vec![
        lab.plain("Boehm", &libgc),
        lab.on_tidemark("`GC_*`", &libgc)?,
        lab.on_tidemark("`gc_*`", &native)?,
    ]];
    if !lab.quick {
        heats.push(vec![
            lab.plain("Boehm, static", &compile("micro-boehm-static", &["-DUSE_LIBGC", "-l:libgc.a"])?),
            lab.plain("`GC_*`, static", &compile("micro-libgc-static", &["-DUSE_LIBGC", &archive])?),
            lab.plain(
                "`gc_*`, static",
                &compile("micro-native-static", &["-DUSE_NATIVE", &include, &archive])?,
            ),
            lab.plain("Rust", &lab.built.join("micro-rust")),
        ]);
    }
    Ok(heats)
}

fn mallocs(lab: &Lab) -> Result<Vec<Heat>> {
    let program = lab.compile("micro-malloc", &SOURCES, &MALLOC_FLAGS)?;
    let (glibc, ours) = (lab.plain("glibc", &program), lab.on_tidemark_malloc("`malloc`", &program)?);
    let collecting = ours.named("`malloc`, collecting").env("TIDEMARK_MODE", "collect");
    Ok(vec![vec![glibc, ours, collecting]])
}

#[cfg(test)]
mod tests {
    use super::cases;

    #[test]
    fn a_name_is_a_family_or_a_case_with_any_number() {
        let chosen = cases(&["parallel".into(), "collect-kb-77".into()]).unwrap();
        assert_eq!(chosen, [("parallel", 2), ("parallel", 8), ("collect-kb", 77)]);
        assert!(cases(&["collect".into()]).is_err());
    }
}
