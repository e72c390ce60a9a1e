//! `tidemark heap`: gets a snapshot from a program, a running process or a file, and writes its profile.

mod args;
mod launch;
mod whole_run;

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tidemark_profile::{Options, Profile, html, pprof, text};
use tidemark_report::Record;

pub use self::args::HeapOptions;
use crate::checking::child::repeat_failure;
use crate::checking::on_demand::{ask, program_under};
use crate::checking::output::Output;
use crate::checking::progress::Progress;

/// Runs the command, and returns its exit status.
pub fn heap(options: &HeapOptions) -> Result<u8> {
    let outputs = Outputs::prepare(options)?;
    let profile = if let Some(pid) = options.pid {
        let pid = program_under(pid).unwrap_or(pid);
        let bytes = ask(pid, false, "`tidemark heap`")?;
        ensure!(
            !bytes.starts_with(Record::first_line("-").as_bytes()),
            "process {pid} is being checked for leaks and not profiled; ask it with `tidemark leaks --pid`"
        );
        analyse(bytes, options).with_context(|| format!("cannot use the answer of process {pid}"))?
    } else if let [old, new] = &options.diff[..] {
        let old = open(old, options)?;
        open(new, options)?.growth_since(old)?
    } else if let Some(path) = &options.open {
        open(path, options)?
    } else {
        let (status, profile) = whole_run::profile(options)?;
        let written = profile.and_then(|profile| outputs.write(&profile, options.top));
        if status.success() {
            return written.map(|()| 0);
        }
        if let Err(error) = written {
            let _ = writeln!(io::stderr(), "tidemark: {error:#}");
        }
        return Ok(repeat_failure(status).unwrap_or(0));
    };
    outputs.write(&profile, options.top).map(|()| 0)
}

fn open(path: &Path, options: &HeapOptions) -> Result<Profile> {
    let cannot = || format!("cannot read {}", path.display());
    analyse(fs::read(path).with_context(cannot)?, options).with_context(cannot)
}

fn analyse(bytes: Vec<u8>, options: &HeapOptions) -> Result<Profile> {
    let mut progress = Progress::new();
    let progress = &mut |stage: &str| progress.show(format_args!("{stage}"));
    tidemark_profile::read(bytes, &mut Options { debug_directories: options.debug_dir.clone(), progress })
}

type Form = fn(&mut dyn Write, &Profile) -> io::Result<()>;

struct Outputs {
    text: Option<Output>,
    others: Vec<(Output, Form)>,
}

impl Outputs {
    fn prepare(options: &HeapOptions) -> Result<Self> {
        let forms: [(&Option<PathBuf>, Form); 3] = [
            (&options.json, |out, profile| profile.write_json(out)),
            (&options.pprof, pprof::write),
            (&options.html, html::write),
        ];
        let mut others = Vec::new();
        for (path, form) in forms {
            if let Some(path) = path {
                others.push((Output::prepare(path)?, form));
            }
        }
        Ok(Self { text: options.output.as_deref().map(Output::prepare).transpose()?, others })
    }

    /// Writes every form that can be written, and returns the first error.
    fn write(self, profile: &Profile, top: usize) -> Result<()> {
        let mut outcome = match self.text {
            Some(file) => file.write(|out| text::write(out, profile, top)),
            None => {
                // Nobody is left to tell if standard error is closed.
                let _ = text::write(&mut BufWriter::new(io::stderr()), profile, top);
                Ok(())
            }
        };
        for (file, form) in self.others {
            outcome = outcome.and(file.write(|out| form(out, profile)));
        }
        outcome
    }
}
