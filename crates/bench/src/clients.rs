//! Debian's own libgc programs, unmodified, on the scripts of `bench/clients`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::lab::{Lab, choose, repository};
use crate::race::{geometric_mean, race};
use crate::table::{Table, rounded};

/// Where a program's peak memory comes from. What `wait4` would tell this process includes its own peak.
const MEASURE: [&str; 3] = ["/usr/bin/time", "--format", "\npeak_kb=%M"];

pub fn run(lab: &Lab, chosen: &[String]) -> Result<()> {
    let dir = repository().join("bench/clients");
    let mut scripts = Vec::new();
    for entry in fs::read_dir(&dir)? {
        scripts.push(entry?.path());
    }
    scripts.sort();
    let names = choose("client", scripts.iter().map(|script| name_of(script)), chosen)?;
    lab.build(&[])?;
    let columns =
        ["Program", "Boehm, s", "Tidemark, s", "Ratio", "With short pauses", "Boehm, MB", "Tidemark, MB"];
    let table = Table::new("Debian's programs", 14, &columns);

    let mut rows = Vec::new();
    for script in scripts.iter().filter(|script| names.contains(&name_of(script))) {
        let name = name_of(script);
        let words = prepare(lab, script).with_context(|| format!("cannot prepare {name}"))?;
        let contenders = lab.collector_modes(Path::new(&words[0]))?.map(|contender| {
            contender.args(&words[1..]).env("HOME", &lab.scratch).env("LC_ALL", "C").under(&MEASURE)
        });
        let results = race(&contenders, lab.rounds)?;
        let [boehm, ours, short] = [0, 1, 2].map(|index| results[index].median("wall_s"));
        let row = [boehm, ours, boehm / ours, boehm / short, results[0].peak_mb(), results[1].peak_mb()];
        print(&table, &name, row);
        rows.push(row);
    }
    let means = std::array::from_fn(|column| geometric_mean(rows.iter().map(|row| row[column])));
    print(&table, "Geometric mean", means);
    Ok(())
}

fn name_of(script: &Path) -> String {
    script.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn print(table: &Table, name: &str, row: [f64; 6]) {
    let [boehm, ours, ratio, short_ratio, boehm_mb, our_mb] = row.map(rounded);
    table.row(&[name.to_owned(), boehm, ours, ratio + "x", short_ratio + "x", boehm_mb, our_mb]);
}

/// Compiles the script if its language has a compiler, and returns the command that is timed.
fn prepare(lab: &Lab, script: &Path) -> Result<Vec<String>> {
    let (name, file) = (name_of(script), script.file_name().unwrap_or_default().to_string_lossy());
    // The compilers write beside their input.
    fs::copy(script, lab.scratch.join(&*file))?;
    let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
    Ok(match script.extension().and_then(|extension| extension.to_str()) {
        Some("scm") => {
            let compile = format!(
                "(use-modules (system base compile)) (compile-file {file:?} #:output-file \"{name}.go\")"
            );
            lab.tool("guile-3.0", &["--no-auto-compile", "-c", &compile])?;
            words(&["guile-3.0", "--no-auto-compile", "-c", &format!("(load-compiled \"./{name}.go\")")])
        }
        Some("lisp") => {
            lab.tool("ecl", &["--norc", "--eval", &format!("(ext:quit (if (compile-file {file:?}) 0 1))")])?;
            let run = format!("(progn (load \"{name}.fas\" :verbose nil) (funcall 'main) (ext:quit 0))");
            words(&["ecl", "--norc", "--eval", &run])
        }
        Some("cr") => words(&[&lab.compile_crystal(script)?.to_string_lossy()]),
        Some("nix") => {
            words(&["nix-instantiate", "--store", "dummy://", "--readonly-mode", "--eval", "--strict", &file])
        }
        Some("awk") => {
            fs::write(lab.scratch.join("page.html"), lab.tool("awk", &["-f", &file])?)?;
            words(&["w3m", "-dump", "-cols", "120", "-I", "UTF-8", "-O", "US-ASCII", "page.html"])
        }
        _ => bail!("no program is known to run {file}"),
    })
}
