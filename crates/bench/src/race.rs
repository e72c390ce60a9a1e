//! Runs contenders in turn, and keeps the figures that they print.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use memmap2::{Advice, MmapMut};

/// The status of a program that has no such case.
const UNSUPPORTED: i32 = 77;

/// One way of running a case.
#[derive(Clone)]
pub struct Contender {
    pub label: String,
    words: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    directory: PathBuf,
}

impl Contender {
    pub fn new(label: &str, program: &Path, directory: &Path) -> Self {
        Self {
            label: label.into(),
            words: vec![program.into()],
            variables: Vec::new(),
            directory: directory.into(),
        }
    }

    pub fn named(&self, label: &str) -> Self {
        Self { label: label.into(), ..self.clone() }
    }

    pub fn arg(mut self, argument: impl fmt::Display) -> Self {
        self.words.push(argument.to_string().into());
        self
    }

    pub fn args(mut self, arguments: &[impl AsRef<OsStr>]) -> Self {
        self.words.extend(arguments.iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Makes the command in `wrapper` start the program.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.words.splice(..0, wrapper.iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    /// `TIDEMARK_*` settings pass through, for experiments. Boehm's own would change both sides.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GC_")) {
            command.env_remove(name);
        }
        command.args(&self.words[1..]).env_remove("LD_LIBRARY_PATH").envs(self.variables.iter().cloned());
        command.current_dir(&self.directory).stdin(Stdio::null());
        command
    }

    /// Runs once. The figures are the `name=number` words that it prints, and `wall_s`.
    pub fn run(&self) -> Result<Option<Sample>> {
        let began = Instant::now();
        let output = self.command().output().with_context(|| format!("cannot run {:?}", self.words))?;
        let wall = began.elapsed().as_secs_f64();
        if output.status.code() == Some(UNSUPPORTED) {
            return Ok(None);
        }
        let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(
            output.status.success(),
            "{} ended with {}: {:?}\n{err}",
            self.label,
            output.status,
            self.command()
        );
        let figure =
            |word: &str| word.split_once('=').and_then(|(name, n)| Some((name.into(), n.parse().ok()?)));
        let figures = err.split_whitespace().filter_map(figure).chain([("wall_s".into(), wall)]).collect();
        Ok(Some(Sample { figures, answer: out.into_owned() }))
    }
}

pub struct Sample {
    figures: BTreeMap<String, f64>,
    /// The standard output, on which all contenders must agree.
    answer: String,
}

impl Sample {
    /// Figures that were measured from outside the program.
    pub fn of(figures: impl IntoIterator<Item = (&'static str, f64)>) -> Self {
        let figures = figures.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self { figures, answer: String::new() }
    }
}

/// One contender's runs of one case.
#[derive(Default)]
pub struct Samples(Vec<Sample>);

impl Samples {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The median of the figure `name`; not a number if it was never printed.
    pub fn median(&self, name: &str) -> f64 {
        let mut values: Vec<f64> =
            self.0.iter().filter_map(|sample| sample.figures.get(name).copied()).collect();
        values.sort_by(f64::total_cmp);
        match values.len() {
            0 => f64::NAN,
            count => values[(count - 1) / 2].midpoint(values[count / 2]),
        }
    }

    pub fn peak_mb(&self) -> f64 {
        self.median("peak_kb") / 1024.0
    }
}

/// Runs each of `contenders` in turn, `rounds` times over.
pub fn race(contenders: &[Contender], rounds: u32) -> Result<Vec<Samples>> {
    race_by(contenders, rounds, Contender::run)
}

/// A [`race`] in which `run` takes each sample.
pub fn race_by(
    contenders: &[Contender],
    rounds: u32,
    run: impl Fn(&Contender) -> Result<Option<Sample>>,
) -> Result<Vec<Samples>> {
    let mut results: Vec<Samples> = contenders.iter().map(|_| Samples::default()).collect();
    let (mut expected, mut peak_mb) = (None, 0.0);
    for round in 0..rounds {
        for (contender, samples) in contenders.iter().zip(&mut results) {
            if round > 0 && samples.is_empty() {
                continue;
            }
            warm_memory(1.3 * peak_mb)?;
            let Some(sample) = run(contender)? else { continue };
            let expected = expected.get_or_insert_with(|| sample.answer.clone());
            ensure!(
                sample.answer == *expected,
                "{} printed {:.500}, not {expected:.500}",
                contender.label,
                sample.answer
            );
            samples.0.push(sample);
            peak_mb = samples.peak_mb().max(peak_mb);
        }
    }
    Ok(results)
}

/// Touches and frees memory. On a virtual machine, the first touch of cold memory can take seconds per gigabyte.
fn warm_memory(mb: f64) -> Result<()> {
    if mb >= 1.0 {
        let mut memory = MmapMut::map_anon((mb as usize) << 20)?;
        let _ = memory.advise(Advice::HugePage);
        for page in memory.chunks_mut(4096) {
            page[0] = 1;
        }
        std::hint::black_box(&memory);
    }
    Ok(())
}

pub fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}
